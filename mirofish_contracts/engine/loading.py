"""Lets only as many runners load at once as there are cores, over all the workers of a run.

Loading is all CPU work. More at once finish no sooner, and starve the browser and the stack.
"""

import contextlib
import fcntl
import threading
from pathlib import Path
from typing import IO

from mirofish_contracts.core.waiting import cores, until
from mirofish_contracts.drivers.session import Session


class LoadingQueue:
    def __init__(self, folder: Path) -> None:
        self._paths = [folder / f"loading-{number}" for number in range(cores())]

    def wait_for_turn(self, session: Session) -> None:
        """The turn ends with the first agent call. A runner that hangs does not keep it."""
        held: list[IO[str]] = []
        session.until(lambda: self._take(held), session.timing.runner_load)
        if not held:
            return
        over = threading.Event()

        def give_back() -> None:
            with held[0]:
                until(lambda: over.is_set() or session.last_call_at("agent"), session.timing.notice)

        watcher = threading.Thread(target=give_back, daemon=True)
        session.defer(watcher.join)
        session.defer(over.set)
        watcher.start()

    def _take(self, held: list[IO[str]]) -> bool:
        for path in self._paths:
            # The folder goes with a killed run.
            with contextlib.suppress(BlockingIOError, FileNotFoundError):
                with contextlib.ExitStack() as unless_locked:
                    file = unless_locked.enter_context(path.open("a"))
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    unless_locked.pop_all()
                held.append(file)
                return True
        return False
