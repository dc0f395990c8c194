"""Notes what the stack's own code does for each scenario. Importing it begins that.

A request names its scenario in a header, and threads and processes inherit that from whoever
starts them. Each scenario gets a file of JSON lines. It imports only the standard library.
"""

import atexit
import builtins
import collections
import contextlib
import functools
import importlib.machinery
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any

import mirofish_coverage
import mirofish_lockstep
import mirofish_probes

HEADER = "X-Mirofish-Contracts-Step"
_INHERITED = "MIROFISH_CONTRACTS_TRACED_WORK"
_ORDER = json.loads(os.environ["MIROFISH_CONTRACTS_TRACE"])
_SECONDS_BETWEEN_WRITES = 0.2
_MOST_REPEATS = 12
_INFO = 20

_unwritten: collections.deque[tuple[str, str]] = collections.deque()
_written_at = 0.0


class _Work:
    """What one route does for one step, either while it answers or afterwards."""

    def __init__(self, step: str, route: str, background: bool) -> None:
        self.step, self.route, self.background = step, route, background
        self.blocks: set[str] = set()
        self._counts: collections.Counter[object] = collections.Counter()

    def note(self, kind: str, frames: list[tuple[str, int]], text: str = "") -> None:
        self._counts[key := (kind, *frames)] += 1
        if self._counts[key] <= _MOST_REPEATS:
            # Cut at a space, since a part of a secret might not be recognised and redacted.
            self.add(kind, frames, text[:400].rpartition(" ")[0] if text[400:] else text)

    def add(self, kind: str, frames: list[tuple[str, int]], text: str) -> None:
        if scenario := self.step.partition("-")[0]:
            event = [kind, now := time.monotonic(), self.route, self.background, frames, text]
            _unwritten.append((scenario, f"{json.dumps(event)}\n"))
            if now - _written_at > _SECONDS_BETWEEN_WRITES:
                _write()


_work_of = functools.lru_cache(maxsize=512)(_Work)


class _Current(threading.local):
    work = _Work(*json.loads(os.environ.get(_INHERITED, '["", ""]')), background=True)  # type: ignore[misc]
    keep_step: Callable[[], None] | None = None


_current = _Current()


def _write() -> None:
    global _written_at
    _written_at = time.monotonic()
    lines = collections.defaultdict(list)
    with contextlib.suppress(IndexError):
        while True:
            scenario, line = _unwritten.popleft()
            lines[scenario].append(line)
    for scenario, own in lines.items():
        # The file is there only while its scenario lasts.
        with contextlib.suppress(OSError):
            file = os.open(os.path.join(_ORDER["folder"], scenario), os.O_WRONLY | os.O_APPEND)
            try:
                os.write(file, "".join(own).encode())
            finally:
                os.close(file)


@functools.cache
def _name_of(path: str) -> str:
    """Its path in the checkout, or nothing for a library's file."""
    whole = os.path.abspath(path)
    is_own = whole.startswith(_ORDER["code"] + os.sep) and not path.startswith("<")
    return os.path.relpath(whole, _ORDER["root"]) if is_own else ""


def _own(frames: Iterable[tuple[CodeType, int]]) -> list[tuple[str, int]]:
    return [(name, line) for code, line in frames if (name := _name_of(code.co_filename))]


def _ran(block: str) -> None:
    if _current.keep_step:
        _current.keep_step()
    work = _current.work
    if block not in work.blocks:
        work.blocks.add(block)
        _adapt_libraries()
        name, first, last = block.rsplit(":", 2)
        work.add("ran", [(name, int(first)), (name, int(last))], "")


def _raised(kind: str, error: BaseException | None) -> None:
    """The frames go from the one that raised it to the one that it reached."""
    frames, link = [], error.__traceback__ if error else None
    while link:
        frames.append((link.tb_frame.f_code, link.tb_lineno))
        link = link.tb_next
    # The stack's own `__str__` may fail.
    with contextlib.suppress(Exception):
        _current.work.note(kind, _own(reversed(frames)), f"{type(error).__name__}: {error}")


def _dispatch(original: Any, app: Any) -> Any:
    request = sys.modules["flask"].request
    step, rule = request.headers.get(HEADER, ""), request.url_rule
    step = step if step.replace("-", "").isalnum() else ""
    _current.work = work = _work_of(step, f"{request.method} {rule}", False)
    view = rule and app.view_functions.get(rule.endpoint)
    while hasattr(view, "__wrapped__"):
        view = view.__wrapped__
    if code := getattr(view, "__code__", None):
        work.note("handled", _own([(code, code.co_firstlineno)]), request.path)
    try:
        if not (order := request.headers.get(mirofish_lockstep.HEADER)):
            return original(app)
        request.get_data()  # Its last byte comes once the whole group is here.
        with mirofish_lockstep.abreast(order) as _current.keep_step:
            return original(app)
    finally:
        _current.keep_step = None
        _write()
        mirofish_coverage.save()


def _reach_flask(original: Any, app: Any, error: Exception) -> Any:
    _raised("uncaught", error)
    return original(app, error)


def _end_program(original: Any, kind: Any, error: BaseException, frames: Any) -> None:
    _raised("uncaught", error)
    _write()
    original(kind, error, frames)


def _start_thread(original: Any, thread: Any) -> None:
    run, parent = thread.run, _current.work

    def run_for_the_same_step() -> None:
        del thread.run
        _current.work = _work_of(parent.step, parent.route, True)
        try:
            run()
        except Exception as error:
            _raised("uncaught", error)
            raise
        finally:
            _write()

    if parent.step:
        thread.run = run_for_the_same_step
    original(thread)


def _start_process(original: Any, *arguments: Any, **options: Any) -> None:
    # The environment is the twelfth argument, if it is given without its name.
    if (work := _current.work).step and len(arguments) < 12:
        env = os.environ if options.get("env") is None else options["env"]
        options["env"] = {**env, _INHERITED: json.dumps([work.step, work.route])}
    original(*arguments, **options)


def _send(original: Any, *arguments: Any, **options: Any) -> Any:
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame:
        frames.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    _current.work.note("sent", _own(frames))
    return original(*arguments, **options)


def _log(original: Any, logger: Any, record: Any) -> None:
    if record.levelno >= _INFO and logger.name != "httpx":
        with contextlib.suppress(Exception):
            place = [(_name_of(record.pathname), record.lineno)]
            _current.work.note("logged", place, f"{record.levelname} {record.getMessage()}")
    original(logger, record)


def _load(original: Any, loader: Any, name: str) -> Any:
    return compiled(loader.path) or original(loader, name)


def compiled(path: str) -> CodeType | None:
    """The code of one of the stack's own files, with its probes."""
    if not (name := _name_of(path)):
        return None
    _adapt_libraries()
    code: CodeType = mirofish_probes.compiled(path, name, _ORDER["cache"])
    return code


_TO_ADAPT: dict[tuple[str, str, str], Callable[..., Any]] = {
    ("flask", "Flask", "full_dispatch_request"): _dispatch,
    ("flask", "Flask", "handle_user_exception"): _reach_flask,
    ("threading", "Thread", "start"): _start_thread,
    ("subprocess", "Popen", "__init__"): _start_process,
    ("logging", "Logger", "callHandlers"): _log,
    ("httpx", "Client", "send"): _send,
    ("httpx2", "Client", "send"): _send,
    ("requests", "Session", "send"): _send,
}


def _adapt_libraries() -> None:
    """Each once the stack has imported it."""
    for key in list(_TO_ADAPT):
        owner = getattr(sys.modules.get(key[0]), key[1], None)
        if owner and (around := _TO_ADAPT.pop(key, None)):
            _wrap(owner, key[2], around)


def _wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        return around(original, *arguments, **options)

    setattr(owner, name, wrapped)


setattr(builtins, mirofish_probes.RAN, _ran)
setattr(builtins, mirofish_probes.CAUGHT, lambda: _raised("caught", sys.exc_info()[1]))
_wrap(importlib.machinery.SourceFileLoader, "get_code", _load)
_wrap(sys, "excepthook", _end_program)
atexit.register(_write)
os.register_at_fork(after_in_child=_unwritten.clear)
if measure := _ORDER["coverage"]:
    mirofish_coverage.start(_ORDER["code"], _name_of, **measure)
