"""Contracts: pure functions from a history to findings. The harness knows no particular one."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

from mirofish_contracts.core.data import Value
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.messages import suggestion
from mirofish_contracts.core.results import Harm
from mirofish_contracts.core.scenario import Scenario

Phase = Literal["upload", "build", "prepare", "run", "report"]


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
    """The act that shows it. The report has its evidence, and the code that ran for it."""
    smallest: Scenario | None = None
    """A shorter scenario that shows the same, when the history holds many experiments."""
    extent: Mapping[str, float] = field(default_factory=dict)
    """How bad it is, by case. A known violation is new again with a new case or a larger figure."""
    canary: str = ""
    """A canary that was lost. The suite follows it through the stack's functions."""
    tentative: bool = False
    """It may be flaky, so it counts only if it shows twice, and again on an idle stack."""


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


class Help(Value):
    """What `explain` and the reports say of a contract, and how its violations are located."""

    tries: str = ""
    why: str = ""
    fix: str = ""
    """One sentence on what counts as fixed."""
    harm: Harm = "misleads"
    input: Literal["ordinary", "occasional", "rare"] = "ordinary"
    """How often real use meets what it tries. With the harm, this ranks its violations."""
    steps: tuple[str, ...] = ()
    """The steps in which it usually shows, the likeliest first, for a finding with no act."""
    stages: tuple[str, ...] = ()
    """The stages of the model calls that it is about."""
    causes: dict[str, "Help"] = {}
    """What differs for one cause."""


def help_for(violation_id: str) -> Help:
    """The help for a violation id or a contract id. It is empty if none was written."""
    contract_id, _, cause = violation_id.partition("/")
    general = CONTRACTS[contract_id].help if contract_id in CONTRACTS else Help()
    own = general.causes.get(cause, Help())
    return general.model_copy(update={name: getattr(own, name) for name in own.model_fields_set})


@dataclass(frozen=True)
class Contract:
    """A registered check. `contract` describes the fields."""

    id: str
    promise: str
    boundary: str
    behind: Phase
    check: Check
    causes: tuple[str, ...] = ()
    must_reach: tuple[str, ...] = ()
    judges_stored: bool = False
    one_fault_a_place: bool = False
    races: tuple[str, ...] = ()
    louder: Mapping[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    steady_places: bool = False
    nightly_only: bool = False
    help: Help = field(default=Help(), compare=False)

    def __call__(self, history: History) -> list[Finding]:
        findings = list(self.check(history))
        for each in findings:
            if isinstance(each, Broken) and self.causes and each.cause not in self.causes:
                raise ValueError(f"{self.id} does not declare the cause {each.cause!r}")
            if isinstance(each, Broken) and not all(map(math.isfinite, each.extent.values())):
                raise ValueError(f"{self.id} gave an extent that is no finite number")
        return findings


CONTRACTS: dict[str, Contract] = {}
SWITCHED_OFF = "switched off in the settings"


def contract(
    contract_id: str,
    promise: str,
    *,
    boundary: str,
    behind: Phase = "upload",
    causes: Iterable[str] = (),
    must_reach: Iterable[str] = (),
    judges_stored: bool = False,
    one_fault_a_place: bool = False,
    races: Iterable[str] = (),
    louder: Mapping[str, tuple[str, ...]] | None = None,
    steady_places: bool = False,
    nightly_only: bool = False,
    help: Help | None = None,
) -> Callable[[Check], Contract]:
    """Registers a check. It sees every history, and yields nothing for those it cannot judge.

    `boundary` is `A -> B` between two of: user, model, ontology, graph, prepare, runner, report,
    api, browser. `behind` is the phase that the happy path must reach for a verdict to count.
    `causes`, if given, are all that it can find. It is held only once it was tested at each place
    in `must_reach`. With `judges_stored`, `inspect` gives it the histories of past runs.
    With `one_fault_a_place`, a race decides which cause shows, so a baseline's entry covers all.
    `races` are the causes and places that show only by chance, so one quiet run is no fix.
    `louder` maps a silent cause to those that report the same fault, which are an improvement.
    With `steady_places`, every run tests the same places, so a run that misses one is not green.
    A `nightly_only` contract is not missed in the gate.
    `help` is what `explain` and the reports say of it.
    """

    def register(check: Check) -> Contract:
        if contract_id in CONTRACTS:
            raise InputError(f"The contract id {contract_id!r} is taken. Choose another.")
        CONTRACTS[contract_id] = Contract(
            contract_id,
            promise,
            boundary,
            behind,
            check,
            tuple(causes),
            tuple(must_reach),
            judges_stored,
            one_fault_a_place,
            tuple(races),
            louder or {},
            steady_places,
            nightly_only,
            help or Help(),
        )
        return CONTRACTS[contract_id]

    return register


def is_race(violation_id: str, place: str) -> bool:
    """Whether its contract says that it shows only by chance."""
    contract_id, _, cause = violation_id.partition("/")
    return contract_id in CONTRACTS and not {cause, place}.isdisjoint(CONTRACTS[contract_id].races)


Tables = dict[str, dict[str, dict[str, Any]]]
TABLE_FINISHERS: list[Callable[[Tables], None]] = []
"""Each fills in cells that need the measurements of several histories."""


def matching(patterns: Iterable[str]) -> set[str]:
    """The ids that the globs select. A glob that selects nothing is an error."""
    selected: set[str] = set()
    for pattern in patterns:
        ids = {each for each in CONTRACTS if fnmatchcase(each, pattern)}
        if not ids:
            raise InputError(f"No contract matches {pattern!r}. {suggestion(pattern, CONTRACTS)}")
        selected |= ids
    return selected


def switched_off_by(disabled: Mapping[str, str]) -> dict[str, str]:
    """The ids that the settings' globs select, each with its reason."""
    reasons = {name: reason for glob, reason in disabled.items() for name in matching([glob])}
    return {name: f"{SWITCHED_OFF}: {reason}" for name, reason in reasons.items()}
