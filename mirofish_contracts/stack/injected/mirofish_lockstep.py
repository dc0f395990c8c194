"""Runs concurrent requests in lockstep, so that a race between them is not left to chance.

At each probe, the request that is ahead waits for the others. A scheduler may delay any thread
like that, so code that locks properly is unaffected.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

HEADER = "X-Mirofish-Contracts-Together"
"""Holds the group's name, its size, and the seconds for which one request waits for another."""
# Limits the total wait, or a request that polls for a lock would slow its owner to that pace.
_MOST_WAITS = 4

_groups: dict[str, tuple[list[float], threading.Condition]] = {}
"""By name: how many probes each request has passed."""


@contextlib.contextmanager
def joined(header: str) -> Iterator[Callable[[], None]]:
    """Joins the header's group. Yields the function that the request calls at each probe."""
    name, size, seconds = header.split()
    counts, changed = _groups.setdefault(name, ([], threading.Condition()))
    deadline = time.monotonic() + _MOST_WAITS * float(seconds)
    with changed:
        index = len(counts)
        counts.append(0)

    def advance(probes: float) -> None:
        with changed:
            counts[index] += probes
            changed.notify_all()

    def caught_up() -> bool:
        return len(counts) >= int(size) and counts[index] <= min(counts)

    def wait_for_others() -> None:
        if counts[index] == math.inf:
            return
        with changed:
            advance(1)
            # A request that does not catch up is waiting for a lock, or for the provider.
            if not (time.monotonic() < deadline and changed.wait_for(caught_up, float(seconds))):
                advance(math.inf)

    try:
        yield wait_for_others
    finally:
        advance(math.inf)
