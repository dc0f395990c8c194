"""The fields of each stage's reply, at every depth, and how one of them is made odd."""

import json
from collections.abc import Iterator
from typing import Any

from mirofish_contracts.core.script import GRAPH_FACT, MARKER, Fault, Script
from mirofish_contracts.llm.answers import good_reply
from mirofish_contracts.llm.reply import Reply, json_reply
from mirofish_contracts.llm.wire.chat_request import ChatRequest

_FACT_CHARACTERS = 480


def fields_in(stage: str) -> dict[str, Any]:
    """The good value of each field, by its dotted path."""
    asking = ChatRequest({"messages": [{"role": "user", "content": "agent_id: 0"}]}, "")
    return dict(_fields(good_reply(stage, asking, Script(), MARKER, {}).data, ""))


def _fields(node: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in _last_row(node).items():
        yield prefix + name, value
        yield from _fields(value, f"{prefix}{name}.")


def _last_row(node: Any) -> dict[str, Any]:
    """A path leads through the last row of a list, so the rows before it stay good."""
    node = node[-1] if isinstance(node, list) and node else node
    return node if isinstance(node, dict) else {}


def reshaped(reply: Reply, fault: Fault) -> Reply:
    """The same reply where it has no such field."""
    data = json.loads(json.dumps(reply.data))
    *parents, name = fault.field.split(".")
    holder = _last_row(data)
    for parent in parents:
        holder = _last_row(holder.get(parent))
    if name not in holder:
        return reply
    if fault.kind == "missing-field":
        del holder[name]
    else:
        holder[name] = fault.value
    return json_reply(data)


def with_long_facts(data: dict[str, Any], count: int) -> dict[str, Any]:
    """Adds copies of the row that holds the graph's fact, each with a long fact of its own."""

    def copies(row: dict[str, Any]) -> Iterator[dict[str, Any]]:
        for number in range(count):
            fact = f"At meeting {number} the council heard" + " the residents of the ferry" * 20
            told = [key for key, value in row.items() if GRAPH_FACT in str(value)]
            yield row | dict.fromkeys(told, fact[:_FACT_CHARACTERS])

    def lengthened(rows: Any) -> Any:
        first = rows[0] if isinstance(rows, list) and rows else None
        is_fact = isinstance(first, dict) and GRAPH_FACT in str(first)
        return [*rows, *copies(rows[0])] if is_fact else rows

    return {name: lengthened(rows) for name, rows in data.items()}
