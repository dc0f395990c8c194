"""The routes on which a model is called. A new protocol is one module, and one entry here."""

import contextlib
import functools
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import httpx
import respx

from mirofish_contracts.llm.reply import Failure, Reply, ToolCall
from mirofish_contracts.llm.schemas import forced_tool
from mirofish_contracts.llm.wire import anthropic, chat_completions, ollama, responses
from mirofish_contracts.llm.wire.chat_request import ChatRequest


class Model(Protocol):
    def answer(self, chat: ChatRequest) -> Reply | Failure: ...

    def embed(self, asked: ChatRequest) -> Reply | Failure: ...


class Wire(Protocol):
    PATH: str

    def asked(self, body: dict[str, Any]) -> dict[str, Any]:
        """The same request as a chat completion's."""

    def answer(self, reply: Reply, request: ChatRequest) -> httpx.Response: ...

    def error(self, failure: Failure) -> httpx.Response: ...


_WIRES: tuple[Wire, ...] = (chat_completions, responses, anthropic, ollama)


def mount(router: respx.Router, model: Model) -> None:
    for wire in _WIRES:
        serve = functools.partial(_chat, model, wire)
        router.post(path__regex=f"^{wire.PATH}$").mock(side_effect=serve)
    embeddings = r"^((/v1|/api)?/embeddings|/api/embed)$"
    router.post(path__regex=embeddings).mock(side_effect=functools.partial(_embed, model))
    listed = {"id": chat_completions.MODEL, "object": "model", "created": 0, "owned_by": "script"}
    router.get(path__regex=r"^(/v1)?/models$").respond(json={"object": "list", "data": [listed]})
    for path, listing in ollama.LISTINGS.items():
        router.route(path=path).respond(json=listing)


def _chat(model: Model, wire: Wire, request: httpx.Request) -> httpx.Response:
    asked = _parse(request)
    try:
        body = wire.asked(asked.body)
    except (AttributeError, TypeError):
        return wire.error(Failure("a field of the request has the wrong type"))
    if body is not asked.body:
        asked = replace(asked, body=body, raw=json.dumps(body, ensure_ascii=False))
    return _sent(model.answer(asked), lambda each: wire.answer(_forced(each, asked), asked), wire)


def _forced(reply: Reply, request: ChatRequest) -> Reply:
    """A client that forces one tool wants the answer as that tool's arguments."""
    if (tool := forced_tool(request)) and not reply.tool_calls:
        with contextlib.suppress(ValueError):
            call = ToolCall(str(tool.get("name")), json.loads(reply.content or ""))
            return replace(reply, content=None, tool_calls=(call,))
    return reply


def _embed(model: Model, request: httpx.Request) -> httpx.Response:
    asked = _parse(request)
    if asked.path == "/api/embeddings":
        asked.body["input"] = asked.body.get("prompt")

    def render(reply: Reply) -> httpx.Response:
        answer: dict[str, Any] = {"model": asked.body.get("model")}
        if asked.path == "/api/embeddings":
            return httpx.Response(200, json={"embedding": reply.data[0]})
        if asked.path == "/api/embed":
            return httpx.Response(200, json=answer | {"embeddings": reply.data})
        rows = [
            {"object": "embedding", "index": index, "embedding": vector}
            for index, vector in enumerate(reply.data)
        ]
        usage = {"prompt_tokens": asked.tokens, "total_tokens": asked.tokens}
        return httpx.Response(200, json=answer | {"object": "list", "data": rows, "usage": usage})

    return _sent(model.embed(asked), render, ollama if "/api/" in asked.path else chat_completions)


def _sent(
    outcome: Reply | Failure, render: Callable[[Reply], httpx.Response], wire: Wire
) -> httpx.Response:
    if isinstance(outcome, Failure):
        response, breaking = wire.error(outcome), "dropped" * outcome.dropped
    else:
        response, breaking = render(outcome), "cut-midway" * outcome.cut_midway
    if breaking:
        response.headers[chat_completions.BREAK_HEADER] = breaking
    return response


def _parse(request: httpx.Request) -> ChatRequest:
    raw = request.content.decode(errors="replace")
    try:
        body = json.loads(raw)
    except ValueError:
        body = {}
    body = body if isinstance(body, dict) else {}
    return ChatRequest(body, raw, request.url.path, dict(request.headers))
