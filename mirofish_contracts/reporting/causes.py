"""Groups what fails a run by its cause, and ranks the causes."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from typing import get_args

from mirofish_contracts.core.contract import Phase
from mirofish_contracts.core.results import (
    ContractResult,
    Example,
    Group,
    Location,
    RunReport,
    Violation,
)
from mirofish_contracts.reporting.priorities import RANK_OF_A_LOSS, harm_of, rank_of

_PHASES = get_args(Phase)
# Enough of an obstacle's end to know it by. A long message loses its middle.
_QUOTED = 40


@dataclass
class _Cause:
    links: set[Hashable]
    edit: Location | None = None
    """The changed line that it is blamed on."""
    violations: list[Violation] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)

    def admits(self, other: "_Cause") -> bool:
        """Whether they share evidence, and no evidence tells them apart."""
        edits = {_function(each.edit) for each in (self, other) if each.edit}
        return bool(self.links & other.links) and len(edits) < 2


def groups_of(report: RunReport) -> list[Group]:
    """Returns the causes of the new violations and of the losses, the most urgent first."""
    causes: list[_Cause] = []
    for single in _symptoms(report):
        for earlier in [*causes]:
            if earlier.admits(single):
                causes.remove(earlier)
                single = _Cause(
                    earlier.links | single.links,
                    earlier.edit or single.edit,
                    earlier.violations + single.violations,
                    earlier.losses + single.losses,
                )
        causes.append(single)
    causes.sort(key=lambda each: _rank(each, report))
    unexplained = {name: each.doubts + each.obstacles for name, each in report.contracts.items()}
    return [_group(each, report, unexplained) for each in causes]


def _symptoms(report: RunReport) -> Iterator[_Cause]:
    new = [each for each in report.violations if each.is_new]
    unplaced = {(each.input, each.step) for each in new if not each.place}
    for each in sorted(new, key=lambda each: (rank_of(each), each.id)):
        lines = (line for example in _examples(each) for line in example.locations)
        edit = next((line for line in lines if line.kind == "changed"), None)
        links = {*_links(each, unplaced, is_regression=bool(report.gate))}
        yield _Cause(links | ({_function(edit)} if edit else set()), edit, [each])
    for sentence in report.gate.regressions if report.gate else ():
        edit = report.blamed.get(sentence)
        links = {_function(edit)} if edit else set()
        if _is_a_refused_step(sentence, report):
            links.add(_ending(sentence))
        yield _Cause(links, edit, losses=[sentence])


def _links(
    violation: Violation, unplaced: Collection[Hashable], *, is_regression: bool
) -> Iterator[Hashable]:
    """Yields what another symptom of the same cause has too.

    `unplaced` has the scenarios and steps that show a violation with no particular place.
    """
    yield from ((each.file, each.line) for each in violation.locations[:1] if each.kind == "raised")
    yield from map(_ending, _obstacles(violation) if is_regression else ())
    if not violation.scenario:
        return
    if is_regression:
        # Its scenario passed before, so what it now shows came with one change.
        yield from (each.input for each in _examples(violation))
    elif violation.step is not None and " /" not in violation.place:
        # One step may try many places, and one request may break several promises.
        moment = violation.input, violation.step
        yield *moment, "" if moment in unplaced else violation.place


def _examples(violation: Violation) -> list[Example]:
    """Returns the main example, and those at its other new places."""
    new = violation.new_places or violation.elsewhere
    return [violation, *(each for place, each in violation.elsewhere.items() if place in new)]


def _obstacles(violation: Violation) -> list[str]:
    return [each.obstacle for each in _examples(violation) if each.obstacle]


def _function(location: Location) -> tuple[str, object]:
    return location.file, location.function or location.line


def _ending(obstacle: str) -> str:
    return obstacle.rstrip(". ")[-_QUOTED:]


def _is_a_refused_step(sentence: str, report: RunReport) -> bool:
    return sentence.partition(": ")[0] in report.refused


def _rank(cause: _Cause, report: RunReport) -> tuple[object, ...]:
    ranks = [*map(rank_of, cause.violations), *(RANK_OF_A_LOSS for _ in cause.losses)]
    stops_everything = any(_is_a_refused_step(each, report) for each in cause.losses)
    return not stops_everything, min(ranks), -len(ranks), [each.id for each in cause.violations]


def _position(violation: Violation, report: RunReport) -> tuple[object, ...]:
    """Where in the pipeline it shows. A convention never stands for something worse."""
    behind = report.contracts.get(violation.id.partition("/")[0], ContractResult()).behind
    phase = _PHASES.index(behind) if behind in _PHASES else len(_PHASES)
    is_minor = harm_of(violation) in ("untidy", "convention")
    return is_minor, phase, violation.step or 0, rank_of(violation), violation.id


def _group(cause: _Cause, report: RunReport, unexplained: dict[str, list[str]]) -> Group:
    """Makes the cause's group, and takes the contracts that it blocks out of `unexplained`."""
    violations = sorted(cause.violations, key=lambda each: _position(each, report))
    obstacles = [obstacle for each in violations for obstacle in _obstacles(each)]
    obstacles += [each for each in cause.losses if _is_a_refused_step(each, report)]
    blocked = [
        name
        for name, reasons in unexplained.items()
        if any(_ending(obstacle) in reason for obstacle in obstacles for reason in reasons)
    ]
    # These gave no reason, and only never got far enough.
    silent = (name for name, reasons in unexplained.items() if blocked and not reasons)
    blocked += [name for name in [*silent] if report.contracts[name].verdict == "inconclusive"]
    for name in blocked:
        del unexplained[name]
    worst = min(violations, key=rank_of, default=None)
    is_worse = not worst or (cause.losses and rank_of(worst) > RANK_OF_A_LOSS)
    own = violations[0].locations[:1] if violations else []
    return Group(
        harm="misleads" if is_worse or not worst else harm_of(worst),
        ids=[each.id for each in violations],
        location=own[0] if own and own[0].kind == "raised" else cause.edit or next(iter(own), None),
        losses=cause.losses,
        inconclusive=blocked,
    )
