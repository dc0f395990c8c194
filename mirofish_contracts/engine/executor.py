"""One worker's provider and stack, on which its scenarios run."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

import psutil

from mirofish_contracts.core.errors import OutOfTime, SetupError
from mirofish_contracts.core.history import History
from mirofish_contracts.core.redaction import register
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import Build, Step, Upload
from mirofish_contracts.drivers.player import play
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.engine.ast_lock import serialise_parsing
from mirofish_contracts.engine.loading import LoadingQueue
from mirofish_contracts.llm.model import Provider, ScriptedModel
from mirofish_contracts.llm.remote import RemoteProvider, provider_url
from mirofish_contracts.llm.server import ProviderServer
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.launcher import LaunchedStack
from mirofish_contracts.stack.services import oasis
from mirofish_contracts.stack.services.oasis import ForkServer
from mirofish_contracts.stack.tracing import Tracing, recorded
from mirofish_contracts.stack.workspace import Workspace
from mirofish_contracts.stores.neo4j.server import Database
from mirofish_contracts.tools.locate import Locator
from mirofish_contracts.tools.locate.trace import Trace

# Twice what a loaded runner takes.
_MEMORY_FOR_A_RUNNER = 1500 << 20
_FEWEST_RUNNERS, _MOST_RUNNERS = 4, 8
# Forked runners share most of their memory.
_FORKS_FOR_A_RUNNER = 4
_MOST_RESTARTS = 6
_HEALTH_SECONDS = 10

Clock = Callable[[], float]
"""The seconds that are left."""
OnStep = Callable[[Step], None]


def _runners_at_once(settings: Settings, workers: int) -> int:
    memory = 0 if settings.stack_url else psutil.virtual_memory().total
    return min(max(memory // workers // _MEMORY_FOR_A_RUNNER, _FEWEST_RUNNERS), _MOST_RUNNERS)


def _failed_unprovoked(history: History) -> bool:
    """A stack that can no longer build a plain graph must not pass for one that refuses input."""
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
        queue: LoadingQueue | None = None,
        fork_server: ForkServer | None = None,
        database: Database | None = None,
        tracing: Tracing | None = None,
        locator: Locator | None = None,
    ) -> None:
        """It shares the machine with the other `workers`. The `locator` is given the traces."""
        serialise_parsing()
        self._tracing, self.locator = tracing, locator
        self._fork_server = fork_server
        self._database = database
        self._workspace: Workspace | None = None
        if settings.stack_kind == "checkout" and not database:
            self._workspace = Workspace()
            self._database = Database(self._workspace, settings.timing.start)
        self.settings = settings
        self._wait_for_turn = queue.wait_for_turn if queue else None
        self.notes: set[str] = set()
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
        self._runner_slots = threading.Semaphore(_runners_at_once(settings, workers))
        self._fork_slots = threading.Semaphore(
            _FORKS_FOR_A_RUNNER * _runners_at_once(settings, workers)
        )
        self.provider: Provider
        if settings.stack_url:
            self.provider = RemoteProvider(provider_url(settings))
        else:
            self.provider = model = ScriptedModel(settings)
            self._server = ProviderServer(model)

    @property
    def forks(self) -> bool:
        return self._fork_server is not None and not self._fork_server.why_declined()

    def _wait_for_fork_server(self, session: Session) -> None:
        """Or else the first scenarios' runners would be slow to load, and only theirs."""
        assert self._fork_server
        session.until(self._fork_server.is_ready, session.timing.runner_load)

    def time_left(self) -> float:
        return 0 if self.closed else self._time_left()

    def run(
        self, scenario: Scenario, time_left: Clock | None = None, on_step: OnStep | None = None
    ) -> History:
        with self.session(scenario, time_left, on_step) as session:
            return session.history

    @contextlib.contextmanager
    def session(
        self, scenario: Scenario, time_left: Clock | None = None, on_step: OnStep | None = None
    ) -> Iterator[Session]:
        def clock() -> float:
            return min(self.time_left(), (time_left or self.time_left)())

        with contextlib.ExitStack() as resources:
            forked = self.forks and scenario.may_be_forked
            if scenario.meets_a_runner:
                if forked and self._fork_server:
                    self._fork_server.is_ready()  # It loads while the scenario is prepared.
                resources.enter_context(self._fork_slots if forked else self._runner_slots)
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
            queue = self._wait_for_turn if scenario.loads_a_runner else None
            queue = self._wait_for_fork_server if forked else queue

            def begin(step: Step) -> None:
                recording.begin_step()
                if on_step:
                    on_step(step)

            with (
                recorded(stack.traces if isinstance(stack, LaunchedStack) else None) as recording,
                play(scenario, stack, self.provider, clock, queue, begin) as session,
            ):
                yield session
            if self.locator:
                began = time.monotonic() - session.now()
                self.locator.observe(session.history, Trace(recording.lines, began))
            if session.history.warm:
                self.notes.add(oasis.NOTE)
            elif self._fork_server and (reason := self._fork_server.why_declined()):
                self.notes.add(f"Every runner started afresh, because {reason}.")
            self._check_backend(session.history, stack, restarts)

    def close(self) -> None:
        """Also ends the scenarios in progress, from any thread."""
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
        if not (self._server and (refused := self.provider.oddities()["refused_outbound"])):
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
        """A backend that died, hung or wore out proves nothing about the scenarios on it."""
        if self.closed:
            raise OutOfTime("the run was interrupted")
        shared = stack is self._shared
        unanswered = next((each for each in history.exchanges() if each.status is None), None)
        worn_out = shared and self._takes_no_more_uploads(history, stack)
        with self._lock:
            if shared and restarts != self.restarts:
                history.harness_error = self._last_error
            elif unanswered and stack.health(_HEALTH_SECONDS) is None:
                history.harness_error = f"the backend died or hung during {unanswered.route}"
                if log := stack.log_tail():
                    history.harness_error += f". The end of its log:\n{log}"
                if shared:
                    self._revive(stack, history.harness_error)
            elif worn_out:
                history.harness_error = f"the stack takes no more uploads: {history.obstacle()}"
                self._revive(stack, history.harness_error)
            elif _failed_unprovoked(history):
                history.harness_error = history.obstacle()

    def _takes_no_more_uploads(self, history: History, stack: Stack) -> bool:
        """Turning an input down says nothing of it, unless a plain one still reaches the model."""
        if not (upload := history.act(Upload)):
            return False
        self._has_taken_an_upload |= upload.outcome == "done"
        if upload.outcome != "failed" or history.calls or not self._has_taken_an_upload:
            return False
        with play(Scenario(steps=(Upload(),)), stack, self.provider, self.time_left) as plain:
            probe = plain.history
        return not probe.calls  # The calls are entered on exit.

    def _revive(self, stack: Stack, error: str) -> None:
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
