"""Base classes for the plain data that the suite passes around and stores."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """Immutable input. An unknown field is a mistake."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Record(BaseModel):
    """Output that is filled in as a run goes on."""


def values_in(node: Any) -> Iterator[Any]:
    """The node and everything inside it."""
    yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from values_in(child)
