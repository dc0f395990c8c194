"""What OASIS needs to run offline, and the fork server that imports it once for all runners."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil

from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.waiting import until
from mirofish_contracts.stack import environment, network
from mirofish_contracts.stack.checkout import Checkout, find_checkout
from mirofish_contracts.stack.injected.mirofish_network import Policy
from mirofish_contracts.stack.oasis_package import Oasis, find_oasis
from mirofish_contracts.stack.processes import ProcessTable
from mirofish_contracts.stack.services import local_models, recommender, tokenizer
from mirofish_contracts.stack.source import Source
from mirofish_contracts.stack.workspace import Workspace, free_port

VARIABLE = "MIROFISH_CONTRACTS_FORK_SERVER"
NOTE = (
    "Most runners were forked from a process that had imported OASIS's dependencies. New "
    "violations were repeated on cold runners. --cold turns forking off."
)
_CANNOT_BE_FORKED = "|".join(
    [
        # Such a runner is tied to the very process that the stack started.
        r"PDEATHSIG|set_pdeathsig|\bSIG(STOP|TSTP)\b|\.suspend\(\)|\bsetrlimit\b",
        # The helpers of a forked runner are not that process's children.
        r"\.children\((recursive|True|\))|\bp(kill|grep)\b.{0,20}-P\b",
    ]
)
# Forks share one hash seed. Hashing `self`, as `__hash__` does, is harmless.
_NEEDS_OWN_HASH_SEED = r"(?<![\w.])hash\((?!\(?self\b)"


def supply(
    checkout: Checkout, source: Source, settings: Settings, folder: Path
) -> tuple[dict[str, str], list[str]]:
    """Installs the tokenizer's files and the models. Returns the environment, and notes."""
    found = tokenizer.find_vocabularies(checkout.python, settings.launch.env)
    env = tokenizer.install_vocabularies(found, folder / "tiktoken")
    recommender.install_recommender(folder / "models")
    cache, linked = local_models.link_models(source, folder / "models")
    return env | cache, [recommender.NOTE, *linked, *tokenizer.stand_in_notes(found)]


class ForkServer:
    """A handle on the fork server, which any process of the run can make from its folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.policy = Policy(str(folder))
        """The network policy of forked runners, in place of their stack's."""

    def is_ready(self) -> bool:
        """Whether it has loaded or has declined to. The first call starts the loading."""
        if (self.folder / "ready").exists() or self.why_declined():
            return True
        with contextlib.suppress(OSError):
            (self.folder / "wanted").touch()
        return False

    def expect(self, simulation_id: str) -> None:
        """Has the simulation's runners forked from now on."""
        with contextlib.suppress(OSError):
            (self.folder / "warm" / simulation_id).touch()

    def forget(self, simulation_id: str) -> bool:
        """Undoes `expect`, and returns whether a runner was forked."""
        record = self.folder / "warm" / simulation_id
        with contextlib.suppress(OSError):
            forked = bool(record.read_bytes())
            record.unlink()
            return forked
        return False

    def processes(self, simulation_id: str) -> tuple[list[psutil.Process], set[int]]:
        """Returns the simulation's forked processes, and the ids of its runners and relays."""
        pids: set[int] = set()
        if not (self.folder / "ready").exists():
            return [], pids
        with contextlib.suppress(OSError):
            pids.update(map(int, (self.folder / "warm" / simulation_id).read_text().split()))
        server, table = self._table
        found = table.find(simulation_id, pids)
        for process in found:
            # A runner is there a moment before its id is recorded.
            with contextlib.suppress(psutil.Error, OSError):
                if process.ppid() == server:
                    pids.add(process.pid)
        return found, pids

    @functools.cached_property
    def _table(self) -> tuple[int, ProcessTable]:
        """The server's process id, and its processes."""
        pid, tag = (self.folder / "server").read_text().split()
        return int(pid), ProcessTable(tag)

    def why_declined(self) -> str:
        with contextlib.suppress(FileNotFoundError):
            return (self.folder / "declined").read_text()
        return ""


@contextlib.contextmanager
def fork_server(settings: Settings) -> Iterator[ForkServer | None]:
    """Runs a fork server. Yields None with `--cold`, or unless it is a checkout with OASIS."""
    is_possible = not settings.cold and settings.stack_kind == "checkout"
    checkout = find_checkout(settings) if is_possible and sys.platform == "linux" else None
    if not checkout or not (oasis := find_oasis(source := Source(checkout))):
        yield None
        return
    with contextlib.closing(Workspace()) as workspace:
        folder = workspace.folder
        (folder / "warm").mkdir()
        found = source.find(_CANNOT_BE_FORKED)
        found = found or source.find_beside(oasis.name, _NEEDS_OWN_HASH_SEED)
        if found:
            (folder / "declined").write_text(f"the stack's source uses {found}")
        else:
            _start(checkout, source, oasis, settings, workspace)
        yield ForkServer(folder)


def _start(
    checkout: Checkout, source: Source, oasis: Oasis, settings: Settings, workspace: Workspace
) -> None:
    folder = workspace.folder
    workspace.allow_services(settings)
    # Nothing listens there, since no import needs the network.
    proxy = f"http://127.0.0.1:{free_port()}"
    env = environment.confinement(proxy, 0, network.named_services(settings)) | settings.launch.env
    env = environment.python_settings(checkout.python) | env
    env |= supply(checkout, source, settings, folder)[0]
    modules = (file.with_suffix("") for file in checkout.files() if file.suffix == ".py")
    own_names = sorted({part for module in modules for part in module.parts[:3]})
    program = environment.STARTUP / "mirofish_fork_server.py"
    arguments: list[str | Path] = [
        folder,
        checkout.path,
        oasis.name,
        ",".join(oasis.libraries),
        *own_names,
    ]
    server = workspace.spawn([checkout.python, program, *arguments], env=env)
    (folder / "server").write_text(f"{server.process.pid} {workspace.tag}")
    until(lambda: (folder / "socket").exists() or not server.alive, settings.timing.start)

    def record_exit() -> None:
        status = server.process.wait()
        with contextlib.suppress(OSError), (folder / "declined").open("x") as file:
            file.write(f"the fork server ended with status {status}")

    threading.Thread(target=record_exit, daemon=True).start()
