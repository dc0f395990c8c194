"""The one limit on how many scenarios a worker runs at once."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import psutil

T = TypeVar("T")

# Twice what a loaded runner takes.
_MEMORY_FOR_A_RUNNER = 1500 << 20
_FEWEST_HEAVY, _MOST_HEAVY = 4, 8
# A forked runner shares most of its memory, so four fit in the place of a cold one.
_SLOTS_FOR_A_HEAVY_TASK = 4


class Pool:
    """A thread pool in which a heavy task takes several slots. Tasks start in order."""

    def __init__(self, size: int, heavy_at_once: int) -> None:
        self.size = size
        self._heavy_slots = size // heavy_at_once
        self._threads = ThreadPoolExecutor(size)
        self._slots = threading.Semaphore(size)
        self._next_in_line = threading.Lock()

    @classmethod
    def for_this_machine(cls, workers: int) -> "Pool":
        """A pool that fits into one worker's share of the memory."""
        fitting = psutil.virtual_memory().total // workers // _MEMORY_FOR_A_RUNNER
        heavy = min(max(fitting, _FEWEST_HEAVY), _MOST_HEAVY)
        return cls(heavy * _SLOTS_FOR_A_HEAVY_TASK, heavy)

    def submit(self, task: Callable[[], T], *, heavy: bool) -> Future[T]:
        """Queues the task. It must not wait for another task of this pool."""
        slots = self._heavy_slots if heavy else 1

        def run() -> T:
            # One task collects slots at a time, so two heavy ones cannot block each other.
            with self._next_in_line:
                for _ in range(slots):
                    self._slots.acquire()
            try:
                return task()
            finally:
                self._slots.release(slots)

        return self._threads.submit(run)
