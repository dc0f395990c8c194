"""Defers the side effects of the fork server's imports until a runner makes the same imports.

For example, camel-ai sets up logging unless the script has done so first.
"""

import builtins
import contextlib
import functools
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

_effects: list[tuple[set[str], Callable[[], object]]] = []
"""Each effect, after the packages whose import causes it."""


@contextlib.contextmanager
def recorded(oasis: str) -> Iterator[None]:
    """Records changes to the root logger and the environment. Resets the logger afterwards.

    Each runner imports the package `oasis` anew, so its own effects need no replay.
    """
    root, basic_config, env = logging.root, logging.basicConfig, dict(os.environ)
    logging.basicConfig = _recording(basic_config, oasis)
    for name in ("addHandler", "setLevel"):
        setattr(root, name, _recording(getattr(root, name), oasis))
    try:
        yield
    finally:
        logging.basicConfig = basic_config
        del root.addHandler, root.setLevel
    root.handlers = []
    root.setLevel(logging.WARNING)
    for name in os.environ.keys() - env.keys():
        set_variable = functools.partial(os.environ.setdefault, name, os.environ[name])
        _effects.append(({oasis}, set_variable))


def _recording(function: Callable[..., None], oasis: str) -> Callable[..., None]:
    def record(*arguments: Any, **options: Any) -> None:
        frames = traceback.walk_stack(sys._getframe(1))
        callers = [str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in frames]
        if callers[0] not in ("logging", oasis):
            causes = set(callers) - set(sys.stdlib_module_names) | {oasis}
            _effects.append((causes, functools.partial(function, *arguments, **options)))
        function(*arguments, **options)

    return record


def replay_on_import() -> None:
    """Makes each effect happen when the runner first imports a package that causes it."""
    original = builtins.__import__

    def import_with_effects(name: str, *arguments: Any, **options: Any) -> Any:
        package = name.partition(".")[0]
        for effect in [each for each in _effects if package in each[0]]:
            with contextlib.suppress(ValueError):  # Another thread was first.
                _effects.remove(effect)
                effect[1]()
        if not _effects and builtins.__import__ is import_with_effects:
            builtins.__import__ = original
        return original(name, *arguments, **options)

    if _effects:
        builtins.__import__ = import_with_effects
