"""The interface of a graph store, and what a store may use of a stack."""

import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from mirofish_contracts.core.settings import Settings
from mirofish_contracts.llm.model import ScriptedModel

Server = TypeVar("Server")


class Source(Protocol):
    def imports(self, package: str) -> bool: ...
    def find(self, pattern: str) -> str | None: ...


class Workspace(Protocol):
    folder: Path

    def spawn(self, command: Sequence[str | Path], *, cwd: Path, confined: bool) -> Any: ...


class StoreServers:
    """Starts each store's server when a stack first needs it. Several stacks can share them."""

    def __init__(self, workspace: Workspace, seconds: float) -> None:
        self.workspace, self._seconds = workspace, seconds
        self._started: dict[object, Any] = {}
        self._lock = threading.Lock()

    def once(self, start: Callable[[Workspace, float], Server]) -> Server:
        with self._lock:
            if start not in self._started:
                self._started[start] = start(self.workspace, self._seconds)
            server: Server = self._started[start]
            return server


class Setup(NamedTuple):
    """What a stack is given, and what the report says about that."""

    env: Mapping[str, str] = {}
    notes: Sequence[str] = ()
    shared: Path | None = None
    """The folder of a server that other stacks use too. The lock on the graphs goes there."""


class Store:
    """A graph store. Its folder may also have `patches.py`, for the stack's Python."""

    package: str
    """The client library, by whose import the store is detected."""
    notes: tuple[str, ...] = ()
    """What the report says about a stack that uses it."""
    parallel_builds = False
    """Whether scenarios may write and read their graphs at the same time."""

    def detect(self, source: Source, settings: Settings) -> bool:
        return source.imports(self.package)

    def start(self, source: Source, settings: Settings, servers: StoreServers, url: str) -> Setup:
        """Makes the store ready for one stack. `url` is the provider's."""
        return Setup(self.environment(url), self.notes)

    def environment(self, url: str) -> dict[str, str]:
        """Returns the variables that point a stack at the store, also one that the user starts."""
        return {}

    def attach(self, model: ScriptedModel) -> None:
        """Adds the store's routes and model calls to the provider, which injects their faults."""

    def check(self, settings: Settings, servers: StoreServers) -> str:
        """Returns the state of its server for `doctor`, if it has one, or raises SetupError."""
        return ""
