"""The servers that users run themselves."""

import math
from dataclasses import replace
from typing import Any

from mirofish_contracts.core.script import ERROR_WORD
from mirofish_contracts.llm.presets.preset import (
    Preset,
    chosen_tool_is_offered,
    wants_json_object,
    within,
)
from mirofish_contracts.llm.reply import Failure

# OpenAI checks these itself. A server with a chat template takes the messages as they come.
_TEMPLATED = ("json-unasked", "tool-order")


def _bare(message: str) -> Failure:
    """LM Studio's error is a string, where others have an object."""
    return Failure(message, body={"error": message})


def schema_or_text(body: dict[str, Any]) -> Failure | None:
    message = f"'response_format.type' must be 'json_schema' or 'text' ({ERROR_WORD})"
    return _bare(message) if wants_json_object(body) else None


def _not_loaded_for(window: int, prompt: int, reserved: int) -> Failure | None:
    if prompt <= window:
        return None
    return _bare(
        f"Trying to keep the first {prompt} tokens when context the overflows. However, the model "
        f"is loaded with context length of only {window} tokens, which is not enough. "
        f"({ERROR_WORD})"
    )


def _content_is_given(body: dict[str, Any]) -> Failure | None:
    hollow = any(m.get("content") is None and not m.get("tool_calls") for m in body["messages"])
    return Failure("invalid message content type: <nil>") if hollow else None


OLLAMA = Preset(
    "ollama",
    model="qwen2.5:32b",
    address="ollama:11434",
    window=4096,
    overflow=None,
    rules=(within("temperature", -math.inf, math.inf), _content_is_given),
    lets_pass=_TEMPLATED,
    other_models="",
    unknown_model=Failure("model '{}' not found", 404, "not_found_error"),
)
LM_STUDIO = Preset(
    "lm-studio",
    model="qwen2.5-14b-instruct",
    address="lmstudio:1234",
    window=32_768,
    overflow=_not_loaded_for,
    rules=(schema_or_text,),
    lets_pass=_TEMPLATED,
)
VLLM = Preset(
    "vllm",
    model="Qwen/Qwen2.5-32B-Instruct",
    address="vllm:8000",
    window=32_768,
    rules=(
        within("temperature", 0, math.inf),
        within("top_p", 0, 1),
        within("max_tokens", 1, math.inf),
        chosen_tool_is_offered,
    ),
    lets_pass=_TEMPLATED,
    other_models="",
    unknown_model=Failure("The model `{}` does not exist.", 404, "NotFoundError"),
)
THINKING = replace(VLLM, name="thinking", model="Qwen/Qwen3-32B", thinking=1000)
