"""One report against an earlier one."""

from typing import Any

from mirofish_contracts.core.results import ContractResult, Gate, RunReport, Violation
from mirofish_contracts.reporting.gate import (
    Key,
    Known,
    extents_in,
    flaky_in,
    places_of,
    require_same_kind,
    sort_against,
    violations_in,
)
from mirofish_contracts.reporting.lost_checks import measure
from mirofish_contracts.reporting.summary import by_id


def compare(base: RunReport, head: RunReport, *, name: str) -> RunReport:
    """A copy of `head`, gated as if `base` were its baseline."""
    require_same_kind("The base report", base.stack.kind, head.stack.kind)
    head = head.model_copy(deep=True, update={"changed": []})
    before = violations_in(base)
    earlier = _by_id(base)
    for violation_id, violation in _by_id(head).items():
        # A minimal report names no places, so only the id can be compared.
        if (old := earlier.get(violation_id)) and not (old.places and violation.places):
            keys = [key for key in before if key[0] == violation_id]
            contract_id = before[keys[0]]
            for key in keys:
                del before[key]
            for place in violation.places or [violation.place]:
                before[violation_id, place] = contract_id
    if base.gate and (added := _entries(head) - _entries(base)):
        head.flags.append(f"The change adds to its own baseline: {'; '.join(by_id(added))}.")
    sort_against(head, Known(name, before, measure(base), extents_in(base), flaky=flaky_in(base)))
    # So that the headline says that the later run is partial.
    verdicts = {each: head.contracts.get(each, ContractResult()).verdict for each in base.judged}
    head.left_out = sorted({*head.left_out, *(n for n in verdicts if verdicts[n] == "skipped")})
    return head


def caveats(base: RunReport, compared: RunReport) -> list[str]:
    """Why a difference between the two may not come from the change."""
    notes = []
    if (base.profile, base.seed) != (compared.profile, compared.seed):
        notes.append(
            f"The runs tried different inputs: {base.profile} with seed {base.seed}, "
            f"then {compared.profile} with seed {compared.seed}."
        )
    for contract_id, result in compared.contracts.items():
        old = base.contracts.get(contract_id)
        unjudged = old is None or old.verdict in ("skipped", "inconclusive")
        if unjudged and any(violation.new_places for violation in result.violations):
            notes.append(f"The base run did not judge {contract_id}, so its violations may be old.")
    return notes


def as_data(compared: RunReport, notes: list[str]) -> dict[str, Any]:
    """For `compare --format json`."""
    gate, found = compared.gate or Gate(baseline=""), _by_id(compared)

    def entry(violation_id: str, place: str) -> dict[str, Any]:
        named = {"id": violation_id, "place": place}
        if not (violation := found.get(violation_id)) or place not in places_of(violation):
            return named
        example = violation.examples().get(place)
        locations = [each.model_dump() for each in (example.locations if example else ())]
        return named | {"message": places_of(violation)[place], "locations": locations}

    return {
        "format": 1,
        "new": [entry(*key) for key in gate.new],
        "fixed": [entry(*key) for key in gate.fixed],
        "changed": [each.model_dump() for each in compared.changed],
        "not_checked": [entry(*key) for key in gate.not_checked],
        "improved": [entry(*key) for key in gate.improved],
        "not_recurred": [entry(*key) for key in gate.not_recurred],
        "lost_checks": gate.lost_checks,
        "lost_ground": gate.lost_ground,
        "widened": gate.widened,
        "notes": [*compared.errors, *compared.flags, *notes],
    }


def _entries(report: RunReport) -> set[Key]:
    """Those of the baseline that the run was given."""
    gate = report.gate or Gate(baseline="")
    return {*gate.known, *gate.fixed, *gate.not_checked, *gate.expired, *gate.not_recurred}


def _by_id(report: RunReport) -> dict[str, Violation]:
    return {each.id: each for result in report.contracts.values() for each in result.violations}
