"""Runs a worker's coming properties beside its current one, so that one's waits are not idle."""

import inspect
import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from mirofish_contracts.explore import suite
from mirofish_contracts.model.settings import Settings
from mirofish_contracts.plugin.attempt import Attempt

PROPERTIES_AT_ONCE = 4


def may_overlap(settings: Settings) -> bool:
    """A nightly run shares its budget out in turns, and someone's own stack is spared the load."""
    return settings.profile == "gate" and not settings.stack_url


class Overlap:
    def __init__(self, begin: Callable[[pytest.Item], Attempt], *, on: bool) -> None:
        self._begin = begin
        self._on = on
        self._pool = ThreadPoolExecutor(PROPERTIES_AT_ONCE)
        self._attempts: dict[pytest.Item, Future[Attempt]] = {}

    def covers(self, item: pytest.Item) -> bool:
        """Fixtures cannot be set up ahead, and an extension may count on a stack to itself."""
        return (
            self._on
            and isinstance(item, pytest.Function)
            and item.path.resolve().is_relative_to((suite.ROOT / "tests").resolve())
            and list(inspect.signature(item.function).parameters) == ["explore"]
        )

    def run(self, item: pytest.Item, coming: Iterable[pytest.Item]) -> Attempt:
        """Waits for the item only. The coming ones go on."""
        for each in (item, *itertools.takewhile(self.covers, coming)):
            if each not in self._attempts:
                self._attempts[each] = self._pool.submit(self.run_alone, each)
        return self._attempts[item].result()

    def run_alone(self, item: pytest.Item) -> Attempt:
        assert isinstance(item, pytest.Function)
        attempt = self._begin(item)
        with attempt.recorded():
            item.function(attempt.explorer)
        return attempt

    @property
    def happened(self) -> bool:
        return len(self._attempts) > 1

    def end(self, interrupt: Callable[[], None]) -> None:
        """Drops what was run ahead. `interrupt` makes the properties in progress return."""
        self._on = False
        self._pool.shutdown(wait=False, cancel_futures=True)
        interrupt()
        self._pool.shutdown()
