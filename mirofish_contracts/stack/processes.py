"""Finds the processes that were started in one workspace, however they were orphaned since."""

import contextlib
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass

import psutil

from mirofish_contracts.stack import reaper

# A younger process may still change its environment, command and folder.
_SETTLING = 5


@dataclass
class _Entry:
    process: psutil.Process
    words: str = ""
    """Its command and its folder."""
    parent: "_Entry | None" = None
    """As first seen, so an orphan keeps it."""

    def matches(self, naming: str, under: Collection[int]) -> bool:
        if naming in self.words or self.process.pid in under:
            return True
        return bool(self.parent and self.parent.matches(naming, under))


class ProcessTable:
    def __init__(self, tag: str) -> None:
        self._tag = tag
        self._settled: set[int] = set()
        self._ours: dict[int, _Entry] = {}
        self._scanned_at = 0.0
        self._lock = threading.Lock()

    def find(self, naming: str = "", under: Collection[int] = ()) -> list[psutil.Process]:
        """The live processes with `naming` in their command or folder, or with an id in `under`.

        Their descendants are included.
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
        tag, is_settled = reaper.tag_of(process), time.time() - process.create_time() > _SETTLING
        parent = self._ours.get(process.ppid())
        if tag == self._tag or parent or process.pid in self._ours:
            command = process.cmdline()
            words = " ".join([*command, process.cwd()])
            entry = self._ours.setdefault(process.pid, _Entry(process))
            entry.words, entry.parent = words, entry.parent or parent
            # One that has a command of its own is past its start.
            if parent and command and not parent.words.startswith(" ".join(command)):
                is_settled = True
        elif tag:
            is_settled = True
        if is_settled:
            self._settled.add(process.pid)
