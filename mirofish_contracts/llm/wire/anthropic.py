"""Anthropic's Messages API."""

import json
from collections.abc import Iterator
from typing import Any

import httpx

from mirofish_contracts.core.json_values import rows
from mirofish_contracts.llm.reply import Failure, Reply
from mirofish_contracts.llm.wire import common
from mirofish_contracts.llm.wire.chat_request import ChatRequest

# Its client adds the version, and a stack may give it an address that has one already.
PATH = r"(/v1){1,2}/messages"
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}


def as_chat(body: dict[str, Any]) -> dict[str, Any]:
    system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    turns = [each for turn in rows(body.get("messages")) for each in _messages(turn)]
    wanted = (body.get("output_config") or {}).get("format") or body.get("output_format")
    choice = body.get("tool_choice") or {}
    choices = {"any": "required", "tool": common.function(choice.get("name"))}
    tools = rows(body.get("tools"))
    return common.without_none(
        model=body.get("model"),
        messages=system + turns,
        tools=[
            common.function(each.get("name"), each.get("input_schema"), strict=each.get("strict"))
            for each in tools
        ],
        tool_choice=choices.get(choice.get("type", "")),
        response_format=common.schema_format(wanted.get("schema")) if wanted else None,
        max_tokens=body.get("max_tokens"),
        stream=body.get("stream"),
        **common.sampling(body),
    )


def _messages(turn: dict[str, Any]) -> Iterator[dict[str, Any]]:
    blocks, calls, texts = rows(turn.get("content")), [], []
    for each in blocks:
        if each.get("type") == "tool_result":
            result = {"tool_call_id": each.get("tool_use_id"), "content": each.get("content")}
            yield {"role": "tool"} | result
        elif each.get("type") == "tool_use":
            arguments = json.dumps(each.get("input"))
            calls.append(common.function_call(each.get("id"), each.get("name"), arguments))
        elif each.get("type") == "text":
            texts.append(each)
    if calls or texts or not blocks:
        content = texts if blocks else turn.get("content")
        yield common.without_none(role=turn.get("role"), content=content, tool_calls=calls or None)


def error(failure: Failure) -> httpx.Response:
    usual = "api_error" if failure.status >= 500 else "invalid_request_error"
    details = {"type": _ERROR_TYPES.get(failure.status, usual), "message": failure.message}
    body = {"type": "error", "error": details}
    return httpx.Response(failure.status, json=body, headers=failure.headers)


def response_of(reply: Reply, request: ChatRequest) -> httpx.Response:
    blocks: list[dict[str, Any]] = []
    if reply.reasoning:
        blocks.append({"type": "thinking", "thinking": reply.reasoning, "signature": "scripted"})
    if reply.content:
        blocks.append({"type": "text", "text": reply.content})
    for each in reply.tool_calls:
        call = {"id": common.new_id("toolu_"), "name": each.name, "input": each.arguments}
        blocks.append({"type": "tool_use", **call})
    ending = "max_tokens" if reply.finish_reason == "length" else "end_turn"
    read, written = common.token_counts(reply, request)
    message = {
        "id": common.new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": [] if reply.no_message else blocks,
        "stop_reason": "tool_use" if reply.tool_calls else ending,
        "stop_sequence": None,
        "usage": {"input_tokens": read, "output_tokens": written},
    }
    if request.body.get("stream"):
        return common.event_stream(_events(message))
    return httpx.Response(200, json=message)


def _events(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if (kind := block["type"]) == "tool_use":
            opening, text = block | {"input": {}}, json.dumps(block["input"])
            kind, field = "input_json", "partial_json"
        else:
            opening, text, field = block | {kind: ""}, block[kind], kind
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        for piece in common.pieces(text):
            delta = {"type": f"{kind}_delta", field: piece}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}
