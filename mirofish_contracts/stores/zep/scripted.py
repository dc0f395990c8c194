"""Zep extracts with a model of its own. Here that model is the scenario's script."""

import json
from collections.abc import Callable
from typing import Any

from mirofish_contracts.core.history import Call
from mirofish_contracts.core.script import ERROR_WORD, GRAPH_READ
from mirofish_contracts.llm.answers import extraction
from mirofish_contracts.llm.errors import RETRY_AFTER_SECONDS
from mirofish_contracts.llm.fields import with_long_facts
from mirofish_contracts.llm.ledger import Ledger
from mirofish_contracts.llm.wire.chat_request import tokens_in
from mirofish_contracts.stores.zep.graph import Entity, Extraction, Relation
from mirofish_contracts.stores.zep.project import Admit, Extract
from mirofish_contracts.stores.zep.rules import Ontology, ZepError

# Every other fault is between Zep and its model, so Zep's client never meets it.
_ERRORS = {
    "401": (401, "unauthorized"),
    "403-spent": (403, "the account is over its episode limit"),
    "429": (429, "rate limit exceeded"),
    "429-retry-after": (429, "rate limit exceeded"),
    "500": (500, "internal server error"),
    "503": (503, "service unavailable"),
    "503-nested-429": (503, "service unavailable"),
    "dropped": (502, "bad gateway"),
    "cut-midway": (502, "bad gateway"),
    "stall": (504, "gateway timeout"),
}


def scripted_extraction(ledger_for: Callable[[str], Ledger]) -> Extract:
    def extract(text: str, ontology: Ontology) -> Extraction:
        # A chunk may lack the marker; the ontology's descriptions have it.
        ledger = ledger_for(f"{text}\n{ontology.model_dump_json()}")
        call, fault = ledger.record("extraction", text, tokens_in(text))
        _refuse(ledger, call, fault)
        reply = extraction(text, ledger.script.agents, ledger.marker)
        reply |= ledger.script.replies.get("extraction", {})
        reply = with_long_facts(reply, ledger.script.long_facts)
        call.reply = json.dumps(reply) if call.prompt else ""
        entities = _rows(reply["entities"], "name", "type", "summary")
        facts = reply.get("relations", reply.get("relationships"))
        relations = _rows(facts, "source", "target", "type", "fact")
        return Extraction(
            tuple(Entity(*row) for row in entities if row[0]),
            tuple(Relation(*row) for row in relations if all(row)),
        )

    return extract


def scripted_reads(ledger_for: Callable[[str], Ledger]) -> Admit:
    def admit(ontology: Ontology) -> None:
        ledger = ledger_for(ontology.model_dump_json())
        if ledger.faults_at(GRAPH_READ):
            call, fault = ledger.record(GRAPH_READ, "", 0)
            # A read holds the project's turn, so a stall would hold up every scenario.
            _refuse(ledger, call, None if fault == "stall" else fault)

    return admit


def _refuse(ledger: Ledger, call: Call, fault: str | None) -> None:
    if fault in _ERRORS:
        status, message = _ERRORS[fault]
        call.fault, call.status = fault, None if fault == "stall" else status
        if fault == "stall":
            ledger.stall()
        wait = RETRY_AFTER_SECONDS if fault == "429-retry-after" else None
        raise ZepError(status, f"{message} ({ERROR_WORD})", retry_after=wait)


def _rows(rows: Any, *fields: str) -> list[list[str]]:
    """A scenario may script any JSON. Zep passes on only what is well formed."""
    objects = [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []
    return [[str(row.get(field) or "") for field in fields] for row in objects]
