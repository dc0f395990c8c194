"""The content of `report.json`. Writers, baselines and comparisons read nothing else."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field

from mirofish_contracts.core import claims
from mirofish_contracts.core.data import Record, stored_as
from mirofish_contracts.core.served import Route, joined

FORMAT = 1
MOST_REASONS = 10
MOST_ROWS = 400
MOST_SHARDS = 1000
RANGES_TABLE = "ranges"
OPERATIONS_TABLE = "operations"

Verdict = Literal["held", "violated", "inconclusive", "skipped"]
DECIDED: tuple[Verdict, ...] = ("held", "violated")
StackKind = Literal["reference", "checkout", "running", "stored", "unknown"]
Harm = Literal["spends", "exposes", "misleads", "crashes", "untidy", "convention"]
LocationKind = Literal[
    "", "raised", "caught", "changed", "held", "reads", "states", "calls", "handles"
]
Extent = dict[str, float]
Key = tuple[str, str]
"""A violation's id and a place."""
Shard = Annotated[int, Field(ge=1, le=MOST_SHARDS)]


class Event(Record):
    """One line of a timeline. `count` provider calls came between `at` and `until`."""

    at: float
    lane: Literal["user", "status", "provider", "process"]
    text: str
    count: int = 1
    until: float | None = None
    after_stop: bool = False


class Location(Record):
    file: str
    """Relative to the checkout."""
    line: int
    function: str = ""
    why: str = ""
    code: str = ""
    kind: LocationKind = ""
    """What the evidence for it is."""

    @property
    def address(self) -> str:
        return f"{self.file}:{self.line}" + (f" in {self.function}" if self.function else "")


class Evidence(Record):
    """Excerpts of the request, the model call and the log that show a violation."""

    step: str = ""
    request: str = ""
    answer: str = ""
    stage: str = ""
    prompt: str = ""
    reply: str = ""
    log: list[str] = []


class Example(Record):
    """The scenario and the evidence that show a violation at one place."""

    input: str = ""
    """The smallest input, in words."""
    steps: list[str] = []
    scenario: dict[str, Any] | None = None
    """The smallest scenario, as a replay file holds it. None for stored evidence."""
    size: int = 0
    """Of two examples of one violation, the one with the lower size is kept."""
    shrunk: bool = False
    hits: int = 1
    tries: int = 1
    """The smallest scenario showed it in `hits` of `tries` runs."""
    locations: list[Location] = []
    """The strongest evidence first."""
    suspects: list[Location] = []
    """A line of each edit that ran before it showed. That alone does not make one the cause."""
    step: int | None = None
    """The number of the act that shows it, from 0."""
    canary: str = ""
    """A canary that was lost."""
    obstacle: str = ""
    """If it ended its scenario: the reason why other contracts are then inconclusive."""
    evidence: Evidence | None = None
    timeline: list[Event] = []
    screenshot: str | None = None
    reproduce: str = ""

    def add_location(self, location: Location) -> None:
        """Puts it first, or after the line that raised."""
        others = [each for each in self.locations if each.kind != location.kind]
        others.insert(1 if others and others[0].kind == "raised" else 0, location)
        self.locations = others

    def rank(self) -> tuple[object, ...]:
        """Sorts the best example first: one that recurred, then a shrunk one, then the smallest."""
        preferred = (self.hits == 1, not self.shrunk, self.size)
        return *preferred, -self.tries, self.input, not self.evidence


class Violation(Example):
    """One cause. The gate tells violations apart by `id` and place."""

    id: str
    message: str
    """What happened."""
    harm: Harm | None = None
    fix: str = ""
    """What would count as fixed."""
    places: dict[str, str] = {}
    """Each place where the cause shows, and what happened there. A lone place may be ''."""
    inputs: dict[str, str] = {}
    """By place: the smallest input, for the places that were shrunk."""
    extents: dict[str, Extent] = {}
    """By place: how bad it is in each case that the fixed examples try."""
    boundary: str = ""
    promised: str = ""
    place: str = ""
    """The place that `message` and the example are about."""
    elsewhere: dict[str, Example] = {}
    """The examples at its other places."""
    warm_only: bool | None = False
    """Whether it shows only on a forked runner. None if it was not tried on an ordinary one."""
    bug_report: str = ""
    new_places: list[str] | None = None
    """The places that the baseline does not know. None without a baseline."""
    worse: list[str] = []
    """How it has grown at places that the baseline knows."""

    @property
    def is_new(self) -> bool:
        """Whether it fails the run. Without a baseline, every violation does."""
        return self.new_places is None or bool(self.new_places)

    def messages(self) -> dict[str, str]:
        """Returns what happened at each place, also for a report that lists no `places`."""
        return self.places or {self.place: self.message}

    def examples(self) -> dict[str, Example]:
        own = {name: getattr(self, name) for name in Example.model_fields}
        return self.elsewhere | {self.place: Example.model_construct(**own)}

    def show_example_at(self, place: str) -> None:
        """Makes the example at that place the main one. It may be known only by its input."""
        examples = self.examples()
        example = examples.pop(place, None) or Example(input=self.inputs.get(place, ""))
        for name in Example.model_fields:
            setattr(self, name, getattr(example, name))
        self.place, self.message = place, self.places.get(place, self.message)
        self.elsewhere = dict(sorted(examples.items()))


class ContractResult(Record):
    verdict: Verdict = "skipped"
    examples: int = 0
    """How many histories it judged."""
    generated: int = 0
    """How many of those came from a strategy."""
    violations: list[Violation] = []
    promise: str = ""
    boundary: str = ""
    behind: str = ""
    """The phase that the happy path must get through for a verdict."""
    must_reach: list[str] = []
    """The places where it must be tested before it is held."""
    reason: str = ""
    """Why it is inconclusive or skipped."""
    checked: list[str] = []
    """The places where it was tested, whatever the outcome."""
    doubts: list[str] = []
    """Why scenarios that were meant to test it could not."""
    obstacles: list[str] = []
    """What stopped scenarios in which it found nothing to judge. Kept if it is inconclusive."""
    skips: list[str] = []
    properties_run: list[str] = []
    properties_left: list[str] = []
    """Its properties that were deselected, or belong to another shard."""

    def settle(self) -> None:
        """Derives the verdict from the evidence."""
        self.reason = ""
        if self.violations:
            self.verdict = "violated"
        elif self.doubts:
            self.verdict, self.reason = "inconclusive", self.doubts[0]
        elif not self.properties_run:
            self.verdict = "skipped"
            self.reason = self.skips[0] if self.skips else "none of its properties is in this run"
        elif not self.checked:
            self.verdict = "inconclusive"
            self.reason = f"no scenario got far enough to test it: {self._why_untested()}"
        elif missed := [place for place in self.must_reach if place not in self.checked]:
            # A place that was left out on purpose makes it neither inconclusive nor held.
            self.verdict = "skipped" if self.skips or self.properties_left else "inconclusive"
            self.reason = f"it was never tested at {', '.join(missed)}: {self._why_untested()}"
        else:
            self.verdict = "held"

    def _why_untested(self) -> str:
        if self.skips:
            return self.skips[0]
        if self.properties_left:
            return "some of its properties are not in this run"
        if self.obstacles:
            return self.obstacles[0]
        return (
            "its scenarios finished, but did nothing that it checks. Check the stack with "
            "`doctor`, or list the contract under [disabled] if it does not apply"
        )

    @property
    def is_whole(self) -> bool:
        """Whether all of its properties ran, and none was inconclusive."""
        return bool(self.properties_run) and not self.properties_left and not self.doubts

    @property
    def has_only_a_verdict(self) -> bool:
        """Whether it lacks the evidence, as a report with only the required fields does."""
        return not (self.checked or self.doubts or self.properties_run or self.properties_left)

    def clears(self, place: str) -> bool:
        """Whether the absence of a violation at this place shows that it is gone."""
        return self.is_whole and place in self.checked

    def absorb(self, other: "ContractResult") -> None:
        """Adds another part of the same run, and derives the verdict again."""
        self.examples += other.examples
        self.generated += other.generated
        self.promise = self.promise or other.promise
        self.boundary = self.boundary or other.boundary
        self.behind = self.behind or other.behind
        self.must_reach = self.must_reach or other.must_reach
        self.checked = _union(self.checked, other.checked)
        self.doubts = _union(self.doubts, other.doubts)[:MOST_REASONS]
        self.obstacles = _union(self.obstacles, other.obstacles)[:MOST_REASONS]
        self.skips = _union(self.skips, other.skips)[:MOST_REASONS]
        self.properties_run = _union(self.properties_run, other.properties_run)
        left = _union(self.properties_left, other.properties_left)
        self.properties_left = [name for name in left if name not in self.properties_run]
        for violation in other.violations:
            self.add(violation)
        self.settle()

    def add(self, violation: Violation) -> None:
        """Merges it with an earlier one of the same id, and keeps the best example per place."""
        same = [each for each in self.violations if each.id == violation.id] + [violation]
        best = min(same, key=Example.rank)
        places = {place: seen for each in same for place, seen in each.places.items()}
        candidates = [(*item, each) for each in same for item in each.examples().items()]
        examples = {}
        for place, example, each in sorted(candidates, key=lambda item: item[1].rank()):
            if place not in examples:
                examples[place], places[place] = example, each.places.get(place, each.message)
        del examples[best.place]
        places[best.place] = best.message
        extents: dict[str, Extent] = {}
        for place, extent in (item for each in same for item in each.extents.items()):
            known = extents.setdefault(place, {})
            known |= {case: max(size, known.get(case, size)) for case, size in extent.items()}
        inputs = [item for each in same for item in each.inputs.items()]
        shortest_inputs = dict(sorted(inputs, key=lambda item: -len(item[1])))
        merged = best.model_copy()
        merged.places, merged.extents = dict(sorted(places.items())), extents
        merged.inputs = dict(sorted(shortest_inputs.items()))
        merged.elsewhere = dict(sorted(examples.items()))
        merged.warm_only = min((each.warm_only for each in same), key=(False, True, None).index)
        others = [each for each in self.violations if each.id != violation.id]
        self.violations = sorted([*others, merged], key=lambda each: each.id)


class StackInfo(Record):
    kind: StackKind = "unknown"
    name: str = "unknown"
    commit: str | None = None
    modified: bool = False
    folder: str = ""
    """The checkout's folder in its repository, if it is not the top one."""
    defects: list[str] = []
    notes: list[str] = []
    """What the harness supplied or redirected."""


class Gate(Record):
    """The run compared with its baseline."""

    baseline: str
    new: list[Key] = []
    known: list[Key] = []
    fixed: list[Key] = []
    not_checked: list[Key] = []
    expired: list[Key] = []
    improved: list[Key] = []
    """Faults that were silent, and that the stack now reports."""
    not_recurred: list[Key] = []
    """Races that were tried, and did not show this time."""
    lost_checks: list[str] = []
    """What the earlier run checked and this one could not, with the reason."""
    regressions: list[str] = stored_as("lost_ground", default=[])
    """Steps, routes, fields and content that were there, and are gone. One sentence for each."""
    changed_by_fixes: list[str] = []
    """Differences of that kind which a fix in the same run explains. They pass."""
    advice: list[str] = []
    """What the baseline has yet to learn."""
    widened: list[str] = []
    """Documented ranges that now allow more."""


class FileCoverage(Record):
    statements: int
    missed: list[int] = []
    """The lines of the statements that no scenario ran."""
    branches: int = 0
    """Two for each `if`, `for` and `while`."""
    branches_taken: int = 0
    changed: list[int] | None = None
    """Those of the statements that differ from `--diff-base`. None without it."""


class Group(Record):
    """What follows from one cause."""

    harm: Harm
    ids: list[str]
    """Violations, from the first place in the pipeline where the cause shows."""
    location: Location | None = None
    losses: list[str] = []
    """Sentences of the gate's `lost_ground`."""
    inconclusive: list[str] = []
    """The contracts that it kept from being checked."""


class StartFailure(Record):
    """An error in the stack's own code that keeps its backend from starting."""

    error: str
    location: Location
    is_regression: bool = False
    """Whether it is due to a change, and not to the installation."""


class Selection(Record):
    """What `run --changed` played, and what it left out."""

    whole_gate_because: str = ""
    """Why it ran the whole gate. The other fields are then empty."""
    edits: list[str] = []
    """The changed functions, names and files that scenarios can meet."""
    scenarios: int = 0
    """In the base run."""
    affected: int = 0
    played: int = 0
    """How many of the affected ones."""
    drawn: int = 0
    """How many new scenarios were played."""
    unreached: dict[str, list[int]] = {}
    """By file: the changed lines that no scenario ran."""
    seconds: dict[str, float] = {}
    """By phase of the run."""
    retested: list[Key] = []
    """The known violations for which every scenario that had shown them was played."""


class Change(Record):
    """A difference of behaviour between two runs."""

    subject: str
    """A route, a stage's calls, or a page."""
    aspect: str
    message: str
    follows: list[str] = []
    """The later differences that come from it."""


class RunReport(Record):
    format: int = FORMAT
    stack: StackInfo = StackInfo()
    seed: int = 0
    profile: str = "gate"
    shard: tuple[Shard, Shard] | None = None
    started: str = ""
    seconds: float = 0.0
    interrupted: bool = False
    errors: list[str] = []
    """Set-up errors and damaged files."""
    failed_tests: list[str] = []
    """Plain tests of an extension."""
    contracts: dict[str, ContractResult] = {}
    left_out: list[str] = []
    """The contracts that were not selected."""
    flags: list[str] = []
    """Changes to the gate itself, for a reviewer to see. They do not fail it."""
    reached: list[str] = []
    """The steps that the happy path got through."""
    refused: dict[str, str] = {}
    """The steps of the happy path that the stack refused or crashed on, and how."""
    tables: dict[str, dict[str, dict[str, Any]]] = {}
    """Measurements: table name, row key, cells."""
    estimates: list[dict[str, Any]] = []
    """From `estimate`: one for each request and sample."""
    unrecognised_calls: list[str] = []
    ambiguous_calls: list[str] = []
    refused_outbound: list[str] = []
    property_seconds: dict[str, float] = {}
    coverage: dict[str, FileCoverage] = {}
    """By file of the checkout, with `--coverage`."""
    groups: list[Group] = []
    """The causes of what fails the run, the most urgent first."""
    blamed: dict[str, Location] = {}
    """By sentence of the gate's `lost_ground`: the changed line that causes it."""
    start_failure: StartFailure | None = None
    selection: Selection | None = None
    changed: list[Change] = []
    """How the stack's behaviour differs from the run that `--base` names."""
    routes: list[Route] = []
    """Those that the backend lists. If it cannot, MiroFish's routes that it answered."""
    lists_routes: bool = False
    plays: dict[str, list[claims.Claims]] = {}
    """By scenario: what a baseline can learn from each time that it was played."""
    claims_version: int = claims.VERSION
    gate: Gate | None = None

    def absorb(self, other: "RunReport") -> None:
        """Adds the evidence of another part of the same run: a property, a worker or a shard."""
        for contract_id, result in other.contracts.items():
            self.contracts.setdefault(contract_id, ContractResult()).absorb(result)
        self.contracts = dict(sorted(self.contracts.items()))
        for name, rows in other.tables.items():
            self.tables[name] = dict(list((self.tables.get(name, {}) | rows).items())[:MOST_ROWS])
        self.stack.notes = _union(self.stack.notes, other.stack.notes)
        self.errors = _union(self.errors, other.errors)
        self.failed_tests = _union(self.failed_tests, other.failed_tests)
        self.reached = _union(self.reached, other.reached)
        self.refused |= other.refused
        self.routes = joined(self.routes, other.routes) if other.routes else self.routes
        self.blamed |= other.blamed
        self.start_failure = self.start_failure or other.start_failure
        self.lists_routes |= other.lists_routes
        self.plays |= {title: self.plays.get(title, []) + own for title, own in other.plays.items()}
        self.interrupted |= other.interrupted
        unrecognised = _union(self.unrecognised_calls, other.unrecognised_calls)
        self.unrecognised_calls = unrecognised[:MOST_REASONS]
        self.ambiguous_calls = _union(self.ambiguous_calls, other.ambiguous_calls)
        self.refused_outbound = _union(self.refused_outbound, other.refused_outbound)
        self.property_seconds |= other.property_seconds
        for name, file in other.coverage.items():
            missed = {*file.missed} & {*self.coverage.get(name, file).missed}
            self.coverage[name] = file.model_copy(update={"missed": sorted(missed)})

    @property
    def violations(self) -> list[Violation]:
        return [each for result in self.contracts.values() for each in result.violations]

    @property
    def judged(self) -> list[str]:
        """The contracts that reached a verdict."""
        return [name for name, each in self.contracts.items() if each.verdict in DECIDED]

    def exit_status(self) -> int:
        verdicts, gate = {result.verdict for result in self.contracts.values()}, self.gate
        regressed = gate.new or gate.regressions or gate.widened if gate else "violated" in verdicts
        if (
            regressed
            or self.failed_tests
            or (self.start_failure and self.start_failure.is_regression)
        ):
            return 1
        # A known violation must not hide that the rest of its contract went untested.
        doubted = "inconclusive" in verdicts or any(each.doubts for each in self.contracts.values())
        doubted |= bool(gate and gate.lost_checks)
        return 2 if doubted or self.errors or self.interrupted or self.checked_nothing else 0

    @property
    def is_selective(self) -> bool:
        """Whether `--changed` chose its scenarios."""
        return bool(self.selection and not self.selection.whole_gate_because)

    @property
    def checked_nothing(self) -> bool:
        """Whether no contract has a verdict, although some should."""
        return not (self.judged or self.is_selective)


def are_comparable(one: StackKind, other: StackKind) -> bool:
    """Whether findings on one apply to the other. A fork may be a checkout or a running stack."""
    return one == other or {one, other} <= {"checkout", "running", "unknown"}


def _union(first: Iterable[str], second: Iterable[str]) -> list[str]:
    return sorted({*first, *second})
