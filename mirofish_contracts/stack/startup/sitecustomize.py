"""Runs first in every Python of the stack, to adapt its libraries to an offline test run.

It changes libraries only, never the stack's own code, and imports only the standard library.
"""

import functools
import importlib.abc
import importlib.machinery
import itertools
import os
import string
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

_ZEP_URL = os.environ.get("MIROFISH_CONTRACTS_ZEP_URL")


class _AfterImport(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, patch: Callable[[Any], None]) -> None:
        self._name = name
        self._patch = patch

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname != self._name:
            return None
        spec = importlib.machinery.PathFinder.find_spec(fullname, path)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_patch(module: ModuleType) -> None:
                load(module)
                self._patch(module)

            spec.loader.exec_module = load_and_patch  # type: ignore[method-assign]
        return spec


def _stand_in_vocabulary(*_: Any, **__: Any) -> dict[bytes, int]:
    letters = string.ascii_lowercase
    tokens = [bytes([byte]) for byte in range(256)]
    for length in (1, 2):
        for parts in itertools.product(" " + letters, *[letters] * length):
            tokens.append("".join(parts).encode())
    tokens.append(b" the")
    return {token: rank for rank, token in enumerate(tokens)}


def _use_stand_in_vocabulary(module: Any) -> None:
    module.load_tiktoken_bpe = _stand_in_vocabulary


def _remember_encodings(module: Any) -> None:
    """camel-ai counts an agent's whole memory again several times a turn."""
    encode = module.Encoding.encode
    remembered = functools.lru_cache(maxsize=2048)(encode)

    def encode_once(*arguments: Any, **options: Any) -> list[int]:
        try:
            return list(remembered(*arguments, **options))
        except TypeError:  # A set of special tokens cannot be a key.
            return list(encode(*arguments, **options))

    module.Encoding.encode = encode_once


def _reserve_less(module: Any) -> None:
    """Each Kuzu database maps 8 TB by default, so a process can open only about fifteen."""
    database = module.Database
    sizes = {"max_db_size": 1 << 30, "buffer_pool_size": 1 << 28}
    database.__init__ = functools.partialmethod(database.__init__, **sizes)


def _redirect_zep(module: Any) -> None:
    # Every client of the SDK, sync or async, asks this for the address of each request.
    module.BaseClientWrapper.get_base_url = lambda _: _ZEP_URL


sys.meta_path.insert(0, _AfterImport("tiktoken.core", _remember_encodings))
sys.meta_path.insert(0, _AfterImport("kuzu", _reserve_less))
if _ZEP_URL:
    sys.meta_path.insert(0, _AfterImport("zep_cloud.core.client_wrapper", _redirect_zep))
if os.environ.get("MIROFISH_CONTRACTS_STAND_IN_TOKENIZER"):
    sys.meta_path.insert(0, _AfterImport("tiktoken.load", _use_stand_in_vocabulary))
