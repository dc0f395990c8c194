"""Makes parsing Python safe in a process with many threads."""

import ast
import functools
import threading
from typing import Any


@functools.cache
def serialise_parsing() -> None:
    """A collection lets another thread in, whose parse then breaks this one (CPython gh-106905).

    Hypothesis parses too, so a lock around our own calls would not do.
    """
    parse, turn = ast.parse, threading.RLock()

    @functools.wraps(parse)
    def parse_alone(*arguments: Any, **options: Any) -> Any:
        with turn:
            return parse(*arguments, **options)

    vars(ast)["parse"] = parse_alone
