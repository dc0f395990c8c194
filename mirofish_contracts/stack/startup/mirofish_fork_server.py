"""Imports what OASIS depends on once, and forks a runner for each client.

Usage: mirofish_fork_server.py FOLDER CHECKOUT [NAME...], where each name is one that the stack's
own code might be imported by. It runs in the stack's Python.
"""

import atexit
import builtins
import contextlib
import fcntl
import gc
import importlib
import importlib.machinery
import io
import json
import logging
import os
import select
import signal
import socket
import sys
import threading
import types
import weakref
from typing import Any

from mirofish_fork_client import interpreter, socket_address

DECLINED = "declined"
"""A file with the reason why nothing is forked."""
WANTED, READY = "wanted", "ready"
_OUR_TAG = "MIROFISH_CONTRACTS_WORKSPACE"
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


def preload() -> None:
    gc.disable()
    importlib.import_module("oasis")
    for name in _ALSO_IMPORTED:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    with contextlib.suppress(Exception):
        importlib.import_module("tiktoken").get_encoding("o200k_base")
    with contextlib.suppress(Exception):
        # Their schemas are remembered.
        actions = sys.modules["oasis.social_agent.agent_action"].SocialAction(0, None)
        for tool in actions.get_openai_function_list():
            tool.get_openai_tool_schema()
    # OASIS opens log files in the current folder as it is imported, so each runner imports it anew.
    for name in [name for name in sys.modules if name.partition(".")[0] == "oasis"]:
        del sys.modules[name]
    for logger in logging.root.manager.loggerDict.values():
        if isinstance(logger, logging.Logger):
            logger.handlers = [h for h in logger.handlers if not isinstance(h, logging.FileHandler)]
    # What the libraries would clear up at exit belongs to the server, and not to each runner.
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False
    gc.freeze()
    gc.enable()


def why_unfit(checkout: str, own_names: list[str]) -> str:
    if len(os.listdir("/proc/self/task")) > 1:
        return "importing OASIS starts a thread, which a fork would lose"
    for name, module in list(sys.modules.items()):
        file = (
            os.path.realpath(vars(module).get("__file__") or "/")
            if hasattr(module, "__dict__")
            else "/"
        )
        is_installed = "-packages/" in file
        if (name in own_names and is_installed) or (
            file.startswith(checkout + os.sep) and not is_installed
        ):
            return f"the checkout has code of its own under the name {name}"
    return ""


def serve(listener: socket.socket) -> dict[str, Any]:
    """Returns only in a runner, with its order."""
    clients: dict[int, socket.socket] = {}
    gone: set[int] = set()
    wakeup, alarm = socket.socketpair()
    alarm.setblocking(False)
    signal.set_wakeup_fd(alarm.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        watched = [client for pid, client in clients.items() if pid not in gone]
        ready = select.select([listener, wakeup, *watched], [], [])[0]
        if wakeup in ready:
            wakeup.recv(4096)
        for pid, client in list(clients.items()):
            # A client says nothing after its order, so it has been killed.
            if client in ready:
                gone.add(pid)
                for kill in (os.kill, os.killpg):
                    with contextlib.suppress(ProcessLookupError):
                        kill(pid, signal.SIGKILL)
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                gone.discard(pid)
                with clients.pop(pid), contextlib.suppress(OSError):
                    client.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))
        if listener in ready and (order := _receive(client := listener.accept()[0])):
            if pid := os.fork():
                clients[pid] = client
                for number in order["received"]:
                    os.close(number)
                continue
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.setsid()
            client.sendall(b"%d\n" % os.getpid())
            for each in (listener, wakeup, alarm, client, *clients.values()):
                each.close()
            return order


def _receive(client: socket.socket) -> dict[str, Any] | None:
    """Nothing, if the client died meanwhile or is another kind of interpreter."""
    received: list[int] = []
    with contextlib.suppress(OSError, ValueError):
        received = socket.recv_fds(client, 1, _MOST_FILES)[1]
        with client.makefile("rb") as lines:
            order: dict[str, Any] = json.loads(lines.readline())
        if order["interpreter"] == interpreter():
            return order | {"received": received}
    for number in received:
        os.close(number)
    client.close()
    return None


def become(order: dict[str, Any]) -> None:
    """Takes on the state of the process that the stack started."""
    spare = max(order["files"] + order["received"]) + 1
    copies = [fcntl.fcntl(each, fcntl.F_DUPFD, spare) for each in order["received"]]
    for number in order["received"]:
        os.close(number)
    for copy, number in zip(copies, order["files"], strict=True):
        os.dup2(copy, number)
        os.close(copy)
    os.chdir(order["cwd"])
    os.umask(order["umask"])
    # With our own tag, the runner's helpers are not counted as further runners.
    env = order["env"] | {name: os.environ[name] for name in (_OUR_TAG, _NETWORK)}
    os.environ.clear()
    os.environ.update(env)
    for number in order["ignored"]:
        signal.signal(number, signal.SIG_IGN)
    sys.argv, sys.orig_argv = order["argv"], order["orig_argv"]
    sys.path[:] = [os.path.dirname(os.path.realpath(sys.argv[0])), *order["path"]]
    importlib.invalidate_caches()
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed()
    _answer_for(order["pid"])


def _answer_for(client: int) -> None:
    """A runner that notes its id, or watches its parent, must mean the process the stack knows."""

    def parent() -> int:
        with open(f"/proc/{client}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[1])

    real = {name: getattr(os, name) for name in ("getpid", "getppid")}
    vars(os).update(getpid=lambda: client, getppid=parent)
    os.register_at_fork(after_in_child=lambda: vars(os).update(real))


def run_script() -> int:
    """Returns its exit status."""
    path = os.path.abspath(sys.argv[0])
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(script).update(__file__=path, __loader__=loader, __builtins__=builtins, __cached__=None)
    try:
        # As sitecustomize does in an ordinary runner.
        traced = os.environ.get(_TRACE) and importlib.import_module("mirofish_trace").compiled(path)
        code = traced or compile(loader.get_data(path), path, "exec", dont_inherit=True)
        exec(code, vars(script))
    except SystemExit as ending:
        if not isinstance(ending.code, int | None):
            print(ending.code, file=sys.stderr)
        return ending.code or 0 if isinstance(ending.code, int | None) else 1
    except BaseException as error:
        # Without our own frame.
        frames = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return -signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def leave(status: int) -> None:
    """Ends as Python does, but spares itself the second that it takes to unload torch."""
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


def main(folder: str, checkout: str, *own_names: str) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(socket_address(folder))
    listener.listen(128)
    # A run that starts no runner pays nothing.
    while not os.path.exists(os.path.join(folder, WANTED)):
        if select.select([listener], [], [], 0.1)[0]:
            break
    try:
        preload()
        reason = why_unfit(checkout, list(own_names))
    except Exception as error:
        reason = f"importing OASIS failed: {error!r}"
    if reason:
        with open(os.path.join(folder, DECLINED), "w") as file:
            file.write(reason)
        os._exit(0)
    open(os.path.join(folder, READY), "w").close()
    become(serve(listener))
    leave(run_script())


if __name__ == "__main__":
    this_module = sys.modules[__name__]  # The runner's script takes its place there.
    main(*sys.argv[1:])
