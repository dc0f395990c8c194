"""A library that the fork server patches gives the same results as before."""

import subprocess
import sys
from pathlib import Path

from mirofish_contracts.stack.environment import python_settings


def printed(folder, modules, code, *arguments):
    for name, source in modules.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)
    command, env = [sys.executable, "-c", code, *arguments], python_settings(Path(sys.executable))
    return subprocess.check_output(command, cwd=folder, env=env, text=True, timeout=120).split()


SENDS_A_CHAT = """
import asyncio, mirofish_shortcuts, openai, sys
from openai._utils import async_maybe_transform
from openai.types.chat import ChatCompletionMessage, completion_create_params as params
call = {"id": "1", "type": "function", "function": {"name": "post", "arguments": "{}"}}
plain = [
    {"role": "user", "content": [{"type": "text", "text": "渡轮"}]},
    {"role": "assistant", "content": None, "tool_calls": [call]},
    {"role": "tool", "content": "ok", "tool_call_id": "1", "unknown": 1.5},
]
if sys.argv[1:]:
    mirofish_shortcuts.apply()
for messages in (plain, [*plain, ChatCompletionMessage(role="assistant", content="Done.")]):
    asked = {"messages": messages, "model": "m", "seed": openai.NOT_GIVEN}
    sent = asyncio.run(async_maybe_transform(asked, params.CompletionCreateParamsNonStreaming))
    print(ascii(sent))
print(openai._utils._transform.async_transform.__name__)
"""


def test_the_openai_client_sends_the_same_request(tmp_path):
    *patched, function = printed(tmp_path, {}, SENDS_A_CHAT, "patched")
    assert printed(tmp_path, {}, SENDS_A_CHAT) == [*patched, "async_transform"]
    assert function != "async_transform"


TOOLS = """
class JSONValidator:
    check_schema = print
def get_openai_tool_schema(func):
    print("derived")
    return {"defaults": [*func.__defaults__]}
"""
DERIVES_SCHEMAS = """
import camel.toolkits.function_tool, mirofish_shortcuts
mirofish_shortcuts.apply()
derive = camel.toolkits.function_tool.get_openai_tool_schema
for tool in (lambda a=1: 0, lambda a=1: 0, lambda a=2: 0):
    print(derive(tool)["defaults"].pop())
"""


def test_each_tool_gets_its_own_copy_of_its_own_schema(tmp_path):
    modules = {"camel/toolkits/function_tool.py": TOOLS}
    assert printed(tmp_path, modules, DERIVES_SCHEMAS) == ["derived", "1", "1", "derived", "2"]


def test_an_agent_still_sees_who_called_it(tmp_path):
    source = "import inspect\ndef step(): print(*(each.function for each in inspect.stack()))"
    code = "import camel.agents.chat_agent as a, mirofish_shortcuts as s; s.apply(); a.step()"
    assert printed(tmp_path, {"camel/agents/chat_agent.py": source}, code) == ["step", "<module>"]
