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

_lock = threading.Lock()
_backend_end, _own_end = Pipe()


def start(work: Callable[[Path], None]) -> None:
    """Starts the process that forks runners. Call it before any thread starts."""
    if os.fork():
        _own_end.close()
        return
    _backend_end.close()  # So that this process ends when the backend does.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then reaps the runners.
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            folder = _own_end.recv()
            if not os.fork():
                _run(work, folder, _own_end)
    os._exit(0)


def spawn(folder: Path) -> Json:
    """Starts a runner in the folder, and returns its `pid` and when its `process_began`."""
    with _lock, suppress(EOFError, OSError):
        _backend_end.send(folder)
        if identity := _backend_end.recv():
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
            # The runner reports itself, since it may be gone before the backend could look.
            identity = {"pid": os.getpid(), "process_began": psutil.Process().create_time()}
        finally:
            backend.send(identity)
            backend.close()
        work(folder)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
