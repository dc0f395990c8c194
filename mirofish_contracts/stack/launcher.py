"""A stack that the suite starts: a scratch copy of a checkout, or the reference stack."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil

from mirofish_contracts import SUITE_ROOT
from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.waiting import until
from mirofish_contracts.stack import environment, network, tracing
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.checkout import Checkout, find_checkout
from mirofish_contracts.stack.needs import needs_of
from mirofish_contracts.stack.services import oasis
from mirofish_contracts.stack.services.oasis import ForkServer
from mirofish_contracts.stack.tracing import Tracing
from mirofish_contracts.stack.workspace import Child, free_port
from mirofish_contracts.stores.neo4j import server
from mirofish_contracts.stores.neo4j.faults import PREFIX
from mirofish_contracts.stores.neo4j.server import Database


class LaunchedStack(Stack):
    owned = True
    traces: Path | None = None
    """The folder to which its processes write what they do for each scenario."""
    _command: list[str]

    def __init__(
        self,
        settings: Settings,
        provider_url: str,
        fork_server: ForkServer | None = None,
        store: Database | None = None,
        traced: Tracing | None = None,
        on_refusal: Callable[[str], None] = lambda address: None,
    ) -> None:
        """Without a `store`, it gets a graph database of its own if it needs one.

        `on_refusal` is told of each address that it was kept from.
        """
        port = free_port()
        super().__init__(settings, f"http://127.0.0.1:{port}")
        self.fork_server, self._store = fork_server, store
        self.secrets.append(str(self.workspace.folder))
        self.env = environment.provider_settings(provider_url)
        self.env |= environment.confinement(provider_url, port, network.named_services(settings))
        self.workspace.allow_services(settings)
        self.notes += network.notes(settings)
        self._on_refusal = on_refusal
        self._provider_url, self._store_faults = provider_url, self.workspace.folder / "faults"
        self._store_faults.mkdir()
        self.env["MIROFISH_CONTRACTS_STORE_FAULTS"] = str(self._store_faults)
        try:
            if settings.stack:
                self._lay_out(find_checkout(settings), provider_url)
            else:
                self._lay_out_reference()
            if traced:
                self._trace(traced)
            places = {"{port}": str(port), "{provider}": provider_url}
            self._command = [_filled(word, places) for word in self._command]
            self.env |= {k: v for k, v in settings.launch.env.items() if k != "TIKTOKEN_CACHE_DIR"}
            self.env = {name: _filled(value, places) for name, value in self.env.items()}
            self._backend = self._start()
        except BaseException:
            self.close()
            raise

    def _lay_out_reference(self) -> None:
        self._command = [sys.executable, "-m", "reference"]
        self._directory = self.workspace.folder
        self.env["PYTHONPATH"] = str(SUITE_ROOT)
        self.env["REFERENCE_DEFECTS"] = ",".join(self.settings.defects)

    def _trace(self, traced: Tracing) -> None:
        self.traces = self.workspace.folder / "traces"
        self.traces.mkdir()
        code = self.root or SUITE_ROOT / "reference"
        self.env |= traced.environment(self.root or SUITE_ROOT, code, self.traces)
        if self.root and self.settings.launch.env.get(tracing.VARIABLE) != "":
            self.notes.append(tracing.NOTE)
        self.http.event_hooks["request"].append(tracing.name_the_step)

    def _lay_out(self, checkout: Checkout, provider_url: str) -> None:
        folder = self.workspace.folder
        self.checkout, self.root = checkout.path, folder / "stack"
        checkout.copy_to(self.root)
        self._command = list(checkout.command)
        self._directory = self.root / checkout.directory
        needs = needs_of(checkout, provider_url)
        self.env |= environment.python_settings(checkout.python) | needs.env
        self.notes += needs.notes
        if needs.zep and not needs.bolt:
            # The stand-in loses no write, and builds that poll it would queue for minutes.
            self.unlocked.add("graphs")
        if needs.oasis:
            env, notes = oasis.supply(checkout, self.settings, folder)
            self.env |= env
            self.notes += notes
        if self.fork_server:
            self.env[oasis.VARIABLE] = str(self.fork_server.folder)
        bolt = self.settings.neo4j
        if needs.bolt and not bolt:
            store = self._store or Database(self.workspace, self.settings.timing.start)
            bolt, self.lock_folders["graphs"] = store.login(), store.folder
            self.notes.append(server.NOTE)
        if bolt:
            self.env |= {
                **dict.fromkeys(("NEO4J_URI", "NEO4J_URL"), bolt.uri),
                **dict.fromkeys(("NEO4J_USER", "NEO4J_USERNAME"), bolt.user),
                "NEO4J_PASSWORD": bolt.password,
            }

    def _start(self) -> Child:
        backend = self.workspace.spawn(self._command, cwd=self._directory, env=self.env)
        seconds = self.settings.timing.start
        answered = until(lambda: not backend.alive or self.health(5) is not None, seconds)
        if answered and backend.alive:
            return backend
        if backend.alive:
            cause = (
                f"The backend did not answer at {self.url}/health within {seconds:g} s. It must "
                "listen on FLASK_HOST and FLASK_PORT; raise timing.start if it is just slow."
            )
        else:
            cause = (
                f"The backend exited with status {backend.process.returncode} at start. "
                "`mirofish-contracts doctor` checks its installation."
            )
        raise SetupError(f"{cause} The end of its log:\n{backend.log_tail()}")

    def runners(self, simulation_id: str) -> list[psutil.Process]:
        found = self.workspace.processes(simulation_id)
        forked: set[int] = set()
        if self.fork_server:
            # A forked runner is counted as the process that the stack started in its place.
            helpers, forked = self.fork_server.processes(simulation_id)
            found = [each for each in {*found, *helpers} if each.pid not in forked]
        parents = {}
        for process in found:
            with contextlib.suppress(psutil.Error, OSError):
                parents[process] = process.ppid()
        # A runner's helpers count only once they have outlived it.
        pids = forked | {process.pid for process in parents}
        return [process for process, parent in parents.items() if parent not in pids]

    def restart(self) -> None:
        if self._backend.alive:
            os.killpg(self._backend.process.pid, signal.SIGKILL)
        self._backend.process.wait()
        self._backend = self._start()

    def shut_down(self) -> bool:
        self._backend.process.terminate()
        return until(lambda: not self._backend.alive, self.settings.timing.request)

    def watch_store(self, marker: str, marks: Iterable[str]) -> Callable[[], None]:
        # The stack names its graphs, and only a plain name can be a file's.
        files = [self._store_faults / each for each in marks if re.fullmatch(r"[\w-]{8,99}", each)]
        for file in files:
            file.write_text(f"{self._provider_url}{PREFIX}/{marker}")

        def undo() -> None:
            for file in files:
                file.unlink(missing_ok=True)

        return undo

    def log_tail(self) -> str:
        return self._backend.log_tail(8)

    def report_refusals(self) -> None:
        refused = self.workspace.policy.refusals()
        if self.fork_server:
            refused |= self.fork_server.policy.refusals()
        for address in sorted(refused):
            self._on_refusal(address)

    def close(self) -> None:
        self.report_refusals()
        super().close()


def _filled(text: str, places: dict[str, str]) -> str:
    for placeholder, value in places.items():
        text = text.replace(placeholder, value)
    return text
