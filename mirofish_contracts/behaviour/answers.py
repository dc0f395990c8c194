"""Derives the claims about one answer: its outcome, its fields, and the canaries in each."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from mirofish_contracts.behaviour import arrivals
from mirofish_contracts.behaviour.arrivals import (
    Found,
    Planted,
    Sighting,
    by_kind,
    in_prose,
    sighting,
    words_in,
)
from mirofish_contracts.behaviour.cells import Cell, Table
from mirofish_contracts.behaviour.figures import figures_in, rows_in, sort_orders
from mirofish_contracts.behaviour.outputs import Answer
from mirofish_contracts.behaviour.stable import Names
from mirofish_contracts.core import claims
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.steps import AwaitEnd
from mirofish_contracts.core.steps.api import Request
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in

_LOG_LINE = re.compile(r"\W{0,2}TIME\b")
# `api.no-internals` wants these gone.
_INTERNALS = re.compile(r"FOLDER|#folder|Traceback \(")
_USUAL_LIMITS = (3, 5, 10, 15, 20, 25, 30, 50)


def failure(reason: str, names: Names) -> str:
    return f"{claims.FAILS} ({' '.join(names.stable(reason)[:200].replace(',', ';').split())})"


def claims_of(
    answer: Answer, others: Iterable[Answer], planted: Planted, *, is_shape: bool
) -> Found:
    """`others` are the step's answers. With `is_shape`, only the outcome and the fields count."""
    exchange, table = answer.exchange, answer.table
    reason = f"{exchange.status}: {exchange.reason}"
    yield claims.OUTCOME, claims.SUCCEEDS if exchange.accepted else failure(reason, answer.names)
    if not exchange.accepted or answer.status_only:
        return
    yield claims.OUTCOME, claims.BY_NUMBER if answer.is_by_number else ""
    whole = _wider_answer(answer, others)
    if not whole and isinstance(answer.act.step, Request) and answer.act.step.guessed:
        yield from ((claims.PARAMETERS, each.name) for each in exchange.asked)
        # Only a stack that the suite started tells what its handlers read.
        yield claims.PARAMETERS, claims.ANY if answer.act.runners_before is None else ""
    # The rows of a list that is a part of another are described there.
    parts = _parts(answer, whole) if whole else {}
    for field, all_rows in parts.items():
        yield field, rows_in(table, field)
        yield from ((field, claim) for claim in _selection(answer, table.lists[field], all_rows))
    columns = _columns(table, without=tuple(f"{each}[]" for each in parts))
    # At the end of a run, the suite asks for all the actions.
    is_complete = exchange.route == routes.ACTIONS and isinstance(answer.act.step, AwaitEnd)
    cut = tuple(
        f"{k}[]" for k, rows in table.lists.items() if _may_be_cut(rows) and not is_complete
    )
    for field, cells in sorted(columns.items()):
        is_cut = field.startswith(cut) or (answer.is_a_page and "[]" in field)
        # In a cut list, only what every row has is sure to be there next time.
        if is_cut and len(cells) < len(table.lists[field.partition("[]")[0]]):
            continue
        parent, _, name = field.rpartition(".")
        yield f"{claims.FIELDS} of {parent}" if parent else claims.FIELDS, name
        if not is_shape:
            yield from _in_column(field, cells, planted, is_cut=is_cut)
            yield from () if is_cut else figures_in(field, cells, table)
    for field in table.rows if not is_shape else ():
        if field.partition("[]")[0] not in parts and not field.startswith(cut):
            yield field, rows_in(table, field)
            yield from sort_orders(field, columns)


def _wider_answer(answer: Answer, others: Iterable[Answer]) -> Answer | None:
    """The answer of the same route with the most of this one's parameters, and no paging."""
    wider = (
        each
        for each in others
        if each.exchange.route == answer.exchange.route
        and each.parameters.items() < answer.parameters.items()
        and not each.is_a_page
    )
    return max(wider, key=lambda each: len(each.parameters), default=None)


def _parts(answer: Answer, whole: Answer) -> dict[str, list[Any]]:
    """For each list that only selects from the wider answer's, returns that one's rows."""
    lists = {field: whole.table.lists.get(field, []) for field in answer.table.lists}
    return {
        field: all_rows
        for field, all_rows in lists.items()
        if "[]" not in field
        and (answer.is_a_page or all(row in all_rows for row in answer.table.lists[field]))
    }


def _selection(answer: Answer, rows: list[Any], whole: list[Any]) -> Iterable[str]:
    """Says which part of the whole list a page or a filter selects."""
    if not rows or len(rows) >= len(whole):
        return
    if answer.is_a_page:
        starts = [n for n in range(len(whole)) if whole[n : n + len(rows)] == rows]
        for start in starts if len(starts) == 1 else ():
            end = "the end" if start + len(rows) == len(whole) else start + len(rows)
            yield f"rows {start + 1} to {end} of the whole list"
        return
    yield f"without {len(whole) - len(rows)} rows"
    for name, value in answer.parameters.items():
        if all(str(mapping(row).get(name)) == str(value) for row in rows):
            yield f"only that {name}"


def _columns(table: Table, *, without: tuple[str, ...]) -> dict[str, list[Cell]]:
    """The cells that hold something, by field."""
    columns = defaultdict(list)
    for cell in table.cells:
        is_internal = isinstance(cell.value, str) and _INTERNALS.search(cell.value)
        if not (cell.value in (None, "") or is_internal or cell.field.startswith(without)):
            columns[cell.field].append(cell)
    return columns


def _may_be_cut(rows: list[Any]) -> bool:
    """Whether it may be the latest few of a run's actions, which chance picks among."""
    return len(rows) in _USUAL_LIMITS and bool(canaries_in(rows, "post"))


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
            # The script decides how many actions hold a post, but a log may gain entries.
            is_exact = kind in ("post", "opening") and "[]" in field and not is_cut
            yield aspect, arrivals.times([own], exact=is_exact)
        yield aspect, arrivals.order([own])
        yield aspect, arrivals.ownership(own)
