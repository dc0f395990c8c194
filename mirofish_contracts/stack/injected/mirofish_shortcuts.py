"""Patches that save forked runners work which their libraries repeat, with the same results.

Only the fork server applies them. The backend and cold runners are never patched.
"""

import contextlib
import copy
import functools
import inspect
import json
import sys
import types
from typing import Any


def _cache_token_counts(module: Any) -> None:
    """Caches tiktoken's results. camel-ai counts an agent's whole memory several times a turn."""
    encode = module.Encoding.encode
    cached = functools.lru_cache(maxsize=2048)(encode)

    def encode_once(*arguments: Any, **options: Any) -> list[int]:
        try:
            return list(cached(*arguments, **options))
        except TypeError:  # A set of special tokens cannot be a key.
            return list(encode(*arguments, **options))

    module.Encoding.encode = encode_once


def _skip_message_transform(module: Any) -> None:
    """Skips `openai`'s slow transform for plain JSON messages, which it would not change."""
    transform = module.async_transform

    async def transform_the_rest(data: Any, *arguments: Any, **options: Any) -> Any:
        try:
            plain = {"messages": json.loads(json.dumps(data["messages"]))}
        except (TypeError, LookupError, ValueError):
            return await transform(data, *arguments, **options)
        return await transform({**data, "messages": []}, *arguments, **options) | plain

    module.async_transform = transform_the_rest


def _cache_tool_schemas(module: Any) -> None:
    """Caches tools' schemas, which camel-ai derives for each agent and validates in every turn."""
    validator, derive = module.JSONValidator, module.get_openai_tool_schema
    check, valid, derived = validator.check_schema, set(), {}

    def check_once(schema: Any, *arguments: Any, **options: Any) -> None:
        if (key := repr((schema, arguments, options))) not in valid:
            check(schema, *arguments, **options)
            valid.add(key)

    def derive_once(func: Any) -> Any:
        # Keyed by its text, since each forked runner imports OASIS anew.
        key = func.__name__, func.__doc__, str(inspect.signature(func))
        if key not in derived:
            derived[key] = derive(func)
        return copy.deepcopy(derived[key])

    validator.check_schema, module.get_openai_tool_schema = staticmethod(check_once), derive_once


def _skip_source_lines(module: Any) -> None:
    """Lets camel-ai inspect its callers in every turn without searching for their source."""
    if module.inspect is inspect:
        without_source = {"stack": functools.partial(inspect.stack, context=0)}
        module.inspect = types.SimpleNamespace(**vars(inspect) | without_source)


_PATCHES = {
    "camel.agents.chat_agent": _skip_source_lines,
    "camel.toolkits.function_tool": _cache_tool_schemas,
    "tiktoken.core": _cache_token_counts,
    "openai._utils._transform": _skip_message_transform,
}


def apply() -> None:
    """Patches the libraries that are imported. One whose internals differ is left alone."""
    for name, patch in _PATCHES.items():
        with contextlib.suppress(KeyError, AttributeError):
            patch(sys.modules[name])
