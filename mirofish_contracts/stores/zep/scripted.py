"""Zep extracts with a model of its own. Here the scenario's script does that, with its faults."""

import json
from http import HTTPStatus

from mirofish_contracts.core.history import Call
from mirofish_contracts.core.script import ERROR_WORD, GRAPH_READ
from mirofish_contracts.llm.faults import Effect
from mirofish_contracts.llm.ledger import Ledger
from mirofish_contracts.llm.model import ScriptedModel
from mirofish_contracts.llm.wire.chat_request import tokens_in
from mirofish_contracts.pipeline.answers import Json, scripted_extraction, with_long_facts
from mirofish_contracts.stores.zep.rules import Ontology, ZepError

_MESSAGES = {403: "the account is over its episode limit", 429: "rate limit exceeded"}


def extract(model: ScriptedModel, text: str, ontology: Ontology, *, batched: bool = False) -> Json:
    """Returns an episode's entities and relations, or raises ZepError for a fault."""
    # A chunk may lack the marker, but the ontology's descriptions have it.
    ledger = model.ledger_for(f"{text}\n{ontology.model_dump_json()}")
    call, effect = ledger.record("extraction", text, tokens_in(text))
    call.batched = batched
    ledger.wait_while_held(call)
    _raise_for(ledger, call, effect)
    found = scripted_extraction(text, ledger.script, ledger.marker)
    found = with_long_facts(found, ledger.script.long_facts)
    call.reply = json.dumps(found) if call.prompt else ""
    return found


def allow_read(model: ScriptedModel, ontology: Ontology) -> None:
    """Raises ZepError if a fault hits a read of the graph that has this ontology."""
    ledger = model.ledger_for(ontology.model_dump_json())
    if ledger.faults_at(GRAPH_READ):
        call, effect = ledger.record(GRAPH_READ, "", 0)
        # A read holds the project's lock, so a stall would block every scenario.
        _raise_for(ledger, call, None if effect and effect.stalls else effect)


def _raise_for(ledger: Ledger, call: Call, effect: Effect | None) -> None:
    if effect and (status := effect.store_status):
        ledger.fail(call, effect, status)
        message = _MESSAGES.get(status) or HTTPStatus(status).phrase.lower()
        raise ZepError(status, f"{message} ({ERROR_WORD})", effect.retry_after)
