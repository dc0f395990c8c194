"""Waits on a condition, with a deadline."""

import os
import time
from collections.abc import Callable

MOST_SLOWDOWN = 10
_FIRST_PAUSE = 0.02
_USUAL_PAUSE = 0.4
# Asking costs the stack CPU time, so a long wait asks less often.
_LONG_WAIT, _LONGEST_PAUSE = 5, 1.0
# A slow answer means a busy stack, which is left alone for so many times as long.
_RESPITE = 6


def until(condition: Callable[[], object], seconds: float, *, soon: bool = True) -> bool:
    """Whether the condition came true in time. It is always asked once more at the deadline.

    One that cannot come true `soon` is not asked in quick succession at first.
    """
    began = asked_at = time.monotonic()
    pause = _FIRST_PAUSE if soon else _USUAL_PAUSE
    while not condition():
        now = time.monotonic()
        if (waited := now - began) >= seconds:
            return False
        respite = min(_RESPITE * (now - asked_at), _LONGEST_PAUSE)
        time.sleep(min(max(pause, respite), seconds - waited))
        asked_at = time.monotonic()
        pause = min(pause * 1.4, _LONGEST_PAUSE if waited > _LONG_WAIT else _USUAL_PAUSE)
    return True


def slowdown() -> float:
    """How many times longer than on an idle machine the CPU's work takes just now."""
    return min(max(1.0, os.getloadavg()[0] / cores()), MOST_SLOWDOWN)


def cores() -> int:
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return len(usable) if usable else os.cpu_count() or 1
