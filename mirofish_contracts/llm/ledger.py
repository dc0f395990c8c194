"""One scenario's account at the provider: its script, its faults, and every call it made."""

import re
import threading
import time
import zlib
from collections import Counter
from dataclasses import dataclass, field

from mirofish_contracts.core.history import (
    LONGEST_PROMPT,
    PROMPT_BUDGET,
    PROMPTS_ALWAYS_KEPT,
    STAGES_WITHOUT_PROMPTS,
    Call,
)
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import FACTS, MARKER, POST_FACT, Fault
from mirofish_contracts.llm import presets
from mirofish_contracts.llm.errors import RETRY_AFTER_SECONDS
from mirofish_contracts.llm.presets.preset import LENIENT
from mirofish_contracts.llm.reply import Reply, ToolCall
from mirofish_contracts.llm.stages import echoes_in
from mirofish_contracts.llm.wire.chat_request import CHARACTERS_PER_TOKEN, ChatRequest
from mirofish_contracts.pipeline.round_count import script_to_play

# One token in four characters, by our estimate and by real tokenizers alike.
_FILLER = " the"
_PLATFORMS = ("twitter", "reddit")
_REMARK = "Iwillpostthis."
_POST_TAG = re.compile(r"post\d+by\d+x")


@dataclass
class _Agent:
    number: int
    turn: int = 0
    last_request: int = 0
    keeps_remarks: bool = False
    least_tokens: int = 0
    """A request that is smaller has lost some of the filler."""
    tags: set[str] = field(default_factory=set)


class Ledger:
    def __init__(self, marker: str, scenario: Scenario) -> None:
        self.marker = marker
        self.script = script_to_play(scenario)
        texts = [scenario.request, self.script.prose, *(each.text for each in scenario.documents)]
        self.echoes = echoes_in(text.replace(MARKER, marker) for text in texts)
        self.calls: list[Call] = []
        self._faults = self.script.faults
        self._since_faults: Counter[str | None] = Counter()
        self._per_stage: Counter[str] = Counter()
        self._kept: Counter[str] = Counter()
        self._agents: dict[str, _Agent] = {}
        self._changed = threading.Condition()
        self._limited_until: dict[str, float] = {}
        self.set_profile(self.script.provider)

    def set_profile(self, name: str | None) -> None:
        self.profile = presets.named(name) if name else LENIENT

    def faults_at(self, stage: str) -> list[Fault]:
        return [fault for fault in self._faults if fault.stage == stage]

    def set_faults(self, faults: tuple[Fault, ...]) -> None:
        """Counts calls afresh, and lets stalled ones go."""
        with self._changed:
            self._faults = faults
            self._since_faults, self._limited_until = Counter(), {}
            self._changed.notify_all()

    def stall(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: all(fault.kind != "stall" for fault in self._faults))

    def record(self, stage: str, prompt: str, tokens: int) -> tuple[Call, str | None]:
        """Enters a call as it arrives. Returns it with the kind of fault that is aimed at it."""
        call = Call(stage=stage, tokens=tokens, facts=[fact for fact in FACTS if fact in prompt])
        with self._changed:
            call.at = time.monotonic()
            self._per_stage[stage] += 1
            has_room = (
                self._per_stage[stage] <= PROMPTS_ALWAYS_KEPT or self._kept[stage] < PROMPT_BUDGET
            )
            if has_room and stage not in STAGES_WITHOUT_PROMPTS:
                call.prompt = prompt[:LONGEST_PROMPT]
                self._kept[stage] += len(call.prompt)
            self.calls.append(call)
            # A limit is over when it said it would be, however often a client asks before.
            if call.at < self._limited_until.get(stage, 0):
                return call, "429-retry-after"
            self._since_faults.update([stage] if stage == "embedding" else [stage, None])
            for fault in self._faults:
                if fault.hits(stage, self._since_faults[fault.stage]):
                    if fault.kind == "429-retry-after":
                        self._limited_until[stage] = call.at + RETRY_AFTER_SECONDS
                    return call, fault.kind
        return call, None

    def note_turn(self, call: Call, request: ChatRequest) -> None:
        """Works out whose turn an agent call is, and whether that agent has forgotten a post."""
        resident = first_entity_number(request.system)
        who = zlib.crc32(ascii(request.system).encode()) if resident is None else resident
        named = [each for each in _PLATFORMS if each in request.system.lower()]
        call.tool_replies = len(request.texts("tool"))
        call.platform = named[0] if len(named) == 1 else None
        call.agent = f"agent {who} on {call.platform or _fingerprint(request)}"
        with self._changed:
            agent = self._agents.setdefault(call.agent, _Agent(len(self._agents)))
            if hash(request.raw) != agent.last_request and request.messages[-1]["role"] != "tool":
                agent.turn += 1
            agent.last_request = hash(request.raw)
            agent.keeps_remarks = _REMARK in request.raw
            call.turn = agent.turn
            earlier = agent.tags - {_tag(agent)}
        remembers = earlier.issubset(_POST_TAG.findall(request.raw))
        call.forgot = not remembers or call.tokens < agent.least_tokens

    def next_action(self, call: Call, *, delivered: bool) -> Reply:
        with self._changed:
            agent = self._agents[call.agent or ""]
            tag = _tag(agent)
            if delivered:
                agent.tags.add(tag)
        script, marker = self.script, self.marker
        post = f"Keep the ferry of {marker}, {POST_FACT} {tag}. {script.prose}".strip()
        post = post.replace(MARKER, marker)
        if not (script.window and script.swell_after):
            return Reply(None, _posting(post))
        swells = call.turn > script.swell_after and not call.forgot
        filler = _FILLER * (script.window // 16) if swells else ""
        if swells and delivered:
            agent.least_tokens = call.tokens + len(filler) // CHARACTERS_PER_TOKEN
        # camel-ai leaves tool arguments out of its count, so a long post would slip past a
        # stack that does trim. The filler goes there only if the stack drops the message's text.
        if agent.keeps_remarks:
            return Reply(_REMARK + filler, _posting(post))
        return Reply(_REMARK, _posting(post + filler))


def _fingerprint(request: ChatRequest) -> str:
    """Tells platforms apart by what they offer and say, where their description names neither."""
    wording = re.sub(r"\w*\d\w*", "", request.system)
    return f"platform {zlib.crc32(ascii([wording, request.tools]).encode()):08x}"


def _tag(agent: _Agent) -> str:
    return f"post{agent.turn}by{agent.number}x"


def _posting(text: str) -> tuple[ToolCall]:
    return (ToolCall("create_post", {"content": text}),)
