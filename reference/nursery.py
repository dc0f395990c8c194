"""Forks runners from a process that has already loaded their code, so that they start at once.

The backend cannot fork them itself: its threads hold locks and sockets that a child would inherit.
"""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import psutil

from reference.errors import StackError
from reference.store import Json

_turn = threading.Lock()
_orders, _nursery_end = Pipe()


def open_for(work: Callable[[Path], None]) -> None:
    """Call it before any thread starts. The nursery ends when the backend does."""
    if os.fork():
        _nursery_end.close()
        return
    _orders.close()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then reaps the runners.
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            folder = _nursery_end.recv()
            if not os.fork():
                _run(work, folder, _nursery_end)
    os._exit(0)


def spawn(folder: Path) -> Json:
    """Starts a runner in the folder, and returns its `pid` and when its `process_began`."""
    with _turn, suppress(EOFError, OSError):
        _orders.send(folder)
        if identity := _orders.recv():
            return dict(identity)
    raise StackError("No runner could be started. Restart the backend.")


def _run(work: Callable[[Path], None], folder: Path, backend: Connection) -> NoReturn:
    identity = None
    try:
        try:
            # As in MiroFish, a runner has a session of its own and outlives a killed backend.
            os.setsid()
            os.chdir(folder)
            with open("runner.log", "wb") as log:
                for stream in (sys.stdout, sys.stderr):
                    os.dup2(log.fileno(), stream.fileno())
            # It tells this itself, since it may be gone before the backend could look.
            identity = {"pid": os.getpid(), "process_began": psutil.Process().create_time()}
        finally:
            backend.send(identity)
            backend.close()
        work(folder)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
