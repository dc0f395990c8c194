"""The base class of stacks. Used directly, it is a running stack that the user gave by URL."""

import fcntl
import os
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.stack.environment import API_KEY
from mirofish_contracts.stack.login import Credentials, log_in
from mirofish_contracts.stack.served_routes import ServedRoutes, ask_for_routes
from mirofish_contracts.stack.services.oasis import ForkServer
from mirofish_contracts.stack.workspace import Workspace


class Stack:
    owned = False
    """Whether the suite started it, and so sees and may end its processes."""

    def __init__(self, settings: Settings, url: str) -> None:
        self.settings = settings
        self.url = url
        self.headers = dict(settings.headers)
        self.credentials: Credentials | None = None
        self._logging_in = threading.Lock()
        self.root: Path | None = None
        """The scratch copy of the checkout."""
        self.checkout: Path | None = None
        self.notes: list[str] = []
        self.secrets = [API_KEY]
        self.unlocked: set[str] = set()
        """The names of the locks that scenarios may hold at the same time."""
        self.lock_folders: dict[str, Path] = {}
        """The folders of the locks that it shares with other stacks."""
        self.served = ServedRoutes()
        self._has_asked_for_routes = False
        self.fork_server: ForkServer | None = None
        self.workspace = Workspace()
        # One client, since making one loads the certificate store.
        self.http = httpx.Client(
            headers=self.headers,
            trust_env=False,
            verify=url.startswith("https:"),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )

    def log_in(self, stale: Credentials | None = None) -> None:
        """Logs in if the settings have a login, unless another scenario has renewed `stale`."""
        with self._logging_in:
            if (login := self.settings.login) and self.credentials is stale:
                self.credentials = log_in(self.http, self.url, login, self.settings.timing.request)
                self.headers.update(self.credentials.headers)
                self.http.headers.update(self.credentials.headers)

    def find_routes(self) -> None:
        """Asks the backend for its routes, once. Later requests then follow a moved prefix."""
        with self._logging_in:
            if not self._has_asked_for_routes:
                self._has_asked_for_routes, seconds = True, self.settings.timing.request
                self.served = ask_for_routes(self.http, self.url, seconds, owned=self.owned)
                self.http.event_hooks["request"].append(self.served.follow_prefix)
                self.notes += [
                    f"The routes of {old} were followed to {new}."
                    for old, new in self.served.moved.items()
                ]

    def health(self, seconds: float) -> int | None:
        """Returns the status of `/health`, or None for no answer. The body is never read."""
        try:
            with self.http.stream("GET", f"{self.url}/health", timeout=seconds) as response:
                return response.status_code
        except httpx.HTTPError:
            return None

    def runners(self, simulation_id: str) -> list[psutil.Process] | None:
        """Returns the simulation's live runners, or None if processes cannot be seen."""
        return None

    def restart(self) -> None:
        """Kills the backend alone, and starts it again on the same files."""
        raise SetupError(f"The stack at {self.url} does not answer. Restart it, and run again.")

    def shut_down(self) -> bool:
        """Sends SIGTERM to the backend alone, and returns whether it exited."""
        return False

    def watch_store(self, marker: str, marks: Iterable[str]) -> Callable[[], None]:
        """Lets the scenario's script fail Bolt statements that hold a mark. Returns an undo."""
        return lambda: None

    def log_tail(self) -> str:
        return ""

    @contextmanager
    def lock(self, name: str, *, reads: bool = False) -> Iterator[None]:
        """Keeps other scenarios, in any worker, out of one part of this stack. Readers share it."""
        if self.owned:
            path = self.lock_folders.get(name, self.workspace.folder) / f"{name}.lock"
        else:
            stack = f"{os.getuid()}-{zlib.crc32(self.url.encode()):x}"
            path = Path(tempfile.gettempdir(), f"mirofish-contracts-{stack}-{name}.lock")
        with path.open("a") as file:
            fcntl.flock(file, fcntl.LOCK_SH if reads or name in self.unlocked else fcntl.LOCK_EX)
            yield

    def close(self) -> None:
        self.workspace.close()
        self.http.close()
