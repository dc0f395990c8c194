"""Keeps requests that were sent together abreast, so that their race is not left to chance.

At each probe, the request that is ahead waits for the others. Any thread may be held up like that,
so code that locks properly cannot tell. It imports only the standard library.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

HEADER = "X-Mirofish-Contracts-Together"
"""A name for the group, its size, and the seconds for which one waits for another."""
# A request that polls for a lock would otherwise hold its owner to the polling's pace.
_MOST_WAITS = 4


class _Group:
    def __init__(self, size: int) -> None:
        self._progress: list[float] = [0] * size
        self._free_places = list(range(size))
        self._moved = threading.Condition()

    def join(self) -> int:
        return self._free_places.pop()

    def advance(self, place: int, seconds: float) -> bool:
        """Whether the others caught up in time."""
        with self._moved:
            self._progress[place] += 1
            self._moved.notify_all()
            return self._moved.wait_for(
                lambda: self._progress[place] <= min(self._progress), seconds
            )

    def leave(self, place: int) -> None:
        with self._moved:
            self._progress[place] = math.inf
            self._moved.notify_all()


_groups: dict[str, _Group] = {}


@contextlib.contextmanager
def abreast(order: str) -> Iterator[Callable[[], None]]:
    """Yields what the request calls at each of its probes. `order` is the header's value."""
    name, size, seconds = order.split()
    group = _groups.setdefault(name, _Group(int(size)))
    place, patience = group.join(), float(seconds)
    deadline = time.monotonic() + _MOST_WAITS * patience
    is_in_step = True

    def keep_step() -> None:
        nonlocal is_in_step
        # One that does not catch up is waiting for a lock, or for the provider.
        if is_in_step and not (time.monotonic() < deadline and group.advance(place, patience)):
            is_in_step = False
            group.leave(place)

    try:
        yield keep_step
    finally:
        group.leave(place)
