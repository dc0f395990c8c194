"""Runs the suite's own copy of coverage.py in the stack's Python, where nothing is installed.

Backends and runners are killed and never exit, so the lines are saved as they come.
"""

import atexit
import contextlib
import functools
import importlib.util
import json
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable

_SECONDS_BETWEEN_SAVES = 0.2
_savers: list[Callable[[], None]] = []


def start(code: str, name_of: Callable[[str], str], package: str, folder: str) -> None:
    spec = importlib.util.spec_from_file_location("coverage", package)
    assert spec and spec.loader
    coverage = sys.modules["coverage"] = importlib.util.module_from_spec(spec)
    with warnings.catch_warnings():
        # With another version of Python it does without its C tracer, and says so.
        warnings.simplefilter("ignore")
        spec.loader.exec_module(coverage)
        measurer = coverage.Coverage(data_file=None, config_file=False, source_dirs=[code])
        measurer.start()
    # Its own `save` forgets the lines that other threads run meanwhile.
    _savers.append(functools.partial(_append, measurer._collector.data, {}, name_of, folder))
    atexit.register(save)
    _keep_saving()
    os.register_at_fork(after_in_child=_keep_saving)


def save() -> None:
    for each in _savers:
        each()


def _keep_saving() -> None:
    def repeat() -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_SAVES)
            save()

    threading.Thread(target=repeat, daemon=True).start()


def _append(
    ran: dict[str, set[int]], saved: dict[str, set[int]], name_of: Callable[[str], str], folder: str
) -> None:
    new = {}
    for path, lines in ran.copy().items():
        if len(lines) > len(before := saved.get(path, set())):
            saved[path] = lines.copy()
            new[name_of(path)] = list(saved[path] - before)
    if new:
        with contextlib.suppress(OSError), open(f"{folder}/{os.getpid()}", "ab", 0) as file:
            file.write(f"{json.dumps(new)}\n".encode())
