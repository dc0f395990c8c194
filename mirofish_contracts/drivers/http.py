"""Sends HTTP requests, with limits on time and size, alone or at the same moment as others."""

import contextlib
import json
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import httpx
from pydantic import TypeAdapter

from mirofish_contracts.core.history import LONGEST_TEXT, Exchange
from mirofish_contracts.core.served import Parameter
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.injected.mirofish_routes import ASKED_HEADER
from mirofish_contracts.stack.tracing import LOCKSTEP_HEADER

_MAX_ANSWER_BYTES = 32 << 20
_PARAMETERS = TypeAdapter(list[Parameter])


def send(stack: Stack, exchange: Exchange, seconds: float, **request: Any) -> None:
    """Sends the exchange's request, and fills in the answer or the reason that there was none."""
    method, url = exchange.route.split(" ")[0], stack.url + exchange.path
    deadline, content = time.monotonic() + seconds, bytearray()
    exchange.status = None
    try:
        with stack.http.stream(method, url, timeout=seconds, **request) as response:
            if asked := response.headers.get(ASKED_HEADER):
                exchange.asked = _PARAMETERS.validate_json(asked)
            # An event stream has no end.
            for block in () if "event-stream" in media_type(response) else response.iter_bytes():
                content += block
                if len(content) > _MAX_ANSWER_BYTES or time.monotonic() > deadline:
                    exchange.problem = f"the answer had not ended after {len(content)} bytes"
                    return
    except httpx.TimeoutException:
        exchange.problem = f"no answer within {seconds:.0f} s"
    except httpx.HTTPError as error:
        exchange.problem = f"the connection failed: {error}"
    else:
        text = content.decode(errors="replace")
        exchange.status, exchange.content_type = response.status_code, media_type(response)
        exchange.body = text[:LONGEST_TEXT]
        if exchange.content_type.endswith("json"):
            try:
                exchange.body = json.loads(text)
            except (ValueError, RecursionError):
                exchange.problem = "the answer is not valid JSON"


def media_type(response: httpx.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip()


class RequestGroup:
    """Requests that arrive together. A traced stack is also asked to handle them in lockstep."""

    def __init__(self, size: int, stack: Stack) -> None:
        self._stack, self._timing = stack, stack.settings.timing
        self.barrier = threading.Barrier(size)
        self._header = {LOCKSTEP_HEADER: f"{uuid.uuid4().hex} {size} {self._timing.quiet}"}

    def arguments(self, body: Any) -> dict[str, Any]:
        """Returns httpx's arguments for a JSON body whose last byte waits for the whole group."""
        content = json.dumps(body).encode()

        def parts() -> Iterator[bytes]:
            yield content[:-1]
            # Connections are accepted in order, so after this answer the stack is reading ours.
            self._stack.health(self._timing.quiet)
            with contextlib.suppress(threading.BrokenBarrierError):
                self.barrier.wait(self._timing.notice)
            yield content[-1:]

        headers = {"content-type": "application/json", "content-length": str(len(content))}
        return {"content": parts(), "headers": headers | self._header}
