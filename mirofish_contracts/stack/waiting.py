"""Waits on a condition, with a deadline."""

import time
from collections.abc import Callable

_FIRST_PAUSE = 0.02
_USUAL_PAUSE = 0.4
# Asking costs the stack CPU time, so a long wait asks less often.
_LONG_WAIT, _LONGEST_PAUSE = 5, 1.0


def until(condition: Callable[[], object], seconds: float) -> bool:
    """Whether the condition came true in time. It is always asked once more at the deadline."""
    deadline = time.monotonic() + seconds
    pause = _FIRST_PAUSE
    while not condition():
        left = deadline - time.monotonic()
        if left <= 0:
            return False
        time.sleep(min(pause, left))
        pause = min(pause * 1.4, _LONGEST_PAUSE if seconds - left > _LONG_WAIT else _USUAL_PAUSE)
    return True
