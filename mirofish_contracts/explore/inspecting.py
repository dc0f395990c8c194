"""Judges a folder of past runs, one run at a time."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mirofish_contracts.driver.stored.checks import STORED_CHECKS, Subject
from mirofish_contracts.driver.stored.evidence import StoredRun
from mirofish_contracts.driver.stored.finding import stored_folders
from mirofish_contracts.driver.stored.reading import Folder, read_report, read_run
from mirofish_contracts.model.errors import InputError
from mirofish_contracts.model.judging import Broken, Contract, matching
from mirofish_contracts.model.results import ContractResult, RunReport, StackInfo, Violation
from mirofish_contracts.model.settings import Settings
from mirofish_contracts.reporting.outline import RUNS_TABLE
from mirofish_contracts.reporting.text import printable


def inspect_folder(root: Path, contracts: Mapping[str, Contract], settings: Settings) -> RunReport:
    """A violation's places are the folders in which it shows."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Name the stack's uploads folder.")
    began = time.monotonic()
    report = RunReport(
        stack=StackInfo(kind="stored", name=printable(str(root))),
        profile="inspect",
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    off = {name: why for glob, why in settings.disabled.items() for name in matching([glob])}
    judged = sorted((contracts.keys() & STORED_CHECKS.keys()) - off.keys())
    for name, contract in sorted(contracts.items()):
        promise = STORED_CHECKS[name].promise if name in judged else ""
        report.contracts[name] = ContractResult(
            promise=promise or contract.promise, boundary=contract.boundary
        )
    rows = report.tables[RUNS_TABLE] = {}
    try:
        for kind, path in stored_folders(root, report.errors):
            folder = Folder(path, report.errors)
            is_run = kind == "simulations"
            subject = read_run(folder, settings.limits) if is_run else read_report(folder)
            place = printable(
                path.relative_to(root).as_posix() if path != root else root.resolve().name
            )
            broken = [name for name in judged if _judge(name, subject, place, report)]
            rows[place] = _cells(subject) | {"violated": ", ".join(broken)}
    except KeyboardInterrupt:
        report.interrupted = True
    if not (rows or report.errors or report.interrupted):
        raise InputError(
            f"{root} holds no stored simulation or report. Name the stack's uploads folder, "
            "which has simulations/ID/state.json in it."
        )
    for name, result in report.contracts.items():
        _settle(name, result, off)
    report.seconds = time.monotonic() - began
    return report


def _judge(contract_id: str, subject: Subject, place: str, report: RunReport) -> bool:
    """Adds the findings to the report, and tells whether one is a violation."""
    stored, result = STORED_CHECKS[contract_id], report.contracts[contract_id]
    findings = list(stored.check(subject)) if isinstance(subject, stored.kinds) else []
    if findings:
        result.examples += 1
        result.checked.append(place)
    broken = [each for each in findings if isinstance(each, Broken)]
    for finding in broken:
        violation_id = f"{contract_id}/{finding.cause}"
        # Not `result.add`, which copies every earlier place each time.
        violation = next((each for each in result.violations if each.id == violation_id), None)
        if violation is None:
            violation = Violation(id=violation_id, message=finding.seen, place=place)
            result.violations.append(violation)
        violation.places[place] = finding.seen
    return bool(broken)


def _settle(contract_id: str, result: ContractResult, off: Mapping[str, str]) -> None:
    if result.checked:
        result.properties_run = ["inspect"]
    elif contract_id in off:
        result.skips = [f"switched off in the settings: {off[contract_id]}"]
    elif contract_id in STORED_CHECKS:
        result.skips = ["no stored run puts it to the test"]
    else:
        result.skips = ["stored files cannot decide it"]
    result.violations.sort(key=lambda each: each.id)
    result.settle()


def _cells(subject: Subject) -> dict[str, Any]:
    status = next((each.status for each in reversed(subject.claims) if each.status), None)
    if not isinstance(subject, StoredRun):
        return {"status": status}
    progress, errors = subject.progress, subject.provider_errors
    rounds = None
    if progress and progress.round is not None and progress.total_rounds is not None:
        rounds = f"{progress.round:.0f} of {progress.total_rounds:.0f}"
    hours = subject.hours
    return {
        "status": status,
        "hours": int(hours) if hours is not None and hours.is_integer() else hours,
        "rounds": rounds,
        "provider_errors": errors.count if errors else None,
        # A runner's error is the end of its log, whose last line names the cause.
        "error": next((each.error.splitlines()[-1] for each in subject.claims if each.error), None),
    }
