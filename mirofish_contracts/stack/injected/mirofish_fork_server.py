"""Imports what OASIS depends on once, and forks a runner for each client.

Usage: mirofish_fork_server.py FOLDER CHECKOUT OASIS LIBRARY,... [NAME...], where OASIS is the name
of that package, and each NAME is one that the stack's own code might be imported by.
"""

import atexit
import builtins
import contextlib
import fcntl
import functools
import gc
import importlib
import importlib.machinery
import io
import json
import logging
import os
import resource
import select
import signal
import socket
import sys
import tempfile
import threading
import time
import types
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mirofish_fork_imports
import mirofish_shortcuts
from mirofish_fork_client import interpreter, socket_address

_NETWORK = "MIROFISH_CONTRACTS_NETWORK"
_TRACE = "MIROFISH_CONTRACTS_TRACE"
_MOST_FILES = 200
# A runner imports these on first use.
_ALSO_IMPORTED = (
    "transformers.models.bert.modeling_bert",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "openai.resources.chat",
    "camel.models.openai_model",
    "anyio._backends._asyncio",
    "httpcore",
    "tabulate",
)


def preload(oasis: str, libraries: list[str]) -> None:
    """Imports the libraries that runners share, and fills their caches."""
    gc.disable()
    if oasis in libraries:
        importlib.import_module(oasis)
    # A copy of OASIS may have modules that no runner loads, and whose libraries are missing.
    for name in (*libraries, *_ALSO_IMPORTED):
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    with contextlib.suppress(Exception):
        importlib.import_module("tiktoken").get_encoding("o200k_base")
    if os.environ.get("MIROFISH_CONTRACTS_SHORTCUTS") != "0":
        mirofish_shortcuts.apply()
    with contextlib.suppress(Exception):
        # This fills the cache of tool schemas.
        actions = sys.modules[f"{oasis}.social_agent.agent_action"].SocialAction(0, None)
        for tool in actions.get_openai_function_list():
            tool.get_openai_tool_schema()
    # OASIS opens log files in the current folder as it is imported, so each runner imports it anew.
    for name in [name for name in sys.modules if name.partition(".")[0] == oasis]:
        del sys.modules[name]
    for logger in logging.root.manager.loggerDict.values():
        if isinstance(logger, logging.Logger):
            logger.handlers = [h for h in logger.handlers if not isinstance(h, logging.FileHandler)]
    # What the libraries would clear up at exit belongs to the server, and not to each runner.
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False
    gc.freeze()
    gc.enable()


def why_unfit(checkout: str, own_names: tuple[str, ...]) -> str:
    """Returns why a fork of this process would differ from a cold runner, or ""."""
    if len(os.listdir("/proc/self/task")) > 1:
        return "importing OASIS starts a thread, which a fork would lose"
    for name, module in list(sys.modules.items()):
        file = os.path.realpath(getattr(module, "__dict__", {}).get("__file__") or "/")
        is_installed = "-packages/" in file
        is_own = file.startswith(checkout + os.sep) and not is_installed
        if is_own or (is_installed and name in own_names):
            return f"the checkout has code of its own under the name {name}"
    return ""


def serve(listener: socket.socket) -> dict[str, Any]:
    """Forks a runner for each client. Returns only in a runner, with its client's state."""
    clients: dict[int, socket.socket] = {}
    killed: set[int] = set()
    lifelines: dict[socket.socket, int] = {}
    wakeup, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        watched = [client for pid, client in clients.items() if pid not in killed]
        ready = select.select([listener, wakeup, *watched, *lifelines], [], [])[0]
        for lifeline in lifelines.keys() & ready:
            with lifeline, contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(lifelines.pop(lifeline), signal.SIGKILL)
        if wakeup in ready:
            wakeup.recv(4096)
        for pid, client in list(clients.items()):
            # A client sends nothing after its state, so a readable one has been killed.
            if client in ready:
                killed.add(pid)
                os.kill(pid, signal.SIGKILL)
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                killed.discard(pid)
                with clients.pop(pid), contextlib.suppress(OSError):
                    client.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))
        if listener in ready and (state := _receive(client := listener.accept()[0])):
            lifeline = socket.socket(fileno=state["received"].pop(0))
            if pid := os.fork():
                clients[pid], lifelines[lifeline] = client, pid
                for number in state["received"]:
                    os.close(number)
                continue
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.setsid()
            client.sendall(b"%d\n" % os.getpid())
            for each in (listener, wakeup, waker, client, lifeline, *clients.values(), *lifelines):
                each.close()
            return state


def _receive(client: socket.socket) -> dict[str, Any] | None:
    """Returns the client's state, or None if it has died or has other interpreter settings."""
    received: list[int] = []
    with contextlib.suppress(OSError, ValueError):
        received = socket.recv_fds(client, 1, _MOST_FILES)[1]
        with client.makefile("rb") as lines:
            state: dict[str, Any] = json.loads(lines.readline())
        if state["interpreter"] == interpreter():
            return state | {"received": received}
    for number in received:
        os.close(number)
    client.close()
    return None


def adopt(state: dict[str, Any]) -> None:
    """Gives this process the state of the client, which is the one that the stack started."""
    lowest_free = max(state["files"] + state["received"]) + 1
    copies = [fcntl.fcntl(each, fcntl.F_DUPFD, lowest_free) for each in state["received"]]
    for number in state["received"]:
        os.close(number)
    requests = socket.socket(fileno=copies.pop(0))
    requests.set_inheritable(False)
    for copy, number in zip(copies, state["files"], strict=True):
        os.dup2(copy, number)
        os.close(copy)
    os.chdir(state["cwd"])
    os.umask(state["umask"])
    # The runner stays under the server's seccomp filter, and so under its policy.
    env = state["env"] | {_NETWORK: os.environ[_NETWORK]}
    os.environ.clear()
    os.environ.update(env)
    for number in state["ignored"]:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, state["blocked"])
    for kind, limits in state["limits"]:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(kind, limits)
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, state["cores"])
        os.setpriority(os.PRIO_PROCESS, 0, state["nice"])
    streams: tuple[Any, ...] = (sys.stdin, sys.stdout, sys.stderr)
    for stream, options in zip(streams, state["streams"], strict=True):
        stream.reconfigure(**options or {})
    sys.argv, sys.orig_argv, sys.executable = state["argv"], state["orig_argv"], state["executable"]
    sys.path[:] = [os.path.dirname(os.path.realpath(sys.argv[0])), *state["path"]]
    _refresh_libraries()
    _use_client_ids(state["pid"], requests)
    mirofish_fork_imports.replay_on_import()
    # The client says when it forwards signals. If it has died, the script must not start.
    if not requests.recv(1):
        os._exit(1)


def _refresh_libraries() -> None:
    """Resets what libraries cached in the server. `random` reseeds itself in a fork."""
    importlib.invalidate_caches()
    time.tzset()
    tempfile.tempdir = None
    if process := sys.modules.get("multiprocessing.process"):
        vars(process)["ORIGINAL_DIR"] = os.getcwd()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _use_client_ids(client: int, requests: socket.socket) -> None:
    """Makes `os` use the client's id, parent, group and session, since the stack knows that one."""
    real_getpid, getpgid, getsid, setpgid = os.getpid, os.getpgid, os.getsid, os.setpgid
    runner = real_getpid()

    def parent() -> int:
        with open(f"/proc/{client}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[1])

    def move_client(group: int | None) -> None:
        requests.sendall(f"{json.dumps(group)}\n".encode())
        if error := int(requests.recv(16) or 0):
            raise OSError(error, os.strerror(error))

    def set_group(pid: int, group: int) -> None:
        if pid in (0, client):
            move_client(group)
        else:
            setpgid(pid, runner if group == getpgid(client) else group)

    def in_runner_only(replacement: Callable[..., object], real: Callable[..., object]) -> object:
        # A child may have been handed the function, as by `preexec_fn=os.setsid`.
        @functools.wraps(real)
        def wrapper(*arguments: int) -> object:
            return (replacement if real_getpid() == runner else real)(*arguments)

        return wrapper

    replacements: dict[str, Callable[..., object]] = {
        "getpid": lambda: client,
        "getppid": parent,
        "getpgrp": lambda: getpgid(client),
        "getpgid": lambda pid: getpgid(pid or client),
        "getsid": lambda pid: getsid(pid or client),
        "setpgrp": lambda: move_client(0),
        "setpgid": set_group,
        "setsid": lambda: move_client(None),
    }
    for name, replacement in replacements.items():
        setattr(os, name, in_runner_only(replacement, getattr(os, name)))


def run_script() -> int:
    """Runs the runner's script as `__main__`, and returns its exit status."""
    path = os.path.abspath(sys.argv[0])
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(script).update(__file__=path, __loader__=loader, __builtins__=builtins, __cached__=None)
    try:
        traced = os.environ.get(_TRACE) and importlib.import_module("mirofish_trace").compiled(path)
        code = traced or compile(loader.get_data(path), path, "exec", dont_inherit=True)
        exec(code, vars(script))
    except SystemExit as ending:
        if isinstance(ending.code, int | None):
            return ending.code or 0
        print(ending.code, file=sys.stderr)
        return 1
    except BaseException as error:
        # Without our own frame.
        frames = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return -signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def exit_quickly(status: int) -> None:
    """Exits as Python does, but without the second that it takes to unload torch."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for each in (*gc.get_objects(), sys.stdout, sys.stderr):
        if issubclass(type(each), io.IOBase):
            with contextlib.suppress(Exception):
                each.flush()
    if status < 0:
        signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status & 0xFF)


def main(folder: str, checkout: str, oasis: str, libraries: str, *own_names: str) -> None:
    listener = socket.socket(socket.AF_UNIX)
    with socket_address(folder) as address:
        listener.bind(address)
    listener.listen(128)
    # Import nothing until a runner is needed.
    while not os.path.exists(f"{folder}/wanted"):
        if select.select([listener], [], [], 0.1)[0]:
            break
    try:
        with mirofish_fork_imports.recorded(oasis):
            preload(oasis, libraries.split(","))
        reason = why_unfit(checkout, own_names)
    except Exception as error:
        reason = f"importing OASIS failed: {error!r}"
    if reason:
        Path(folder, "declined").write_text(reason)
        os._exit(0)
    Path(folder, "ready").touch()
    adopt(serve(listener))
    exit_quickly(run_script())


if __name__ == "__main__":
    this_module = sys.modules[__name__]  # Keeps it alive once the script replaces it.
    main(*sys.argv[1:])
