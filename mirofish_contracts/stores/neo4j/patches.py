"""Patches Neo4j's driver to fail a statement on purpose, and to translate one for ArcadeDB."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any


def _without_vectors(parameters: Any) -> list[Any]:
    """Returns the parameters' values, but no embedding, which is slow to print."""
    values = (parameters or {}).values()
    return [v for v in values if not (type(v) is list and v and type(v[0]) in (int, float))]


def _error_for(query: Any, parameters: Any) -> str:
    """Asks the provider about a statement, as statement_faults.py describes. Empty lets it pass."""
    from urllib.request import urlopen

    folder = os.environ.get("MIROFISH_CONTRACTS_STORE_FAULTS")
    with contextlib.suppress(OSError):
        words = os.listdir(folder) if folder else []
        statement = f"{query} {_without_vectors(parameters)}" if words else ""
        for word in words:
            if word in statement:
                writes = re.search(r"(?i)\b(CREATE|MERGE|SET|DELETE)\b", str(query))
                with open(f"{folder}/{word}") as file:
                    address = f"{file.read()}/{'graph-write' if writes else 'graph-read'}"
                with urlopen(address, b"", timeout=60) as answer:
                    return str(answer.read().decode())
    return ""


def _rivals(parameters: Any) -> list[str] | None:
    """Returns the words that mark the rows beside the statement's graph. See `Conditions`."""
    if not os.environ.get("MIROFISH_CONTRACTS_SHARED_DATABASE"):
        return None
    with contextlib.suppress(OSError):
        names = os.listdir(os.environ["MIROFISH_CONTRACTS_STORE_FAULTS"])
        pairs = [name.split("-beside-") for name in names if "-beside-" in name]
        return [rival for graph, rival in pairs if graph in str(parameters)]
    return []


def _patch_failures(module: Any) -> Iterator[None]:
    yield
    from .refusals import as_neo4j_sends

    if not hasattr(module, "Response"):
        return
    on_failure = module.Response.on_failure

    def patched(self: Any, metadata: Any) -> Any:
        is_ours = "ArcadeDB" in (self.connection.server_info.agent or "")
        return on_failure(self, as_neo4j_sends(metadata) if is_ours else metadata)

    module.Response.on_failure = patched


def _patch_statements(module: Any) -> Iterator[None]:
    yield
    from .cypher import Conditions, translated

    guessed_width = int(os.environ.get("MIROFISH_CONTRACTS_GUESSED_WIDTH", 0))

    # Every statement passes here, whether of a session, a transaction or `execute_query`.
    result = getattr(module, "AsyncResult", None) or module.Result
    run = result._run

    def patched(self: Any, query: Any, parameters: Any, *rest: Any, **options: Any) -> Any:
        if error := _error_for(query, parameters):
            # The database refuses this, so the driver and its transaction meet a real error.
            query = f"{error} ("
        elif "ArcadeDB" in self._connection.server_info.agent:
            rivals = _rivals(parameters) if "db.index." in str(query) else None
            conditions = Conditions(rivals, guessed_width)
            query, parameters = translated(str(query), parameters or {}, conditions)
        return run(self, query, parameters, *rest, **options)

    result._run = patched


_BY_MODULE = {
    "work.result": _patch_statements,
    # Version 6 of the driver moved `Response` from the first to the second.
    **dict.fromkeys(("io._common", "io._bolt._common"), _patch_failures),
}
PATCHES = {
    f"neo4j.{io}.{k}": patch for io in ("_sync", "_async") for k, patch in _BY_MODULE.items()
}
