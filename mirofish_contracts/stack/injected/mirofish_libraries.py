"""Patches the stack's libraries for an offline test run, each as it is imported.

It never changes the stack's own code. It and the stores' patches import only the standard library.
"""

import contextlib
import hashlib
import importlib.abc
import importlib.machinery
import importlib.util
import itertools
import os
import string
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import mirofish_routes

Patch = Callable[[Any], Iterator[None]]


class AroundImport(importlib.abc.MetaPathFinder):
    """An import hook that patches one module. The module's own code runs where `patch` yields."""

    def __init__(self, name: str, patch: Patch) -> None:
        self._name = name
        self._patching = contextlib.contextmanager(patch)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname != self._name:
            return None
        spec = importlib.machinery.PathFinder.find_spec(fullname, path)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_patched(module: ModuleType) -> None:
                with self._patching(module):
                    load(module)

            spec.loader.exec_module = load_patched  # type: ignore[method-assign]
        return spec


def _stand_in_vocabulary() -> dict[bytes, int]:
    letters = string.ascii_lowercase
    tokens = [bytes([byte]) for byte in range(256)]
    for length in (1, 2):
        for parts in itertools.product(" " + letters, *[letters] * length):
            tokens.append("".join(parts).encode())
    return {token: rank for rank, token in enumerate([*tokens, b" the"])}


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


def _lift_rate_limits(module: Any) -> Iterator[None]:
    """Switches Flask-Limiter off. It would refuse our polling, and limits are often hard-coded."""
    yield
    init_app = module.Limiter.init_app

    def init_switched_off(self: Any, app: Any) -> None:
        app.config["RATELIMIT_ENABLED"] = self.enabled = False
        # Its decorators hold it weakly, and a limiter that is off never joins the app.
        app.extensions.setdefault("limiter", set()).add(self)
        init_app(self, app)

    module.Limiter.init_app = init_switched_off


def _store_patches() -> Iterator[tuple[str, Patch]]:
    """Loads each store's patches.py as a package, so that it can import the files beside it."""
    for file in Path(__file__).parents[2].glob("stores/*/patches.py"):
        name, folder = f"mirofish_store_{file.parent.name}", [str(file.parent)]
        spec = importlib.util.spec_from_file_location(name, file, submodule_search_locations=folder)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        yield from module.PATCHES.items()


_PATCHES = dict(_store_patches()) | {"flask.app": mirofish_routes.patch_flask}
if os.environ.get("RATELIMIT_ENABLED") == "false":
    _PATCHES["flask_limiter"] = _lift_rate_limits
if os.environ.get("MIROFISH_CONTRACTS_STAND_IN_TOKENIZER"):
    _PATCHES["tiktoken.load"] = _use_stand_in_vocabulary
sys.meta_path[:0] = [AroundImport(name, patch) for name, patch in _PATCHES.items()]
