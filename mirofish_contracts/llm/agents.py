"""Answers the agents' calls in a run, and keeps track of each agent's turns and memory."""

import json
import re
import threading
import zlib
from dataclasses import dataclass, field
from typing import Any

from mirofish_contracts.core.history import Call
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.core.script import MARKER, POST_FACT, Script
from mirofish_contracts.llm.reply import Reply, ToolCall
from mirofish_contracts.llm.wire.chat_request import CHARACTERS_PER_TOKEN, ChatRequest
from mirofish_contracts.pipeline import canaries

# One token in four characters, by our estimate and by real tokenizers alike.
_FILLER = " the"
_REMARK = "Iwillpostthis."
_POST_TAG = re.compile(r"post\d+by\d+x")


@dataclass
class _Agent:
    number: int
    turn: int = 0
    last_request: int = 0
    least_tokens: int = 0
    """A smaller request has lost some of the filler."""
    tags: set[str] = field(default_factory=set)
    """The tags of its posts so far."""

    @property
    def tag(self) -> str:
        return f"post{self.turn}by{self.number}x"


class Agents:
    def __init__(self, script: Script, marker: str) -> None:
        self._script, self._marker = script, marker
        self._agents: dict[str | None, _Agent] = {}
        self._lock = threading.Lock()

    def note_turn(self, call: Call, chat: ChatRequest) -> None:
        """Records whose turn a call is, and whether that agent has forgotten a post."""
        entity = first_entity_number(chat.system)
        who = zlib.crc32(ascii(chat.system).encode()) if entity is None else entity
        named = [each for each in ("twitter", "reddit") if each in chat.system.lower()]
        call.tool_replies = len(chat.texts("tool"))
        call.platform = named[0] if len(named) == 1 else None
        call.agent = f"agent {who} on {call.platform or _fingerprint(chat)}"
        with self._lock:
            agent = self._agents.setdefault(call.agent, _Agent(len(self._agents)))
            if hash(chat.raw) != agent.last_request and chat.messages[-1]["role"] != "tool":
                agent.turn += 1
            agent.last_request, call.turn = hash(chat.raw), agent.turn
            earlier = agent.tags - {agent.tag}
        remembers = earlier.issubset(_POST_TAG.findall(chat.raw))
        call.forgot = not remembers or call.tokens < agent.least_tokens

    def reply(self, call: Call, chat: ChatRequest, *, delivered: bool) -> Reply:
        """Returns the agent's action. One that is not `delivered` need not be remembered."""
        if not call.agent or chat.messages[-1]["role"] == "tool":
            return Reply("Done.")
        script, agent = self._script, self._agents[call.agent]
        if script.canaries:
            return self._action_with_canary(call, chat)
        with self._lock:
            post = f"Keep the ferry of {MARKER}, {POST_FACT} {agent.tag}. {script.prose}"
            if delivered:
                agent.tags.add(agent.tag)
        post, remark = post.strip().replace(MARKER, self._marker), None
        if script.window and script.swell_after:
            remark = _REMARK
            if call.turn > script.swell_after and not call.forgot:
                filler = _FILLER * (script.window // 16)
                if delivered:
                    agent.least_tokens = call.tokens + len(filler) // CHARACTERS_PER_TOKEN
                # camel-ai does not count tool arguments, so a long post would get past a stack
                # that does trim. The filler goes there only if the stack drops the remark.
                if _REMARK in chat.raw:
                    remark += filler
                else:
                    post += filler
        return Reply(remark, (ToolCall("create_post", {"content": post}),))

    def _action_with_canary(self, call: Call, chat: ChatRequest) -> Reply:
        """Posts in every other turn. In between, it uses each other tool once."""
        entity = first_entity_number(chat.system) or 0
        functions = [tool["function"] for tool in chat.body["tools"]]
        offered = {each["name"]: each.get("parameters") or {} for each in functions}
        others = sorted(offered.keys() - {"create_post"})
        name = "create_post" if "create_post" in offered else others[0]
        if call.turn % 2 == 0 and call.turn // 2 <= len(others):
            other = others[(2 * entity + call.turn // 2 - 1) % len(others)]
            has_comment = "comment_id" in str(chat.messages) and not self._script.is_steady
            if has_comment or "comment_id" not in str(offered[other]):
                name = other
        canary = canaries.canary("post", entity, int(call.platform == "reddit"), call.turn)
        # Longer than any preview, with its canary at the end.
        text = f"Keep the ferry of {self._marker}, {POST_FACT}. {'We need it. ' * 18}渡轮 {canary}"
        if self._script.is_steady:
            text = f'We say "no, never".\n{text}'  # What a careless export breaks on.
        target = canaries.REPOSTED if name == "repost" else canaries.TARGET
        parameters = offered[name].get("properties", {}).items()
        arguments = {key: _argument(key, schema, text, target) for key, schema in parameters}
        call.action, call.reply = name, json.dumps(arguments)
        if call.turn == 1 and name == "create_post" and self._script.canaries:
            call.extra_posts = self._script.canaries.extra_posts
        notices = (canaries.canary("notice", entity, n) for n in range(call.extra_posts))
        more = (ToolCall(name, {"content": each}) for each in notices)
        return Reply(None, (ToolCall(name, arguments), *more))


def _argument(name: str, schema: dict[str, Any], text: str, target: int) -> Any:
    if "content" in name:
        return text
    if schema.get("type") in ("integer", "number"):
        return target
    return str(target) if name.endswith("_id") else "ferry"


def _fingerprint(chat: ChatRequest) -> str:
    """Names a platform by its tools and wording, for a system prompt that does not name it."""
    wording = re.sub(r"\w*\d\w*", "", chat.system)
    return f"platform {zlib.crc32(ascii([wording, chat.tools]).encode()):08x}"
