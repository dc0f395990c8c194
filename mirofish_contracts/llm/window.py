"""Cuts a request that is longer than the model's window, as Ollama does."""

import json
from typing import Any

from mirofish_contracts.core.history import Call
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.script import CUT_TO_WINDOW, MARKER
from mirofish_contracts.llm.wire.chat_request import ChatRequest, text_of, tokens_in

# A chat template's own tokens around each message.
_FRAME = 5
# Ollama's `num_keep`. These tokens are the template's, so none of the text's start is kept.
_KEPT_AT_START = 4


def cut_to_window(chat: ChatRequest, window: int, call: Call, marker: str) -> int:
    """Records what Ollama would leave out, and returns how many tokens its model would read.

    It drops the oldest messages, but no system message and not the last. Of a prompt that still
    fills the window it keeps the first few tokens and the end, about half the window in all.
    """
    # Only Ollama's own routes take `num_ctx`.
    asked = mapping(chat.body.get("options")).get("num_ctx") if chat.protocol == "ollama" else None
    window = asked if asked and isinstance(asked, int) else window
    tools = tokens_in(json.dumps(chat.body["tools"])) if chat.tools else 0
    sizes = [tokens_in(_text(each)) + _FRAME for each in chat.messages]
    whole = read = tools + sum(sizes)
    kept, lost = [], []
    for message, size in zip(chat.messages, sizes, strict=True):
        if read > window and message.get("role") != "system" and message is not chat.messages[-1]:
            read -= size
            lost.append(_text(message))
        else:
            kept.append(_text(message))
    if read >= window:
        text, limit = "\n".join(kept), window - max((window - _KEPT_AT_START) // 2, 1)
        lost.insert(0, text[: len(text) * (read - limit) // read])
        read = limit
    if read < whole:
        call.fault, call.unseen = CUT_TO_WINDOW, whole - read
        call.unseen_text = shorten("\n".join(lost).replace(marker, MARKER), 160)
    return read


def _text(message: dict[str, Any]) -> str:
    calls = message.get("tool_calls")
    return text_of(message.get("content")) + (json.dumps(calls) if calls else "")
