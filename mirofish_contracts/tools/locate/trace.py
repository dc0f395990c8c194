"""What the stack's own code did in one scenario, on the history's clock."""

import contextlib
import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from mirofish_contracts.core.history import Act

Line = tuple[str, int]
"""A file of the checkout, and a line's number."""


class Note(NamedTuple):
    kind: Literal["ran", "handled", "caught", "uncaught", "sent", "logged"]
    at: float
    route: str
    """The route whose request led to it, as `shape_of` gives it."""
    background: bool
    """Whether it was in a thread or a process that the request had started."""
    frames: tuple[Line, ...]
    """Innermost first. For `ran`, the first and the last line, and only their first time."""
    text: str

    def during(self, act: Act) -> bool:
        return act.began <= self.at <= act.ended


def shape_of(route: str) -> str:
    """A route without the names of its parameters, which a stack is free to choose."""
    return re.sub(r"<[^>]*>|\{[^}]*\}", "*", route)


@dataclass
class Trace:
    lines: bytes = b""
    began: float = 0.0

    @cached_property
    def notes(self) -> list[Note]:
        notes, shapes = [], dict[str, str]()
        for line in self.lines.splitlines():
            # A killed process may leave half a line.
            with contextlib.suppress(ValueError, TypeError):
                kind, at, route, background, frames, text = json.loads(line)
                shape = shapes.get(route) or shapes.setdefault(route, shape_of(route))
                own = tuple((file, number) for file, number in frames if file)
                notes.append(Note(kind, at - self.began, shape, background, own, text))
        return sorted(notes, key=lambda note: note.at)
