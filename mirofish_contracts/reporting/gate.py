"""Sorts a report's violations against those that were known before."""

from collections.abc import Collection
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from mirofish_contracts.core.contract import CONTRACTS, is_race
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.extents import describe_extent
from mirofish_contracts.core.migrations import RENAMED
from mirofish_contracts.core.results import (
    RANGES_TABLE,
    ContractResult,
    Extent,
    Gate,
    RunReport,
    StackKind,
    Violation,
    are_comparable,
)
from mirofish_contracts.reporting.lost_checks import (
    Measured,
    lost_checks,
    measure,
    steps_behind,
    unreached,
)

Key = tuple[str, str]
"""A violation id and a place."""

KINDS: dict[StackKind, str] = {
    "reference": "the reference stack",
    "checkout": "a checkout",
    "running": "a running stack",
    "stored": "past runs",
    "unknown": "a stack that it does not name",
}
# Some extents are measured, and vary a little.
_TOLERANCE = 1.25


def places_of(violation: Violation) -> dict[str, str]:
    return violation.places or {violation.place: violation.message}


def violations_in(report: RunReport) -> dict[Key, str]:
    """Each violation at each of its places, with its contract's id."""
    return {
        (violation.id, place): contract_id
        for contract_id, result in report.contracts.items()
        for violation in result.violations
        for place in places_of(violation)
    }


def is_bare(result: ContractResult) -> bool:
    """Whether it gives a verdict without the evidence, as a minimal report does."""
    evidence = (result.checked, result.doubts, result.properties_run, result.properties_left)
    return not any(evidence)


@dataclass
class Known:
    """What a baseline, or an earlier report, says of the stack."""

    name: str
    violations: dict[Key, str]
    """Each with its contract's id."""
    measured: Measured = field(default_factory=Measured)
    extents: dict[Key, Extent] = field(default_factory=dict)
    expired: Collection[Key] = ()
    flaky: Collection[Key] = ()


def require_same_kind(name: str, earlier: StackKind, later: StackKind) -> None:
    if "unknown" not in (earlier, later) and not are_comparable(earlier, later):
        remedy = "Name your stack with --stack." if later == "reference" else "Use one that is."
        raise InputError(f"{name} is about {KINDS[earlier]}, not {KINDS[later]}. {remedy}")


def sort_against(report: RunReport, known: Known) -> None:
    """Sets the report's `gate`, and each violation's `new_places`."""
    gate = report.gate = Gate(baseline=known.name)
    found = violations_in(report)
    before = {key if key in found else renamed(key): each for key, each in known.violations.items()}
    expired = set(map(renamed, known.expired))
    passing = before.keys() - expired
    for violation in (each for result in report.contracts.values() for each in result.violations):
        violation.new_places, violation.worse = [], []
        for place in places_of(violation):
            key = (violation.id, place)
            growth = growth_of(known.extents.get(key), violation.extents.get(place, {}))
            violation.worse += [f"at {place}, {each}" if place else each for each in growth]
            is_new = not is_covered(key, passing) or bool(growth)
            violation.new_places += [place] * is_new
            (gate.new if is_new else gate.known).append(key)
        if violation.new_places and violation.place not in violation.new_places:
            violation.lead_with(violation.new_places[0])
    gate.new.sort()
    gate.known.sort()
    gate.expired = sorted(expired & found.keys())
    loosened = _compare_ranges(report, gate, known.measured)
    for key in sorted(before.keys() - found.keys()):
        was_tried = not report.interrupted and _clears(report.contracts.get(before[key]), key[1])
        if not was_tried or any(fnmatchcase(before[key], each) for each in loosened):
            gate.not_checked.append(key)
        elif found.keys() & louder_forms(key):
            gate.improved.append(key)
        elif key in known.flaky or is_race(*key) or is_covered(key, found):
            gate.not_recurred.append(key)
        else:
            gate.fixed.append(key)
    # Where an earlier format recorded none, the violations show what was checked and served.
    checked = known.measured.checked or {name: [] for name in before.values()}
    routes = known.measured.routes or [place for _, place in before if " /" in place]
    gate.lost_checks = lost_checks(checked, report) if report.judged else []
    steps = {*known.measured.reaches, *steps_behind(before.values(), report)}
    worked = {*steps, *routes} - {*report.reached}
    gate.lost_ground = [
        f"{step}: {how}" for step, how in unreached(report).items() if step in worked
    ]
    newly_off = {*measure(report).disabled} - {*known.measured.disabled}
    if known.measured.stack == "unknown":
        # A baseline of format 1 shows only by its entries that a contract was on.
        newly_off &= {*before.values()}
    gone = sorted(checked.keys() - {*report.contracts, *report.left_out, *CONTRACTS})
    if gone and report.judged:
        _flag(report, f"The settings no longer load {', '.join(gone)}.")
    if newly_off:
        _flag(report, f"The settings now disable {', '.join(sorted(newly_off))}.")


def renamed(key: Key) -> Key:
    return RENAMED.get(key[0], key[0]), key[1]


def is_covered(key: Key, keys: Collection[Key]) -> bool:
    """Whether it is among them, or is another symptom or the louder form of one of them."""
    contract = CONTRACTS.get(key[0].partition("/")[0])
    if contract and contract.one_fault_a_place:
        return any((f"{contract.id}/{cause}", key[1]) in keys for cause in contract.causes)
    return key in keys or any(key in louder_forms(each) for each in keys if each[1] == key[1])


def louder_forms(key: Key) -> list[Key]:
    """The violations that a silent one becomes when the stack reports the fault."""
    contract_id, _, cause = key[0].partition("/")
    louder = CONTRACTS[contract_id].louder if contract_id in CONTRACTS else {}
    return [(f"{contract_id}/{each}", key[1]) for each in louder.get(cause, ())]


def flaky_in(report: RunReport) -> set[Key]:
    """The violations that did not show in every try."""
    return {
        (violation.id, place)
        for result in report.contracts.values()
        for violation in result.violations
        for place, example in violation.examples().items()
        if example.hits < example.tries
    }


def growth_of(before: Extent | None, now: Extent) -> list[str]:
    """How it is worse. Without an earlier extent, there is no telling."""
    return [
        f"now {describe_extent(case, size)}, and was {describe_extent(case, before[case])}"
        if case in before
        else f"now also {describe_extent(case, size)}"
        for case, size in now.items()
        if before and size > before.get(case, 0) * _TOLERANCE
    ]


def _compare_ranges(report: RunReport, gate: Gate, before: Measured) -> set[str]:
    """Returns globs for the contracts that may hold only because a range is wider."""
    rows, loosened = report.tables.get(RANGES_TABLE, {}), set()
    for name, (low, high) in measure(report).ranges.items():
        row, now = rows.get(name, {}), f"{low:g} to {high:g}"
        if (old := before.ranges.get(name)) and (low < old[0] or high > old[1]):
            gate.widened.append(f"{name}: {now}, and was {old[0]:g} to {old[1]:g}")
        elif not old and row.get("wider_than_documented"):
            _flag(report, f"{name} may be {now}, and {gate.baseline} does not say what it was.")
        else:
            continue
        loosened.add(str(row.get("contracts", "*")))
    return loosened


def _flag(report: RunReport, text: str) -> None:
    report.flags = sorted({*report.flags, text})


def _clears(result: ContractResult | None, place: str) -> bool:
    if result is None or result.verdict not in ("held", "violated"):
        return False
    return is_bare(result) or result.clears(place)


def extents_in(report: RunReport) -> dict[Key, Extent]:
    violations = (each for result in report.contracts.values() for each in result.violations)
    return {
        (each.id, place): extent for each in violations for place, extent in each.extents.items()
    }
