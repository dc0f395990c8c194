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
from mirofish_contracts.stack import credentials
from mirofish_contracts.stack.client_addresses import ClientAddresses
from mirofish_contracts.stack.credentials import CSRF, USUAL_CSRF_PATHS, Credentials
from mirofish_contracts.stack.environment import API_KEY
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
        self._connecting = threading.Lock()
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
        self.fork_server: ForkServer | None = None
        self.workspace = Workspace()
        self.rate_variables: list[str] = []
        """The variables in its source that may set a rate limit."""
        self.limit_lasts = False
        """Whether it has gone on refusing us for our rate, so that waiting is no use."""
        self.transport = ClientAddresses(verify=url.startswith("https:"))
        self.http = httpx.Client(headers=self.headers, trust_env=False, transport=self.transport)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def connect(self) -> None:
        """Logs in, and asks for the routes, once. Later requests then follow a moved prefix."""
        with self._connecting:
            if self.credentials is not None:
                return
            # Flask lists its routes to anyone, and that list may have the CSRF token's.
            self.served = self._ask_for_routes() if self.owned else self.served
            self._log_in(needs_csrf=False)
            if not self.owned or (self.settings.login and not self.served.routes):
                self.served = self._ask_for_routes()
            self.http.event_hooks["request"].append(self.served.follow_prefix)
            for old, new in self.served.moved.items():
                self.note(f"The routes of {old} were followed to {new}.")

    def renew(self, stale: Credentials | None, *, needs_csrf: bool) -> None:
        """Gets new credentials, unless another scenario has already replaced `stale`."""
        with self._connecting:
            if self.credentials is stale:
                self._log_in(needs_csrf=needs_csrf)

    def _ask_for_routes(self) -> ServedRoutes:
        return ask_for_routes(self.http, self.url, self.settings.timing.request, owned=self.owned)

    def _log_in(self, *, needs_csrf: bool) -> None:
        listed = (each for each in self.served.routes if each.method == "GET")
        paths = [each.path for each in listed if CSRF.search(each.path) and "{" not in each.path]
        paths += ["/health", *(USUAL_CSRF_PATHS if needs_csrf else ())]
        seconds = self.settings.timing.request
        self.credentials = credentials.obtain(
            self.http, self.url, self.settings.login, paths, seconds
        )
        self.headers.update(self.credentials.headers)
        self.http.headers.update(self.credentials.headers)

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
