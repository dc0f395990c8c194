"""Makes the statements of a scenario fail in a Bolt database, when its script says so.

It runs in the stack's Python, and imports only the standard library.
"""

import contextlib
import os
import re
import urllib.request
from typing import Any

VARIABLE = "MIROFISH_CONTRACTS_STORE_FAULTS"
"""A folder. A file's name marks a scenario's statements, and its text is the address to ask."""
_WRITES = re.compile(r"\b(CREATE|MERGE|SET|DELETE)\b", re.IGNORECASE)


def replacement(query: Any, parameters: Any) -> str:
    """The statement to send in this one's place, or nothing."""
    folder = os.environ.get(VARIABLE)
    with contextlib.suppress(OSError):
        for mark in os.listdir(folder) if folder else ():
            if mark in f"{query} {parameters}":
                stage = "graph-write" if _WRITES.search(str(query)) else "graph-read"
                with open(f"{folder}/{mark}") as file:
                    address = f"{file.read()}/{stage}"
                with urllib.request.urlopen(address, b"", timeout=60) as answer:
                    return str(answer.read().decode())
    return ""
