"""How the stack's libraries are adapted as they are imported."""

import hashlib
import subprocess
import sys
from pathlib import Path

import pytest

from mirofish_contracts.stack import environment
from mirofish_contracts.stack.services import tokenizer

ADDRESS = "https://openaipublic.blob.core.windows.net/encodings/{}.tiktoken"
# As tiktoken does, but a download fails at once.
LOADER = """
import hashlib, os, pathlib
def load_tiktoken_bpe(address, expected_hash=None):
    name = hashlib.sha1(address.encode()).hexdigest()
    return {pathlib.Path(os.environ["TIKTOKEN_CACHE_DIR"], name).read_bytes(): 0}
"""


def in_the_stacks_python(folder, packages, code, **env):
    for name, source in packages.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(source)
    env = environment.python_settings(Path(sys.executable)) | env
    command = [sys.executable, "-c", code]
    run = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=60)
    assert run.returncode == 0, run.stderr
    return run.stdout.split()


@pytest.mark.parametrize("cached", [[], ["cl100k_base"], ["o200k_base"], [*tokenizer.VOCABULARIES]])
def test_each_missing_vocabulary_gets_the_stand_in(cached, tmp_path, monkeypatch):
    (users := tmp_path / "users").mkdir()
    for name, (file_name, _) in tokenizer.VOCABULARIES.items():
        (users / file_name).write_text(name if name in cached else "a broken download")
        digest = hashlib.sha256(name.encode()).hexdigest()
        monkeypatch.setitem(tokenizer.VOCABULARIES, name, (file_name, digest))
    found = tokenizer.find_vocabularies(Path(sys.executable), {"TIKTOKEN_CACHE_DIR": str(users)})
    env = tokenizer.install_vocabularies(found, tmp_path / "private")
    for name in tokenizer.VOCABULARIES:
        code = (
            "from tiktoken.load import load_tiktoken_bpe as load;"
            f"ranks = load({ADDRESS.format(name)!r}, expected_hash='');"
            f"print({name.encode()} in ranks, b' the' in ranks)"
        )
        real, stand_in = in_the_stacks_python(tmp_path, {"tiktoken/load.py": LOADER}, code, **env)
        assert (real, stand_in) == (str(name in cached), str(name not in cached))
        assert (name in "".join(tokenizer.stand_in_notes(found))) == (name not in cached)


@pytest.mark.parametrize("ending", ["", "raise ImportError"])
def test_the_collector_rests_only_while_oasis_is_imported(ending, tmp_path):
    packages = {"oasis/__init__.py": f"import gc; print(gc.isenabled())\n{ending}"}
    code = "import gc\ntry: import oasis\nexcept ImportError: pass\nprint(gc.isenabled())"
    assert in_the_stacks_python(tmp_path, packages, code) == ["False", "True"]


SENDS_A_CHAT = """
import asyncio, openai
from openai._utils import async_maybe_transform
from openai.types.chat import ChatCompletionMessage, completion_create_params as params
call = {"id": "1", "type": "function", "function": {"name": "post", "arguments": "{}"}}
plain = [
    {"role": "user", "content": [{"type": "text", "text": "渡轮"}]},
    {"role": "assistant", "content": None, "tool_calls": [call]},
    {"role": "tool", "content": "ok", "tool_call_id": "1", "unknown": 1.5},
]
for messages in (plain, [*plain, ChatCompletionMessage(role="assistant", content="Done.")]):
    asked = {"messages": messages, "model": "m", "seed": openai.NOT_GIVEN}
    sent = asyncio.run(async_maybe_transform(asked, params.CompletionCreateParamsNonStreaming))
    print(ascii(sent))
print(openai._utils._transform.async_transform.__name__)
"""


def test_the_openai_client_sends_what_it_would_have_sent(tmp_path):
    *adapted, function = in_the_stacks_python(tmp_path, {}, SENDS_A_CHAT)
    untouched = in_the_stacks_python(tmp_path, {}, SENDS_A_CHAT, MIROFISH_CONTRACTS_SHORTCUTS="0")
    assert untouched == [*adapted, "async_transform"]
    assert function != "async_transform"


PACKS_VECTORS = """
import hashlib, math
from neo4j._codec.packstream.v1 import Packer, Unpacker
floats = [math.sin(n) for n in range(768)]
for value in (floats, floats[:255], [*floats, 1], [1, *floats], {"a": [floats, floats], "b": "x"}):
    Packer(packed := Packer.new_packable_buffer()).pack(value)
    buffer = Unpacker.new_unpackable_buffer()
    buffer.data, buffer.used = packed.data, len(packed.data)
    assert repr(Unpacker(buffer).unpack()) == repr(value) and buffer.p == buffer.used
    print(hashlib.sha256(packed.data).hexdigest())
print(Packer._py_pack.__name__)
"""


def test_the_bolt_driver_sends_and_reads_what_it_would_have(tmp_path):
    *adapted, function = in_the_stacks_python(tmp_path, {}, PACKS_VECTORS)
    untouched = in_the_stacks_python(tmp_path, {}, PACKS_VECTORS, MIROFISH_CONTRACTS_SHORTCUTS="0")
    assert untouched == [*adapted, "_py_pack"]
    assert function != "_py_pack"


TOOLS = """
class JSONValidator:
    check_schema = print
def get_openai_tool_schema(func):
    print("derived")
    return {"defaults": [*func.__defaults__]}
"""
DERIVES_SCHEMAS = """
from camel.toolkits.function_tool import get_openai_tool_schema as derive
for tool in (lambda a=1: 0, lambda a=1: 0, lambda a=2: 0):
    print(derive(tool)["defaults"].pop())
"""


def test_each_tool_gets_its_own_copy_of_its_own_schema(tmp_path):
    (tmp_path / "camel").mkdir()
    packages = {"camel/toolkits/function_tool.py": TOOLS}
    said = in_the_stacks_python(tmp_path, packages, DERIVES_SCHEMAS)
    assert said == ["derived", "1", "1", "derived", "2"]


def test_an_agent_still_sees_who_called_it(tmp_path):
    (tmp_path / "camel").mkdir()
    source = "import inspect\ndef step(): print(*(each.function for each in inspect.stack()))"
    code = "from camel.agents.chat_agent import step; step()"
    said = in_the_stacks_python(tmp_path, {"camel/agents/chat_agent.py": source}, code)
    assert said == ["step", "<module>"]
