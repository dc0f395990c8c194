"""Derives the claims about an answer's rows, counts, flags and statuses."""

import re
from collections.abc import Iterator
from typing import Any

from mirofish_contracts.behaviour import arrivals
from mirofish_contracts.behaviour.cells import Cell, Table
from mirofish_contracts.behaviour.outputs import short_hash
from mirofish_contracts.core import claims
from mirofish_contracts.core.steps.api import SEEDED
from mirofish_contracts.pipeline import canaries
from mirofish_contracts.pipeline.views import PLATFORMS

# A rewording or a deliberate setting changes these, and loses nothing.
_NO_FIGURE = re.compile(
    r"(^|_)(length|len|size|bytes|chars?|characters|words?|tokens?|lines|chunks?|batch(es)?"
    r"|episodes?|progress|similarity|relevance|threshold|weight|limit|max|min|default|version|timeout|interval"
    r"|port|temperature|multiplier|overlap|workers?|parallel)(_|$)"
)
_SORT_TIMES = ("timestamp", "created_at")
_WORD = re.compile(r"\{\w+\}|[A-Za-z_]{1,30}")
# The model gave these, so they count whatever their names are.
_SCRIPTED = {**canaries.profile_of(0, ""), **canaries.habits_of(0)}.keys()
_OUR_WORDS = {
    each.lower()
    for each in (*PLATFORMS, *canaries.ENTITY_TYPES, *canaries.EDGE_TYPES, *canaries.SOCIAL_ACTIONS)
}


def rows_in(table: Table, field: str) -> str:
    """The number of objects in a list."""
    size = len(table.rows.get(field, []))
    return f"{size} row{'' if size == 1 else 's'}" if size else ""


def figures_in(field: str, cells: list[Cell], table: Table) -> Iterator[tuple[str, str]]:
    """Yields the claims about one field's values, each with its aspect."""
    parent, _, name = field.removesuffix("[]").rpartition(".")
    values = [cell for cell in cells if not cell.is_random and _is_figure(name, cell.value)]
    is_key = name in ("id", f"{parent.rpartition('.')[2].removesuffix('s[]')}_id") or (
        parent == "data[]" and name.endswith("_id") and name not in SEEDED
    )
    if is_key and cells[1:] and len({cell.raw for cell in cells}) == len(cells):
        yield field, "is unique"
    if values and ("[]" in field or "*" in field):
        amount = f"{len(values)} value{'s' if values[1:] else ''}"
        # With their owners, and without: a row that begins to name an agent has lost nothing.
        for owners in ([cell.row.owner for cell in values], [None] * len(values)):
            pairs = zip(map(str, owners), (str(c.value).lower() for c in values), strict=True)
            yield field, f"{amount} #{short_hash(sorted(pairs))}"
    elif values:
        yield field, f"is {(value := values[0].value)}"
        # A count that follows its list grows with it, which is an addition.
        sizes = [len(v) for k, v in table.lists.items() if k.rpartition(".")[0] == parent]
        if type(value) is int and value in sizes and re.search(r"count|total|num", name):
            yield field, claims.COUNTS


def _is_figure(name: str, value: Any) -> bool:
    # An envelope's flag and an echoed id say nothing that the outcome and the field do not.
    if name == "success" or value == f"{{{name}}}":
        return False
    if isinstance(value, str):
        is_known = value.lower() in _OUR_WORDS or value[0] == "{" or name in _SCRIPTED
        return bool(_WORD.fullmatch(value)) and (is_known or name.endswith("status"))
    if isinstance(value, float) and "score" in name:
        return False
    return name in _SCRIPTED or not _NO_FIGURE.search(name)


def sort_orders(field: str, columns: dict[str, list[Cell]]) -> Iterator[tuple[str, str]]:
    """Yields the order of a list by its rows' time, or without one, by each of their numbers."""
    own = {
        k: v
        for k, v in columns.items()
        if k.rpartition(".")[0] == f"{field}[]" and k[-1] != "]" and "[]" not in field
    }
    timed = {name: cells for name, cells in own.items() if name.endswith(_SORT_TIMES)}
    for name, cells in (timed or own).items():
        values = [
            cell.raw if timed else cell.value for cell in cells if timed or not cell.is_random
        ]
        types = {*map(type, values)}
        if types <= {int, float} or (timed and types == {str}):
            yield name, arrivals.direction([values])
