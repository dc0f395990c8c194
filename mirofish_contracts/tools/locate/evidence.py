"""Excerpts of the request, the model call and the log that show a violation."""

import json
from typing import Any

from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.results import Evidence
from mirofish_contracts.stack.tracing import Event
from mirofish_contracts.tools.locate.focus import Focus

_LONGEST_TEXT = 1200
_MOST_LOG_LINES = 10


def evidence_of(focus: Focus, events: list[Event]) -> Evidence:
    evidence = Evidence(step=str(focus.act.step)[:200], log=_log(focus, events))
    if exchange := focus.exchange:
        method, _, template = exchange.route.partition(" ")
        evidence.request = f"{method} {exchange.path or template}{_body(exchange.sent, focus)}"
        evidence.answer = f"{exchange.status or exchange.problem}{_body(exchange.body, focus)}"
    if call := focus.call:
        evidence.stage = f"{call.stage} ({call.fault})" if call.fault else call.stage
        evidence.prompt = _excerpt(call.prompt, focus)
        failure = f"status {call.status}" if call.status else "no complete answer"
        evidence.reply = _excerpt(call.reply, focus) if call.status == 200 else failure
    return evidence


def _body(content: Any, focus: Focus) -> str:
    if content is None:
        return ""
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    return f"\n{_excerpt(text, focus)}"


def _excerpt(text: str, focus: Focus) -> str:
    """Shortens a text to its start, and the part that names a field, or else its end."""
    text = redact(text)
    if len(text) <= _LONGEST_TEXT:
        return text
    head = _LONGEST_TEXT // 3
    rest = _LONGEST_TEXT - head
    mentions = (text.rfind(word) for word in focus.fields)
    at = next((each - rest // 2 for each in mentions if each >= 0), len(text))
    at = max(head, min(at, len(text) - rest))
    beginning = text[:head].rpartition(" ")[0]
    later = text[at : at + rest].partition(" ")[2]
    if at + rest < len(text):
        later = f"{later.rpartition(' ')[0]} […]"
    return f"{beginning} […] {later}"


def _log(focus: Focus, events: list[Event]) -> list[str]:
    """Picks warnings and errors first, then the lines nearest to the fault or step's end."""
    moment = focus.call.at if focus.call and focus.call.fault else focus.act.ended
    acts = (focus.act, *focus.others)
    logged = {n.text: n for n in events if n.kind == "logged" and any(map(n.during, acts))}
    nearest = sorted(logged.values(), key=lambda n: (n.text.startswith("INFO"), abs(n.at - moment)))
    chosen = sorted(nearest[:_MOST_LOG_LINES], key=lambda event: event.at)
    return [f"{event.at:.2f} s {event.text}" for event in chosen]
