"""A stack that the suite starts: a scratch copy of a checkout, or the reference stack."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil

from mirofish_contracts import SUITE_ROOT, stores
from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.ports import free_port
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.waiting import until
from mirofish_contracts.stack import environment, needs, network, tracing
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.checkout import Checkout, find_checkout
from mirofish_contracts.stack.oasis_package import find_oasis
from mirofish_contracts.stack.services import oasis
from mirofish_contracts.stack.services.oasis import ForkServer
from mirofish_contracts.stack.source import Source
from mirofish_contracts.stack.start_failure import StartError, start_error
from mirofish_contracts.stack.tracing import Tracing
from mirofish_contracts.stack.workspace import Child
from mirofish_contracts.stores import statement_faults
from mirofish_contracts.stores.base import Setup, StoreServers

_LONGEST_TRACEBACK = 400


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
        servers: StoreServers | None = None,
        traced: Tracing | None = None,
        on_refusal: Callable[[str], None] = lambda address: None,
    ) -> None:
        """Starts the stack. Without `servers`, it starts the graph store's server for itself.

        `on_refusal` is called with each address that the stack was not allowed to reach.
        """
        port = free_port()
        super().__init__(settings, f"http://127.0.0.1:{port}")
        self.fork_server = fork_server
        self._servers = servers or StoreServers(self.workspace, settings.timing.start)
        self.secrets.append(str(self.workspace.folder))
        self.env = environment.provider_settings(provider_url)
        self.env |= environment.confinement(provider_url, port, network.named_services(settings))
        self.workspace.allow_services(settings)
        self.notes += network.notes(settings)
        self._on_refusal = on_refusal
        self._provider_url, self._store_faults = provider_url, self.workspace.folder / "faults"
        self._store_faults.mkdir()
        self.env[statement_faults.VARIABLE] = str(self._store_faults)
        try:
            if settings.stack:
                self._set_up_checkout(find_checkout(settings))
            else:
                self._set_up_reference()
            if traced:
                self._trace(traced)
            values = {"{port}": str(port), "{provider}": provider_url}
            self._command = [_filled(word, values) for word in self._command]
            self.env |= {k: v for k, v in settings.launch.env.items() if k != "TIKTOKEN_CACHE_DIR"}
            self.env = {name: _filled(value, values) for name, value in self.env.items()}
            self._backend = self._start()
        except BaseException:
            self.close()
            raise

    def _set_up_reference(self) -> None:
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

    def _set_up_checkout(self, checkout: Checkout) -> None:
        folder, settings, url = self.workspace.folder, self.settings, self._provider_url
        self.checkout, self.root = checkout.path, folder / "stack"
        checkout.copy_to(self.root)
        self._command, self._directory = list(checkout.command), self.root / checkout.directory
        source = Source(checkout)
        self.rate_variables = list(source.variables(r"(\w+_)?(RATE|THROTTL|PER_MIN)\w*"))
        setups = [Setup(environment.python_settings(checkout.python)), needs.setup_for(source, url)]
        if find_oasis(source):
            setups.append(Setup(*oasis.supply(checkout, source, settings, folder)))
        if self.fork_server:
            self.env[oasis.VARIABLE] = str(self.fork_server.folder)
        used = stores.used_by(source, settings)
        setups += [store.start(source, settings, self._servers, url) for store in used]
        if used and all(store.parallel_builds for store in used):
            self.unlocked.add("graphs")
        for setup in setups:
            self.env |= setup.env
            self.notes += setup.notes
            if setup.shared:
                self.lock_folders["graphs"] = setup.shared

    def _start(self) -> Child:
        backend = self.workspace.spawn(self._command, cwd=self._directory, env=self.env)
        seconds = self.settings.timing.start
        answered = until(lambda: not backend.alive or self.health(5) is not None, seconds)
        if answered and backend.alive:
            return backend
        log, probes = backend.log_tail(_LONGEST_TRACEBACK), environment.STARTUP
        if (
            self.root
            and not backend.alive
            and (error := start_error(log, self.root, self._directory, probes))
        ):
            raise error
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
        try:
            self._backend = self._start()
        except StartError as error:
            # It did start before, so what a scenario left behind is to blame, and no edit.
            raise SetupError(str(error)) from None

    def shut_down(self) -> bool:
        self._backend.process.terminate()
        return until(lambda: not self._backend.alive, self.settings.timing.request)

    def watch_store(self, marker: str, marks: Iterable[str]) -> Callable[[], None]:
        return statement_faults.watch(self._store_faults, self._provider_url, marker, marks)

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


def _filled(text: str, values: dict[str, str]) -> str:
    for placeholder, value in values.items():
        text = text.replace(placeholder, value)
    return text
