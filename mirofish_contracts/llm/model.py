"""How the provider answers a call, and the interface through which scenarios script it."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import httpx
import respx

from mirofish_contracts.core.history import Call
from mirofish_contracts.core.markers import each_marker, markers_in, new_marker, strangers_in
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import MARKER, TOO_LONG, Fault
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.llm import canary_answers, presets
from mirofish_contracts.llm.answers import EMBEDDING_WIDTH, embedding, good_reply
from mirofish_contracts.llm.bad_replies import spoil
from mirofish_contracts.llm.errors import error_for
from mirofish_contracts.llm.fields import reshaped, with_long_facts
from mirofish_contracts.llm.ledger import Ledger
from mirofish_contracts.llm.presets.preset import first_broken
from mirofish_contracts.llm.reply import Failure, Reply, json_reply
from mirofish_contracts.llm.stages import UNRECOGNISED, recognise
from mirofish_contracts.llm.window import cut_to_window
from mirofish_contracts.llm.wire import chat_completions, responses, routes
from mirofish_contracts.llm.wire.chat_request import ChatRequest
from mirofish_contracts.pipeline.canaries import canaries_in
from mirofish_contracts.stores.neo4j import faults
from mirofish_contracts.stores.zep import routes as zep
from mirofish_contracts.stores.zep.scripted import scripted_extraction, scripted_reads

_MOST_ODDITIES = 50
ADDRESS_PREFIX = "/as/"
"""`/as/ollama:11434/v1` is `/v1`, for a stack that tells a provider by its address."""


class Provider(Protocol):
    """What the driver needs of a provider, in this process or in another."""

    def open(self, marker: str, scenario: Scenario) -> None: ...
    def set_faults(self, marker: str, faults: tuple[Fault, ...]) -> None: ...
    def set_profile(self, marker: str, name: str | None) -> None: ...
    def calls(self, marker: str) -> list[Call]: ...
    def close(self, marker: str) -> None: ...
    def oddities(self) -> dict[str, list[str]]:
        """What belongs to no scenario, by the field of the report that lists it."""


class ScriptedModel:
    def __init__(self, settings: Settings) -> None:
        presets.claimed(settings.providers)
        self._settings = settings
        self.given: set[str] | None = {chat_completions.MODEL, *settings.launch.env.values()}
        """The model names and keys that the stack was told. None if someone else started it."""
        self._ledgers: dict[str, Ledger] = {}
        self._ever_opened: set[str] = set()
        self._unrecognised: set[str] = set()
        self._ambiguous: set[str] = set()
        self._refused: set[str] = set()
        self.router = respx.Router(assert_all_called=False)
        self.relay: Callable[[str, ChatRequest], Reply | Failure | None] = lambda stage, chat: None
        """May answer a call in the script's place."""
        routes.mount(self.router, self)
        faults.mount(self.router, self.ledger_for)
        zep.mount(
            self.router,
            zep.PREFIX,
            scripted_extraction(self.ledger_for),
            scripted_reads(self.ledger_for),
        )
        self.router.route(path__regex=f"^{ADDRESS_PREFIX}[^/]+(?P<path>/.*)").mock(
            side_effect=self._without_address
        )

    def _without_address(self, request: httpx.Request, path: str) -> httpx.Response:
        request.url = request.url.copy_with(path=path)
        return self.router.handler(request)

    def open(self, marker: str, scenario: Scenario) -> None:
        self._ledgers[marker] = Ledger(marker, scenario)
        self._ever_opened.add(marker)
        responses.open_markers.add(marker)

    def set_faults(self, marker: str, faults: tuple[Fault, ...]) -> None:
        self._ledgers[marker].set_faults(faults)

    def set_profile(self, marker: str, name: str | None) -> None:
        self._ledgers[marker].set_profile(name)

    def calls(self, marker: str) -> list[Call]:
        return list(self._ledgers[marker].calls)

    def close(self, marker: str) -> None:
        responses.open_markers.discard(marker)
        self._ledgers.pop(marker).set_faults(())

    def oddities(self) -> dict[str, list[str]]:
        return {
            "unrecognised_calls": sorted(self._unrecognised),
            "ambiguous_calls": sorted(self._ambiguous),
            "refused_outbound": sorted(self._refused),
        }

    def note_unrecognised(self, description: str) -> None:
        if len(self._unrecognised) < _MOST_ODDITIES:
            self._unrecognised.add(description)

    def note_refused(self, host: str) -> None:
        if len(self._refused) < _MOST_ODDITIES:
            self._refused.add(host)

    def ledger_for(self, text: str) -> Ledger:
        """The ledger of the scenario that the text belongs to. A stray gets a throw-away one."""
        for marker in each_marker(text):
            if ledger := self._ledgers.get(marker):
                return ledger
        return Ledger(next(each_marker(text), None) or new_marker(), Scenario())

    def answer(self, chat: ChatRequest) -> Reply | Failure:
        ledger = self.ledger_for(chat.raw)
        stage, rule, rivals = recognise(chat, self._settings.stages, ledger.echoes)
        call, fault = ledger.record(stage, chat.prompt, chat.tokens)
        # A call that has lost its marker is answered with a made-up one, which is nobody's.
        call.strangers = [
            m for m in strangers_in(chat.raw, ledger.marker) if m in self._ever_opened
        ]
        if ledger.script.world:
            canary_answers.note_words(call, chat)
        if stage == UNRECOGNISED:
            self.note_unrecognised(excerpt(chat.prompt))
        if rivals:
            self._ambiguous.add(
                f"a call that was answered as {stage} also fits {', '.join(rivals)}"
            )
        if stage == "agent" and chat.messages and "role" in chat.messages[-1]:
            ledger.note_turn(call, chat)
            time.sleep(ledger.script.pace)
        if failure := self._refusal(ledger, call, chat) or failure_of(
            ledger, call, fault, chat.body
        ):
            return failure
        relayed = self.relay(stage, chat)
        if isinstance(relayed, Failure):
            call.fault, call.status = relayed.message, relayed.status
            return relayed
        if relayed:
            reply = relayed
        elif stage in ledger.script.verbatim:
            reply = Reply(ledger.script.verbatim[stage].replace(MARKER, ledger.marker))
        elif rule and rule.reply is not None:
            data = json.loads(json.dumps(rule.reply).replace(MARKER, ledger.marker))
            reply = Reply(data) if isinstance(data, str) else json_reply(data)
        else:
            reply = self._reply(stage, chat, ledger, call, delivered=fault is None)
        if ledger.script.long_facts and isinstance(reply.data, dict):
            reply = json_reply(with_long_facts(reply.data, ledger.script.long_facts))
        spoiled = spoil(fault, reply, stage, ledger.marker) if fault else reply
        for each in ledger.faults_at(stage):
            if each.kind == fault and each.field:
                spoiled = reshaped(spoiled, each)
        if (spoiled.content, spoiled.tool_calls) != (reply.content, reply.tool_calls):
            call.fault = fault
        spoiled = _as_the_profile_would(spoiled, ledger, call, chat)
        if call.prompt:
            call.reply = spoiled.content or ""
        return _cut(spoiled, call, fault)

    def _refusal(self, ledger: Ledger, call: Call, chat: ChatRequest) -> Failure | None:
        """What the request itself earns, whatever fault is aimed at it."""
        profile, call.reserved = ledger.profile, chat.reserved
        window = ledger.script.window or profile.window
        if (broken := chat.broken_rule()) and broken[0] not in profile.lets_pass:
            call.refusal, call.fault = broken
            failure: Failure | None = Failure(broken[1])
        elif failure := profile.refusal(chat, self.given):
            call.fault = failure.message
        elif window and profile.overflow:
            failure = profile.overflow(window, chat.tokens, chat.reserved)
            call.fault = TOO_LONG if failure else None
        call.status = failure.status if failure else 200
        return failure

    def _reply(
        self, stage: str, chat: ChatRequest, ledger: Ledger, call: Call, *, delivered: bool
    ) -> Reply:
        if stage == "agent":
            if not call.agent or chat.messages[-1]["role"] == "tool":
                return Reply("Done.")
            if ledger.script.world:
                return canary_answers.action(call, chat, ledger.calls, ledger.marker)
            return ledger.next_action(call, delivered=delivered)
        fields = self._settings.replies.get(stage, {}) | ledger.script.replies.get(stage, {})
        return good_reply(stage, chat, ledger.script, ledger.marker, fields)

    def embed(self, asked: ChatRequest) -> Reply | Failure:
        texts = asked.body.get("input")
        if not texts and asked.path == "/api/embed":
            return Reply(data=[])
        if not texts:
            return Failure("the request has no input")
        ledger = self.ledger_for(asked.raw)
        call, fault = ledger.record("embedding", "", asked.tokens)
        call.words = canaries_in(texts)
        rules = ledger.profile.embedding_rules if asked.path.endswith("/embeddings") else ()
        if failure := first_broken(rules, asked.body):
            call.fault, call.status = failure.message, failure.status
        if failure := failure or failure_of(ledger, call, fault, asked.body):
            return failure
        width = asked.body.get("dimensions") or EMBEDDING_WIDTH
        vectors = [
            embedding(str(t), width) for t in (texts if isinstance(texts, list) else [texts])
        ]
        return _cut(Reply(data=vectors), call, fault)


def _as_the_profile_would(reply: Reply, ledger: Ledger, call: Call, chat: ChatRequest) -> Reply:
    profile = ledger.profile
    # The long facts are there to fill later prompts. No real model would write them in one reply.
    is_padded = ledger.script.long_facts and call.stage in ("extraction", "relations")
    written = reply if is_padded else profile.written(reply, chat)
    if written.content != reply.content:
        call.fault = call.fault or ("cut-short" if written.finish_reason == "length" else "think")
    if (window := ledger.script.window or profile.window) and not profile.overflow:
        return replace(written, prompt_tokens=cut_to_window(chat, window, call, ledger.marker))
    return written


def failure_of(
    ledger: Ledger, call: Call, fault: str | None, body: dict[str, Any]
) -> Failure | None:
    """Stalls, drops or refuses a call if its fault says so, and enters that in the ledger."""
    if fault == "stall":
        call.fault, call.status = fault, None
        ledger.stall()
        return error_for("dropped", body)
    failure = error_for(fault, body) if fault else None
    if failure:
        call.fault, call.status = fault, None if fault == "dropped" else failure.status
    return failure


def excerpt(prompt: str) -> str:
    """The start of a prompt on one line, the same in every scenario."""
    start = " ".join(redact(prompt[:2000]).split())
    for marker in markers_in(start):
        start = start.replace(marker, MARKER)
    return start[:300]


def _cut(reply: Reply, call: Call, fault: str | None) -> Reply:
    if fault == "cut-midway":
        call.fault, call.status = fault, None
    return replace(reply, cut_midway=fault == "cut-midway")
