"""The scripted model, which answers each call, and the interface by which scenarios script it."""

import re
import time
import zlib
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Protocol

import httpx
import respx

from mirofish_contracts.core.history import Call
from mirofish_contracts.core.markers import each_marker, markers_in, new_marker, other_markers_in
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import MARKER, TOO_LONG, UNRECOGNISED, Fault
from mirofish_contracts.core.settings import Settings, StageRule
from mirofish_contracts.llm import presets
from mirofish_contracts.llm.agents import Agents
from mirofish_contracts.llm.faults import Effect, Target
from mirofish_contracts.llm.good_reply import good_reply, with_marker
from mirofish_contracts.llm.ledger import Ledger
from mirofish_contracts.llm.recognition import StoreStage, recognise
from mirofish_contracts.llm.reply import Failure, Reply, json_reply
from mirofish_contracts.llm.rules import first_broken
from mirofish_contracts.llm.window import cut_to_window
from mirofish_contracts.llm.wire import chat_completions, responses, routes
from mirofish_contracts.llm.wire.chat_request import ChatRequest
from mirofish_contracts.pipeline.answers import with_long_facts
from mirofish_contracts.pipeline.canaries import canaries_in
from mirofish_contracts.pipeline.stages import Stage

ADDRESS_PREFIX = "/as/"
"""`/as/ollama:11434/v1` is `/v1`, for a stack that tells a provider by its address."""
_MOST_ANOMALIES = 50
_EMBEDDING_WIDTH = 768


class Provider(Protocol):
    """What the driver needs of a provider, in this process or in another."""

    def open(self, marker: str, scenario: Scenario) -> None: ...
    def set_faults(self, marker: str, faults: tuple[Fault, ...]) -> None: ...
    def set_preset(self, marker: str, name: str | None) -> None: ...
    def hold(self, marker: str, call: int | None, platform: str | None = None) -> None: ...

    def forget_agents(self, marker: str) -> None:
        """Counts the agents' turns from 1 again."""

    def calls(self, marker: str) -> list[Call]: ...
    def close(self, marker: str) -> None: ...
    def anomalies(self) -> dict[str, list[str]]:
        """Returns unrecognised, ambiguous and refused calls, by the report's field for them."""


class ScriptedModel:
    def __init__(self, settings: Settings) -> None:
        presets.claimed(settings.providers)
        self._settings = settings
        self.given: set[str] | None = {chat_completions.MODEL, *settings.launch.env.values()}
        """The model names and keys that the stack was given. None if someone else started it."""
        self.relay: Callable[[str, ChatRequest], Reply | Failure | None] = lambda stage, chat: None
        """May answer a call in the script's place."""
        self.store_stages: list[StoreStage] = []
        self._ledgers: dict[str, Ledger] = {}
        self._ever_opened: set[str] = set()
        self._anomalies: dict[str, set[str]] = {
            kind: set() for kind in ("unrecognised_calls", "ambiguous_calls", "refused_outbound")
        }
        self.router = respx.Router(assert_all_called=False)
        routes.mount(self.router, self.answer, self.embed)
        prefixed = f"^{ADDRESS_PREFIX}[^/]+(?P<path>/.*)"
        self.router.route(path__regex=prefixed).mock(side_effect=self._without_address)

    def _without_address(self, request: httpx.Request, path: str) -> httpx.Response:
        request.url = request.url.copy_with(path=path)
        return self.router.handler(request)

    def open(self, marker: str, scenario: Scenario) -> None:
        self._ledgers[marker] = Ledger(marker, scenario)
        self._ever_opened.add(marker)
        responses.open_markers.add(marker)

    def set_faults(self, marker: str, faults: tuple[Fault, ...]) -> None:
        self._ledgers[marker].set_faults(faults)

    def set_preset(self, marker: str, name: str | None) -> None:
        self._ledgers[marker].set_preset(name)

    def hold(self, marker: str, call: int | None, platform: str | None = None) -> None:
        self._ledgers[marker].hold(call, platform)

    def forget_agents(self, marker: str) -> None:
        ledger = self._ledgers[marker]
        ledger.agents = Agents(ledger.script, marker)

    def calls(self, marker: str, since: int = 0) -> list[Call]:
        return self._ledgers[marker].calls[since:]

    def close(self, marker: str) -> None:
        responses.open_markers.discard(marker)
        ledger = self._ledgers.pop(marker)
        ledger.set_faults(())
        ledger.hold(None, None)

    def anomalies(self) -> dict[str, list[str]]:
        return {kind: sorted(found) for kind, found in self._anomalies.items()}

    def note(self, kind: str, anomaly: str) -> None:
        if len(self._anomalies[kind]) < _MOST_ANOMALIES:
            self._anomalies[kind].add(anomaly)

    def note_refused(self, host: str) -> None:
        self.note("refused_outbound", host)

    def ledger_for(self, text: str) -> Ledger:
        """Returns the ledger of the open scenario that the text names, or a temporary one."""
        for marker in each_marker(text):
            if ledger := self._ledgers.get(marker):
                return ledger
        return Ledger(next(each_marker(text), None) or new_marker(), Scenario())

    def answer(self, chat: ChatRequest) -> Reply | Failure:
        ledger = self.ledger_for(chat.raw)
        script = ledger.script
        stage, rule, rivals = recognise(chat, self._settings.stages, ledger.echoes, self._of_store)
        call, effect = ledger.record(stage, chat.prompt, chat.tokens)
        # A call with no marker is answered with a made-up one, which belongs to no scenario.
        others = other_markers_in(chat.raw, ledger.marker)
        call.other_markers = [each for each in others if each in self._ever_opened]
        if script.canaries:
            _note_canaries(call, chat)
        if stage == UNRECOGNISED:
            self.note("unrecognised_calls", excerpt(chat.prompt))
        if rivals:
            ambiguity = f"a call that was answered as {stage} also fits {', '.join(rivals)}"
            self.note("ambiguous_calls", ambiguity)
        if stage == "agent" and chat.messages and "role" in chat.messages[-1]:
            ledger.agents.note_turn(call, chat)
            time.sleep(script.pace)
        ledger.wait_while_held(call)
        failure = self._refusal(ledger, call, chat) or ledger.error_for(call, effect, chat)
        if failure:
            return failure
        reply = self.relay(stage, chat) or self._reply(ledger, call, chat, rule, not effect)
        if isinstance(reply, Failure):
            call.fault, call.status = reply.message, reply.status
            return reply
        if script.long_facts and isinstance(reply.data, dict):
            reply = json_reply(with_long_facts(reply.data, script.long_facts))
        if effect:
            faults = [each for each in ledger.faults_at(stage) if each.kind == effect.kind]
            edited = effect.edit(Target(reply, stage, ledger.marker, faults)) or reply
            if (edited.content, edited.tool_calls) != (reply.content, reply.tool_calls):
                call.fault = effect.kind
            reply = edited
        reply = _under_preset(reply, ledger, call, chat)
        if call.prompt:
            call.reply = reply.content or ""
        return _cut_midway(reply, call, effect)

    def _of_store(self, prompt: str, keys: Collection[str]) -> Stage | None:
        return next(filter(None, (each(prompt, keys) for each in self.store_stages)), None)

    def _refusal(self, ledger: Ledger, call: Call, chat: ChatRequest) -> Failure | None:
        """Returns and records the error for a request that breaks a rule or is too long."""
        preset, call.reserved = ledger.preset, chat.reserved
        window = ledger.script.window or preset.window
        if (broken := chat.broken_rule()) and broken[0] not in preset.unenforced:
            call.refusal, call.fault = broken
            failure: Failure | None = Failure(broken[1])
        elif failure := preset.refusal(chat, self.given):
            call.fault = failure.message
        elif window and preset.overflow and chat.tokens + chat.reserved > window:
            failure = preset.overflow(window, chat.tokens, chat.reserved)
            call.fault = TOO_LONG if failure else None
        call.status = failure.status if failure else 200
        return failure and preset.dialect(failure)

    def _reply(
        self, ledger: Ledger, call: Call, chat: ChatRequest, rule: StageRule | None, delivered: bool
    ) -> Reply:
        stage, script, marker = call.stage, ledger.script, ledger.marker
        if stage in script.verbatim:
            return Reply(script.verbatim[stage].replace(MARKER, marker))
        if rule and rule.reply is not None:
            data = with_marker(rule.reply, marker)
            return Reply(data) if isinstance(data, str) else json_reply(data)
        if stage == "agent":
            return ledger.agents.reply(call, chat, delivered=delivered)
        overrides = self._settings.replies.get(stage, {}) | script.replies.get(stage, {})
        number = ledger.count_at(stage)
        return good_reply(stage, chat, script, marker, overrides, self._of_store, number)

    def embed(self, request: ChatRequest) -> Reply | Failure:
        if not (texts := request.body.get("input")):
            is_ollama = request.path == "/api/embed"
            return Reply(data=[]) if is_ollama else Failure("the request has no input")
        ledger = self.ledger_for(request.raw)
        call, effect = ledger.record("embedding", "", request.tokens)
        call.words = canaries_in(texts)
        # A stack that embeds on Ollama's own routes does so whoever serves its chats.
        rules = () if request.protocol == "ollama" else ledger.preset.embedding_rules
        if failure := first_broken(rules, request):
            failure = ledger.preset.dialect(failure)
            call.fault, call.status = failure.message, failure.status
        if failure := failure or ledger.error_for(call, effect, request):
            return failure
        width = request.body.get("dimensions") or _EMBEDDING_WIDTH
        texts = texts if isinstance(texts, list) else [texts]
        # Ollama writes a whole number without a fraction, and Bolt drivers read those faster.
        number = int if request.path == "/api/embed" else float
        vectors = [[*map(number, _vector(str(each), width))] for each in texts]
        return _cut_midway(Reply(data=vectors), call, effect)


def _vector(text: str, width: int) -> list[float]:
    """Embeds a bag of words, so that texts which share words lie near each other."""
    vector = [1.0] + [0.0] * (width - 1)
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode(errors="replace")) % width] += 1.0
    return vector


def _note_canaries(call: Call, chat: ChatRequest) -> None:
    call.words = canaries_in(chat.messages)
    call.options = {k: v for k, v in chat.body.items() if k not in ("messages", "tools")}
    call.options["tools"] = chat.tools
    if call.stage in ("agent", "interview"):
        call.description = chat.system
    if call.stage != "agent":
        call.prompt = chat.prompt


def _under_preset(reply: Reply, ledger: Ledger, call: Call, chat: ChatRequest) -> Reply:
    """Applies the preset's thinking, its cap on the reply and its cutting of the prompt."""
    preset = ledger.preset
    # Long facts are only there to fill later prompts, so the cap does not apply to them.
    is_padded = ledger.script.long_facts and call.stage in ("extraction", "relations")
    written = reply if is_padded else preset.written(reply, chat)
    if written.content != reply.content:
        call.fault = call.fault or ("cut-short" if written.finish_reason == "length" else "think")
    if (window := ledger.script.window or preset.window) and not preset.overflow:
        return replace(written, prompt_tokens=cut_to_window(chat, window, call, ledger.marker))
    return written


def _cut_midway(reply: Reply, call: Call, effect: Effect | None) -> Reply:
    if effect and effect.cuts_midway:
        call.fault, call.status = effect.kind, None
        return replace(reply, breaks="cut-midway")
    return reply


def excerpt(prompt: str) -> str:
    """Returns the start of a prompt on one line, the same in every scenario."""
    start = " ".join(redact(prompt[:2000]).split())
    for marker in markers_in(start):
        start = start.replace(marker, MARKER)
    return start[:300]
