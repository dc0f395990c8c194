"""Contracts: pure functions from a history to findings. The harness knows no particular one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

from mirofish_contracts.model.errors import InputError
from mirofish_contracts.model.history import Act, History
from mirofish_contracts.model.scenario import Scenario
from mirofish_contracts.model.wording import suggestion

Milestone = Literal["upload", "build", "prepare", "run", "report"]


@dataclass(frozen=True)
class Held:
    """The promise was put to the test at this place, and kept."""

    place: str = ""


@dataclass(frozen=True)
class Broken:
    """The promise was broken.

    `cause` and `place` identify the violation in baselines, so they hold nothing that differs
    between runs: no generated value, id or time. Those belong in `seen`.
    """

    cause: str
    seen: str
    place: str = ""
    boundary: str = ""
    """Overrides the contract's boundary."""
    act: Act | None = field(default=None, compare=False)
    """The act whose screenshot shows it."""
    smallest: Scenario | None = None
    """A shorter scenario that shows the same, when the history holds many experiments."""


@dataclass(frozen=True)
class Unsure:
    """The scenario set out to test the promise and could not."""

    reason: str


@dataclass(frozen=True)
class Row:
    """A measurement for one of the report's tables. A later row with the same key replaces it."""

    table: str
    key: str
    cells: dict[str, Any]


Finding = Held | Broken | Unsure | Row
Check = Callable[[History], Iterable[Finding]]


@dataclass(frozen=True)
class Contract:
    id: str
    promise: str
    boundary: str
    behind: Milestone
    check: Check

    def __call__(self, history: History) -> list[Finding]:
        return list(self.check(history))


CONTRACTS: dict[str, Contract] = {}


def contract(
    contract_id: str, promise: str, *, boundary: str, behind: Milestone = "upload"
) -> Callable[[Check], Contract]:
    """Registers a check. It sees every history, and yields nothing for those it cannot judge.

    `boundary` is `A -> B` between two of: user, model, ontology, graph, prepare, runner, report,
    api, browser. `behind` is the milestone that the happy path must reach for a verdict to count.
    """

    def register(check: Check) -> Contract:
        if contract_id in CONTRACTS:
            raise InputError(f"The contract id {contract_id!r} is taken. Choose another.")
        CONTRACTS[contract_id] = Contract(contract_id, promise, boundary, behind, check)
        return CONTRACTS[contract_id]

    return register


Tables = dict[str, dict[str, dict[str, Any]]]
TABLE_FINISHERS: list[Callable[[Tables], None]] = []
"""Each fills in cells that need the measurements of several histories."""


def matching(patterns: Iterable[str]) -> set[str]:
    """The ids that the globs select. A glob that selects nothing is a mistake."""
    selected: set[str] = set()
    for pattern in patterns:
        ids = {each for each in CONTRACTS if fnmatchcase(each, pattern)}
        if not ids:
            raise InputError(f"No contract matches {pattern!r}. {suggestion(pattern, CONTRACTS)}")
        selected |= ids
    return selected
