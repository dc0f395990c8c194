"""The routes on which a model is called. A new protocol is one module, and one entry here."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import httpx
import respx

from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.llm.reply import Failure, Reply, ToolCall
from mirofish_contracts.llm.schemas import forced_tool
from mirofish_contracts.llm.wire import anthropic, chat_completions, ollama, responses
from mirofish_contracts.llm.wire.chat_request import ChatRequest

BREAK_HEADER = "x-break-connection"
"""Tells the server to break the connection: "dropped" before any byte, or "cut-midway"."""

Model = Callable[[ChatRequest], Reply | Failure]


class Wire(Protocol):
    PATH: str

    def as_chat(self, body: dict[str, Any]) -> dict[str, Any]: ...
    def response_of(self, reply: Reply, request: ChatRequest) -> httpx.Response: ...
    def error(self, failure: Failure) -> httpx.Response: ...


_WIRES: tuple[Wire, ...] = (chat_completions, responses, anthropic, ollama)


def mount(router: respx.Router, answer: Model, embed: Model) -> None:
    for wire in _WIRES:
        router.post(path__regex=f"^{wire.PATH}$").mock(side_effect=partial(_chat, answer, wire))
    embeddings = r"^((/v1|/api)?/embeddings|/api/embed)$"
    router.post(path__regex=embeddings).mock(side_effect=partial(_embed, embed))
    listed = {"id": chat_completions.MODEL, "object": "model", "created": 0, "owned_by": "script"}
    router.get(path__regex=r"^(/v1)?/models$").respond(json={"object": "list", "data": [listed]})
    for path, listing in ollama.LISTINGS.items():
        router.route(path=path).respond(json=listing)


def _chat(answer: Model, wire: Wire, request: httpx.Request) -> httpx.Response:
    chat = _parse(request)
    try:
        body = wire.as_chat(chat.body)
    except (AttributeError, TypeError):
        return wire.error(Failure("a field of the request has the wrong type"))
    if body is not chat.body:
        chat = replace(chat, body=body, raw=json.dumps(body, ensure_ascii=False))
    if isinstance(reply := answer(chat), Failure):
        return _marked(wire.error(reply), reply)
    if (tool := forced_tool(chat)) and not reply.tool_calls:
        # A client that forces one tool wants the answer as that tool's arguments.
        with contextlib.suppress(ValueError):
            call = ToolCall(str(tool.get("name")), json.loads(reply.content or ""))
            reply = replace(reply, content=None, tool_calls=(call,))
    return _marked(wire.response_of(reply, chat), reply)


def _embed(embed: Model, request: httpx.Request) -> httpx.Response:
    asked = _parse(request)
    if asked.path == "/api/embeddings":
        asked.body["input"] = asked.body.get("prompt")
    if isinstance(reply := embed(asked), Failure):
        error = ollama.error if "/api/" in asked.path else chat_completions.error
        return _marked(error(reply), reply)
    body = {"model": asked.body.get("model")}
    if asked.path == "/api/embeddings":
        body = {"embedding": reply.data[0]}
    elif asked.path == "/api/embed":
        body["embeddings"] = reply.data
    else:
        vectors = enumerate(reply.data)
        rows = [{"object": "embedding", "index": n, "embedding": vector} for n, vector in vectors]
        usage = {"prompt_tokens": asked.tokens, "total_tokens": asked.tokens}
        body |= {"object": "list", "data": rows, "usage": usage}
    return _marked(httpx.Response(200, json=body), reply)


def _marked(response: httpx.Response, outcome: Reply | Failure) -> httpx.Response:
    if outcome.breaks:
        response.headers[BREAK_HEADER] = outcome.breaks
    return response


def _parse(request: httpx.Request) -> ChatRequest:
    raw, body = request.content.decode(errors="replace"), None
    with contextlib.suppress(ValueError):
        body = json.loads(raw)
    sent = mapping(body)
    return ChatRequest(sent, raw, request.url.path, dict(request.headers), sent)
