"""Runs one worker's scenarios, and owns the provider and the stacks that they run on."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from functools import cached_property, partial
from typing import Protocol, TypeVar

from mirofish_contracts import SUITE_ROOT
from mirofish_contracts.core.contract import Broken, Help
from mirofish_contracts.core.errors import OutOfTime, SetupError
from mirofish_contracts.core.history import History
from mirofish_contracts.core.redaction import register
from mirofish_contracts.core.results import Example
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.source_limit import Limit
from mirofish_contracts.core.steps import Build, Step, Upload
from mirofish_contracts.core.steps.browser import OpenBrowser
from mirofish_contracts.drivers.player import play
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.engine.ast_lock import serialise_parsing
from mirofish_contracts.engine.pool import Pool
from mirofish_contracts.llm.model import Provider
from mirofish_contracts.llm.remote import RemoteProvider, provider_url
from mirofish_contracts.llm.server import ProviderServer
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.checkout import find_checkout
from mirofish_contracts.stack.launcher import LaunchedStack
from mirofish_contracts.stack.limits import limits_in
from mirofish_contracts.stack.served_routes import ServedRoutes
from mirofish_contracts.stack.services import oasis
from mirofish_contracts.stack.services.oasis import ForkServer
from mirofish_contracts.stack.source import Source
from mirofish_contracts.stack.tracing import Trace, Tracing, recorded
from mirofish_contracts.stack.workspace import Workspace
from mirofish_contracts.stores import scripted_model
from mirofish_contracts.stores.base import StoreServers

_MOST_RESTARTS = 6
_HEALTH_SECONDS = 10

Clock = Callable[[], float]
"""The seconds that are left."""
T = TypeVar("T")
OnStep = Callable[[Step], None]


class Locator(Protocol):
    """Finds the stack's code behind a violation, from the traces of the scenarios."""

    def observe(self, history: History, trace: Trace) -> None: ...

    def explain(self, history: History, broken: Broken, help: Help) -> Example: ...


def _failed_unprovoked(history: History) -> bool:
    """Whether a build failed with no fault and no odd input, which must not count as a refusal."""
    scenario, plain, build = history.scenario, Scenario(), history.act(Build)
    if not (build and build.outcome == "failed" and history.calls):
        return False
    odd_replies = {"ontology", "extraction"} & scenario.script.replies.keys()
    odd_input = (scenario.documents, scenario.script.agents) != (
        plain.documents,
        plain.script.agents,
    )
    return not (odd_replies or odd_input or any(call.fault for call in history.calls))


class Executor:
    def __init__(
        self,
        settings: Settings,
        time_left: Clock = lambda: math.inf,
        *,
        workers: int = 1,
        fork_server: ForkServer | None = None,
        database: StoreServers | None = None,
        tracing: Tracing | None = None,
        locator: Locator | None = None,
    ) -> None:
        """`workers` is the number of executors that share the machine."""
        serialise_parsing()
        self._tracing, self.locator = tracing, locator
        self._fork_server = fork_server
        self._database = database
        self._workspace: Workspace | None = None
        if settings.stack_kind == "checkout" and not database:
            self._workspace = Workspace()
            self._database = StoreServers(self._workspace, settings.timing.start)
        self.settings = settings
        self.notes: set[str] = set()
        self.served = ServedRoutes()
        self.located: dict[tuple[str, str], tuple[int, str]] = {}
        """For each violation and place, the size of the smallest example that was located."""
        self._time_left = time_left
        self._server: ProviderServer | None = None
        self._stacks: list[Stack] = []
        self._shared: Stack | None = None
        self._failure: SetupError | None = None
        self.restarts = 0
        self._last_error = ""
        self._has_taken_an_upload = False
        self.closed = False
        self._lock = threading.Lock()
        # A running stack belongs to someone, and gets little load.
        self.pool = Pool(8, 4) if settings.stack_url else Pool.for_this_machine(workers)
        self.provider: Provider
        if settings.stack_url:
            self.provider = RemoteProvider(provider_url(settings))
        else:
            self.provider = model = scripted_model(settings)
            self._server = ProviderServer(model)

    def beside(self, settings: Settings, time_left: Clock) -> "Executor":
        """Returns an executor for another copy of the stack, which shares this one's servers."""
        return Executor(
            settings,
            lambda: min(time_left(), self.time_left()),
            fork_server=self._fork_server,
            database=self._database,
            tracing=Tracing(),
        )

    def warm_up(self) -> None:
        """Has the fork server load, if there is one."""
        if self._fork_server:
            self._fork_server.is_ready()

    @cached_property
    def limits(self) -> list[Limit]:
        """The limits in the stack's source. A running stack has none that can be read."""
        if self.settings.stack_kind == "checkout":
            return limits_in(Source(find_checkout(self.settings)).texts())
        files = () if self.settings.stack_url else (SUITE_ROOT / "reference").rglob("*.py")
        return limits_in(file.read_text(encoding="utf-8") for file in files)

    @property
    def forks(self) -> bool:
        return self._fork_server is not None and not self._fork_server.why_declined()

    def _wait_for_fork_server(self, session: Session) -> None:
        """Waits until it has loaded, so that the first scenarios get warm runners too."""
        assert self._fork_server
        session.until(self._fork_server.is_ready, session.timing.runner_load)

    def time_left(self) -> float:
        return 0 if self.closed else self._time_left()

    def submit(self, scenario: Scenario, task: Callable[[Scenario], T]) -> Future[T]:
        """Queues a task that runs the scenario, with as much of the pool as the scenario needs."""
        is_cold = scenario.meets_a_runner and not (self.forks and scenario.may_be_forked)
        heavy = is_cold or scenario.alone or scenario.has(OpenBrowser)
        return self.pool.submit(partial(task, scenario), heavy=heavy)

    def run(
        self, scenario: Scenario, time_left: Clock | None = None, on_step: OnStep | None = None
    ) -> History:
        with self.session(scenario, time_left, on_step) as session:
            return session.history

    @contextlib.contextmanager
    def session(
        self,
        scenario: Scenario,
        time_left: Clock | None = None,
        on_step: OnStep | None = None,
        *,
        follow: Collection[str] = (),
    ) -> Iterator[Session]:
        """Plays the scenario and yields its session. The history is complete on exit.

        The trace tells which functions hold the canaries in `follow`.
        """

        def clock() -> float:
            return min(self.time_left(), (time_left or self.time_left)())

        with contextlib.ExitStack() as resources:
            forked = self.forks and scenario.may_be_forked
            if forked and scenario.meets_a_runner:
                self.warm_up()  # It loads while the scenario is prepared.
            if clock() <= 0:
                raise OutOfTime("the time budget ended")
            if scenario.alone and self._server:
                stack = self._new_stack(own_database=scenario.needs_own_database)
                resources.callback(self._close_stack, stack)
            else:
                stack = self.shared_stack()
            if isinstance(stack, LaunchedStack):
                resources.callback(stack.report_refusals)
            restarts = self.restarts
            before_start = self._wait_for_fork_server if forked else None

            def begin(step: Step) -> None:
                trace.begin_step()
                if on_step:
                    on_step(step)

            traces = stack.traces if isinstance(stack, LaunchedStack) else None
            with (
                recorded(traces, follow) as trace,
                play(scenario, stack, self.provider, clock, before_start, begin) as session,
            ):
                yield session
            self.served = stack.served
            self.notes.update(stack.notes)
            trace.began = time.monotonic() - session.now()
            session.history.ran = trace.blocks_by_act(session.history.acts)
            if self.locator:
                self.locator.observe(session.history, trace)
            if session.history.warm:
                self.notes.add(oasis.NOTE)
            elif self._fork_server and (reason := self._fork_server.why_declined()):
                self.notes.add(f"Every runner started afresh, because {reason}.")
            self._check_backend(session.history, stack, restarts)

    def close(self) -> None:
        """Stops the stacks and ends the scenarios in progress. Any thread may call it."""
        self.closed = True
        # A running stack's scenarios still have to remove what they made.
        if self._server:
            for stack in list(self._stacks):
                self._close_stack(stack)
            self._server.stop()
        if workspace := self._workspace:
            self._workspace = None
            workspace.close()

    def shared_stack(self) -> Stack:
        with self._lock:
            if self._failure:
                raise self._failure
            try:
                self._shared = self._shared or self._new_stack()
            except SetupError as error:
                self._failure = error
                raise
            return self._shared

    def _new_stack(self, *, own_database: bool = False) -> Stack:
        if self._server:
            database = None if own_database else self._database
            try:
                stack: Stack = LaunchedStack(
                    self.settings,
                    self._server.url,
                    self._fork_server,
                    database,
                    self._tracing,
                    self._server.model.note_refused,
                )
            except SetupError as error:
                raise self.naming_refusals(error) from None
        else:
            stack = Stack(self.settings, self.settings.stack_url or "")
        self._stacks.append(stack)
        if self.closed:
            self._close_stack(stack)
            raise OutOfTime("the run was interrupted")
        self.notes.update(stack.notes)
        register(stack.secrets)
        return stack

    def naming_refusals(self, error: SetupError) -> SetupError:
        """The error, preceded by the addresses that the stack was kept from, if there are any."""
        if not (self._server and (refused := self.provider.anomalies()["refused_outbound"])):
            return error
        return SetupError(
            f"The stack tried to reach {', '.join(refused)}, which was refused. If it needs such a "
            f"service, give its address with --stack-env NAME=URL. {error}"
        )

    def _close_stack(self, stack: Stack) -> None:
        with contextlib.suppress(ValueError):
            self._stacks.remove(stack)
            stack.close()

    def _check_backend(self, history: History, stack: Stack, restarts: int) -> None:
        """Voids the history if the backend died, hung or takes no more uploads, and restarts it."""
        if self.closed:
            raise OutOfTime("the run was interrupted")
        shared = stack is self._shared
        unanswered = next((each for each in history.exchanges() if each.status is None), None)
        is_stuck = shared and self._takes_no_more_uploads(history, stack)
        with self._lock:
            if shared and restarts != self.restarts:
                history.harness_error = self._last_error
            elif unanswered and stack.health(_HEALTH_SECONDS) is None:
                history.harness_error = f"the backend died or hung during {unanswered.route}"
                if log := stack.log_tail():
                    history.harness_error += f". The end of its log:\n{log}"
                if shared:
                    self._restart(stack, history.harness_error)
            elif is_stuck:
                history.harness_error = f"the stack takes no more uploads: {history.obstacle()}"
                self._restart(stack, history.harness_error)
            elif _failed_unprovoked(history):
                history.harness_error = history.obstacle()

    def _takes_no_more_uploads(self, history: History, stack: Stack) -> bool:
        """Whether, after a refused upload, even a plain one no longer reaches the model."""
        if not (upload := history.act(Upload)):
            return False
        self._has_taken_an_upload |= upload.outcome == "done"
        if upload.outcome != "failed" or history.calls or not self._has_taken_an_upload:
            return False
        with play(Scenario(steps=(Upload(),)), stack, self.provider, self.time_left) as plain:
            probe = plain.history
        return not probe.calls  # The calls are entered on exit.

    def _restart(self, stack: Stack, error: str) -> None:
        self.restarts += 1
        self._last_error = error
        try:
            if self.restarts > _MOST_RESTARTS:
                raise SetupError(f"Gave up after {_MOST_RESTARTS} restarts: {error}")
            stack.restart()
        except SetupError as error:
            if isinstance(stack, LaunchedStack):
                stack.report_refusals()
            self._failure = self.naming_refusals(error)
