"""OpenAI's models, and OpenRouter."""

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

PARAMETERS = frozenset(
    """audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens
    max_tokens messages metadata modalities model moderation n parallel_tool_calls prediction
    presence_penalty prompt_cache_key prompt_cache_options prompt_cache_retention reasoning_effort
    response_format safety_identifier seed service_tier stop store stream stream_options
    temperature tool_choice tools top_logprobs top_p user verbosity web_search_options""".split()  # noqa: SIM905
)
_SAMPLING = (
    within("temperature", 0, 2),
    within("top_p", 0, 1),
    within("frequency_penalty", -2, 2),
    within("presence_penalty", -2, 2),
)
_FIXED_FOR_REASONING = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}


def _known_parameters(body: dict[str, Any]) -> Failure | None:
    unknown = ", ".join(sorted(body.keys() - PARAMETERS))
    return Failure(f"Unrecognized request argument supplied: {unknown}") if unknown else None


def _no_empty_input(body: dict[str, Any]) -> Failure | None:
    texts = body.get("input")
    if isinstance(texts, list) and "" in texts:
        return Failure("'$.input' is invalid: it cannot hold an empty string.", parameter="input")
    return None


def _no_max_tokens(body: dict[str, Any]) -> Failure | None:
    if body.get("max_tokens") is None:
        return None
    message = (
        "Unsupported parameter: 'max_tokens' is not supported with this model. "
        "Use 'max_completion_tokens' instead."
    )
    return Failure(message, code="unsupported_parameter", parameter="max_tokens")


def _default_sampling(body: dict[str, Any]) -> Failure | None:
    for name, default in _FIXED_FOR_REASONING.items():
        if body.get(name) not in (None, default):
            message = (
                f"Unsupported value: '{name}' does not support {body[name]} with this model. "
                f"Only the default ({default}) value is supported."
            )
            return Failure(message, code="unsupported_value", parameter=name)
    return None


def _no_json_mode(body: dict[str, Any]) -> Failure | None:
    message = (
        "Invalid parameter: 'response_format' of type 'json_object' is not supported with this "
        "model."
    )
    return Failure(message, parameter="response_format") if wants_json_object(body) else None


def _routed_overflow(window: int, prompt: int, reserved: int) -> Failure | None:
    if prompt + reserved <= window:
        return None
    output = f", {reserved} in the output" if reserved else ""
    message = (
        f"This endpoint's maximum context length is {window} tokens. However, you requested about "
        f"{prompt + reserved} tokens ({prompt} of text input{output}). Please reduce the length "
        f"of either one. ({ERROR_WORD})"
    )
    return Failure(message, body={"error": {"message": message, "code": 400}})


_OPENAI_RULES = (_known_parameters, *_SAMPLING, chosen_tool_is_offered)
OPENAI = Preset(
    "openai",
    model="gpt-4o-mini",
    address="api.openai.com",
    window=128_000,
    rules=(*_OPENAI_RULES, within("max_tokens", 1, 16_384)),
    embedding_rules=(_no_empty_input,),
    other_models=r"(gpt-|o\d).*",
    checks_key=True,
)
REASONING = replace(
    OPENAI,
    name="openai-reasoning",
    model="gpt-5-mini",
    window=400_000,
    rules=(*_OPENAI_RULES, _no_max_tokens, _default_sampling),
)
NO_JSON_MODE = replace(
    OPENAI, name="no-json-mode", model="chat-model", address="", rules=(*_SAMPLING, _no_json_mode)
)
OPENROUTER = Preset(
    "openrouter",
    model="deepseek/deepseek-chat",
    address="openrouter.ai",
    window=163_840,
    overflow=_routed_overflow,
    rules=_SAMPLING,
    other_models=r".+/.+|(gpt-|o\d).*",
    unknown_model=Failure("{} is not a valid model ID"),
    checks_key=True,
)
