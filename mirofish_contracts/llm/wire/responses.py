"""OpenAI's Responses API."""

import json
import threading
import time
from collections.abc import Iterator
from typing import Any

import httpx

from mirofish_contracts.core.json_values import rows
from mirofish_contracts.core.markers import markers_in
from mirofish_contracts.llm.reply import Reply
from mirofish_contracts.llm.wire import chat_completions, common
from mirofish_contracts.llm.wire.chat_request import ChatRequest

PATH = r"(/v1)?/responses"
error = chat_completions.error

# Beyond this many, those that belong to no open scenario are forgotten.
_MOST_CONVERSATIONS = 200
# The messages and their markers, by response id, since a client may send only what is new.
_conversations: dict[str, tuple[list[dict[str, Any]], list[str]]] = {}
open_markers: set[str] = set()
"""The markers of the scenarios in progress."""
_lock = threading.Lock()


def as_chat(body: dict[str, Any]) -> dict[str, Any]:
    given = body.get("input")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else rows(given)
    earlier, _ = _conversations.get(body.get("previous_response_id") or "", ([], ()))
    wanted, choice = (body.get("text") or {}).get("format") or {}, body.get("tool_choice")
    described = {key: wanted.get(key) for key in ("name", "strict")}
    formats = {
        "json_schema": common.schema_format(wanted.get("schema"), **described),
        "json_object": wanted,
    }
    if body.get("instructions"):
        earlier = [{"role": "developer", "content": body["instructions"], "once": True}, *earlier]
    return common.without_none(
        model=body.get("model"),
        messages=earlier + _messages(items),
        tools=[
            common.function(each.get("name"), each.get("parameters"), strict=each.get("strict"))
            for each in rows(body.get("tools"))
            if each.get("type") == "function"
        ],
        tool_choice=common.function(choice.get("name")) if isinstance(choice, dict) else choice,
        response_format=formats.get(wanted.get("type", "")),
        max_tokens=body.get("max_output_tokens"),
        stream=body.get("stream"),
        **common.sampling(body),
    )


def _messages(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for item in items:
        if item.get("type") == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant"})
            call = common.function_call(*map(item.get, ("call_id", "name", "arguments")))
            messages[-1].setdefault("tool_calls", []).append(call)
        elif item.get("type") == "function_call_output":
            result = {"tool_call_id": item.get("call_id"), "content": item.get("output")}
            messages.append({"role": "tool"} | result)
        elif "role" in item:
            messages.append({"role": item["role"], "content": item.get("content")})
    return messages


def response_of(reply: Reply, request: ChatRequest) -> httpx.Response:
    cut = reply.finish_reason == "length"
    status = "incomplete" if cut else "completed"
    output = list(_output(reply, status))
    read, written = common.token_counts(reply, request)
    response: dict[str, Any] = {
        "id": common.new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": request.body["model"],
        "status": status,
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": [] if reply.no_message else output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + written,
        },
    }
    with _lock:
        kept = [each for each in request.messages if not each.get("once")]
        _conversations[response["id"]] = kept + _messages(output), markers_in(str(request.messages))
        for old in list(_conversations)[:-_MOST_CONVERSATIONS]:
            if open_markers.isdisjoint(_conversations[old][1]):
                del _conversations[old]
    if not request.body.get("stream"):
        return httpx.Response(200, json=response)
    numbered = enumerate(_events(response))
    return common.event_stream(event | {"sequence_number": number} for number, event in numbered)


def _output(reply: Reply, status: str) -> Iterator[dict[str, Any]]:
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        yield {"type": "reasoning", "id": common.new_id("rs_"), "summary": summary}
    if reply.content is not None:
        text = {"type": "output_text", "text": reply.content, "annotations": []}
        message = {"type": "message", "role": "assistant", "content": [text]}
        yield {"id": common.new_id("msg_"), "status": status, **message}
    for each in reply.tool_calls:
        ids = {"id": common.new_id("fc_"), "call_id": common.new_id("call_")}
        call = {"type": "function_call", "name": each.name, "arguments": json.dumps(each.arguments)}
        yield ids | call | {"status": status}


def _events(response: dict[str, Any]) -> Iterator[dict[str, Any]]:
    def event(name: str, **fields: Any) -> dict[str, Any]:
        return {"type": f"response.{name}", **fields}

    yield event("created", response=response | {"status": "in_progress", "output": []})
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {key: type(item[key])() for key in ("content", "arguments") if key in item}
        yield event("output_item.added", output_index=index, item=item | empty)
        for part in item.get("content", ()):
            at["content_index"] = 0
            yield event("content_part.added", **at, part=part | {"text": ""})
            for piece in common.pieces(part["text"]):
                yield event("output_text.delta", **at, delta=piece, logprobs=[])
            yield event("output_text.done", **at, text=part["text"], logprobs=[])
            yield event("content_part.done", **at, part=part)
        if arguments := item.get("arguments"):
            yield event("function_call_arguments.delta", **at, delta=arguments)
            yield event("function_call_arguments.done", **at, arguments=arguments)
        yield event("output_item.done", output_index=index, item=item)
    yield event(response["status"], response=response)
