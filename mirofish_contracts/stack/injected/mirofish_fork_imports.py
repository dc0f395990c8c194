"""Keeps back what importing libraries does to the whole process, until a runner imports them.

camel-ai, for one, sets up logging unless the script has done so first. This module runs in the
fork server, and imports only the standard library.
"""

import builtins
import contextlib
import functools
import logging
import os
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

ENGINE = "oasis"
"""Each runner imports this package anew, so its own effects need no replay."""

_effects: list[tuple[set[str], Callable[[], object]]] = []
"""Each with the packages whose import causes it."""


@contextlib.contextmanager
def recorded() -> Iterator[None]:
    """Records changes to the root logger and the environment. Resets the logger afterwards."""
    root, basic_config, env = logging.root, logging.basicConfig, dict(os.environ)
    logging.basicConfig = _recording(basic_config)
    vars(root).update(addHandler=_recording(root.addHandler), setLevel=_recording(root.setLevel))
    try:
        yield
    finally:
        logging.basicConfig = basic_config
        del root.addHandler, root.setLevel
    root.handlers = []
    root.setLevel(logging.WARNING)
    for name in os.environ.keys() - env.keys():
        _effects.append(
            ({ENGINE}, functools.partial(os.environ.setdefault, name, os.environ[name]))
        )


def _recording(function: Callable[..., None]) -> Callable[..., None]:
    def record(*arguments: Any, **options: Any) -> None:
        callers = []
        frame: FrameType | None = sys._getframe(1)
        while frame:
            callers.append(str(frame.f_globals.get("__name__")).partition(".")[0])
            frame = frame.f_back
        if callers[0] not in ("logging", ENGINE):
            causes = set(callers) - set(sys.stdlib_module_names) | {ENGINE}
            _effects.append((causes, functools.partial(function, *arguments, **options)))
        function(*arguments, **options)

    return record


def replay_on_import() -> None:
    """Makes each effect happen when the runner first imports a package that causes it."""
    original = builtins.__import__

    def import_with_effects(name: str, *arguments: Any, **options: Any) -> Any:
        package = name.partition(".")[0]
        for due in [each for each in _effects if package in each[0]]:
            with contextlib.suppress(ValueError):  # Another thread was first.
                _effects.remove(due)
                due[1]()
        if not _effects and builtins.__import__ is import_with_effects:
            builtins.__import__ = original
        return original(name, *arguments, **options)

    if _effects:
        builtins.__import__ = import_with_effects
