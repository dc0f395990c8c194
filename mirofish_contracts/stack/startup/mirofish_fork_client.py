"""The process that the stack starts as its runner, when the fork server plays the runner.

It hands over its arguments, folder, environment and open files, passes signals on, and ends as
the runner ends. It runs in the stack's Python, and imports only the standard library.
"""

import contextlib
import json
import os
import signal
import socket
import sys
from collections.abc import Callable

SOCKET = "socket"
WARM = "warm"
"""A folder with an empty file for each simulation whose runners are to be forked."""
_NOT_PASSED_ON = {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGSEGV, signal.SIGBUS}


def socket_address(folder: str) -> str:
    """A socket's path may have only about a hundred bytes, and the folder's may be longer."""
    return f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}/{SOCKET}"


def interpreter() -> list[object]:
    """What a fork cannot take on, so it must be the same on both sides."""
    return [sys.prefix, list(sys.flags), sys.warnoptions, os.environ.get("PYTHONHASHSEED")]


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
        "path": sys.path,
        "cwd": os.getcwd(),
        "env": dict(os.environ),
        "files": files,
        "umask": umask,
        "pid": os.getpid(),
        "ignored": [
            each for each in signal.valid_signals() if signal.getsignal(each) == signal.SIG_IGN
        ],
        "interpreter": interpreter(),
    }
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(socket_address(folder))
        socket.send_fds(server, [b"\n"], files)
        server.sendall(f"{json.dumps(order)}\n".encode())
        answers = server.makefile("rb")
        if not (first := answers.readline()):
            return
        try:
            with contextlib.suppress(OSError), open(record, "r+") as file:
                file.write("forked")
            _stand_in_for(int(first), answers.readline)
        finally:
            # The script has begun elsewhere, and must not run here too.
            os._exit(1)


def _stand_in_for(runner: int, read_status: Callable[[], bytes]) -> None:
    def pass_on(number: int, _: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(runner, number)

    for number in signal.valid_signals() - _NOT_PASSED_ON:
        signal.signal(number, pass_on)
    if not (line := read_status()):
        pass_on(signal.SIGKILL, None)
    status = int(line or -signal.SIGKILL)
    if status < 0:
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)
