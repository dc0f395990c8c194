"""Derives a history's claims: what arrives where, which fields exist, and which steps succeed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from mirofish_contracts.behaviour import arrivals, pages
from mirofish_contracts.behaviour.arrivals import (
    Found,
    Planted,
    Sighting,
    by_kind,
    in_prose,
    sighting,
    words_in,
)
from mirofish_contracts.behaviour.cells import Cell
from mirofish_contracts.behaviour.figures import figures_in, rows_in, sort_orders
from mirofish_contracts.behaviour.outputs import Answer, StepOutput, outputs_of, short_hash
from mirofish_contracts.behaviour.stable import Names
from mirofish_contracts.core import claims
from mirofish_contracts.core.claims import Claims
from mirofish_contracts.core.history import Call, History
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.steps import Step
from mirofish_contracts.core.steps.api import CallRoutes, Request
from mirofish_contracts.core.steps.browser import Walk
from mirofish_contracts.pipeline.canaries import canaries_in

_LOG_LINE = re.compile(r"\W{0,2}TIME\b")
# `api.no-internals` wants these gone.
_INTERNALS = re.compile(r"FOLDER|#folder|Traceback \(")
_USUAL_LIMITS = (3, 5, 10, 15, 20, 25, 30, 50)
_ABOUT_ONE_AGENT = ("profile", "agent", "interview")


def claims_of(history: History) -> Claims:
    names = Names(history)
    debuts = [w for c in history.calls_at("extraction") for w in {*canaries_in(c.prompt, "debut")}]
    layout = {claims.LAYOUT: f"#{short_hash([sorted(debuts), sorted(names.residents.items())])}"}
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    outputs = list(outputs_of(history, names))
    # The steps that lead up to a walk, or to a fork's own routes, are learned in the whole run.
    has_lead_up = any(map(_is_special, history.scenario.steps))
    for step in outputs:
        places = _places(history, step, names, outputs)
        is_lead_up = has_lead_up and not _is_special(step.act.step)
        for place, pairs in islice(places, 1 if is_lead_up else None):
            for aspect, claim in pairs:
                if claim and claim not in found[place][aspect]:
                    found[place][aspect].append(claim)
    # Redacted here, since the gate compares them with a baseline that came from a redacted report.
    joined = {
        redact(place): {
            redact(k): redact(claims.AND.join(v)) for k, v in sorted(aspects.items()) if v
        }
        for place, aspects in found.items()
    }
    return {claims.SCENARIO: layout} | joined


def _is_special(step: Step) -> bool:
    return isinstance(step, Walk | Request) or (isinstance(step, CallRoutes) and step.own)


def _places(
    history: History, step: StepOutput, names: Names, outputs: list[StepOutput]
) -> Iterator[tuple[str, Iterable[tuple[str, str]]]]:
    act, is_request = step.act, isinstance(step.act.step, Request)
    planted = {} if is_request else _planted(history, act.ended, names)
    outcome = claims.SUCCEEDS if act.outcome == "done" else _failure(act.detail, names)
    if isinstance(act.step, Walk) and (screens := step.screens):
        page = f"the {act.step.page} page"
        yield page, [(claims.OUTCOME, outcome), *pages.claims_of(screens, planted, names, outputs)]
        return
    if not is_request:
        yield step.label, [(claims.OUTCOME, outcome)]
    for stage, calls in step.calls.items() if not step.has_random_prompts else ():
        yield f"{step.label}: {stage} prompts", _of_prompts(stage, calls, planted, names)
    for place, answer in step.answers.items():
        whole = min(
            (each for each in step.answers.values() if _is_part_of(answer, each)),
            key=lambda each: (each.is_a_page, -len(each.parameters)),
            default=None,
        )
        yield f"{step.label}: {place}", _of_answer(answer, whole, planted, is_shape=is_request)


def _failure(reason: str, names: Names) -> str:
    return f"{claims.FAILS} ({' '.join(names.stable(reason)[:200].replace(',', ';').split())})"


def _is_part_of(answer: Answer, other: Answer) -> bool:
    """Whether the other asks the same route with only some of its parameters."""
    is_wider = other.parameters.items() < answer.parameters.items()
    return other.exchange.route == answer.exchange.route and is_wider and not other.is_a_page


def _planted(history: History, until: float, names: Names) -> Planted:
    """The canaries that the user or the model has written by then."""
    scenario = history.scenario
    written = [scenario.request, *(each.text for each in scenario.documents)]
    written += [call.reply for call in history.calls if call.at <= until]
    written += [str(each.sent) for each in history.exchanges() if each.at <= until]
    words = [*canaries_in(written), *(f"Resident{each}" for each in range(scenario.script.agents))]
    return {k: {each.numbers for each in v} for k, v in by_kind(map(sighting, words)).items()}


def _of_prompts(stage: str, calls: list[Call], planted: Planted, names: Names) -> Found:
    texts = [by_kind(_in_prompt(stage, call, names)) for call in calls]
    for kind in sorted({kind for text in texts for kind in text}):
        seen = [text.get(kind, []) for text in texts]
        everywhere = [each for text in seen for each in text]
        aspect = everywhere[0].traits.noun
        # A mention is written twice, and a chunk may end between the two.
        if kind == "debut":
            continue
        # An agent's feed and memory hold whatever the others did first.
        if stage in ("agent", "interview") and kind in ("post", "opening", arrivals.RESIDENT):
            yield aspect, claims.ARRIVES if kind == "post" or stage == "agent" else ""
            continue
        yield aspect, claims.ARRIVES
        yield aspect, arrivals.amount(everywhere, planted.get(kind, ()), exact=False)
        if stage != "embedding" and kind != arrivals.RESIDENT:
            # What is in one chunk depends on the size of a chunk.
            is_in_all = all(seen) and kind != "line"
            yield aspect, "in every call" if is_in_all else ""
            yield aspect, arrivals.times(seen)
            yield aspect, arrivals.order(seen)
            yield aspect, arrivals.ownership(everywhere)


def _in_prompt(stage: str, call: Call, names: Names) -> list[Sighting]:
    words = words_in(names.stable(call.prompt)) if call.prompt else call.words
    if stage not in _ABOUT_ONE_AGENT:
        return in_prose(words)
    owner = first_entity_number(call.description or call.prompt)
    return [sighting(word, owner) for word in words]


def _of_answer(answer: Answer, whole: Answer | None, planted: Planted, *, is_shape: bool) -> Found:
    """With `is_shape`, only the outcome and the fields count."""
    exchange, table = answer.exchange, answer.table
    reason = f"{exchange.status}: {exchange.reason}"
    yield claims.OUTCOME, claims.SUCCEEDS if exchange.accepted else _failure(reason, answer.names)
    if not exchange.accepted or answer.status_only:
        return
    yield claims.OUTCOME, claims.BY_NUMBER if answer.is_by_number else ""
    if not whole and isinstance(answer.act.step, Request) and answer.act.step.guessed:
        yield from ((claims.PARAMETERS, each.name) for each in exchange.asked)
        # Only a stack that the suite started tells what its handlers read.
        yield claims.PARAMETERS, claims.ANY if answer.act.runners_before is None else ""
    # The rows of a list that is a part of another are described there.
    parts = []
    for field, rows in table.lists.items() if whole else ():
        assert whole
        all_rows = whole.table.lists.get(field, [])
        if "[]" not in field and (answer.is_a_page or all(row in all_rows for row in rows)):
            parts.append(f"{field}[]")
            yield field, _part(rows, all_rows, is_a_page=answer.is_a_page)
            yield field, rows_in(table, field, hashed=not answer.is_a_page)
    cut = tuple(f"{field}[]" for field, rows in table.lists.items() if _may_be_cut(rows))
    columns: dict[str, list[Cell]] = defaultdict(list)
    for cell in table.cells:
        is_text = isinstance(cell.value, str)
        is_void = cell.value in (None, "") or (is_text and _INTERNALS.search(cell.value))
        if not is_void and not cell.field.startswith(tuple(parts)):
            columns[cell.field].append(cell)
    for field, cells in sorted(columns.items()):
        parent, _, name = field.rpartition(".")
        is_cut = field.startswith(cut) or (answer.is_a_page and "[]" in field)
        # In a cut list, only what every row has is sure to be there next time.
        if is_cut and len(cells) < len(table.lists[field.partition("[]")[0]]):
            continue
        yield f"{claims.FIELDS} of {parent}" if parent else claims.FIELDS, name
        if not is_shape:
            yield from _in_column(field, cells, planted, is_cut=is_cut)
            yield from () if is_cut else figures_in(field, cells, table)
    for field in table.rows if not is_shape else ():
        if not f"{field}[]".startswith(tuple(parts)) and not field.startswith(cut):
            yield field, rows_in(table, field, hashed=False)
            yield from sort_orders(field, columns)


def _may_be_cut(rows: list[Any]) -> bool:
    """Whether it may be the latest few of a run's actions, which chance picks among."""
    return len(rows) in _USUAL_LIMITS and bool(canaries_in(rows, "post"))


def _part(rows: list[Any], whole: list[Any], *, is_a_page: bool) -> str:
    """Says which part of the whole list a request with more parameters gets."""
    if not is_a_page:
        return f"without {len(whole) - len(rows)} rows" if len(rows) < len(whole) else ""
    starts = [n for n in range(len(whole)) if rows and whole[n : n + len(rows)] == rows]
    if len(starts) != 1 or len(rows) == len(whole):
        return ""
    end = "the end" if starts[0] + len(rows) == len(whole) else starts[0] + len(rows)
    return f"rows {starts[0] + 1} to {end} of the whole list"


def _in_column(field: str, cells: list[Cell], planted: Planted, *, is_cut: bool) -> Found:
    seen: list[Sighting] = []
    for _, text, row, *_ in cells:
        # What a log mentions changes with any edit.
        if isinstance(text, str) and not _LOG_LINE.match(text):
            words = words_in(text)
            in_row = (sighting(word, row.owner, platform=row.platform) for word in words)
            seen += in_prose(words) if row.owner is None else in_row
    for kind, own in sorted(by_kind(seen).items()):
        aspect = f"{own[0].traits.noun} in {field}"
        if not is_cut:
            yield aspect, arrivals.amount(own, planted.get(kind, ()), exact=True)
        elif kind == "post":
            yield aspect, claims.ARRIVES
        if kind != arrivals.RESIDENT and (kind == "post" or not is_cut):
            yield aspect, arrivals.times([own])
        yield aspect, arrivals.order([own])
        yield aspect, arrivals.ownership(own)
