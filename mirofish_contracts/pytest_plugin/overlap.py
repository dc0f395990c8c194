"""Runs several of a worker's properties at once, because a property mostly waits for the stack."""

import inspect
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from mirofish_contracts.engine import suite
from mirofish_contracts.pytest_plugin.property_run import PropertyRun

_PROPERTIES_AT_ONCE = 6


class Overlap:
    def __init__(self, start: Callable[[pytest.Item], PropertyRun], *, enabled: bool) -> None:
        self._start, self._enabled = start, enabled
        self._threads = ThreadPoolExecutor(_PROPERTIES_AT_ONCE)
        self.runs: dict[pytest.Item, Future[PropertyRun]] = {}

    def covers(self, item: pytest.Item) -> bool:
        """Whether the item may run before pytest gets to it.

        Other fixtures cannot be set up early, and an extension may count on a stack to itself.
        """
        return (
            self._enabled
            and isinstance(item, pytest.Function)
            and item.path.resolve().is_relative_to(suite.TESTS)
            and list(inspect.signature(item.function).parameters) == ["explore"]
        )

    def run(self, item: pytest.Item, later: Iterable[pytest.Item]) -> PropertyRun:
        """Queues the item and the later ones, and waits for the item only."""
        for each in (item, *filter(self.covers, later)):
            if each not in self.runs:
                self.runs[each] = self._threads.submit(self.run_now, each)
        return self.runs[item].result()

    def run_now(self, item: pytest.Item) -> PropertyRun:
        assert isinstance(item, pytest.Function)
        run = self._start(item)
        with run.recorded():
            item.function(run.explorer)
        return run

    def disable(self, interrupt: Callable[[], None]) -> None:
        """Drops the queued properties. `interrupt` must make the running ones return."""
        self._enabled = False
        self._threads.shutdown(wait=False, cancel_futures=True)
        interrupt()
        self._threads.shutdown()
