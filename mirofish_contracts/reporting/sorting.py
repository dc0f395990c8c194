"""Sorts a report's violations against those that were known before."""

from collections.abc import Collection, Mapping

from mirofish_contracts.model.results import ContractResult, Gate, RunReport, Violation

Key = tuple[str, str]
"""A violation id and a place."""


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


def sort_against(
    report: RunReport, before: Mapping[Key, str], *, name: str, expired: Collection[Key] = ()
) -> None:
    """Sets the report's `gate`, and each violation's `new_places`."""
    gate = report.gate = Gate(baseline=name)
    found = violations_in(report)
    for key in sorted(found):
        (gate.known if key in before and key not in expired else gate.new).append(key)
        if key in expired:
            gate.expired.append(key)
    for key in sorted(before.keys() - found.keys()):
        gone = not report.interrupted and _clears(report.contracts.get(before[key]), key[1])
        (gate.fixed if gone else gate.not_checked).append(key)
    new = set(gate.new)
    for result in report.contracts.values():
        for each in result.violations:
            each.new_places = [place for place in places_of(each) if (each.id, place) in new]


def _clears(result: ContractResult | None, place: str) -> bool:
    if result is None or result.verdict not in ("held", "violated"):
        return False
    return is_bare(result) or result.clears(place)
