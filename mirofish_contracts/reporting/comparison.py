"""Compares a report with an earlier one."""

from typing import Any

from mirofish_contracts.core.results import ContractResult, Gate, Key, RunReport
from mirofish_contracts.reporting import gate as rule
from mirofish_contracts.reporting.measured import measure
from mirofish_contracts.reporting.summary import by_id


def compare(base: RunReport, head: RunReport, *, name: str) -> RunReport:
    """Returns a copy of `head`, gated as if `base` were its baseline."""
    rule.require_same_kind("The base report", base.stack.kind, head.stack.kind)
    head = head.model_copy(deep=True, update={"changed": []})
    known, earlier = rule.violations_in(base), {each.id: each for each in base.violations}
    for violation in head.violations:
        # A report need not list places. Only the id can be compared then.
        if (old := earlier.get(violation.id)) and not (old.places and violation.places):
            removed = {key[1]: known.pop(key) for key in [*known] if key[0] == old.id}
            unplaced = rule.Occurrence(next(iter(removed.values())).contract)
            known |= {(old.id, each): removed.get(each, unplaced) for each in violation.messages()}
    if base.gate and (added := _baseline_entries(head) - _baseline_entries(base)):
        head.flags.append(f"The change adds to its own baseline: {'; '.join(by_id(added))}.")
    rule.apply_gate(head, name, known, measure(base))
    # With these left out, the headline says that the later run is partial.
    verdicts = {each: head.contracts.get(each, ContractResult()).verdict for each in base.judged}
    skipped = [each for each, verdict in verdicts.items() if verdict == "skipped"]
    head.left_out = sorted({*head.left_out, *skipped})
    return head


def caveats(base: RunReport, compared: RunReport) -> list[str]:
    """Returns the reasons why a difference between the two may not come from the change."""
    notes = []
    if (base.profile, base.seed) != (compared.profile, compared.seed):
        notes.append(
            f"The runs tried different inputs: {base.profile} with seed {base.seed}, "
            f"then {compared.profile} with seed {compared.seed}."
        )
    for contract_id, result in compared.contracts.items():
        if contract_id not in base.judged and any(each.new_places for each in result.violations):
            notes.append(f"The base run did not judge {contract_id}, so its violations may be old.")
    return notes


def as_data(compared: RunReport, notes: list[str]) -> dict[str, Any]:
    """Returns the output of `compare --format json`."""
    gate = compared.gate or Gate(baseline="")
    found = {each.id: each for each in compared.violations}

    def entry(violation_id: str, place: str) -> dict[str, Any]:
        named = {"id": violation_id, "place": place}
        if not (violation := found.get(violation_id)) or place not in violation.messages():
            return named
        example = violation.examples().get(place)
        locations = [each.model_dump() for each in (example.locations if example else ())]
        return named | {"message": violation.messages()[place], "locations": locations}

    keyed = ("new", "fixed", "not_checked", "improved", "not_recurred")
    return {
        "format": 1,
        **{name: [entry(*key) for key in getattr(gate, name)] for name in keyed},
        **gate.model_dump(include={"lost_checks", "regressions", "widened"}),
        "changed": [each.model_dump() for each in compared.changed],
        "notes": [*compared.errors, *compared.flags, *notes],
    }


def _baseline_entries(report: RunReport) -> set[Key]:
    gate = report.gate or Gate(baseline="")
    return {*gate.known, *gate.fixed, *gate.not_checked, *gate.expired, *gate.not_recurred}
