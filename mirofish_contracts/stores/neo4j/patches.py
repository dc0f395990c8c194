"""Patches Neo4j's driver to fail a statement on purpose, and to translate one for ArcadeDB."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any


def _error_for(query: Any, parameters: Any) -> str:
    """Asks the provider about a statement, as statement_faults.py describes. Empty lets it pass."""
    from urllib.request import urlopen

    folder = os.environ.get("MIROFISH_CONTRACTS_STORE_FAULTS")
    with contextlib.suppress(OSError):
        words = os.listdir(folder) if folder else []
        statement = f"{query} {parameters}" if words else ""
        for word in words:
            if word in statement:
                writes = re.search(r"(?i)\b(CREATE|MERGE|SET|DELETE)\b", str(query))
                with open(f"{folder}/{word}") as file:
                    address = f"{file.read()}/{'graph-write' if writes else 'graph-read'}"
                with urlopen(address, b"", timeout=60) as answer:
                    return str(answer.read().decode())
    return ""


def _patch_statements(module: Any) -> Iterator[None]:
    yield
    from .cypher import translated

    # Every statement passes here, whether of a session, a transaction or `execute_query`.
    result = getattr(module, "AsyncResult", None) or module.Result
    run = result._run

    def patched(self: Any, query: Any, parameters: Any, *rest: Any, **options: Any) -> Any:
        if error := _error_for(query, parameters):
            # The database refuses this, so the driver and its transaction meet a real error.
            query = f"{error} ("
        elif "ArcadeDB" in self._connection.server_info.agent:
            query, parameters = translated(str(query), parameters or {})
        return run(self, query, parameters, *rest, **options)

    result._run = patched


PATCHES = dict.fromkeys(("neo4j._sync.work.result", "neo4j._async.work.result"), _patch_statements)
