"""Records what the stack's own code does for each scenario. Importing it starts the recording.

A request names its scenario and step in a header. Threads and processes inherit them from whoever
starts them. Each scenario gets a file of JSON lines, and one more file takes what belongs to none.
"""

import atexit
import builtins
import collections
import contextlib
import functools
import importlib.machinery
import json
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any

import mirofish_canaries
import mirofish_lockstep
import mirofish_probes

HEADER = "X-Mirofish-Contracts-Step"
_INHERITED = "MIROFISH_CONTRACTS_TRACED_WORK"
_CONFIG = json.loads(os.environ["MIROFISH_CONTRACTS_TRACE"])
_SECONDS_BETWEEN_WRITES = 0.2
_MOST_REPEATS = 12

_unwritten: collections.deque[tuple[str, str]] = collections.deque()
_written_at = 0.0


class _Recorder:
    """Records what one route does for one step, while it answers or in the background."""

    def __init__(self, step: str, route: str, background: bool) -> None:
        self.step, self.route, self.background = step, route, background
        self.blocks: set[str] = set()
        self._counts: collections.Counter[object] = collections.Counter()
        self.followed = mirofish_canaries.words_for(_CONFIG["folder"], step)

    def record(self, kind: str, frames: list[tuple[str, int]], text: str = "") -> None:
        self._counts[key := (kind, *frames, text if kind == "held" else "")] += 1
        scenario = self.step.partition("-")[0]
        if self._counts[key] > _MOST_REPEATS or not (scenario or kind == "ran"):
            return
        # Cut at a space, since a part of a secret might not be recognised and redacted.
        text = text[:400].rpartition(" ")[0] if text[400:] else text
        event = [kind, now := time.monotonic(), self.route, self.background, frames, text]
        _unwritten.append((scenario, f"{json.dumps(event)}\n"))
        if now - _written_at > _SECONDS_BETWEEN_WRITES:
            _flush()


_recorder_for = functools.lru_cache(maxsize=512)(_Recorder)


class _Current(threading.local):
    recorder = _Recorder(*json.loads(os.environ.get(_INHERITED, '["", "", true]')))
    wait_for_others: Callable[[], None] | None = None


_current = _Current()
_latest: _Recorder | None = None


def _flush() -> None:
    global _written_at
    _written_at = time.monotonic()
    lines = collections.defaultdict(list)
    with contextlib.suppress(IndexError):
        while True:
            scenario, line = _unwritten.popleft()
            lines[scenario].append(line)
    for scenario, own in lines.items():
        # Without O_CREAT, because the file is deleted when its scenario ends.
        is_written = _append(os.path.join(_CONFIG["folder"], scenario), "".join(own))
        if not is_written and _CONFIG["unattributed"]:
            _append(_CONFIG["unattributed"], "".join(own), os.O_CREAT)


def _append(path: str, text: str, flags: int = 0) -> bool:
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | flags, 0o600)
        try:
            os.write(descriptor, os.fsencode(text))
        finally:
            os.close(descriptor)
        return True
    return False


@functools.cache
def _name_of(path: str) -> str:
    """Returns the file's path in the checkout, or "" for a library's file."""
    whole = os.path.abspath(path)
    is_own = whole.startswith(_CONFIG["code"] + os.sep) and not path.startswith("<")
    return os.path.relpath(whole, _CONFIG["root"]) if is_own else ""


def _own_lines(frames: Iterable[tuple[FrameType, int]]) -> list[tuple[str, int]]:
    return [(name, line) for frame, line in frames if (name := _name_of(frame.f_code.co_filename))]


def _ran(block: str) -> None:
    if _current.wait_for_others:
        _current.wait_for_others()
    recorder = _current.recorder
    # The main thread runs the handlers of signals, which the latest step has sent.
    if not recorder.route and _latest and threading.current_thread() is threading.main_thread():
        recorder = _recorder_for(_latest.step, _latest.route, True)
    if block not in recorder.blocks:
        recorder.blocks.add(block)
        _wrap_imported_libraries()
        name, first, last = block.rsplit(":", 2)
        recorder.record("ran", [(name, int(first)), (name, int(last))])
    if recorder.followed:
        frame = sys._getframe(1)
        for word in mirofish_canaries.newly_held(frame, recorder.followed):
            recorder.record("held", [(block.rsplit(":", 2)[0], frame.f_lineno)], word)


@functools.cache
def _covered(line: str) -> None:
    """Saves a line on its first run. Backends and runners are killed, and cannot save at exit."""
    _append(os.path.join(_CONFIG["coverage"], "lines"), f"{line}\n", os.O_CREAT)


def _raised(kind: str, error: BaseException | None) -> None:
    frames = _own_lines(traceback.walk_tb(error.__traceback__ if error else None))
    # The stack's own `__str__` may fail.
    with contextlib.suppress(Exception):
        _current.recorder.record(kind, frames[::-1], f"{type(error).__name__}: {error}")


def _dispatch(original: Any, app: Any) -> Any:
    global _latest
    request = sys.modules["flask"].request
    step, rule = request.headers.get(HEADER, ""), request.url_rule
    step = step if step.replace("-", "").isalnum() else ""
    _current.recorder = _recorder_for(step, f"{request.method} {rule}", False)
    _latest = _current.recorder if step else _latest
    view = rule and app.view_functions.get(rule.endpoint)
    while hasattr(view, "__wrapped__"):
        view = view.__wrapped__
    if code := getattr(view, "__code__", None):
        line = _name_of(code.co_filename), code.co_firstlineno
        _current.recorder.record("handled", [line], request.path)
    try:
        if not (group := request.headers.get(mirofish_lockstep.HEADER)):
            return original(app)
        request.get_data()  # Its last byte is sent once the whole group has arrived.
        with mirofish_lockstep.joined(group) as _current.wait_for_others:
            return original(app)
    finally:
        _current.wait_for_others = None
        _flush()


def _handle_exception(original: Any, app: Any, error: Exception) -> Any:
    _raised("uncaught", error)
    return original(app, error)


def _excepthook(original: Any, kind: Any, error: BaseException, frames: Any) -> None:
    _raised("uncaught", error)
    _flush()
    original(kind, error, frames)


def _start_thread(original: Any, thread: Any) -> None:
    run, parent = thread.run, _current.recorder

    def run_for_the_same_step() -> None:
        del thread.run
        _current.recorder = _recorder_for(parent.step, parent.route, True)
        try:
            run()
        except Exception as error:
            _raised("uncaught", error)
            raise
        finally:
            _flush()

    if parent.route:
        thread.run = run_for_the_same_step
    original(thread)


def _start_process(original: Any, *arguments: Any, **options: Any) -> None:
    # A positional environment would be the twelfth argument.
    if (parent := _current.recorder).step and len(arguments) < 12:
        env = os.environ if options.get("env") is None else options["env"]
        options["env"] = {**env, _INHERITED: json.dumps([parent.step, parent.route, True])}
    original(*arguments, **options)


def _send(original: Any, *arguments: Any, **options: Any) -> Any:
    _current.recorder.record("sent", _own_lines(traceback.walk_stack(sys._getframe())))
    return original(*arguments, **options)


def _log(original: Any, logger: Any, record: Any) -> None:
    if record.levelno >= logging.INFO and logger.name != "httpx":
        with contextlib.suppress(Exception):
            line = _name_of(record.pathname), record.lineno
            _current.recorder.record("logged", [line], f"{record.levelname} {record.getMessage()}")
    original(logger, record)


def _get_code(original: Any, loader: Any, name: str) -> Any:
    return compiled(loader.path) or original(loader, name)


def compiled(path: str) -> CodeType | None:
    """Returns the file's code with probes, or None for a library's file."""
    if not (name := _name_of(path)):
        return None
    _wrap_imported_libraries()
    coverage = bool(_CONFIG["coverage"])
    code: CodeType = mirofish_probes.compiled(path, name, _CONFIG["cache"], coverage=coverage)
    return code


def _replace_main_script(frame: FrameType, *_: object) -> None:
    """Runs the main script with probes as it starts, since Python compiles it without a loader."""
    if frame.f_globals.get("__name__") == "__main__":
        sys.settrace(None)
        if frame.f_back is None and (code := compiled(frame.f_code.co_filename)):
            exec(code, frame.f_globals)
            sys.exit()


_WRAPPERS: dict[tuple[str, str, str], Callable[..., Any]] = {
    ("flask", "Flask", "full_dispatch_request"): _dispatch,
    ("flask", "Flask", "handle_user_exception"): _handle_exception,
    ("threading", "Thread", "start"): _start_thread,
    ("subprocess", "Popen", "__init__"): _start_process,
    ("logging", "Logger", "callHandlers"): _log,
    ("httpx", "Client", "send"): _send,
    ("httpx2", "Client", "send"): _send,
    ("requests", "Session", "send"): _send,
}


def _wrap_imported_libraries() -> None:
    for module, name, method in list(_WRAPPERS):
        owner = getattr(sys.modules.get(module), name, None)
        if owner and (wrapper := _WRAPPERS.pop((module, name, method), None)):
            _wrap(owner, method, wrapper)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        return wrapper(original, *arguments, **options)

    setattr(owner, name, wrapped)


setattr(builtins, mirofish_probes.RAN, _ran)
setattr(builtins, mirofish_probes.COVERED, _covered)
setattr(builtins, mirofish_probes.CAUGHT, lambda: _raised("caught", sys.exc_info()[1]))
_wrap(importlib.machinery.SourceFileLoader, "get_code", _get_code)
_wrap(sys, "excepthook", _excepthook)
atexit.register(_flush)
os.register_at_fork(after_in_child=_unwritten.clear)
sys.settrace(_replace_main_script)
