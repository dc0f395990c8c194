"""Ends a workspace's processes and removes its folder, even after its owner got SIGKILL.

Run as a program, it waits for its standard input to close, which the owner's death ensures.
"""

import contextlib
import shutil
import sys
import time
from collections.abc import Iterable

import psutil

TAG_VARIABLE = "MIROFISH_CONTRACTS_WORKSPACE"


def tag_of(process: psutil.Process) -> str | None:
    """Returns its workspace's tag, which even a runner in a new session inherits."""
    try:
        return process.environ().get(TAG_VARIABLE)
    except (psutil.Error, OSError):
        return None


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def with_descendants(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    family = set(processes)
    for process in list(family):
        with contextlib.suppress(psutil.Error):
            family.update(process.children(recursive=True))
    return family


def kill(processes: Iterable[psutil.Process]) -> None:
    # psutil checks the start time first, so a reused process id is never signalled.
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def reap(tag: str, folder: str) -> None:
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        # Look again after each round: a process may have forked while it was being killed.
        tagged = [process for process in psutil.process_iter() if tag_of(process) == tag]
        if not tagged:
            break
        family = with_descendants(tagged)
        kill(family)
        while any(map(is_alive, family)) and time.monotonic() < deadline:
            time.sleep(0.01)
    # A worker of a killed run may add a file while the folder is being emptied.
    for _ in range(10):
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    reap(*sys.argv[1:])
