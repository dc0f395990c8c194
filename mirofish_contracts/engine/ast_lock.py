"""Makes parsing Python safe in a process with many threads."""

import ast
import functools
import threading
from typing import Any


@functools.cache
def serialise_parsing() -> None:
    """Puts a lock around `ast.parse`, which is not thread-safe in Python 3.11 (gh-106905).

    Hypothesis parses too, so a lock around our own calls would not be enough.
    """
    parse, lock = ast.parse, threading.RLock()

    @functools.wraps(parse)
    def locked_parse(*arguments: Any, **options: Any) -> Any:
        with lock:
            return parse(*arguments, **options)

    vars(ast)["parse"] = locked_parse
