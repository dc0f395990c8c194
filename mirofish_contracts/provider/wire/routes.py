"""The routes on which a model is called."""

import json
from typing import Any, Protocol

import httpx
import respx

from mirofish_contracts.provider.reply import Failure, Reply
from mirofish_contracts.provider.wire import envelopes
from mirofish_contracts.provider.wire.chat_request import ChatRequest


class Model(Protocol):
    def answer(self, chat: ChatRequest) -> Reply | Failure: ...

    def embed(self, asked: ChatRequest) -> Reply | Failure: ...


def mount(router: respx.Router, model: Model) -> None:
    def chat(request: httpx.Request) -> httpx.Response:
        asked = _parse(request)
        return envelopes.sent(model.answer(asked), lambda each: envelopes.completion(each, asked))

    def embed(request: httpx.Request) -> httpx.Response:
        asked = _parse(request)

        def render(reply: Reply) -> httpx.Response:
            answer: dict[str, Any] = {"model": asked.body.get("model")}
            if asked.path == "/api/embed":
                return httpx.Response(200, json=answer | {"embeddings": reply.data})
            rows = [
                {"object": "embedding", "index": index, "embedding": vector}
                for index, vector in enumerate(reply.data)
            ]
            usage = {"prompt_tokens": asked.tokens, "total_tokens": asked.tokens}
            return httpx.Response(
                200, json=answer | {"object": "list", "data": rows, "usage": usage}
            )

        return envelopes.sent(model.embed(asked), render)

    router.post(path__regex=r"^(/v1)?/chat/completions$").mock(side_effect=chat)
    router.post(path__regex=r"^((/v1)?/embeddings|/api/embed)$").mock(side_effect=embed)
    listed = {"id": envelopes.MODEL, "object": "model", "created": 0, "owned_by": "script"}
    router.get(path__regex=r"^(/v1)?/models$").respond(json={"object": "list", "data": [listed]})


def _parse(request: httpx.Request) -> ChatRequest:
    raw = request.content.decode(errors="replace")
    try:
        body = json.loads(raw)
    except ValueError:
        body = {}
    body = body if isinstance(body, dict) else {}
    return ChatRequest(body, raw, request.url.path, dict(request.headers))
