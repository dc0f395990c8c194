"""The suite's side of `injected/mirofish_trace.py`: it asks for a trace, and collects it."""

import contextlib
import importlib.util
import itertools
import json
import os
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import httpx

VARIABLE = "MIROFISH_CONTRACTS_TRACE"
NOTE = (
    "To locate violations, the stack's Python was compiled in memory with probes that note which "
    "lines run, and that keep concurrent calls abreast. "
    f"--stack-env {VARIABLE}= leaves them out."
)
LOCKSTEP_HEADER = "X-Mirofish-Contracts-Together"
_HEADER = "X-Mirofish-Contracts-Step"
_LONGEST_TRACE = 16 << 20
_thread = threading.local()


@dataclass(frozen=True)
class Tracing:
    coverage: Path | None = None
    """A folder for the lines that coverage.py measures."""

    def environment(self, root: Path, code: Path, folder: Path) -> dict[str, str]:
        """The files under `code` are traced into `folder`, by their paths from `root`."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        package = importlib.util.find_spec("coverage")
        assert package
        order = {
            "root": root,
            "code": code,
            "folder": folder,
            "cache": cache.absolute() / "mirofish-contracts/probes",
            "coverage": self.coverage and {"package": package.origin, "folder": self.coverage},
        }
        return {VARIABLE: json.dumps(order, default=str)}


@dataclass
class Recording:
    """What the stack does for one scenario."""

    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    lines: bytes = b""
    _steps: Iterator[int] = field(default_factory=itertools.count)

    def begin_step(self) -> None:
        """Call it in the thread that sends the step's requests."""
        _thread.step = f"{self.name}-{next(self._steps)}"


def name_the_step(request: httpx.Request) -> None:
    request.headers[_HEADER] = getattr(_thread, "step", "")


@contextlib.contextmanager
def recorded(folder: Path | None) -> Iterator[Recording]:
    """Its lines are there on exit. A stack that is not traced has no folder."""
    recording = Recording()
    if folder is None:
        yield recording
        return
    path = folder / recording.name
    # The folder goes with an interrupted run's stack.
    with contextlib.suppress(FileNotFoundError):
        path.touch()
    try:
        yield recording
    finally:
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            recording.lines = file.read(_LONGEST_TRACE)
            path.unlink()
