"""Pauses a live run while a browser step works, so that no page is too slow to find it running."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil

from mirofish_contracts.core.script import Fault
from mirofish_contracts.core.steps import Start
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.stack import reaper

# The run may play this many turns first, so that it has loaded and has posts to show.
_TURNS_BEFORE_A_PAUSE = 4
_SECONDS_BETWEEN_CHECKS = 0.3


class Hold:
    """Suspends the runner's processes. Where they are not ours, it stalls the agents' calls."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = threading.Lock()
        self._lifts = 0
        self._pause_at_turn = 0
        self._pause: ExitStack | None = None

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside, the run plays a few turns and then waits."""
        if not self._session.history.act(Start):
            yield
            return
        ended = threading.Event()

        def watch() -> None:
            while not ended.wait(_SECONDS_BETWEEN_CHECKS):
                with self._lock:
                    if not (self._lifts or self._pause) and self._turn() >= self._pause_at_turn:
                        self._pause = self._paused()

        self._pause_at_turn = self._turn() + _TURNS_BEFORE_A_PAUSE
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()
            with self._lock:
                self._resume()

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Inside, the run goes on freely: a paused runner can neither obey a stop nor defy it."""
        with self._lock:
            self._lifts += 1
            self._resume()
        try:
            yield
        finally:
            # A page's request can outlast its scenario, whose ledger is then closed.
            with self._lock, suppress(KeyError):
                self._lifts -= 1
                self._pause_at_turn = self._turn() + _TURNS_BEFORE_A_PAUSE

    def _turn(self) -> int:
        calls = self._session.provider.calls(self._session.marker)
        return max((call.turn for call in calls), default=0)

    def _paused(self) -> ExitStack:
        session, undo = self._session, ExitStack()
        if not session.stack.owned:
            stall = Fault(kind="stall", stage="agent")
            session.provider.set_faults(session.marker, (stall, *session.faults))
            undo.callback(session.provider.set_faults, session.marker, session.faults)
        for process in _runner_processes(session):
            with suppress(psutil.Error):
                process.suspend()
                undo.callback(_resume, process)
        return undo

    def _resume(self) -> None:
        if self._pause:
            self._pause.close()
        self._pause = None


def _resume(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        process.resume()


def _runner_processes(session: Session) -> set[psutil.Process]:
    simulation_id = session.ids["simulation_id"]
    runners = list(session.stack.runners(simulation_id) or [])
    if session.fork_server:
        # The stack knows a warm runner only by the process that stands in for it.
        runners += session.fork_server.processes(simulation_id)[0]
    return reaper.with_descendants(runners)
