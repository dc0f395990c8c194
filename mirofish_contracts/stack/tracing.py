"""Switches on the probes of `injected/mirofish_trace.py`, and reads what they record."""

import contextlib
import itertools
import json
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import httpx

from mirofish_contracts.core.files import cache_folder
from mirofish_contracts.core.history import Act
from mirofish_contracts.core.served import route_pattern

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

    def environment(self, root: Path, code: Path, folder: Path) -> dict[str, str]:
        """Returns the variables that trace the files under `code`, by their paths from `root`."""
        config = {"root": root, "code": code, "folder": folder, "coverage": self.coverage}
        config["cache"] = cache_folder() / "probes"
        return {VARIABLE: json.dumps(config, default=str)}


class Event(NamedTuple):
    kind: Literal["ran", "handled", "caught", "uncaught", "sent", "logged"]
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

    def blocks(self) -> dict[str, list[tuple[int, int]]]:
        """Returns the first and the last line of each block that ran, by file."""
        found: dict[str, list[tuple[int, int]]] = {}
        for (file, first), (_, last) in sorted({e.frames for e in self.events if e.kind == "ran"}):
            found.setdefault(file, []).append((first, last))
        return found

    @cached_property
    def events(self) -> list[Event]:
        events = []
        for line in self.lines.splitlines():
            # A killed process may leave half a line.
            with contextlib.suppress(ValueError, TypeError):
                kind, at, route, background, frames, text = json.loads(line)
                route, own = route_pattern(route), tuple((file, n) for file, n in frames if file)
                events.append(Event(kind, at - self.began, route, background, own, text))
        return sorted(events, key=lambda event: event.at)


def name_the_step(request: httpx.Request) -> None:
    """An httpx hook that tells the stack which step a request belongs to."""
    request.headers[_HEADER] = getattr(_thread, "step", "")


@contextlib.contextmanager
def recorded(folder: Path | None) -> Iterator[Trace]:
    """Yields a trace, which is filled in on exit. Without a folder it stays empty."""
    trace = Trace()
    if folder is None:
        yield trace
        return
    path = folder / trace.name
    # An interrupted run deletes the folder.
    with contextlib.suppress(FileNotFoundError):
        path.touch()
    try:
        yield trace
    finally:
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            trace.lines = file.read(_LONGEST_TRACE)
            path.unlink()
