"""Waits on a condition, with a deadline."""

import os
import time
from collections.abc import Callable

MOST_SLOWDOWN = 10
_FIRST_PAUSE = 0.02
_USUAL_PAUSE = 0.4
# Polling costs the stack CPU time, so a long wait polls less often.
_LONG_WAIT, _LONGEST_PAUSE = 5, 1.0
# A slow poll means a busy stack, so the next pause is this many times as long as the poll.
_BACKOFF = 6


def until(condition: Callable[[], object], seconds: float, *, soon: bool = True) -> bool:
    """Polls the condition, a last time at the deadline, and returns whether it came true.

    Unless it may be true `soon`, the quick first polls are left out.
    """
    began = polled_at = time.monotonic()
    pause = _FIRST_PAUSE if soon else _USUAL_PAUSE
    while not condition():
        now = time.monotonic()
        if (waited := now - began) >= seconds:
            return False
        backoff = min(_BACKOFF * (now - polled_at), _LONGEST_PAUSE)
        time.sleep(min(max(pause, backoff), seconds - waited))
        polled_at = time.monotonic()
        pause = min(pause * 1.4, _LONGEST_PAUSE if waited > _LONG_WAIT else _USUAL_PAUSE)
    return True


def slowdown() -> float:
    """Returns how many times slower than an idle machine this one is now."""
    return min(max(1.0, os.getloadavg()[0] / cores()), MOST_SLOWDOWN)


def cores() -> int:
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return len(usable) if usable else os.cpu_count() or 1
