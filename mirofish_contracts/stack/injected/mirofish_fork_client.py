"""The process that the stack starts as its runner, when the fork server plays the runner.

It hands over its arguments, folder, environment and open files, passes signals on, and ends as
the runner ends. It runs in the stack's Python, and imports only the standard library.

A process cannot tell whether a signal was sent to it or to its whole group. So the client passes
signals to the runner alone, and a child of it, the relay, which only a signal to the group
reaches, passes them to the runner's helpers.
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

SOCKET = "socket"
WARM = "warm"
"""A folder with an empty file for each simulation whose runners are to be forked.

Clients add the ids of their runners and relays to it.
"""
_NOT_PASSED_ON = {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGSEGV, signal.SIGBUS}
_PASSED_ON = signal.valid_signals() - _NOT_PASSED_ON
_STREAM_OPTIONS = ("encoding", "errors", "line_buffering", "write_through")
_RELAY_POLL = 0.25


@contextlib.contextmanager
def socket_address(folder: str) -> Iterator[str]:
    """A socket's path may have only about a hundred bytes, and the folder's may be longer."""
    number = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{number}/{SOCKET}"
    finally:
        os.close(number)


def interpreter() -> list[object]:
    """What a fork cannot take on, so it must be the same on both sides."""
    options = [list(sys.flags), sys.warnoptions, sys._xoptions, sys.getfilesystemencoding()]
    return [sys.prefix, *options, os.environ.get("PYTHONHASHSEED")]


def hand_over(folder: str) -> None:
    """Returns only if this process is to run its script itself."""
    script = sys.argv[0]
    if not (script.endswith(".py") and os.path.isfile(script)):
        return
    words = " ".join([*sys.argv, os.getcwd()])
    with contextlib.suppress(OSError):
        for simulation in os.listdir(os.path.join(folder, WARM)):
            if simulation in words:
                _run_remotely(folder, os.path.join(folder, WARM, simulation))


def _run_remotely(folder: str, record: str) -> None:
    names = os.listdir("/proc/self/fd")
    files = [int(name) for name in names if os.path.lexists(f"/proc/self/fd/{name}")]
    os.umask(umask := os.umask(0))
    order = {
        "argv": sys.argv,
        "orig_argv": sys.orig_argv,
        "executable": sys.executable,
        "path": sys.path,
        "cwd": os.getcwd(),
        "env": dict(os.environ),
        "files": files,
        "umask": umask,
        "pid": os.getpid(),
        "ignored": [
            each for each in signal.valid_signals() if signal.getsignal(each) == signal.SIG_IGN
        ],
        "blocked": list(signal.pthread_sigmask(signal.SIG_BLOCK, ())),
        "nice": os.nice(0),
        "cores": list(os.sched_getaffinity(0)),
        "limits": [
            (kind, resource.getrlimit(kind))
            for name, kind in vars(resource).items()
            if name.startswith("RLIMIT_")
        ],
        "streams": [
            {name: getattr(stream, name) for name in _STREAM_OPTIONS} if stream else None
            for stream in (sys.stdin, sys.stdout, sys.stderr)
        ],
        "interpreter": interpreter(),
    }
    # The client and its relay hold `lifeline`. Once both are gone, the server kills the helpers.
    lifeline, servers_end = socket.socketpair()
    requests, runners_end = socket.socketpair()
    with lifeline, requests, socket.socket(socket.AF_UNIX) as server:
        with servers_end, runners_end, socket_address(folder) as address:
            server.connect(address)
            socket.send_fds(server, [b"\n"], [servers_end.fileno(), runners_end.fileno(), *files])
        server.sendall(f"{json.dumps(order)}\n".encode())
        if not (first := _read_line(server)):
            return
        try:
            _stand_in_for(int(first), server, requests, _Relay(int(first), lifeline, record))
        finally:
            # The script has begun elsewhere, and must not run here too.
            os._exit(1)


def _read_line(connection: socket.socket) -> bytes:
    with contextlib.suppress(ConnectionError), connection.makefile("rb", buffering=0) as lines:
        return lines.readline()
    return b""


class _Relay:
    """Passes the signals that the client's group gets to the rest of the runner's group."""

    def __init__(self, runner: int, lifeline: socket.socket, record: str) -> None:
        self._runner, self._lifeline, self._record = runner, lifeline.fileno(), record
        self._pid = 0

    def start(self) -> None:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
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
        for number in map(int, os.listdir("/proc/self/fd")):
            if number != self._lifeline:
                with contextlib.suppress(OSError):
                    os.close(number)
        while self.is_needed():
            if received := signal.sigtimedwait(_PASSED_ON, _RELAY_POLL):
                for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
                    with contextlib.suppress(OSError):
                        if pid != self._runner and os.getpgid(pid) == self._runner:
                            os.kill(pid, received.si_signo)


def _stand_in_for(
    runner: int, server: socket.socket, requests: socket.socket, relay: _Relay
) -> None:
    def pass_on(number: int, _: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(runner, number)

    for number in _PASSED_ON:
        signal.signal(number, pass_on)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _PASSED_ON)
    relay.start()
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
    """Joins the group for the runner, or with None begins a session. Returns the error number."""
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
