"""Chat completions, as OpenAI and the providers that follow it put them on the wire."""

import json
import time
from typing import Any

import httpx

from mirofish_contracts.llm.reply import Failure, Reply
from mirofish_contracts.llm.wire.chat_request import ChatRequest
from mirofish_contracts.llm.wire.common import new_id, pieces, token_counts

PATH = r"(/v1)?/chat/completions"
MODEL = "scripted-model"
# Tells the server to break the connection: "dropped" before any byte, or "cut-midway".
BREAK_HEADER = "x-break-connection"


def error(failure: Failure) -> httpx.Response:
    details = {"type": failure.type, "param": failure.parameter, "code": failure.code}
    body = failure.body or {"error": {"message": failure.message, **details}}
    return httpx.Response(failure.status, json=body, headers=failure.headers)


def refusal(reason: str, status: int = 400) -> httpx.Response:
    return error(Failure(reason, status))


def asked(body: dict[str, Any]) -> dict[str, Any]:
    return body


def answer(reply: Reply, request: ChatRequest) -> httpx.Response:
    message: dict[str, Any] = {"role": "assistant", "content": reply.content}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    for each in reply.tool_calls:
        function = {"name": each.name, "arguments": json.dumps(each.arguments)}
        call = {"id": new_id("call_"), "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    read, written = token_counts(reply, request)
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    head = {
        "id": new_id("chatcmpl-"),
        "created": int(time.time()),
        "model": request.body["model"],
    }
    finish_reason = "tool_calls" if reply.tool_calls else reply.finish_reason
    if request.body.get("stream"):
        with_usage = (request.body.get("stream_options") or {}).get("include_usage")
        return _stream(head, message, finish_reason, usage if with_usage else None)
    choice = {"index": 0, "message": message, "finish_reason": finish_reason, "logprobs": None}
    if request.body.get("logprobs"):
        # Rerankers read how sure the model is of its one word.
        token = {"token": reply.content or "", "logprob": 0.0, "bytes": None}
        choice["logprobs"] = {"content": [token | {"top_logprobs": [token]}]}
    choices = None if reply.hollow else [choice]
    return httpx.Response(
        200, json=head | {"object": "chat.completion", "choices": choices, "usage": usage}
    )


def _stream(
    head: dict[str, Any], message: dict[str, Any], finish_reason: str, usage: dict[str, int] | None
) -> httpx.Response:
    content = message.pop("content") or ""
    for index, call in enumerate(message.get("tool_calls", [])):
        call["index"] = index
    deltas = [message, *({"content": piece} for piece in pieces(content))]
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
