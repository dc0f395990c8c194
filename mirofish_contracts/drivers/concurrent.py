"""Makes several requests arrive at one moment, and asks a traced stack to keep them abreast."""

import contextlib
import json
import threading
import uuid
from collections.abc import Iterator
from typing import Any

from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.tracing import LOCKSTEP_HEADER


class Group:
    def __init__(self, size: int, stack: Stack) -> None:
        self._stack, self._timing = stack, stack.settings.timing
        self._barrier = threading.Barrier(size)
        self._order = f"{uuid.uuid4().hex} {size} {self._timing.quiet}"

    def held_back(self, body: Any) -> dict[str, Any]:
        """The arguments for a JSON request whose last byte waits for the rest of the group."""
        content = json.dumps(body).encode()

        def parts() -> Iterator[bytes]:
            yield content[:-1]
            self._line_up()
            yield content[-1:]

        headers = {"content-type": "application/json", "content-length": str(len(content))}
        return {"content": parts(), "headers": headers | {LOCKSTEP_HEADER: self._order}}

    def disband(self) -> None:
        self._barrier.abort()

    def _line_up(self) -> None:
        # Connections are accepted in order, so after this answer the stack is reading our request.
        self._stack.health(self._timing.quiet)
        with contextlib.suppress(threading.BrokenBarrierError):
            self._barrier.wait(self._timing.notice)
