"""The gate's rule: compares a report with a baseline or an earlier report."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from mirofish_contracts.core import claims, results
from mirofish_contracts.core.contract import CONTRACTS, is_race
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.extents import describe_extent
from mirofish_contracts.core.results import Extent, Gate, Key, RunReport, StackKind
from mirofish_contracts.core.text import listed
from mirofish_contracts.reporting import measured
from mirofish_contracts.reporting.loss_text import describe_losses
from mirofish_contracts.reporting.losses import NOT_REACHED, Loss, losses_in
from mirofish_contracts.reporting.measured import Measured

_KINDS: dict[StackKind, str] = {
    "reference": "the reference stack",
    "checkout": "a checkout",
    "running": "a running stack",
    "stored": "past runs",
}
# Some extents are measured, and vary a little.
_TOLERANCE = 1.25


@dataclass(frozen=True)
class Occurrence:
    """What a report or a baseline says of one violation at one place."""

    contract: str
    extent: Extent = field(default_factory=dict)
    flaky: bool = False
    """Whether it did not show in every try."""
    expired: bool = False


def violations_in(report: RunReport) -> dict[Key, Occurrence]:
    found = {}
    for contract_id, result in report.contracts.items():
        for each in result.violations:
            flaky = {place for place, seen in each.examples().items() if seen.hits < seen.tries}
            for place in each.messages():
                extent = each.extents.get(place, {})
                found[each.id, place] = Occurrence(contract_id, extent, place in flaky)
    return found


def require_same_kind(name: str, earlier: StackKind, later: StackKind) -> None:
    if "unknown" not in (earlier, later) and not results.are_comparable(earlier, later):
        advice = "Name your stack with --stack." if later == "reference" else "Use one that is."
        raise InputError(f"{name} is about {_KINDS[earlier]}, not {_KINDS[later]}. {advice}")


def apply_gate(
    report: RunReport, name: str, known: Mapping[Key, Occurrence], before: Measured
) -> Gate:
    """Sets and returns the report's `gate`, and sets each violation's `new_places`."""
    gate = report.gate = Gate(baseline=name)
    found = violations_in(report)
    _find_new(report, gate, known)
    gate.expired = sorted(key for key in found if key in known and known[key].expired)
    loosened = _compare_ranges(report, gate, before)
    for key in sorted(known.keys() - found.keys()):
        contract_id = known[key].contract
        is_loosened = any(fnmatchcase(contract_id, glob) for glob in loosened)
        if is_loosened or not _was_tested(report, contract_id, key):
            gate.not_checked.append(key)
        elif found.keys() & reported_forms(key):
            gate.improved.append(key)
        elif known[key].flaky or is_race(*key) or is_covered(key, found):
            gate.not_recurred.append(key)
        else:
            gate.fixed.append(key)
    _find_losses(report, gate, known, before)
    return gate


def is_covered(key: Key, keys: Collection[Key]) -> bool:
    """Whether it is among them, or is another symptom or the reported form of one of them."""
    contract = CONTRACTS.get(key[0].partition("/")[0])
    if contract and contract.one_fault_a_place:
        return any((f"{contract.id}/{cause}", key[1]) in keys for cause in contract.causes)
    return key in keys or any(key in reported_forms(each) for each in keys if each[1] == key[1])


def reported_forms(key: Key) -> list[Key]:
    """Returns the violations that a silent failure becomes once the stack reports it."""
    contract_id, _, cause = key[0].partition("/")
    louder = CONTRACTS[contract_id].louder if contract_id in CONTRACTS else {}
    return [(f"{contract_id}/{each}", key[1]) for each in louder.get(cause, ())]


def growth_of(before: Extent, now: Extent) -> list[str]:
    """Describes each case that got worse. Without an earlier extent, none did."""
    return [
        f"now {describe_extent(case, size)}, and was {describe_extent(case, before[case])}"
        if case in before
        else f"now also {describe_extent(case, size)}"
        for case, size in now.items()
        if before and size > before.get(case, 0) * _TOLERANCE
    ]


def _find_new(report: RunReport, gate: Gate, known: Mapping[Key, Occurrence]) -> None:
    passing = {key for key, each in known.items() if not each.expired}
    for violation in report.violations:
        violation.new_places, violation.worse = [], []
        for place in violation.messages():
            key = (violation.id, place)
            earlier = known[key].extent if key in known else {}
            growth = growth_of(earlier, violation.extents.get(place, {}))
            violation.worse += [f"at {place}, {each}" if place else each for each in growth]
            if growth or not is_covered(key, passing):
                violation.new_places.append(place)
                gate.new.append(key)
            else:
                gate.known.append(key)
        if violation.new_places and violation.place not in violation.new_places:
            violation.show_example_at(violation.new_places[0])
        for place, example in (*violation.elsewhere.items(), (violation.place, violation)):
            is_blamed = any(each.kind == "changed" for each in example.locations)
            if place in violation.new_places and len(example.suspects) == 1 and not is_blamed:
                example.add_location(example.suspects[0])
    gate.new.sort()
    gate.known.sort()


def _find_losses(
    report: RunReport, gate: Gate, known: Mapping[Key, Occurrence], before: Measured
) -> None:
    """Finds what worked or was checked before, and no longer is.

    `measured` is optional. Where it is empty, a known violation still shows that its contract was
    enabled and checked, and that its route was served.
    """
    violated = {each.contract for each in known.values()}
    checked = before.checked or {name: [] for name in violated}
    routes = before.routes or [place for _, place in known if " /" in place]
    worked = {*before.reaches, *measured.phases_passed(violated, report), *routes}
    failed = measured.failures(report, before.routes)
    lost = worked - {*report.reached}
    gate.regressions = [f"{name}: {how}" for name, how in failed.items() if name in lost]
    _find_lost_claims(report, gate, before)
    if report.judged:
        gate.lost_checks += measured.lost_checks(checked, report)
        if gone := sorted(checked.keys() - {*report.contracts, *report.left_out, *CONTRACTS}):
            _flag(report, f"The settings no longer load {', '.join(gone)}.")
    disabled = {*measured.disabled_in(report)} - {*before.disabled}
    if disabled := disabled & violated if before.stack == "unknown" else disabled:
        _flag(report, f"The settings now disable {', '.join(sorted(disabled))}.")


def _find_lost_claims(report: RunReport, gate: Gate, before: Measured) -> None:
    """Compares what the run did with what was learned. A fix may change what it was about."""
    fixed = [place for _, place in (*gate.fixed, *gate.improved)]
    found: dict[bool, list[Loss]] = {True: [], False: []}
    for title, plays in report.plays.items() if report.claims_version == claims.VERSION else ():
        losses = losses_in(title, before.claims.get(title, {}), plays)
        if unreached := [each.place for each in losses if each.now == NOT_REACHED]:
            gate.lost_checks.append(
                f"{title}: the scenario ended before {unreached[0]}. If the stack is only slow, "
                "raise the deadlines under [timing]."
            )
        for loss in (each for each in losses if each.now != NOT_REACHED):
            route = claims.route_of(loss.place)
            found[any(loss.is_figure or f"{route} " in f"{each} " for each in fixed)].append(loss)
    gate.regressions += describe_losses(found[False])
    gate.changed_by_fixes = describe_losses(found[True])
    if new := sorted(t for t in report.plays if claims.SCENARIO not in before.claims.get(t, {})):
        gate.advice.append(
            f"It has not learned what the stack does in {listed(new, 5)}, so a loss there would "
            "pass. Run the gate on a good commit, and then `mirofish-contracts baseline`."
        )


def _compare_ranges(report: RunReport, gate: Gate, before: Measured) -> set[str]:
    """Finds widened ranges. Returns globs for the contracts that may hold only because of one."""
    loosened = set()
    for name, (low, high) in measured.ranges_in(report).items():
        row, now = report.tables[results.RANGES_TABLE][name], f"{low:g} to {high:g}"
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


def _was_tested(report: RunReport, contract_id: str, key: Key) -> bool:
    if report.selection and key in report.selection.retested:
        return not report.interrupted
    # A night draws other scenarios than those that may have shown it.
    if report.interrupted or report.profile == "nightly" or contract_id not in report.judged:
        return False
    result = report.contracts[contract_id]
    return result.has_only_a_verdict or result.clears(key[1])
