"""Finds the processes that were started in one workspace, including orphans."""

import contextlib
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass

import psutil

from mirofish_contracts.stack import reaper

# A younger process may still change its environment, command and folder.
_SECONDS_TO_SETTLE = 5


@dataclass
class _Entry:
    process: psutil.Process
    description: str = ""
    """Its command and its folder."""
    parent: "_Entry | None" = None
    """As first seen, so an orphan keeps it."""

    def matches(self, naming: str, under: Collection[int]) -> bool:
        if naming in self.description or self.process.pid in under:
            return True
        return bool(self.parent and self.parent.matches(naming, under))


class ProcessTable:
    def __init__(self, tag: str) -> None:
        self._tag = tag
        self._settled: set[int] = set()
        """The ids that need no further look."""
        self._ours: dict[int, _Entry] = {}
        self._scanned_at = 0.0
        self._lock = threading.Lock()

    def find(self, naming: str = "", under: Collection[int] = ()) -> list[psutil.Process]:
        """Returns the live processes that match, with their descendants.

        One matches if `naming` is in its command or folder, or its id is in `under`.
        """
        asked_at = time.monotonic()
        with self._lock:
            # Scenarios that waited for the lock share one scan, or they would miss brief runners.
            if self._scanned_at <= asked_at:
                self._scan()
            found = [each.process for each in self._ours.values() if each.matches(naming, under)]
        return list(filter(reaper.is_alive, found))

    def _scan(self) -> None:
        self._scanned_at = time.monotonic()
        pids = set(psutil.pids())
        self._settled &= pids
        self._ours = {pid: each for pid, each in self._ours.items() if pid in pids}
        for pid in sorted(pids - self._settled):
            with contextlib.suppress(psutil.Error, OSError):
                self._classify(psutil.Process(pid))

    def _classify(self, process: psutil.Process) -> None:
        tag, is_settled = (
            reaper.tag_of(process),
            time.time() - process.create_time() > _SECONDS_TO_SETTLE,
        )
        parent = self._ours.get(process.ppid())
        if tag == self._tag or parent or process.pid in self._ours:
            command = process.cmdline()
            description = " ".join([*command, process.cwd()])
            entry = self._ours.setdefault(process.pid, _Entry(process))
            entry.description, entry.parent = description, entry.parent or parent
            # A command that differs from its parent's means that it has called exec.
            if parent and command and not parent.description.startswith(" ".join(command)):
                is_settled = True
        elif tag:
            is_settled = True
        if is_settled:
            self._settled.add(process.pid)
