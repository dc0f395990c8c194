"""Plans the run, shows its progress, and turns the workers' evidence into reports."""

import contextlib
import shlex
import signal
import sys
import threading
import time
from collections.abc import Generator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

import pytest

from mirofish_contracts.explore.replays import Replay, load_replay, replay_files
from mirofish_contracts.model.errors import SuiteError
from mirofish_contracts.model.judging import CONTRACTS, TABLE_FINISHERS
from mirofish_contracts.model.results import ContractResult, RunReport
from mirofish_contracts.plugin.board import Board
from mirofish_contracts.plugin.options import settings_from, stack_arguments, whole_number
from mirofish_contracts.plugin.planning import make_plan
from mirofish_contracts.plugin.preflight import identify_stack, prove_running_stack
from mirofish_contracts.reporting import write_reports
from mirofish_contracts.reporting.baseline import load_baseline
from mirofish_contracts.reporting.files import require_writable
from mirofish_contracts.reporting.outline import stack_name
from mirofish_contracts.reporting.redaction import redact
from mirofish_contracts.reporting.terminal import summary_lines
from mirofish_contracts.reporting.text import count, line
from mirofish_contracts.stack.workspace import Workspace

WORKER_INPUT = "mirofish_contracts"
_SECONDS_BETWEEN_PROGRESS = 30


def refuse(config: pytest.Config, error: SuiteError) -> NoReturn:
    """Ends a run that cannot begin. An earlier run's report must not pass for this one's."""
    folder = Path(config.option.report_dir or "reports")
    with contextlib.suppress(SuiteError):
        folder = settings_from(config.option).report_dir
    with contextlib.suppress(SuiteError):
        write_reports(RunReport(errors=[str(error)]), folder)
    pytest.exit("\n".join(map(_plain, redact(str(error)).splitlines())), returncode=2)


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._began = time.monotonic()
        self._started = datetime.now(UTC).isoformat(timespec="seconds")
        options = config.option
        settings = settings_from(options)
        scale = whole_number("--scale", options.scale or "1")
        self.plan = make_plan(
            settings, shard=options.shard, pinned=not options.no_pinned, scale=scale
        )
        self._baseline = load_baseline(settings.baseline) if settings.baseline else None
        for path in replay_files(settings.pins):
            load_replay(path)
        self._stack = identify_stack(settings)
        if not options.collectonly:
            require_writable(settings.report_dir)
            if settings.stack_url:
                prove_running_stack(settings)
        self._workspace = Workspace()
        self.board = Board(self._workspace.folder, self.plan.deadline)
        self.board.open()
        self._errors: list[str] = []
        self._summary: list[str] = []
        self._over = threading.Event()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        plan, board = self.plan.model_dump_json(), str(self.board.folder)
        node.workerinput[WORKER_INPUT] = {"plan": plan, "board": board}

    def pytest_report_header(self) -> str:
        profile = self.plan.settings.profile
        return line(f"stack: {stack_name(self._stack)}; {profile} profile, seed {self.plan.seed}")

    def pytest_sessionstart(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                    signal.signal(number, self._interrupt)
        threading.Thread(target=self._show_progress, daemon=True).start()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(
                f"{report.nodeid} could not be loaded:\n{report.longreprtext[-600:]}"
            )

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._errors.append(f"The suite itself failed: {str(excinfo.value)[-600:]}")

    def pytest_keyboard_interrupt(self) -> None:
        if not self._errors:
            self.board.interrupt()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        self._over.set()
        yield
        if self._config.option.collectonly:
            return
        try:
            report = self._write(*self._gather())
        except SuiteError as error:
            self._summary, session.exitstatus = [line(str(error))], 2
            return
        judged = any(result.examples for result in report.contracts.values())
        if report.errors and not judged:
            self._summary = [_plain(each) for each in report.errors[0].splitlines()]
        else:
            self._summary = summary_lines(report)
        self._summary.append(line(f"Reports: {self.plan.settings.report_dir / 'report.html'}"))
        session.exitstatus = report.exit_status()

    def pytest_unconfigure(self) -> None:
        # After pytest's own summary, so that the verdicts are what stays on the screen.
        encoding = sys.stdout.encoding or "utf-8"
        for each in ["", *self._summary] if self._summary else []:
            self._say(each.encode(encoding, "backslashreplace").decode(encoding))
        self._workspace.close()

    def _interrupt(self, number: int, frame: object) -> None:
        already = self.board.interrupted
        self.board.interrupt()
        # A second signal must not cut short the writing of the reports.
        if not already and not self._over.is_set():
            raise KeyboardInterrupt

    def _gather(self) -> tuple[RunReport, set[str]]:
        evidence, secrets = self.board.evidence()
        report = RunReport(
            stack=self._stack,
            seed=self.plan.seed,
            profile=self.plan.settings.profile,
            shard=self.plan.shard,
            started=self._started,
            seconds=round(time.monotonic() - self._began, 1),
            interrupted=self.board.interrupted,
            errors=self._errors,
        )
        properties = self.board.properties()
        unfinished = (
            "the run was interrupted" if report.interrupted else "its worker died or stopped"
        )
        for contract_id in (*self.plan.contracts, *self.plan.switched_off):
            contract = CONTRACTS[contract_id]
            result = ContractResult(promise=contract.promise, boundary=contract.boundary)
            report.contracts[contract_id] = result
            if contract_id in self.plan.switched_off:
                result.skips.append(self.plan.switched_off[contract_id])
            elif not properties and (report.interrupted or report.errors):
                result.doubts.append("the run ended before it began")
            for each in properties:
                if contract_id in each.contracts and not each.selected:
                    result.properties_left.append(each.name)
                elif contract_id in each.contracts and each.name not in evidence.property_seconds:
                    result.doubts.append(f"{each.name} did not finish: {unfinished}")
            result.settle()
        report.absorb(evidence)
        for finish in TABLE_FINISHERS:
            finish(report.tables)
        return report, secrets

    def _write(self, report: RunReport, secrets: set[str]) -> RunReport:
        settings = self.plan.settings
        for result in report.contracts.values():
            for violation in result.violations:
                path = Replay.of(violation).save_in(settings.report_dir / "replays")
                command = f"mirofish-contracts replay {shlex.quote(str(path))}"
                violation.reproduce = f"{command} {stack_arguments(self._config.option)}".strip()
        if self._baseline:
            self._baseline.apply(report)
        return write_reports(report, settings.report_dir, secrets=secrets | settings.secrets())

    def _show_progress(self) -> None:
        while not self._over.wait(_SECONDS_BETWEEN_PROGRESS):
            evidence, _ = self.board.evidence()
            minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
            total = sum(each.selected for each in self.board.properties())
            found = sum(len(result.violations) for result in evidence.contracts.values())
            running = [name.partition("::")[2] for name, end in self.board.claims().items() if end]
            self._say(
                line(
                    f"[{minutes}:{seconds:02}] {len(evidence.property_seconds)} of {total} "
                    f"properties, {count(found, 'violation')}; running {', '.join(running)}"
                )
            )

    def _say(self, text: str) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            writer = self._config.get_terminal_writer()
            writer.line(f"\n{text}" if writer.width_of_current_line else text)
            terminal.flush()


def _plain(text: str) -> str:
    return line(text, limit=None)
