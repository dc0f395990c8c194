"""Base classes for the plain data that the suite passes around and stores."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

_ALIASES = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class Value(BaseModel):
    """Immutable input. An unknown field is a mistake."""

    model_config = ConfigDict(frozen=True, extra="forbid") | _ALIASES


class Record(BaseModel):
    """Output that is filled in as a run goes on."""

    model_config = _ALIASES


def stored_as(key: str, **options: Any) -> Any:
    """A field whose key in stored files differs from its name in the code."""
    return Field(validation_alias=key, serialization_alias=key, **options)


def values_in(node: Any) -> Iterator[Any]:
    """The node and everything inside it."""
    yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from values_in(child)
