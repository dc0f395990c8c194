"""Presets: what real providers refuse, and in which words. docs/providers.md has the sources."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.messages import suggestion
from mirofish_contracts.core.script import ERROR_WORD
from mirofish_contracts.llm.reply import Failure, Reply
from mirofish_contracts.llm.wire.chat_request import ChatRequest, tokens_in, wants_json_object

Json = dict[str, Any]
Rule = Callable[[Json], Failure | None]
"""Given a request's body, returns the error if the request breaks the rule."""

API_KEY = "sk-scripted-0c5e7a1b9d3f4e62"
THOUGHT = "<think>\nFirst, the shape: {a, b}.\n</think>\n"
_NO_SUCH_MODEL = Failure("The model `{}` does not exist.", 404, code="model_not_found")
_OPENAI_PARAMETERS = frozenset(
    """audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens
    max_tokens messages metadata modalities model moderation n parallel_tool_calls prediction
    presence_penalty prompt_cache_key prompt_cache_options prompt_cache_retention reasoning_effort
    response_format safety_identifier seed service_tier stop store stream stream_options
    temperature tool_choice tools top_logprobs top_p user verbosity web_search_options""".split()  # noqa: SIM905
)


def _openai_overflow(window: int, prompt: int, reserved: int) -> Failure:
    # vLLM uses the same words. Clients read the numbers out of them.
    asked = (
        f"you requested {prompt + reserved} tokens ({prompt} in the messages, {reserved} in the "
        "completion). Please reduce the length of the messages or completion"
        if reserved
        else f"your messages resulted in {prompt} tokens. Please reduce the length of the messages"
    )
    text = f"This model's maximum context length is {window} tokens. However, {asked}."
    return Failure(f"{text} ({ERROR_WORD})", code="context_length_exceeded", parameter="messages")


def _openrouter_overflow(window: int, prompt: int, reserved: int) -> Failure:
    output = f", {reserved} in the output" if reserved else ""
    message = (
        f"This endpoint's maximum context length is {window} tokens. However, you requested about "
        f"{prompt + reserved} tokens ({prompt} of text input{output}). Please reduce the length "
        f"of either one. ({ERROR_WORD})"
    )
    return Failure(message, body={"error": {"message": message, "code": 400}})


def _lm_studio_overflow(window: int, prompt: int, reserved: int) -> Failure | None:
    message = (
        f"Trying to keep the first {prompt} tokens when context the overflows. However, the model "
        f"is loaded with context length of only {window} tokens, which is not enough. "
        f"({ERROR_WORD})"
    )
    return Failure(message, body={"error": message}) if prompt > window else None


@dataclass(frozen=True)
class Preset:
    name: str
    model: str = ""
    address: str = ""
    """The host in its users' base URL, by which a stack may tell the provider."""
    window: int | None = None
    rules: tuple[Rule, ...] = ()
    embedding_rules: tuple[Rule, ...] = ()
    overflow: Callable[[int, int, int], Failure | None] | None = _openai_overflow
    """The error when the prompt and the reply's cap exceed the window. None cuts the prompt."""
    unenforced: tuple[str, ...] = ()
    """The names of the common rules that it does not enforce."""
    other_models: str = ".*"
    """A pattern of the other model names that it serves."""
    unknown_model: Failure = _NO_SUCH_MODEL
    checks_key: bool = False
    thinking: int = 0
    """The tokens that its model spends in a think block before each answer."""

    def refusal(self, chat: ChatRequest, given: Collection[str] | None) -> Failure | None:
        """Returns its error for a request. `given` are the stack's model names and keys."""
        if not chat.path.endswith("/chat/completions"):
            return None
        key = chat.headers.get("authorization", "").removeprefix("Bearer ")
        model = str(chat.body.get("model"))
        if given is not None:
            if self.checks_key and key not in given and not key.startswith("sk-scripted-"):
                return Failure("Incorrect API key provided.", 401, code="invalid_api_key")
            if model not in (self.model, *given) and not re.fullmatch(self.other_models, model):
                return replace(self.unknown_model, message=self.unknown_model.message.format(model))
        return first_broken(self.rules, chat.body)

    def written(self, reply: Reply, chat: ChatRequest) -> Reply:
        """Returns the reply as its model writes it: after any thinking, and within the cap."""
        if not (self.model and reply.content):
            return reply
        options = chat.body | mapping(chat.body.get("chat_template_kwargs"))
        off = options.get("enable_thinking") is False or options.get("reasoning_effort") == "none"
        thought, spent = (THOUGHT, self.thinking) if self.thinking and not off else ("", 0)
        needed, room = tokens_in(reply.content), chat.reserved - spent
        if not chat.reserved or needed <= room:
            return replace(reply, content=thought + reply.content)
        kept = reply.content[: len(reply.content) * max(room, 0) // max(needed, 1)]
        return Reply(thought + kept if kept else thought[:20], finish_reason="length")


def first_broken(rules: tuple[Rule, ...], body: Json) -> Failure | None:
    return next(filter(None, (rule(body) for rule in rules)), None)


def _within(parameter: str, lowest: float, highest: float) -> Rule:
    def rule(body: Json) -> Failure | None:
        value = body.get(parameter)
        if value is None or (type(value) in (int, float) and lowest <= value <= highest):
            return None
        message = f"Invalid '{parameter}': expected a number from {lowest} to {highest}."
        return Failure(message, code="invalid_value", parameter=parameter)

    return rule


def _offered_tool(body: Json) -> Failure | None:
    choice, offered = body.get("tool_choice"), ChatRequest(body, "").tools
    function = mapping(choice).get("function")
    missing = isinstance(function, dict) and function.get("name") not in offered
    if missing or (choice not in (None, "none") and not offered):
        message = "Invalid value for 'tool_choice': it needs a tool that 'tools' does not specify."
        return Failure(message, parameter="tool_choice")
    return None


def _known_parameters(body: Json) -> Failure | None:
    unknown = ", ".join(sorted(body.keys() - _OPENAI_PARAMETERS))
    return Failure(f"Unrecognized request argument supplied: {unknown}") if unknown else None


def _no_empty_input(body: Json) -> Failure | None:
    if isinstance(body["input"], list) and "" in body["input"]:
        return Failure("'$.input' is invalid: it cannot hold an empty string.", parameter="input")
    return None


def _reasoning_parameters(body: Json) -> Failure | None:
    if body.get("max_tokens") is not None:
        message = (
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead."
        )
        return Failure(message, code="unsupported_parameter", parameter="max_tokens")
    fixed = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
    for name, default in fixed.items():
        if body.get(name) not in (None, default):
            message = (
                f"Unsupported value: '{name}' does not support {body[name]} with this model. "
                f"Only the default ({default}) value is supported."
            )
            return Failure(message, code="unsupported_value", parameter=name)
    return None


def _no_json_mode(body: Json) -> Failure | None:
    text = "'response_format' of type 'json_object' is not supported with this model."
    failure = Failure(f"Invalid parameter: {text}", parameter="response_format")
    return failure if wants_json_object(body) else None


def schema_or_text(body: Json) -> Failure | None:
    # LM Studio's error is a string, where others have an object.
    message = f"'response_format.type' must be 'json_schema' or 'text' ({ERROR_WORD})"
    return Failure(message, body={"error": message}) if wants_json_object(body) else None


def _no_null_content(body: Json) -> Failure | None:
    has_null = any(m.get("content") is None and not m.get("tool_calls") for m in body["messages"])
    return Failure("invalid message content type: <nil>") if has_null else None


_TOP_P = _within("top_p", 0, 1)
_PENALTIES = (_within("frequency_penalty", -2, 2), _within("presence_penalty", -2, 2))
_SAMPLING = (_within("temperature", 0, 2), _TOP_P, *_PENALTIES)
_OPENAI_RULES = (_known_parameters, *_SAMPLING, _offered_tool)
_VLLM_RANGES = (_within("temperature", 0, math.inf), _TOP_P, _within("max_tokens", 1, math.inf))
# A server with a chat template takes the messages as they come.
_TEMPLATED = ("json-unasked", "tool-order")

LENIENT = Preset("lenient")
"""For the scenarios that name no preset."""
_OPENAI = Preset(
    "openai",
    model="gpt-4o-mini",
    address="api.openai.com",
    window=128_000,
    rules=(*_OPENAI_RULES, _within("max_tokens", 1, 16_384)),
    embedding_rules=(_no_empty_input,),
    other_models=r"(gpt-|o\d).*",
    checks_key=True,
)
_VLLM = Preset(
    "vllm",
    model="Qwen/Qwen2.5-32B-Instruct",
    address="vllm:8000",
    window=32_768,
    rules=(*_VLLM_RANGES, _offered_tool),
    unenforced=_TEMPLATED,
    other_models="",
    unknown_model=replace(_NO_SUCH_MODEL, type="NotFoundError", code=None),
)
_ROWS = (
    _OPENAI,
    replace(
        _OPENAI,
        name="openai-reasoning",
        model="gpt-5-mini",
        window=400_000,
        rules=(*_OPENAI_RULES, _reasoning_parameters),
    ),
    replace(
        _OPENAI,
        name="no-json-mode",
        model="chat-model",
        address="",
        rules=(*_SAMPLING, _no_json_mode),
    ),
    Preset(
        "openrouter",
        model="deepseek/deepseek-chat",
        address="openrouter.ai",
        window=163_840,
        rules=_SAMPLING,
        overflow=_openrouter_overflow,
        other_models=r".+/.+|(gpt-|o\d).*",
        unknown_model=Failure("{} is not a valid model ID"),
        checks_key=True,
    ),
    Preset(
        "ollama",
        model="qwen2.5:32b",
        address="ollama:11434",
        window=4096,
        rules=(_within("temperature", -math.inf, math.inf), _no_null_content),
        overflow=None,
        unenforced=_TEMPLATED,
        other_models="",
        unknown_model=Failure("model '{}' not found", 404, "not_found_error"),
    ),
    Preset(
        "lm-studio",
        model="qwen2.5-14b-instruct",
        address="lmstudio:1234",
        window=32_768,
        rules=(schema_or_text,),
        overflow=_lm_studio_overflow,
        unenforced=_TEMPLATED,
    ),
    _VLLM,
    replace(_VLLM, name="thinking", model="Qwen/Qwen3-32B", thinking=1000),
)
PRESETS = {preset.name: preset for preset in _ROWS}


def named(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"There is no provider preset {name!r}. {suggestion(name, PRESETS)}")
    return PRESETS[name]


def claimed(names: tuple[str, ...] | None) -> list[Preset]:
    """Returns the presets that the setting `providers` names, or all if it is not set."""
    try:
        return [named(name) for name in dict.fromkeys(PRESETS if names is None else names)]
    except InputError as error:
        raise InputError(f"The setting 'providers' is wrong. {error}") from None
