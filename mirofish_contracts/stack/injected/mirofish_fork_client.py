"""A proxy for a forked runner, in the process that the stack starts as its runner.

It sends its arguments, folder, environment and open files to the fork server, forwards signals,
and exits as the runner does.

A process cannot tell whether a signal was sent to it or to its whole group. So the client forwards
signals to the runner alone. Its child, the relay, gets only the group's signals, and forwards
those to the runner's helpers.
"""

import contextlib
import json
import os
import resource
import select
import signal
import socket
import sys
from collections.abc import Iterator

WARM = "warm"
"""A folder with a file for each simulation to fork. Clients add their runners' and relays' ids."""
_NOT_FORWARDED = {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGSEGV, signal.SIGBUS}
_FORWARDED = signal.valid_signals() - _NOT_FORWARDED
_STREAM_OPTIONS = ("encoding", "errors", "line_buffering", "write_through")
_RELAY_POLL = 0.25


@contextlib.contextmanager
def socket_address(folder: str) -> Iterator[str]:
    """Yields a short path to the server's socket, since the limit is about a hundred bytes."""
    number = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{number}/socket"
    finally:
        os.close(number)


def interpreter() -> list[object]:
    """Returns the settings that a fork cannot change, which client and server must share."""
    options = [list(sys.flags), sys.warnoptions, sys._xoptions, sys.getfilesystemencoding()]
    return [sys.prefix, *options, os.environ.get("PYTHONHASHSEED")]


def hand_over(folder: str) -> None:
    """Has the server run this process's script. Returns only if it must run here instead."""
    script = sys.argv[0]
    if not (script.endswith(".py") and os.path.isfile(script)):
        return
    words = " ".join([*sys.argv, os.getcwd()])
    with contextlib.suppress(OSError):
        for simulation in os.listdir(os.path.join(folder, WARM)):
            if simulation in words:
                _run_remotely(folder, os.path.join(folder, WARM, simulation))


def _open_files() -> list[int]:
    names = os.listdir("/proc/self/fd")
    return [int(name) for name in names if os.path.lexists(f"/proc/self/fd/{name}")]


def _process_state(files: list[int]) -> dict[str, object]:
    os.umask(umask := os.umask(0))
    limits = [kind for name, kind in vars(resource).items() if name.startswith("RLIMIT_")]
    return {
        "argv": sys.argv,
        "orig_argv": sys.orig_argv,
        "executable": sys.executable,
        "path": sys.path,
        "cwd": os.getcwd(),
        "env": dict(os.environ),
        "files": files,
        "umask": umask,
        "pid": os.getpid(),
        "ignored": [n for n in signal.valid_signals() if signal.getsignal(n) == signal.SIG_IGN],
        "blocked": list(signal.pthread_sigmask(signal.SIG_BLOCK, ())),
        "nice": os.nice(0),
        "cores": list(os.sched_getaffinity(0)),
        "limits": [(kind, resource.getrlimit(kind)) for kind in limits],
        "streams": [
            {name: getattr(stream, name) for name in _STREAM_OPTIONS} if stream else None
            for stream in (sys.stdin, sys.stdout, sys.stderr)
        ],
        "interpreter": interpreter(),
    }


def _run_remotely(folder: str, record: str) -> None:
    state = _process_state(files := _open_files())
    # The client and its relay hold `lifeline`. Once both are gone, the server kills the helpers.
    lifeline, servers_end = socket.socketpair()
    requests, runners_end = socket.socketpair()
    with lifeline, requests, socket.socket(socket.AF_UNIX) as server:
        with servers_end, runners_end, socket_address(folder) as address:
            server.connect(address)
            socket.send_fds(server, [b"\n"], [servers_end.fileno(), runners_end.fileno(), *files])
        server.sendall(f"{json.dumps(state)}\n".encode())
        if not (runner := int(_read_line(server) or 0)):
            return
        try:
            _proxy(runner, server, requests, _Relay(runner, lifeline, record))
        finally:
            # The script has started in the runner, and must not run here too.
            os._exit(1)


def _read_line(connection: socket.socket) -> bytes:
    with contextlib.suppress(ConnectionError), connection.makefile("rb", buffering=0) as lines:
        return lines.readline()
    return b""


class _Relay:
    """Forwards the signals of the client's process group to the rest of the runner's group."""

    def __init__(self, runner: int, lifeline: socket.socket, record: str) -> None:
        self._runner, self._lifeline, self._record = runner, lifeline.fileno(), record
        self._pid = 0

    def start(self) -> None:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
        self._pid = os.fork()
        if not self._pid:
            try:
                self._run()
            finally:
                os._exit(0)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        with contextlib.suppress(OSError):
            record = os.open(self._record, os.O_WRONLY | os.O_APPEND)
            os.write(record, b"%d %d\n" % (self._runner, self._pid))
            os.close(record)

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)

    def is_needed(self) -> bool:
        """Whether the runner's group has any process left."""
        try:
            os.killpg(self._runner, 0)
        except OSError:
            return False
        return True

    def _run(self) -> None:
        for number in set(_open_files()) - {self._lifeline}:
            with contextlib.suppress(OSError):
                os.close(number)
        while self.is_needed():
            if received := signal.sigtimedwait(_FORWARDED, _RELAY_POLL):
                for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
                    with contextlib.suppress(OSError):
                        if pid != self._runner and os.getpgid(pid) == self._runner:
                            os.kill(pid, received.si_signo)


def _proxy(runner: int, server: socket.socket, requests: socket.socket, relay: _Relay) -> None:
    """Forwards signals and serves the runner's requests, and then exits with its status."""

    def forward(number: int, _: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(runner, number)

    for number in _FORWARDED:
        signal.signal(number, forward)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)
    relay.start()
    # The runner waits for this, so that its script cannot miss a signal.
    with contextlib.suppress(OSError):
        requests.sendall(b"\n")
    while server not in select.select([server, requests], [], [])[0]:
        if not (request := _read_line(requests)):
            break
        answer = _change_group(json.loads(request), relay)
        with contextlib.suppress(OSError):
            requests.sendall(b"%d\n" % answer)
    if not (line := _read_line(server)):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(runner, signal.SIGKILL)
    if not relay.is_needed():
        relay.stop()
    status = int(line or -signal.SIGKILL)
    if status < 0:
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def _change_group(group: int | None, relay: _Relay) -> int:
    """Joins a process group, or starts a session if `group` is None. Returns the error number."""
    try:
        if group is None:
            os.setsid()
        else:
            os.setpgid(0, group)
    except OSError as error:
        return error.errno or 0
    relay.stop()
    relay.start()
    return 0
