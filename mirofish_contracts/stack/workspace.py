"""A scratch folder and the processes started in it. Neither outlives its owner."""

import contextlib
import os
import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import psutil

from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.stack import network, reaper, seccomp
from mirofish_contracts.stack.environment import STARTUP
from mirofish_contracts.stack.injected import mirofish_network
from mirofish_contracts.stack.processes import ProcessTable

# Everything else stays out, above all the user's keys.
_INHERITED = ("LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_LOG_BLOCK = 8192
_LOG_BLOCKS_KEPT = 256
# A tenth of the usual CPU share, which is still enough to exit promptly.
_LOW_PRIORITY = 10


class Child:
    """A process and the tail of its output. The rest is dropped, which bounds the memory."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self._blocks: deque[bytes] = deque(maxlen=_LOG_BLOCKS_KEPT)
        self._reader = threading.Thread(target=self._drain, daemon=True)
        self._reader.start()

    def _drain(self) -> None:
        assert self.process.stdout
        with self.process.stdout as output:
            while block := os.read(output.fileno(), _LOG_BLOCK):
                self._blocks.append(block)
                # Fewer reads save CPU, and a full pipe slows a process that floods its log.
                time.sleep(0.002 if len(block) == _LOG_BLOCK else 0.05)

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def log_tail(self, lines: int = 20) -> str:
        if not self.alive:
            self._reader.join(timeout=2)
        text = b"".join(self._blocks.copy()).decode(errors="replace")
        return "\n".join(redact(line)[:300] for line in text.splitlines()[-lines:])


class Workspace:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="mirofish-contracts-")).resolve()
        for name in ("home", "tmp"):
            (self.folder / name).mkdir()
        self.policy = mirofish_network.Policy(str(self.folder))
        self._settings = Settings()
        self.tag = uuid.uuid4().hex
        self._children: list[Child] = []
        self._table = ProcessTable(self.tag)
        self._lock = threading.Lock()
        self._closed = False
        # Its own session keeps Ctrl-C away from it.
        self._reaper = subprocess.Popen(
            [sys.executable, "-P", reaper.__file__, self.tag, str(self.folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def environment(self) -> dict[str, str]:
        return {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
            "PATH": os.defpath,
            "HOME": str(self.folder / "home"),
            "TMPDIR": str(self.folder / "tmp"),
            "PYTHONUTF8": "1",
            "PYTHONUNBUFFERED": "1",
            reaper.TAG_VARIABLE: self.tag,
        }

    def allow_services(self, settings: Settings) -> None:
        """Lets its processes reach the services that the settings name, beside loopback."""
        self._settings = settings
        self.policy.allow(network.named_services(settings))

    def spawn(
        self,
        command: Sequence[str | Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        confined: bool = True,
    ) -> Child:
        """Starts a process. If `confined`, `self.policy` applies to it and its descendants."""
        env = self.environment() | dict(env or {}) | {reaper.TAG_VARIABLE: self.tag}
        if confined:
            search = [*filter(None, env.get("PYTHONPATH", "").split(os.pathsep)), str(STARTUP)]
            env["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(search))
            env[mirofish_network.VARIABLE] = f"{os.getpid()} {self.folder}"

        def start() -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                command,
                cwd=cwd or self.folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

        is_filtered = confined and not network.why_unfiltered(self._settings)
        with self._lock:
            if self._closed:
                raise SetupError("The run is over, so nothing more is started.")
            try:
                process = seccomp.confined(start, self.policy) if is_filtered else start()
            except OSError as error:
                raise SetupError(
                    f"Cannot run {command[0]}: {error.strerror}. Check that it is installed."
                ) from None
            self._children.append(Child(process))
            return self._children[-1]

    def processes(self, naming: str = "") -> list[psutil.Process]:
        """Returns its live processes. See `ProcessTable.find` for `naming`."""
        return self._table.find(naming)

    def close(self) -> None:
        known = self.processes()
        with self._lock:
            self._closed = True
        reaper.kill(known)
        self._reaper.communicate()
        for child in self._children:
            child.process.wait()


def lower_priority(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            process.nice(max(process.nice(), _LOW_PRIORITY))
            # Linux shares the CPU among sessions first, and only then by niceness.
            if os.getsid(process.pid) == process.pid:
                Path(f"/proc/{process.pid}/autogroup").write_text(str(_LOW_PRIORITY))


def free_port() -> int:
    """Returns a free port below the ephemeral range, where a connection could take it first."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
