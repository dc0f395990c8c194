"""Runs a worker's coming properties beside its current one, so that one's waits are not idle."""

import inspect
import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

import psutil
import pytest

from mirofish_contracts.core.settings import Settings
from mirofish_contracts.engine import suite
from mirofish_contracts.pytest_plugin.property_run import PropertyRun

# How many run at once. Two of the longest keep a core busy, unless they are waiting just now.
_ALWAYS, _WHILE_LIGHT, _WHILE_IDLE = 2, 4, 6
_LIGHT_SECONDS = 130
_BUSY_PERCENT, _SECONDS_TO_SEE_IDLENESS = 75, 1.5


def may_overlap(settings: Settings) -> bool:
    """A nightly run shares its budget out in turns, and someone's own stack is spared the load."""
    return settings.profile == "gate" and not settings.stack_url


class Overlap:
    def __init__(
        self,
        begin: Callable[[pytest.Item], PropertyRun],
        seconds_of: Callable[[pytest.Item], float],
        *,
        on: bool,
    ) -> None:
        self._begin, self._seconds_of = begin, seconds_of
        self._on = on
        self._pool = ThreadPoolExecutor(_WHILE_IDLE)
        self._is_idle = False
        self._attempts: dict[pytest.Item, Future[PropertyRun]] = {}

    def covers(self, item: pytest.Item) -> bool:
        """Fixtures cannot be set up ahead, and an extension may count on a stack to itself."""
        return (
            self._on
            and isinstance(item, pytest.Function)
            and item.path.resolve().is_relative_to((suite.ROOT / "tests").resolve())
            and list(inspect.signature(item.function).parameters) == ["explore"]
        )

    def run(self, item: pytest.Item, coming: Callable[[], Iterable[pytest.Item]]) -> PropertyRun:
        """Waits for the item only. The coming ones go on, and more are asked for meanwhile."""
        while True:
            for each in itertools.chain([item], itertools.takewhile(self.covers, coming())):
                if each not in self._attempts:
                    if not self.has_room() and each is not item:
                        break
                    self._attempts[each] = self._pool.submit(self.run_alone, each)
                    self._is_idle = False
            running = [each for each in self._attempts.values() if not each.done()]
            if self._attempts[item] not in running:
                return self._attempts[item].result()
            psutil.cpu_percent()
            ended, _ = wait(running, _SECONDS_TO_SEE_IDLENESS, FIRST_COMPLETED)
            self._is_idle = not ended and psutil.cpu_percent() < _BUSY_PERCENT

    def has_room(self) -> bool:
        running = [item for item, each in self._attempts.items() if not each.done()]
        is_light = sum(map(self._seconds_of, running)) < _LIGHT_SECONDS
        most = _WHILE_IDLE if self._is_idle else _WHILE_LIGHT if is_light else _ALWAYS
        return len(running) < most

    def run_alone(self, item: pytest.Item) -> PropertyRun:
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
