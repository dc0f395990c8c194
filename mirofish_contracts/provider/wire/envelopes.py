"""Replies and errors in the shapes that OpenAI-compatible providers put on the wire."""

import json
import time
import uuid
from typing import Any

import httpx

from mirofish_contracts.model.script import ERROR_WORD
from mirofish_contracts.provider.answers import Reply
from mirofish_contracts.provider.wire.chat_request import CHARACTERS_PER_TOKEN, ChatRequest

MODEL = "scripted-model"
# Tells the server to break the connection: "dropped" before any byte, or "cut-midway".
BREAK_HEADER = "x-break-connection"

# kind: status, type, code, parameter, message
_ERRORS: dict[str, tuple[int, str, str | None, str | None, str]] = {
    "401": (401, "invalid_request_error", "invalid_api_key", None, "Incorrect API key provided"),
    "403-spent": (403, "permission_error", "key_limit_exceeded", None, "Key limit exceeded"),
    "429": (429, "requests", "rate_limit_exceeded", None, "Rate limit reached"),
    "429-retry-after": (429, "requests", "rate_limit_exceeded", None, "Rate limit reached"),
    "500": (500, "server_error", None, None, "The server had an error"),
    "503": (503, "server_error", None, None, "The engine is overloaded"),
    "400-max-tokens": (
        400,
        "invalid_request_error",
        "unsupported_parameter",
        "max_tokens",
        "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead",
    ),
    "400-context": (
        400,
        "invalid_request_error",
        "context_length_exceeded",
        "messages",
        "The messages exceed this model's maximum context length",
    ),
    "400-moderation": (400, "invalid_request_error", "content_filter", "prompt", "Content flagged"),
    "400-tool-reply": (
        400,
        "invalid_request_error",
        None,
        "messages",
        "An assistant message with 'tool_calls' must be followed by tool messages",
    ),
}
# These refuse one parameter, so a request without it goes through.
_REFUSED_PARAMETER = {"400-response-format": "response_format", "400-max-tokens": "max_tokens"}


def error_response(kind: str, body: dict[str, Any]) -> httpx.Response | None:
    """The error that a fault makes of this request, if it makes one."""
    if kind in _REFUSED_PARAMETER and body.get(_REFUSED_PARAMETER[kind]) is None:
        return None
    if kind == "dropped":
        return httpx.Response(502, headers={BREAK_HEADER: kind})
    if kind == "400-response-format":
        # LM Studio's error is a bare string.
        text = f"'response_format.type' must be 'json_schema' or 'text' ({ERROR_WORD})"
        return httpx.Response(400, json={"error": text})
    if kind.endswith("-nested-429"):
        return _routed_error(int(kind[:3]))
    if kind not in _ERRORS:
        return None
    status, error_type, code, parameter, text = _ERRORS[kind]
    error = {"message": f"{text} ({ERROR_WORD}).", "type": error_type}
    return httpx.Response(
        status,
        json={"error": error | {"param": parameter, "code": code}},
        headers={"retry-after": "1"} if kind == "429-retry-after" else {},
    )


def _routed_error(status: int) -> httpx.Response:
    """OpenRouter reports its last upstream's error, with the earlier rate limit inside."""
    earlier = {"code": 429, "message": "Provider returned error", "provider_name": "First"}
    metadata = {"provider_name": "Second", "raw": "Upstream error", "previous_errors": [earlier]}
    error = {"message": f"Provider returned error ({ERROR_WORD})", "code": status}
    return httpx.Response(status, json={"error": error | {"metadata": metadata}})


def refusal(reason: str, status: int = 400) -> httpx.Response:
    error = {"message": reason, "type": "invalid_request_error", "param": None, "code": None}
    return httpx.Response(status, json={"error": error})


def completion(reply: Reply, request: ChatRequest) -> httpx.Response:
    message: dict[str, Any] = {"role": "assistant", "content": reply.content}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.post is not None:
        function = {"name": "create_post", "arguments": json.dumps({"content": reply.post})}
        call = {"id": f"call_{uuid.uuid4().hex[:16]}", "type": "function", "function": function}
        message["tool_calls"] = [call]
    written = len(reply.content or reply.post or "") // CHARACTERS_PER_TOKEN
    usage = {
        "prompt_tokens": request.tokens,
        "completion_tokens": written,
        "total_tokens": request.tokens + written,
    }
    head = {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "created": int(time.time()),
        "model": request.body["model"],
    }
    finish_reason = "tool_calls" if reply.post is not None else reply.finish_reason
    if request.body.get("stream"):
        with_usage = (request.body.get("stream_options") or {}).get("include_usage")
        return _stream(head, message, finish_reason, usage if with_usage else None)
    choice = {"index": 0, "message": message, "finish_reason": finish_reason, "logprobs": None}
    return httpx.Response(
        200, json=head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    )


def _stream(
    head: dict[str, Any], message: dict[str, Any], finish_reason: str, usage: dict[str, int] | None
) -> httpx.Response:
    content = message.pop("content") or ""
    for index, call in enumerate(message.get("tool_calls", [])):
        call["index"] = index
    deltas = [message, *({"content": content[at : at + 40]} for at in range(0, len(content), 40))]
    choices: list[dict[str, Any]] = [
        {"index": 0, "delta": delta, "finish_reason": None} for delta in deltas
    ]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish_reason})
    head = head | {"object": "chat.completion.chunk"}
    chunks = [head | {"choices": [choice]} for choice in choices]
    if usage:
        chunks.append(head | {"choices": [], "usage": usage})
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    return httpx.Response(200, text=events, headers={"content-type": "text/event-stream"})
