"""Turns the evidence of a run's properties into its reports."""

import shlex
from pathlib import Path

from mirofish_contracts.core.contract import CONTRACTS, TABLE_FINISHERS
from mirofish_contracts.core.data import Record
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import write_atomically
from mirofish_contracts.core.migrations import RUN
from mirofish_contracts.core.plan import Property
from mirofish_contracts.core.results import ContractResult, Key, Location, RunReport
from mirofish_contracts.engine.replay_file import Replay
from mirofish_contracts.reporting.baseline import Baseline
from mirofish_contracts.reporting.ownership import HISTORIES, RUN_FILE
from mirofish_contracts.reporting.redaction import redact_report
from mirofish_contracts.reporting.writers import write_reports


class Run(Record):
    """What a report needs beside the histories. It is stored with them."""

    format: int = RUN.version
    rejudged: bool = False
    """Whether `judge` copied it here from the folder of the run."""
    heading: RunReport
    """The report before any evidence."""
    contracts: list[str]
    switched_off: dict[str, str] = {}
    properties: list[Property] = []
    baseline: Path | None = None
    located: list[tuple[Key, Location]] = []
    """What experiments after the run found out about its violations."""
    command: str = ""
    """The options that select the same stack again, or the command that inspects it."""

    def save(self, report_dir: Path) -> None:
        stored = self.model_copy(update={"heading": redact_report(self.heading)})
        path = report_dir / HISTORIES / RUN_FILE
        write_atomically(path, f"{stored.model_dump_json(indent=1)}\n")


def load_run(report_dir: Path) -> Run:
    path = report_dir / HISTORIES / RUN_FILE
    if not path.is_file():
        raise InputError(
            f"{report_dir} holds no stored histories. Name the report folder of a run or of "
            "`inspect`. `merge` leaves them with the shards, and an old report may have none."
        )
    return RUN.validate(Run, RUN.read(path), path)


def blank_result(contract_id: str) -> ContractResult:
    contract = CONTRACTS[contract_id]
    return ContractResult(
        promise=contract.promise, boundary=contract.boundary, behind=contract.behind
    )


def gather(run: Run, evidence: RunReport) -> RunReport:
    """Returns the run's report. A property that gave no evidence leaves its contracts in doubt."""
    report = run.heading.model_copy(deep=True)
    unfinished = "the run was interrupted" if report.interrupted else "its worker died or stopped"
    for contract_id in (*run.contracts, *run.switched_off):
        result = report.contracts[contract_id] = blank_result(contract_id)
        result.must_reach = list(CONTRACTS[contract_id].must_reach)
        if contract_id in run.switched_off:
            result.skips.append(run.switched_off[contract_id])
        elif not run.properties and (report.interrupted or report.errors):
            result.doubts.append("the run could not begin; see the errors")
        for each in run.properties:
            if contract_id in each.contracts and not each.selected:
                result.properties_left.append(each.name)
            elif contract_id in each.contracts and each.name not in evidence.property_seconds:
                result.doubts.append(f"{each.name} did not finish: {unfinished}. Run again")
        result.settle()
    report.absorb(evidence)
    for result in report.contracts.values():
        if result.verdict != "inconclusive":
            result.obstacles = []
    for (name, place), location in run.located:
        for violation in (each for each in report.violations if each.id == name):
            example = violation if place == violation.place else violation.elsewhere.get(place)
            if example:
                example.add_location(location)
    for finish in TABLE_FINISHERS:
        finish(report.tables)
    return report


def publish(run: Run, report: RunReport, folder: Path, baseline: Baseline | None) -> RunReport:
    """Writes the replay files and the reports, and returns the redacted report."""
    if baseline:
        baseline.apply(report)
    for violation in report.violations:
        violation.reproduce = run.command
    write_replays(report, folder, run.command)
    return write_reports(report, folder)


def write_replays(report: RunReport, folder: Path, options: str) -> None:
    """Writes one file for each violation, with all its places, and points `reproduce` at it."""
    for violation in report.violations:
        if violation.scenario is not None:
            path = Replay.of(violation, report.stack.kind).save_in(folder / "replays")
            command = f"mirofish-contracts replay {shlex.quote(str(path))} {options}"
            for example in (violation, *violation.elsewhere.values()):
                example.reproduce = command.strip()
