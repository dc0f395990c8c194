"""Ollama's own routes, beside those on which it follows OpenAI."""

import datetime
import json
from typing import Any

import httpx

from mirofish_contracts.core.json_values import rows
from mirofish_contracts.llm.reply import Failure, Reply
from mirofish_contracts.llm.wire import common
from mirofish_contracts.llm.wire.chat_completions import MODEL
from mirofish_contracts.llm.wire.chat_request import ChatRequest

PATH = r"/api/(chat|generate)"
_NO_CAP = (-1, -2)
_DETAILS = {"format": "gguf", "family": "scripted"}
_MODELS = {"models": [{"name": MODEL, "model": MODEL, "size": 0, "details": _DETAILS}]}
LISTINGS: dict[str, Any] = {
    "/api/tags": _MODELS,
    "/api/ps": _MODELS,
    "/api/version": {"version": "0.24.0"},
    "/api/show": {"details": _DETAILS, "model_info": {}, "capabilities": ["completion", "tools"]},
}


def as_chat(body: dict[str, Any]) -> dict[str, Any]:
    turns = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    turns += [{"role": "user", "content": body["prompt"]}] if body.get("prompt") else []
    wanted, options = body.get("format"), body.get("options") or {}
    # Unlike OpenAI's json_object, this mode demands no word in the prompt.
    mode = {"type": wanted} if wanted else None
    cap = options.get("num_predict")
    return common.without_none(
        model=body.get("model"),
        messages=turns + _paired(rows(body.get("messages"))),
        tools=body.get("tools"),
        response_format=common.schema_format(wanted) if isinstance(wanted, dict) else mode,
        max_tokens=None if cap in _NO_CAP else cap,
        options=options,
        stream=body.get("stream", True),
        **common.sampling(options),
    )


def _paired(turns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Gives each tool result a call of its own: Ollama has no call ids, and accepts any order."""
    messages: list[dict[str, Any]] = []
    for number, turn in enumerate(turns):
        if turn.get("role") == "tool":
            call = common.function_call(f"call_{number}", turn.get("tool_name"), "{}")
            messages.append({"role": "function-call", "tool_calls": [call]})
            turn = turn | {"tool_call_id": call["id"]}
        messages.append({"made" if key == "tool_calls" else key: turn[key] for key in turn})
    return messages


def error(failure: Failure) -> httpx.Response:
    return httpx.Response(failure.status, json={"error": failure.message}, headers=failure.headers)


def response_of(reply: Reply, request: ChatRequest) -> httpx.Response:
    def line(text: str, *, done: bool, **more: Any) -> dict[str, Any]:
        now = datetime.datetime.now(datetime.UTC).isoformat()
        head = {"model": request.body["model"], "created_at": now, "done": done}
        if request.path.endswith("generate"):
            return head | {"response": text, **more}
        return head | {"message": {"role": "assistant", "content": text, **more}}

    calls = [{"function": {"name": c.name, "arguments": c.arguments}} for c in reply.tool_calls]
    more = common.without_none(thinking=reply.reasoning, tool_calls=calls or None)
    read, written = common.token_counts(reply, request)
    ending = {"done_reason": reply.finish_reason, "prompt_eval_count": read, "eval_count": written}
    text = "" if reply.no_message else reply.content or ""
    if not request.body.get("stream"):
        return httpx.Response(200, json=line(text, done=True, **more) | ending)
    lines = [line("", done=False, **more)] if more else []
    lines += [line(piece, done=False) for piece in common.pieces(text)]
    lines.append(line("", done=True) | ending)
    content = "".join(f"{json.dumps(each)}\n" for each in lines)
    return httpx.Response(200, text=content, headers={"content-type": "application/x-ndjson"})
