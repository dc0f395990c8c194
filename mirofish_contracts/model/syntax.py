"""Parses Python in a process with many threads."""

import ast
import gc
import threading

_PARSING = threading.Lock()


def parse_python(text: str) -> ast.Module:
    """A collection lets another thread in, whose parse then breaks this one (CPython gh-106905)."""
    with _PARSING:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(text)
        finally:
            if was_collecting:
                gc.enable()
