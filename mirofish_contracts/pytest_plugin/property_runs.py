"""Starts properties on one process's stack, which is itself started when it is first needed."""

import threading
import time

from mirofish_contracts.core.plan import Plan, Property
from mirofish_contracts.core.results import RunReport, StartFailure
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.explorer import Explorer
from mirofish_contracts.engine.happy_path import HappyPath
from mirofish_contracts.engine.recorder import Recorder
from mirofish_contracts.pytest_plugin.observer import PropertyObserver
from mirofish_contracts.pytest_plugin.property_run import PropertyRun
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder
from mirofish_contracts.reporting.baseline import load_baseline
from mirofish_contracts.stack.services.oasis import ForkServer
from mirofish_contracts.stack.start_failure import StartError
from mirofish_contracts.stack.tracing import Tracing
from mirofish_contracts.tools import coverage
from mirofish_contracts.tools.impact.change import Change
from mirofish_contracts.tools.locate.locator import Locator
from mirofish_contracts.tools.locate.sources import sources_of


class PropertyRuns:
    def __init__(self, plan: Plan, shared: SharedFolder, *, workers: int = 1) -> None:
        self._plan, self._shared, self._workers = plan, shared, workers
        baseline = plan.settings.baseline and load_baseline(plan.settings.baseline)
        self.knows = baseline.knows if baseline else lambda violation_id, place: False
        self.learned = baseline.measured.claims if baseline else {}
        self._has_started_before = bool(
            baseline and (baseline.measured.reaches or baseline.entries)
        )
        self.change = Change(sources_of(plan.settings), plan.since)
        self.locator = Locator(self.change)
        self._stack_side: tuple[Executor, HappyPath] | None = None
        self._lock = threading.Lock()

    def stack_side(self) -> tuple[Executor, HappyPath]:
        with self._lock:
            if not self._stack_side:
                settings = self._plan.settings
                server = ForkServer(self._plan.fork_server) if self._plan.fork_server else None
                lines = self._shared.folder / coverage.FOLDER if settings.coverage else None
                executor = Executor(
                    settings,
                    self._shared.time_left,
                    workers=self._workers,
                    fork_server=server,
                    tracing=Tracing(lines, self._shared.unattributed),
                    locator=self.locator,
                )
                self._stack_side = executor, HappyPath(executor)
            return self._stack_side

    def start(self, current: Property, end: float, latest: float) -> PropertyRun:
        """`end` is that of the property's share of the budget, and `latest` of its overtime."""
        executor, happy_path = self.stack_side()

        def save(evidence: RunReport) -> None:
            self._shared.post_evidence(current.name, evidence)

        recorder = Recorder(
            current.name,
            set(current.contracts),
            plan=self._plan,
            executor=executor,
            happy_path=happy_path,
            knows=self.knows,
            learned=self.learned,
            save=save,
            is_first=self._shared.is_first,
            observer=PropertyObserver(current.name, self._shared),
        )
        explorer = Explorer(
            recorder,
            share=lambda: end - time.monotonic(),
            overtime=lambda: latest - time.monotonic(),
        )
        return PropertyRun(recorder, explorer, self._shared, self._describe)

    def close(self) -> None:
        """Stops the stack. The scenarios in progress end."""
        with self._lock:
            if self._stack_side:
                self._stack_side[0].close()

    def reset(self) -> None:
        """Makes the next property start a new stack."""
        self.close()
        self._stack_side = None

    def _describe(self, error: StartError) -> StartFailure:
        is_changed = any(map(self.change.has_changed, error.frames))
        has_changes = any(name.endswith(".py") for name in self.change.files)
        return StartFailure(
            error=error.error,
            location=self.change.sources.location(error.frames[0], "raised", ""),
            is_regression=is_changed
            or (error.is_own and (has_changes or self._has_started_before)),
        )
