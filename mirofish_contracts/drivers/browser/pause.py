"""Pauses a live run during a browser step, so that even a slow page finds it still running."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil

from mirofish_contracts.core.script import Fault
from mirofish_contracts.core.steps import Start
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.stack import reaper

# The run plays this many turns first, so that it has loaded and has posts to show.
_TURNS_BEFORE_A_PAUSE = 4
_SECONDS_BETWEEN_CHECKS = 0.3


class RunPause:
    """Suspends the runner's processes. On a user's own stack, it stalls the agents' calls."""

    def __init__(self, session: Session) -> None:
        self._session, self._lock, self._undo = session, threading.Lock(), ExitStack()
        self._lifts = self._first_turn = 0
        self.is_paused = False

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside, the run plays a few turns and then waits."""
        ended = threading.Event()

        def watch() -> None:
            while self._session.history.act(Start) and not ended.wait(_SECONDS_BETWEEN_CHECKS):
                with self._lock:
                    may_pause = not (self._lifts or self.is_paused)
                    if may_pause and self._turn() >= self._first_turn + _TURNS_BEFORE_A_PAUSE:
                        self._pause()

        self._first_turn = self._turn()
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()
            with self._lock:
                self._undo.close()

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Inside, the run goes on. A paused runner could neither obey a stop nor ignore it."""
        with self._lock:
            self._lifts += 1
            self._undo.close()
        try:
            yield
        finally:
            # A page's request can outlast its scenario, whose ledger is then gone.
            with self._lock, suppress(KeyError):
                self._lifts -= 1
                self._first_turn = self._turn()

    def _turn(self) -> int:
        calls = self._session.provider.calls(self._session.marker)
        return max((call.turn for call in calls), default=0)

    def _pause(self) -> None:
        session, runners = self._session, self._session.runner_processes()
        self.is_paused = True
        self._undo.callback(setattr, self, "is_paused", False)
        if not session.stack.owned:
            stall = Fault(kind="stall", stage="agent")
            session.provider.set_faults(session.marker, (stall, *session.faults))
            self._undo.callback(session.provider.set_faults, session.marker, session.faults)
        if session.fork_server:
            # The stack sees only the small process that stands in for a forked runner.
            runners += session.fork_server.processes(session.ids["simulation_id"])[0]
        for process in reaper.with_descendants(runners):
            _unless_gone(process.suspend)
            self._undo.callback(_unless_gone, process.resume)


def _unless_gone(signal: Callable[[], None]) -> None:
    with suppress(psutil.Error):
        signal()
