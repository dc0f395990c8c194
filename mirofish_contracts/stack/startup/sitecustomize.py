"""Runs first in every Python of the stack, to adapt its libraries to an offline test run.

It changes libraries only, never the stack's own code, and imports only the standard library.
"""

import contextlib
import copy
import functools
import gc
import hashlib
import importlib.abc
import importlib.machinery
import itertools
import json
import os
import pickle
import string
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

_ZEP_URL = os.environ.get("MIROFISH_CONTRACTS_ZEP_URL")


class _AroundImport(importlib.abc.MetaPathFinder):
    """The module's own code runs where `adapt` yields."""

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


def _remember_encodings(module: Any) -> Iterator[None]:
    """camel-ai counts an agent's whole memory again several times a turn."""
    yield
    encode = module.Encoding.encode
    remembered = functools.lru_cache(maxsize=2048)(encode)

    def encode_once(*arguments: Any, **options: Any) -> list[int]:
        try:
            return list(remembered(*arguments, **options))
        except TypeError:  # A set of special tokens cannot be a key.
            return list(encode(*arguments, **options))

    module.Encoding.encode = encode_once


def _pass_plain_messages(module: Any) -> Iterator[None]:
    """The client tries each message against every type that it knows, and changes no plain one."""
    yield
    if not (transform := getattr(module, "async_transform", None)):
        return

    async def transform_the_rest(data: Any, *arguments: Any, **options: Any) -> Any:
        try:
            plain = {"messages": json.loads(json.dumps(data["messages"]))}
        except (TypeError, LookupError, ValueError):
            return await transform(data, *arguments, **options)
        return await transform({**data, "messages": []}, *arguments, **options) | plain

    module.async_transform = transform_the_rest


def _remember_valid_schemas(module: Any) -> Iterator[None]:
    """camel-ai checks the schema of every tool against the metaschema again in every turn."""
    yield
    if not (validator := getattr(module, "JSONValidator", None)):
        return
    check, valid = validator.check_schema, set()

    def check_once(schema: Any, *arguments: Any, **options: Any) -> None:
        if (key := repr((schema, arguments, options))) not in valid:
            check(schema, *arguments, **options)
            valid.add(key)

    validator.check_schema = staticmethod(check_once)


def _copy_quickly(module: Any) -> Iterator[None]:
    """camel-ai copies an agent's whole memory several times a turn."""
    yield

    def copied(records: Any) -> Any:
        try:
            return pickle.loads(pickle.dumps(records))
        except Exception:
            return copy.deepcopy(records)

    module.deepcopy = copied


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


def _spare_the_collector(_: Any) -> Iterator[None]:
    """OASIS imports a great many objects that never die, and Python would scan them many times."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_on:
            gc.enable()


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
if os.environ.get("MIROFISH_CONTRACTS_SHORTCUTS") != "0":
    _ADAPTATIONS |= {
        "oasis": _spare_the_collector,
        "camel.toolkits.function_tool": _remember_valid_schemas,
        "camel.storages.key_value_storages.in_memory": _copy_quickly,
        "tiktoken.core": _remember_encodings,
        "openai._utils._transform": _pass_plain_messages,
    }
sys.meta_path[:0] = [_AroundImport(name, adapt) for name, adapt in _ADAPTATIONS.items()]

if os.environ.get("MIROFISH_CONTRACTS_TRACE"):
    import mirofish_trace  # noqa: F401

if _engine := os.environ.get("MIROFISH_CONTRACTS_FORK_SERVER"):
    from mirofish_fork_client import hand_over

    hand_over(_engine)
