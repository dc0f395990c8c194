"""Spares the stack's libraries work that they repeat, and changes none of their results.

It runs in the stack's Python, and imports only the standard library.
"""

import copy
import functools
import gc
import inspect
import json
import pickle
import struct
import types
from collections.abc import Callable, Iterator
from typing import Any

# Bolt's markers for a list of 256 to 65,535 items, and for a float.
_LONG_LIST, _FLOAT = 0xD5, 0xC1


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


def _remember_schemas(module: Any) -> Iterator[None]:
    """camel-ai derives every tool's schema for each agent, and checks it again in every turn."""
    yield
    validator = getattr(module, "JSONValidator", None)
    derive = getattr(module, "get_openai_tool_schema", None)
    if not (validator and derive):
        return
    check, valid, derived = validator.check_schema, set(), {}

    def check_once(schema: Any, *arguments: Any, **options: Any) -> None:
        if (key := repr((schema, arguments, options))) not in valid:
            check(schema, *arguments, **options)
            valid.add(key)

    def derive_once(func: Any) -> Any:
        # By its text, since each forked runner imports OASIS anew.
        key = func.__name__, func.__doc__, str(inspect.signature(func))
        if key not in derived:
            derived[key] = derive(func)
        return copy.deepcopy(derived[key])

    validator.check_schema, module.get_openai_tool_schema = staticmethod(check_once), derive_once


def _copy_quickly(module: Any) -> Iterator[None]:
    """camel-ai copies an agent's whole memory several times a turn."""
    yield

    def copied(records: Any) -> Any:
        try:
            return pickle.loads(pickle.dumps(records))
        except Exception:
            return copy.deepcopy(records)

    module.deepcopy = copied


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


def _glance_at_the_stack(module: Any) -> Iterator[None]:
    """camel-ai looks at its callers in every turn, and would search all modules for their text."""
    yield
    if getattr(module, "inspect", None) is inspect:
        without_text = {"stack": functools.partial(inspect.stack, context=0)}
        module.inspect = types.SimpleNamespace(**vars(inspect) | without_text)


def _move_vectors_whole(module: Any) -> Iterator[None]:
    """The Bolt driver packs and unpacks an embedding one number at a time."""
    yield
    pack = getattr(module.Packer, "_py_pack", None)
    unpack = getattr(module.Unpacker, "_unpack_list_items", None)
    if not (pack and unpack):
        return

    def pack_whole(self: Any, value: Any, *arguments: Any, **options: Any) -> None:
        size = len(value) if type(value) is list else 0
        if 0xFF < size <= 0xFFFF and set(map(type, value)) == {float}:
            items = bytearray(struct.pack(">" + "xd" * size, *value))
            items[::9] = [_FLOAT] * size
            self._write(struct.pack(">BH", _LONG_LIST, size) + items)
        else:
            pack(self, value, *arguments, **options)

    def unpack_whole(self: Any, marker: int, *arguments: Any, **options: Any) -> Any:
        if marker == _LONG_LIST:
            data, first = self.unpackable.data, self.unpackable.p + 2
            (size,) = struct.unpack_from(">H", data, first - 2)
            if data[first : first + 9 * size : 9].count(_FLOAT) == size:
                self.unpackable.p = first + 9 * size
                return struct.unpack_from(">" + "xd" * size, data, first)
        return unpack(self, marker, *arguments, **options)

    module.Packer._py_pack, module.Unpacker._unpack_list_items = pack_whole, unpack_whole


SHORTCUTS: dict[str, Callable[[Any], Iterator[None]]] = {
    "oasis": _spare_the_collector,
    "camel.agents.chat_agent": _glance_at_the_stack,
    "camel.toolkits.function_tool": _remember_schemas,
    "camel.storages.key_value_storages.in_memory": _copy_quickly,
    "neo4j._codec.packstream.v1": _move_vectors_whole,
    "tiktoken.core": _remember_encodings,
    "openai._utils._transform": _pass_plain_messages,
}
