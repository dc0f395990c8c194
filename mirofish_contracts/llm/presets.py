"""Presets: what real providers refuse, and in which words. docs/providers.md has the sources."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.messages import suggestion
from mirofish_contracts.core.script import REASONING_WORD
from mirofish_contracts.llm import dialects, rules
from mirofish_contracts.llm.reply import Failure, Reply
from mirofish_contracts.llm.rules import Rule, accepts, first_broken, reply_cap, within
from mirofish_contracts.llm.wire.chat_request import ChatRequest, tokens_in

API_KEY = "sk-scripted-0c5e7a1b9d3f4e62"
REASONING = f"First, the shape: {{a, b}}. Then I weigh it, {REASONING_WORD}."
THOUGHT = f"<think>\n{REASONING}\n</think>\n"
_NO_SUCH_MODEL = Failure("The model `{}` does not exist.", 404, code="model_not_found")


@dataclass(frozen=True)
class Preset:
    name: str
    model: str = ""
    address: str = ""
    """The host in its users' base URL, by which a stack may tell the provider."""
    window: int | None = None
    rules: tuple[Rule, ...] = ()
    embedding_rules: tuple[Rule, ...] = ()
    overflow: Callable[[int, int, int], Failure | None] | None = dialects.openai_overflow
    """The error when the prompt and the reply's cap exceed the window. None cuts the prompt."""
    dialect: Callable[[Failure], Failure] = lambda failure: failure
    """Gives a refusal its own shape."""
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
        key, model = chat.key, str(chat.body.get("model"))
        if given is not None:
            # Ollama's own protocol has no key.
            needs_key = self.checks_key and chat.protocol != "ollama"
            if needs_key and key not in given and not key.startswith("sk-scripted-"):
                return Failure("Incorrect API key provided.", 401, code="invalid_api_key")
            if model not in (self.model, *given) and not re.fullmatch(self.other_models, model):
                return replace(self.unknown_model, message=self.unknown_model.message.format(model))
        return first_broken(self.rules, chat)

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


_TOP_P = within("top_p", 0, 1)
_PENALTIES = (within("frequency_penalty", -2, 2), within("presence_penalty", -2, 2))
_SAMPLING = (within("temperature", 0, 2), _TOP_P, *_PENALTIES)
_OPENAI_RULES = (
    rules.known_parameters,
    *_SAMPLING,
    rules.fewest_output_tokens,
    rules.offered_tool,
    rules.strict_schemas,
)
_VLLM_RANGES = (within("temperature", 0, math.inf), _TOP_P, *reply_cap(math.inf))
_DASHSCOPE_RANGES = (
    accepts("temperature", lambda value: 0 <= value < 2, "Temperature should be in [0.0, 2.0)"),
    accepts("top_p", lambda value: 0 < value <= 1, "Range of top_p should be (0.0, 1.0]"),
    within("max_tokens", 1, 32_768, "Range of max_tokens should be [1, 32768]"),
    within("presence_penalty", -2, 2, "Presence_penalty should be in [-2.0, 2.0]"),
    within("n", 1, 4, "Range of n should be [1, 4]"),
)
# A server with a chat template takes the messages as they come.
_TEMPLATED = ("json-unasked", "tool-order")

LENIENT = Preset("lenient")
"""For the scenarios that name no preset."""
_OPENAI = Preset(
    "openai",
    model="gpt-4o-mini",
    address="api.openai.com",
    window=128_000,
    rules=(*_OPENAI_RULES, *reply_cap(16_384)),
    embedding_rules=(rules.no_empty_input,),
    other_models=r"(gpt-|o\d).*",
    checks_key=True,
)
_VLLM = Preset(
    "vllm",
    model="Qwen/Qwen2.5-32B-Instruct",
    address="vllm:8000",
    window=32_768,
    rules=(*_VLLM_RANGES, rules.offered_tool),
    overflow=dialects.vllm_overflow,
    dialect=dialects.as_vllm,
    unenforced=_TEMPLATED,
    other_models="",
)
# Ollama chooses its window by the video memory: this one from 23 GiB, which a 32B model needs.
_OLLAMA = Preset(
    "ollama",
    model="qwen2.5:32b",
    address="ollama:11434",
    window=32_768,
    rules=(within("temperature", -math.inf, math.inf), rules.no_null_content),
    overflow=None,
    unenforced=_TEMPLATED,
    other_models="",
    unknown_model=Failure("model '{}' not found", 404, "not_found_error"),
)
_ROWS = (
    _OPENAI,
    replace(
        _OPENAI,
        name="openai-reasoning",
        model="gpt-5-mini",
        window=272_000,
        rules=(*_OPENAI_RULES, rules.reasoning_parameters, *reply_cap(128_000)),
        overflow=dialects.reasoning_overflow,
    ),
    replace(
        _OPENAI,
        name="no-json-mode",
        model="chat-model",
        address="",
        rules=(*_SAMPLING, rules.no_json_mode),
    ),
    Preset(
        "openrouter",
        model="deepseek/deepseek-chat",
        address="openrouter.ai",
        window=163_840,
        rules=_SAMPLING,
        overflow=dialects.openrouter_overflow,
        other_models=r".+/.+|(gpt-|o\d).*",
        unknown_model=Failure("{} is not a valid model ID"),
        checks_key=True,
    ),
    Preset(
        "dashscope",
        model="qwen-plus",
        address="dashscope.aliyuncs.com",
        window=997_952,
        rules=_DASHSCOPE_RANGES,
        embedding_rules=(rules.batches_of_ten,),
        overflow=dialects.dashscope_overflow,
        dialect=dialects.as_dashscope,
        other_models=r"(qwen|qwq|deepseek|kimi|glm).*",
        checks_key=True,
    ),
    _OLLAMA,
    replace(_OLLAMA, name="ollama-small", model="qwen2.5:7b", window=4096),
    Preset(
        "lm-studio",
        model="qwen2.5-14b-instruct",
        address="lmstudio:1234",
        window=32_768,
        rules=(rules.schema_or_text,),
        overflow=dialects.lm_studio_overflow,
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
