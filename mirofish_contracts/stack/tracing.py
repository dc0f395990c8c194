"""Switches on the probes of `injected/mirofish_trace.py`, and reads what they record."""

import contextlib
import itertools
import json
import os.path
import threading
import uuid
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import httpx

from mirofish_contracts.core.files import cache_folder
from mirofish_contracts.core.history import Act
from mirofish_contracts.core.served import route_pattern
from mirofish_contracts.stack.injected import mirofish_canaries

VARIABLE = "MIROFISH_CONTRACTS_TRACE"
NOTE = (
    "To locate violations, the stack's Python was compiled in memory with probes that record which "
    "lines run, and that keep concurrent requests in lockstep. "
    f"--stack-env {VARIABLE}= leaves them out."
)
LOCKSTEP_HEADER = "X-Mirofish-Contracts-Together"
_HEADER = "X-Mirofish-Contracts-Step"
_LONGEST_TRACE = 16 << 20
_thread = threading.local()

Line = tuple[str, int]
"""A file of the checkout, and a line number."""


@dataclass(frozen=True)
class Tracing:
    coverage: Path | None = None
    """A folder in which the probes list every line that runs."""
    unattributed: Path | None = None
    """A file for the events outside any scenario, such as those of the backend's start."""

    def environment(self, root: Path, code: Path, folder: Path) -> dict[str, str]:
        """Returns the variables that trace the files under `code`, by their paths from `root`."""
        config = {
            "root": root,
            "code": os.path.abspath(code),
            "folder": folder,
            "coverage": self.coverage,
        }
        config |= {"cache": cache_folder() / "probes", "unattributed": self.unattributed}
        return {VARIABLE: json.dumps(config, default=str)}


class Event(NamedTuple):
    kind: Literal["ran", "handled", "caught", "uncaught", "sent", "logged", "held"]
    at: float
    route: str
    """The route whose request led to it, as `route_pattern` gives it."""
    background: bool
    """Whether it happened in a thread or a process that the request had started."""
    frames: tuple[Line, ...]
    """Innermost first. For `ran`, the first and the last line of a block, on its first run."""
    text: str

    def during(self, act: Act) -> bool:
        return act.began <= self.at <= act.ended


@dataclass
class Trace:
    """What the stack's own code did in one scenario."""

    lines: bytes = b""
    began: float = 0.0
    """The `time.monotonic()` at which the history's clock starts."""
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    _steps: Iterator[int] = field(default_factory=itertools.count)

    def begin_step(self) -> None:
        """Attributes the calling thread's next requests to a new step."""
        _thread.step = f"{self.name}-{next(self._steps)}"

    def blocks_by_act(self, acts: Sequence[Act]) -> list[set[Line]]:
        """Returns for each act the first lines of the blocks that ran once it had begun."""
        starts, found = [act.began for act in acts], [set[Line]() for _ in acts]
        for event in self.events if acts else ():
            if event.kind == "ran":
                found[max(0, bisect_right(starts, event.at) - 1)].add(event.frames[0])
        return found

    @cached_property
    def events(self) -> list[Event]:
        events, pattern_of = [], cache(route_pattern)
        for line in self.lines.splitlines():
            # A killed process may leave half a line.
            with contextlib.suppress(ValueError, TypeError):
                kind, at, route, background, frames, text = json.loads(line)
                route, own = pattern_of(route), tuple((file, n) for file, n in frames if file)
                events.append(Event(kind, at - self.began, route, background, own, text))
        return sorted(events, key=lambda event: event.at)


def name_the_step(request: httpx.Request) -> None:
    """An httpx hook that tells the stack which step a request belongs to."""
    request.headers.update(step_header())


def step_header() -> dict[str, str]:
    """Returns the header that attributes a request to the calling thread's step."""
    return {_HEADER: getattr(_thread, "step", "")}


@contextlib.contextmanager
def recorded(folder: Path | None, follow: Collection[str] = ()) -> Iterator[Trace]:
    """Yields a trace, which is filled in on exit. Without a folder it stays empty.

    It also records which functions hold the canaries in `follow`, which is slow.
    """
    trace = Trace()
    if folder is None:
        yield trace
        return
    path = folder / trace.name
    # An interrupted run deletes the folder.
    with contextlib.suppress(FileNotFoundError):
        path.touch()
        if follow:
            path.with_suffix(mirofish_canaries.SUFFIX).write_text(" ".join(follow), "utf-8")
    try:
        yield trace
    finally:
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            trace.lines = file.read(_LONGEST_TRACE)
            path.unlink()
