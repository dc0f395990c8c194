"""Plans the run, shows its progress, and turns the workers' evidence into reports."""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Generator
from typing import Any, NoReturn

import pytest

from mirofish_contracts.core.errors import InputError, SuiteError, describe
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.results import RunReport, Selection
from mirofish_contracts.core.text import line
from mirofish_contracts.engine.corpus import SavedCorpus, corpus_files
from mirofish_contracts.engine.plays import Plays
from mirofish_contracts.engine.replay_file import load_replay, replay_files
from mirofish_contracts.engine.run_report import gather, publish
from mirofish_contracts.pytest_plugin.base_run import BaseRun
from mirofish_contracts.pytest_plugin.changed_run import ChangedRun
from mirofish_contracts.pytest_plugin.failed_start import record_refusal
from mirofish_contracts.pytest_plugin.options import settings_from, whole_number
from mirofish_contracts.pytest_plugin.plan import make_plan
from mirofish_contracts.pytest_plugin.preflight import (
    describe_run,
    prove_running_stack,
)
from mirofish_contracts.pytest_plugin.progress import Progress, opening
from mirofish_contracts.pytest_plugin.property_runs import PropertyRuns
from mirofish_contracts.pytest_plugin.records import (
    digest_of,
    is_whole_gate,
    keep_as_last_gate,
    plays_of,
)
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder
from mirofish_contracts.reporting.baseline import load_baseline
from mirofish_contracts.reporting.folder import ReportFolder
from mirofish_contracts.reporting.ownership import COVERAGE_FILE, HISTORIES
from mirofish_contracts.reporting.screen import terminal_lines
from mirofish_contracts.reporting.summary import stack_name
from mirofish_contracts.stack.changes import changed_lines
from mirofish_contracts.stack.services.oasis import fork_server
from mirofish_contracts.stack.workspace import Workspace
from mirofish_contracts.tools import coverage
from mirofish_contracts.tools.impact.coverage_map import CoverageMap
from mirofish_contracts.tools.impact.impact import Impact, Unmappable
from mirofish_contracts.tools.locate.experiments import Experiments
from mirofish_contracts.tools.locate.sources import sources_of

WORKER_INPUT = "mirofish_contracts"
IS_PROPERTY = "mirofish-property"


def refuse(config: pytest.Config, reason: str) -> NoReturn:
    """Exits with status 2 before anything has run, and records the reason."""
    record_refusal("run", config.invocation_params.args, reason)
    pytest.exit("\n".join(map(_plain, redact(reason).splitlines())), returncode=2)


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._began = time.monotonic()
        options = config.option
        settings = settings_from(options)
        scale = whole_number("--scale", options.scale or "1")
        self.plan = make_plan(
            settings, shard=options.shard, pinned=not options.no_pinned, scale=scale
        )
        self._baseline = load_baseline(settings.baseline) if settings.baseline else None
        for path in corpus_files(settings.pins):
            SavedCorpus.load(path)
        for path in replay_files(settings.pins):
            load_replay(path)
        if self._baseline:
            self._baseline.require_kind(settings.stack_kind)
        if settings.coverage and settings.stack_url:
            raise InputError("--coverage must start the stack. Pass --stack a checkout, not a URL.")
        self._sources, self._changed = sources_of(settings), None
        if settings.coverage and options.diff_base:
            self._changed = changed_lines(self._sources.root, options.diff_base)
        self._base = BaseRun(options, self.plan, self._sources)
        self.plan = self.plan.model_copy(update={"since": self._base.change.commit})
        self._map = CoverageMap.of(self.plan, self._sources)
        self._run = describe_run(self.plan, options, self._sources.root)
        chosen = self._choose()
        self._folder = ReportFolder(
            settings.report_dir, also=[COVERAGE_FILE] if settings.coverage else []
        )
        with contextlib.ExitStack() as resources:
            if not options.collectonly:
                self._begin(resources)
            workspace = resources.enter_context(contextlib.closing(Workspace()))
            self._resources = resources.pop_all()
        self.shared = SharedFolder(workspace.folder, self.plan.deadline)
        self.shared.open()
        (self.shared.folder / coverage.FOLDER).mkdir()
        self.changed = ChangedRun(self.plan, self.shared, *chosen) if chosen else None
        if self.changed:
            self._run.heading.selection = self.changed.selection
        self._progress = Progress(
            self.shared, self._began, announces=bool(self._baseline) or self._base.is_wanted
        )
        self._errors = self._run.heading.errors
        self._summary: list[str] = []
        self._finished = threading.Event()

    def _choose(self) -> tuple[CoverageMap, Impact] | None:
        """Returns what `--changed` chooses its scenarios by, or None for the whole gate."""
        try:
            return self._base.impact(self._map) if self._base.is_wanted else None
        except Unmappable as reason:
            self._run.heading.selection = Selection(whole_gate_because=str(reason))
            return None

    def _begin(self, resources: contextlib.ExitStack) -> None:
        """Locks the report folder, and starts what all workers share."""
        settings, folder = self.plan.settings, self._folder
        resources.enter_context(folder.claimed(checkout=settings.stack))
        unfinished = ["The run has not ended. If its process is gone, it was killed: run it again."]
        folder.post_notice(self._run.heading.model_copy(update={"errors": unfinished}))
        if settings.stack_url:
            prove_running_stack(settings)
        if server := resources.enter_context(fork_server(settings)):
            self.plan = self.plan.model_copy(update={"fork_server": server.folder})
        folder.set_aside_histories()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        plan, shared = self.plan.model_dump_json(), str(self.shared.folder)
        node.workerinput[WORKER_INPUT] = {"plan": plan, "shared": shared}

    def pytest_report_header(self) -> str:
        run = self._run.heading
        return line(f"stack: {stack_name(run.stack)}; {run.profile} profile, seed {run.seed}")

    def pytest_sessionstart(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                    signal.signal(number, self._interrupt)
        if chosen := self._run.heading.selection:
            self._print(line(opening(chosen)))
        redraw = self._redraw if self._is_on_a_terminal() else None
        arguments = (self._finished, self._print, redraw)
        threading.Thread(target=self._progress.show, args=arguments, daemon=True).start()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(
                f"{report.nodeid} could not be loaded:\n{redact(report.longreprtext)[-600:]}"
            )

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # The evidence already has the failures of properties, and of a worker that died.
        is_plain = IS_PROPERTY not in dict(report.user_properties)
        if report.failed and is_plain and report.when in ("setup", "call", "teardown"):
            self._run.heading.failed_tests.append(
                f"{report.nodeid}: {shorten(report.longreprtext, 400)}"
            )

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._errors.append(f"The suite itself failed: {redact(str(excinfo.value))[-600:]}")

    def pytest_keyboard_interrupt(self) -> None:
        if not self._errors:
            self.shared.interrupt()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        self._finished.set()
        yield
        if self._config.option.collectonly:
            return
        try:
            report = self._publish()
        except (SuiteError, OSError) as error:
            self._summary, session.exitstatus = [line(redact(describe(error)))], 2
            return
        self._summary = terminal_lines(report, self.plan.settings.report_dir)
        session.exitstatus = report.exit_status()

    def pytest_unconfigure(self) -> None:
        # After pytest's own summary, so that the verdicts are what stays on the screen.
        encoding = sys.stdout.encoding or "utf-8"
        for each in ["", *self._summary] if self._summary else []:
            self._print(each.encode(encoding, "backslashreplace").decode(encoding))
        if self.changed:
            self.changed.runs.close()
        self._resources.close()

    def _interrupt(self, number: int, frame: object) -> None:
        already = self.shared.interrupted
        self.shared.interrupt()
        # A second signal must not cut short the writing of the reports.
        if not already and not self._finished.is_set():
            raise KeyboardInterrupt

    def _publish(self) -> RunReport:
        settings, run = self.plan.settings, self._run
        evidence = self.shared.evidence()
        run.properties = self.shared.properties()
        run.heading.seconds = round(time.monotonic() - self._began, 1)
        run.heading.interrupted = self.shared.interrupted
        if settings.coverage:
            lines, target = (
                self.shared.folder / coverage.FOLDER,
                settings.report_dir / COVERAGE_FILE,
            )
            run.heading.coverage = coverage.measure(lines, self._sources, self._changed, target)
            if not run.heading.coverage and evidence.contracts:
                self._errors.append(
                    "--coverage measured no line. The stack must run in a Python that coverage.py "
                    "supports, and keep PYTHONPATH and the suite's other variables."
                )
        if digest := digest_of(self.shared):
            digest.save(settings.report_dir / HISTORIES)
        try:
            run.heading.changed = self._base.differences(digest, is_selective=bool(self.changed))
        except InputError as error:
            run.heading.stack.notes.append(f"Behaviour was not compared. {error}")
        plays = plays_of(self.shared)
        self._find_causes(gather(run, evidence), plays)
        run.save(settings.report_dir)
        report = publish(run, gather(run, evidence), settings.report_dir, self._baseline)
        if digest and is_whole_gate(self.plan, report, self.shared):
            self._map.complete(self._sources, plays, self.shared.unattributed)
            keep_as_last_gate(self._map, digest, self.plan, report)
        self._folder.discard_previous(report)
        return report

    def _find_causes(self, report: RunReport, plays: Plays) -> None:
        """Adds to the run what experiments show of the causes of a draft report's failures."""
        report = report.model_copy(deep=True)
        if self._baseline:
            self._baseline.apply(report)
        runs = self.changed.runs if self.changed else PropertyRuns(self.plan, self.shared)
        experiments = Experiments(report, plays, runs.change, runs.learned)
        if experiments and not self.plan.settings.stack_url and self.shared.time_left() > 0:
            self._print("Playing some scenarios again, to find the lines at fault.")
            with contextlib.closing(runs):
                experiments.run(*runs.stack_side(), runs.locator)
        for symptom, location in experiments.found.items():
            if isinstance(symptom, str):
                self._run.heading.blamed[symptom] = location
            else:
                self._run.located.append((symptom, location))

    def _redraw(self, text: str) -> None:
        writer = self._config.get_terminal_writer()
        writer.write(f"\r\x1b[K{text[: writer.fullwidth - 12]} ", flush=True)

    def _is_on_a_terminal(self) -> bool:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        return bool(terminal and terminal.isatty())

    def _print(self, text: str) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            writer = self._config.get_terminal_writer()
            writer.line(f"\n{text}" if writer.width_of_current_line else text)
            terminal.flush()


def _plain(text: str) -> str:
    return line(text, limit=None)
