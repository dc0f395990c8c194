"""A limit in the stack's source, which the stack layer finds and strategies draw sizes by."""

from typing import NamedTuple


class Limit(NamedTuple):
    """A number in the stack's source that bounds something, such as a slice or a batch size."""

    value: int
    context: str
    """Its statement and its function's name, in lower case."""
