"""Adapts the stack's libraries to an offline test run. Importing it begins that.

It changes libraries only, never the stack's own code, and imports only the standard library.
"""

import contextlib
import functools
import hashlib
import importlib.abc
import importlib.machinery
import itertools
import os
import string
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

_ZEP_URL = os.environ.get("MIROFISH_CONTRACTS_ZEP_URL")


class AroundImport(importlib.abc.MetaPathFinder):
    """An import hook that patches one module. The module's own code runs where `adapt` yields."""

    def __init__(self, name: str, adapt: Callable[[Any], Iterator[None]]) -> None:
        self._name = name
        self._adapting = contextlib.contextmanager(adapt)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname != self._name:
            return None
        spec = importlib.machinery.PathFinder.find_spec(fullname, path)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_adapted(module: ModuleType) -> None:
                with self._adapting(module):
                    load(module)

            spec.loader.exec_module = load_adapted  # type: ignore[method-assign]
        return spec


def _stand_in_vocabulary() -> dict[bytes, int]:
    letters = string.ascii_lowercase
    tokens = [bytes([byte]) for byte in range(256)]
    for length in (1, 2):
        for parts in itertools.product(" " + letters, *[letters] * length):
            tokens.append("".join(parts).encode())
    tokens.append(b" the")
    return {token: rank for rank, token in enumerate(tokens)}


def _use_stand_in_vocabulary(module: Any) -> Iterator[None]:
    yield
    load = module.load_tiktoken_bpe

    def load_or_stand_in(address: str, *arguments: Any, **options: Any) -> Any:
        name = hashlib.sha1(address.encode()).hexdigest()
        cached = os.path.join(os.environ.get("TIKTOKEN_CACHE_DIR", ""), name)
        if os.path.exists(cached) or os.path.exists(address):
            return load(address, *arguments, **options)
        return _stand_in_vocabulary()

    module.load_tiktoken_bpe = load_or_stand_in


def _reserve_less(module: Any) -> Iterator[None]:
    """Each Kuzu database maps 8 TB by default, so a process can open only about fifteen."""
    yield
    database = module.Database
    sizes = {"max_db_size": 1 << 30, "buffer_pool_size": 1 << 28}
    database.__init__ = functools.partialmethod(database.__init__, **sizes)


def _redirect_zep(module: Any) -> Iterator[None]:
    yield
    # Every client of the SDK, sync or async, asks this for the address of each request.
    module.BaseClientWrapper.get_base_url = lambda _: _ZEP_URL


def _adapt_statements(module: Any) -> Iterator[None]:
    yield
    from mirofish_cypher import translated
    from mirofish_store_faults import replacement

    # Every statement passes here, whether of a session, a transaction or `execute_query`.
    result = getattr(module, "AsyncResult", None) or module.Result
    run = result._run

    def run_adapted(self: Any, query: Any, parameters: Any, *rest: Any, **options: Any) -> Any:
        if failing := replacement(query, parameters):
            query = failing
        elif "ArcadeDB" in self._connection.server_info.agent:
            query, parameters = translated(str(query), parameters or {})
        return run(self, query, parameters, *rest, **options)

    result._run = run_adapted


def _lift_rate_limits(module: Any) -> Iterator[None]:
    """Flask-Limiter would refuse our polling, and limits are often fixed in code."""
    yield
    init_app = module.Limiter.init_app

    def init_switched_off(self: Any, app: Any) -> None:
        app.config["RATELIMIT_ENABLED"] = self.enabled = False
        # Its decorators hold it weakly, and a limiter that is off never joins the app.
        app.extensions.setdefault("limiter", set()).add(self)
        init_app(self, app)

    module.Limiter.init_app = init_switched_off


_ADAPTATIONS: dict[str, Callable[[Any], Iterator[None]]] = {
    "kuzu": _reserve_less,
    "neo4j._sync.work.result": _adapt_statements,
    "neo4j._async.work.result": _adapt_statements,
}
if os.environ.get("RATELIMIT_ENABLED") == "false":
    _ADAPTATIONS["flask_limiter"] = _lift_rate_limits
if _ZEP_URL:
    _ADAPTATIONS["zep_cloud.core.client_wrapper"] = _redirect_zep
if os.environ.get("MIROFISH_CONTRACTS_STAND_IN_TOKENIZER"):
    _ADAPTATIONS["tiktoken.load"] = _use_stand_in_vocabulary
sys.meta_path[:0] = [AroundImport(name, adapt) for name, adapt in _ADAPTATIONS.items()]
