"""What sets one provider apart: what it refuses, how it words that, and what it does instead."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from mirofish_contracts.core.script import ERROR_WORD
from mirofish_contracts.llm.reply import Failure, Reply
from mirofish_contracts.llm.wire.chat_request import ChatRequest, tokens_in

Rule = Callable[[dict[str, Any]], Failure | None]
"""Given the body of a chat completion request."""
Overflow = Callable[[int, int, int], Failure | None]
"""Given the window, the prompt's tokens, and those that are reserved for the reply."""

_OUR_KEYS = "sk-scripted-"
_NO_SUCH_MODEL = Failure("The model `{}` does not exist.", 404, code="model_not_found")
THOUGHT = "<think>\nFirst, the shape: {a, b}.\n</think>\n"


def too_long(window: int, prompt: int, reserved: int) -> Failure | None:
    """In the words that OpenAI and vLLM share. Clients read the numbers out of them."""
    if prompt + reserved <= window:
        return None
    asked = (
        f"you requested {prompt + reserved} tokens ({prompt} in the messages, {reserved} in the "
        "completion). Please reduce the length of the messages or completion"
        if reserved
        else f"your messages resulted in {prompt} tokens. Please reduce the length of the messages"
    )
    message = f"This model's maximum context length is {window} tokens. However, {asked}."
    return Failure(
        f"{message} ({ERROR_WORD})", code="context_length_exceeded", parameter="messages"
    )


@dataclass(frozen=True)
class Preset:
    name: str
    model: str = ""
    """What its users call the model."""
    address: str = ""
    """What their base URL holds, by which a stack may tell the provider."""
    window: int | None = None
    overflow: Overflow | None = too_long
    """Without one, a long prompt is cut and answered."""
    rules: tuple[Rule, ...] = ()
    embedding_rules: tuple[Rule, ...] = ()
    lets_pass: tuple[str, ...] = ()
    """The names of the common rules that it does not enforce."""
    other_models: str = ".*"
    """A pattern of the names that it serves too."""
    unknown_model: Failure = _NO_SUCH_MODEL
    checks_key: bool = False
    thinking: int = 0
    """Tokens that its model spends in a think block before each answer."""

    def refusal(self, chat: ChatRequest, given: Collection[str] | None) -> Failure | None:
        """`given` are the names and keys that the stack was told, if the suite told it."""
        if not chat.path.endswith("/chat/completions"):
            return None
        key = chat.headers.get("authorization", "").removeprefix("Bearer ")
        model = str(chat.body.get("model"))
        if given is not None:
            if self.checks_key and key not in given and not key.startswith(_OUR_KEYS):
                return Failure("Incorrect API key provided.", 401, code="invalid_api_key")
            if model not in (self.model, *given) and not re.fullmatch(self.other_models, model):
                return replace(self.unknown_model, message=self.unknown_model.message.format(model))
        return first_broken(self.rules, chat.body)

    def written(self, reply: Reply, chat: ChatRequest) -> Reply:
        """The reply as its model writes it, within the request's cap."""
        if not (self.model and reply.content):
            return reply
        thinks = bool(self.thinking) and not _switches_thinking_off(chat.body)
        needed, room = tokens_in(reply.content), chat.reserved - self.thinking * thinks
        content = THOUGHT * thinks + reply.content
        if not chat.reserved or needed <= room:
            return replace(reply, content=content)
        kept = len(reply.content) * max(room, 0) // max(needed, 1)
        content = THOUGHT * thinks + reply.content[:kept] if kept else THOUGHT[:20] * thinks
        return Reply(content, finish_reason="length")


LENIENT = Preset("lenient")
"""For the scenarios that are about something else."""


def first_broken(rules: tuple[Rule, ...], body: dict[str, Any]) -> Failure | None:
    return next(filter(None, (rule(body) for rule in rules)), None)


def within(parameter: str, lowest: float, highest: float) -> Rule:
    def rule(body: dict[str, Any]) -> Failure | None:
        value = body.get(parameter)
        if value is None or (type(value) in (int, float) and lowest <= value <= highest):
            return None
        message = f"Invalid '{parameter}': expected a number from {lowest} to {highest}."
        return Failure(message, code="invalid_value", parameter=parameter)

    return rule


def chosen_tool_is_offered(body: dict[str, Any]) -> Failure | None:
    choice, offered = body.get("tool_choice"), ChatRequest(body, "").tools
    function = choice.get("function") if isinstance(choice, dict) else None
    missing = isinstance(function, dict) and function.get("name") not in offered
    if missing or (choice not in (None, "none") and not offered):
        message = "Invalid value for 'tool_choice': it needs a tool that 'tools' does not specify."
        return Failure(message, parameter="tool_choice")
    return None


def wants_json_object(body: dict[str, Any]) -> bool:
    wanted = body.get("response_format")
    return isinstance(wanted, dict) and wanted.get("type") == "json_object"


def _switches_thinking_off(body: dict[str, Any]) -> bool:
    template = body.get("chat_template_kwargs")
    options = body | (template if isinstance(template, dict) else {})
    return options.get("enable_thinking") is False or options.get("reasoning_effort") == "none"
