"""Chat completions, as OpenAI and the providers that follow it put them on the wire."""

import json
import time
from typing import Any

import httpx

from mirofish_contracts.llm.reply import Failure, Reply
from mirofish_contracts.llm.wire.chat_request import ChatRequest
from mirofish_contracts.llm.wire.common import function_call, new_id, pieces, token_counts

PATH = r"(/v1)?/chat/completions"
MODEL = "scripted-model"


def error(failure: Failure) -> httpx.Response:
    details = {"type": failure.type, "param": failure.parameter, "code": failure.code}
    body = failure.body or {"error": {"message": failure.message, **details}}
    return httpx.Response(failure.status, json=body, headers=failure.headers)


def as_chat(body: dict[str, Any]) -> dict[str, Any]:
    return body


def response_of(reply: Reply, request: ChatRequest) -> httpx.Response:
    message: dict[str, Any] = {"role": "assistant", "content": reply.content}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    for each in reply.tool_calls:
        call = function_call(new_id("call_"), each.name, json.dumps(each.arguments))
        message.setdefault("tool_calls", []).append(call)
    read, written = token_counts(reply, request)
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    head = {"id": new_id("chatcmpl-"), "created": int(time.time()), "model": request.body["model"]}
    finish_reason = "tool_calls" if reply.tool_calls else reply.finish_reason
    if request.body.get("stream"):
        with_usage = (request.body.get("stream_options") or {}).get("include_usage")
        return _stream(head, message, finish_reason, usage if with_usage else None)
    choice = {"index": 0, "message": message, "finish_reason": finish_reason, "logprobs": None}
    if request.body.get("logprobs"):
        # Rerankers read how sure the model is of its one word.
        token = {"token": reply.content or "", "logprob": 0.0, "bytes": None}
        choice["logprobs"] = {"content": [token | {"top_logprobs": [token]}]}
    head |= {"object": "chat.completion", "choices": None if reply.no_message else [choice]}
    return httpx.Response(200, json=head | {"usage": usage})


def _stream(
    head: dict[str, Any], message: dict[str, Any], finish_reason: str, usage: dict[str, int] | None
) -> httpx.Response:
    content = message.pop("content") or ""
    for index, call in enumerate(message.get("tool_calls", [])):
        call["index"] = index
    deltas = [message, *({"content": piece} for piece in pieces(content))]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    last = {"index": 0, "delta": {}, "finish_reason": finish_reason}
    head = head | {"object": "chat.completion.chunk"}
    chunks = [head | {"choices": [choice]} for choice in (*choices, last)]
    if usage:
        chunks.append(head | {"choices": [], "usage": usage})
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
    return httpx.Response(200, text=events, headers={"content-type": "text/event-stream"})
