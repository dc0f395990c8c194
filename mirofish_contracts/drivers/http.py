"""One HTTP exchange, bounded in time and size whatever the stack does."""

import json
import time
from typing import Any

import httpx

from mirofish_contracts.core.history import LONGEST_TEXT, Exchange

_LARGEST_ANSWER = 32 << 20


def send(
    http: httpx.Client, exchange: Exchange, method: str, url: str, seconds: float, **request: Any
) -> None:
    """Fills in the exchange's answer."""
    deadline = time.monotonic() + seconds
    content = bytearray()
    exchange.status = None
    try:
        with http.stream(method, url, timeout=seconds, **request) as response:
            for block in response.iter_bytes():
                content += block
                if len(content) > _LARGEST_ANSWER or time.monotonic() > deadline:
                    exchange.problem = f"the answer had not ended after {len(content)} bytes"
                    return
    except httpx.TimeoutException:
        exchange.problem = f"no answer within {seconds:.0f} s"
        return
    except httpx.HTTPError as error:
        exchange.problem = f"the connection failed: {error}"
        return
    exchange.status = response.status_code
    exchange.content_type = response.headers.get("content-type", "").partition(";")[0].strip()
    text = content.decode(errors="replace")
    exchange.body = text[:LONGEST_TEXT]
    if exchange.content_type.endswith("json"):
        try:
            exchange.body = json.loads(text)
        except (ValueError, RecursionError):
            exchange.problem = "the answer is not valid JSON"
