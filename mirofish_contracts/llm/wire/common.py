"""What the protocols have in common."""

import json
import uuid
from collections.abc import Iterable
from typing import Any

import httpx

from mirofish_contracts.llm.reply import Reply
from mirofish_contracts.llm.wire.chat_request import CHARACTERS_PER_TOKEN, ChatRequest

_PIECE = 40


def new_id(prefix: str) -> str:
    return prefix + uuid.uuid4().hex[:16]


def token_counts(reply: Reply, request: ChatRequest) -> tuple[int, int]:
    """Returns how many tokens the model read, and how many it wrote."""
    written = len(reply.content or str(reply.tool_calls or "")) // CHARACTERS_PER_TOKEN
    return reply.prompt_tokens or request.tokens, written


def pieces(text: str) -> list[str]:
    return [text[at : at + _PIECE] for at in range(0, len(text), _PIECE)]


def event_stream(events: Iterable[dict[str, Any]]) -> httpx.Response:
    text = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    return httpx.Response(200, text=text, headers={"content-type": "text/event-stream"})


def function_call(call_id: Any, name: Any, arguments: Any) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def function(name: Any, parameters: Any = None, **more: Any) -> dict[str, Any]:
    described = {"name": name, "parameters": parameters} | without_none(**more)
    return {"type": "function", "function": described}


def schema_format(schema: Any, **more: Any) -> dict[str, Any]:
    described = {"name": "answer", "schema": schema} | without_none(**more)
    return {"type": "json_schema", "json_schema": described}


def sampling(options: dict[str, Any]) -> dict[str, Any]:
    """Returns the sampling parameters, which have the same names in every protocol."""
    names = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "seed")
    return {name: options.get(name) for name in names}


def without_none(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
