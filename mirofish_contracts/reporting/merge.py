"""Joins the reports of a run's shards."""

from collections.abc import Mapping
from pathlib import Path

from mirofish_contracts.core.contract import TABLE_FINISHERS
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.results import ContractResult, RunReport
from mirofish_contracts.core.text import listed


def merge(parts: Mapping[Path, RunReport]) -> RunReport:
    # A run that could not begin has only an error, and does not know its stack.
    begun = {path: each for path, each in parts.items() if each.contracts} or parts
    _require_one_run(begun)
    reports = sorted(begun.values(), key=lambda each: each.shard or (0, 0))
    first = reports[0]
    merged = RunReport(
        stack=first.stack.model_copy(deep=True),
        seed=first.seed,
        profile=first.profile,
        started=min((each.started for each in reports if each.started), default=""),
        seconds=max(each.seconds for each in reports),
    )
    for report in (*reports, *(each for path, each in parts.items() if path not in begun)):
        results = {name: _as_evidence(result) for name, result in report.contracts.items()}
        merged.absorb(report.model_copy(update={"contracts": results}))
        merged.stack.modified |= report.stack.modified
    left_out = {name for each in reports for name in each.left_out}
    merged.left_out = sorted(left_out - {*merged.contracts})
    merged.flags = sorted({flag for each in reports for flag in each.flags})
    for finish in TABLE_FINISHERS:
        finish(merged.tables)
    if len(seeds := sorted({each.seed for each in reports})) > 1:
        merged.stack.notes.append(f"The merged runs had the seeds {', '.join(map(str, seeds))}.")
    if missing := _missing_shards(reports):
        doubt = f"no report came from shard {listed(missing, 10)}"
        merged.errors.append(f"The merge is incomplete: {doubt}.")
        for result in merged.contracts.values():
            if result.properties_left:
                result.doubts.insert(0, doubt)
                result.settle()
    return merged


def _require_one_run(parts: Mapping[Path, RunReport]) -> None:
    (first_path, first), *others = parts.items()
    for path, report in others:
        if _identity(report) != _identity(first):
            raise InputError(
                f"{first_path} is about {_identity(first)}, but {path} is about "
                f"{_identity(report)}. Merge reports of one stack, or use `compare`."
            )
    totals = {report.shard[1]: path for path, report in parts.items() if report.shard}
    if len(totals) > 1:
        splits = " and ".join(f"{path} is one of {total}" for total, path in totals.items())
        raise InputError(f"These shards are from different runs: {splits}. Merge one run's shards.")


def _identity(report: RunReport) -> str:
    stack = report.stack
    # One commit may be checked out under different names on different machines.
    what = f"commit {stack.commit}" if stack.commit else repr(stack.name)
    defects = f" with {', '.join(sorted(stack.defects))}" if stack.defects else ""
    return f"{what} ({stack.kind}{defects})"


def _missing_shards(reports: list[RunReport]) -> list[str]:
    shards = {report.shard for report in reports if report.shard}
    total = max((total for _, total in shards), default=0)
    return [f"{index}/{total}" for index in range(1, total + 1) if (index, total) not in shards]


def _as_evidence(result: ContractResult) -> ContractResult:
    """Returns a copy without the gate's marks, from which the same verdict can be derived."""
    result = result.model_copy(deep=True)
    for violation in result.violations:
        violation.places, violation.new_places = violation.messages(), None
    if not result.has_only_a_verdict:
        return result
    if result.verdict == "inconclusive":
        result.doubts = [result.reason or "one of the merged runs was inconclusive"]
    elif result.verdict != "skipped":
        result.properties_run, result.checked = ["unnamed"], [""]
    elif result.reason and not result.skips:
        result.skips = [result.reason]
    return result
