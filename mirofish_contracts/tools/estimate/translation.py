"""Turns a stack's request, in any protocol, into the chat completion that the user's model gets."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.llm.wire.chat_request import ChatRequest, text_of
from mirofish_contracts.llm.wire.common import function_call, schema_format, without_none

Body = dict[str, Any]

# The relay names the model, and asks for the whole reply at once.
_RELAYS_OWN = ("model", "stream", "stream_options")
_TEXT_PARTS = ("text", "input_text", "output_text")
# The largest thinking budget, in tokens, that each effort stands for.
_EFFORTS = {"low": 2048, "medium": 8192}


@dataclass
class Translation:
    body: Body = field(default_factory=dict)
    lost: set[str] = field(default_factory=set)
    """The stack's parameters that the model does not get as they were meant."""

    def take(self, given: Body, *same: str, **renamed: str) -> None:
        """Moves parameters from `given` into the body."""
        for name, new_name in ({each: each for each in same} | renamed).items():
            if (value := given.pop(name, None)) is not None:
                self.body[new_name] = value

    def lose(self, given: Body, prefix: str = "") -> None:
        """Records whatever is still set in `given`."""
        self.lost |= {prefix + name for name in given if given[name] not in (None, "", [], {})}


def translate(chat: ChatRequest) -> Translation:
    """The request without its model. A chat completion is passed on as it is, extra fields too."""
    given = {k: v for k, v in chat.sent.items() if k not in _RELAYS_OWN}
    if chat.protocol == "chat":
        return Translation(given)
    result = Translation()
    _PROTOCOLS[chat.protocol](given, chat, result)
    result.lose(given)
    if not result.body.get("tools"):
        # OpenAI refuses an empty list, and a choice among no tools.
        for name in ("tools", "tool_choice", "parallel_tool_calls"):
            result.body.pop(name, None)
    return result


def _responses(given: Body, chat: ChatRequest, result: Translation) -> None:
    for item in rows(given.get("input")):
        if item.get("type", "message") not in ("message", "function_call", "function_call_output"):
            result.lost.add(f"input of type {item['type']}")
    # The provider has put these into the messages, and keeps the conversation itself.
    _discard(given, "input", "instructions", "previous_response_id", "store")
    result.body["messages"] = [_message(each, result) for each in chat.messages]
    result.take(given, "temperature", "top_p", "seed", "stop", "parallel_tool_calls", "user")
    result.take(given, "frequency_penalty", "presence_penalty", "service_tier", "safety_identifier")
    result.take(given, "prompt_cache_key", "prompt_cache_retention", max_output_tokens="max_tokens")
    reasoning, text = _part(given, "reasoning"), _part(given, "text")
    result.take(reasoning, effort="reasoning_effort")
    result.take(text, "verbosity")
    if (wanted := _part(text, "format")).get("type") == "json_schema":
        result.body["response_format"] = {"type": wanted.pop("type"), "json_schema": wanted}
    elif wanted:
        result.body["response_format"] = wanted
    result.lose(reasoning, "reasoning.")
    result.lose(text, "text.")
    result.body["tools"] = list(_tools(given, "parameters", "function", result))
    choice = given.get("tool_choice")
    if isinstance(choice, str):
        result.take(given, "tool_choice")
    elif mapping(choice).get("type") == "function":
        result.body["tool_choice"] = _function(name=given.pop("tool_choice").get("name"))


def _anthropic(given: Body, chat: ChatRequest, result: Translation) -> None:
    for block in (each for turn in rows(given["messages"]) for each in rows(turn.get("content"))):
        if block.get("type") not in ("text", "tool_use", "tool_result"):
            result.lost.add(f"content of type {block.get('type')}")
        elif block.get("cache_control"):
            result.lost.add("cache_control")
    _discard(given, "messages", "system")
    result.body["messages"] = [_message(each, result) for each in chat.messages]
    result.take(given, "temperature", "top_p", "seed", "max_tokens", stop_sequences="stop")
    thinking, output = _part(given, "thinking"), _part(given, "output_config")
    if thinking.get("type", "disabled") != "disabled":
        budget = thinking.get("budget_tokens") or _EFFORTS["medium"]
        effort = next((name for name, most in _EFFORTS.items() if budget <= most), "high")
        result.body["reasoning_effort"] = effort = output.get("effort") or effort
        result.lost.add(f"thinking (sent as reasoning_effort {effort})")
    result.take(output, effort="reasoning_effort")
    if wanted := _part(output, "format") or _part(given, "output_format"):
        result.body["response_format"] = schema_format(wanted.get("schema"))
    result.lose(output, "output_config.")
    result.body["tools"] = list(_tools(given, "input_schema", "custom", result))
    if choice := _part(given, "tool_choice"):
        kind, named = choice.get("type", "auto"), _function(name=choice.get("name"))
        result.body["tool_choice"] = {"any": "required", "tool": named}.get(kind, kind)
        if choice.get("disable_parallel_tool_use"):
            result.body["parallel_tool_calls"] = False


def _ollama(given: Body, chat: ChatRequest, result: Translation) -> None:
    opening = {"system": given.get("system"), "user": given.get("prompt")}
    turns = [{"role": role, "content": text} for role, text in opening.items() if text]
    result.body["messages"] = list(_ollama_messages(turns + rows(given.get("messages")), result))
    _discard(given, "system", "prompt", "messages", "keep_alive")
    options = _part(given, "options")
    if (options.get("num_predict") or 0) <= 0:
        # This means no limit.
        _discard(options, "num_predict")
    result.take(options, "temperature", "top_p", "seed", "stop", num_predict="max_tokens")
    result.take(options, "frequency_penalty", "presence_penalty")
    result.lose(options, "options.")
    result.take(given, "tools", "logprobs", "top_logprobs")
    if wanted := given.pop("format", None):
        is_schema = isinstance(wanted, dict)
        result.body["response_format"] = (
            schema_format(wanted) if is_schema else {"type": "json_object"}
        )
    if (think := given.pop("think", None)) is not None:
        result.body["reasoning_effort"] = {True: "medium", False: "none"}.get(think, think)


def _ollama_messages(turns: list[Body], result: Translation) -> Iterator[Body]:
    """Gives the tool calls the ids that Ollama does without. Results answer them by name."""
    waiting: list[Body] = []
    for number, turn in enumerate(map(dict, turns)):
        message = {"role": turn.pop("role", None), "content": turn.pop("content", None) or ""}
        for index, call in enumerate(rows(turn.pop("tool_calls", None))):
            function = mapping(call.get("function"))
            arguments = json.dumps(function.get("arguments") or {})
            waiting.append(function_call(f"call_{number}_{index}", function.get("name"), arguments))
            message.setdefault("tool_calls", []).append(waiting[-1])
        name = turn.pop("tool_name", None)
        if message["role"] == "tool" and waiting:
            call = next((each for each in waiting if each["function"]["name"] == name), waiting[0])
            waiting.remove(call)
            message["tool_call_id"] = call["id"]
        elif message["role"] == "tool":
            message["role"] = "user"
            result.lost.add("a tool result without a call (sent as the user's)")
        result.lose(turn, "messages.")
        yield message


def _message(message: Body, result: Translation) -> Body:
    """The message with only the fields and the kinds of content that chat completions have."""
    content, parts = message.get("content"), []
    for part in rows(content):
        if part.get("cache_control"):
            result.lost.add("cache_control")
        if part.get("type") in _TEXT_PARTS:
            parts.append({"type": "text", "text": part.get("text")})
        elif part.get("type") == "input_image" and part.get("image_url"):
            image = without_none(url=part["image_url"], detail=part.get("detail"))
            parts.append({"type": "image_url", "image_url": image})
        else:
            result.lost.add(f"content of type {part.get('type')}")
    has_image = any(each["type"] != "text" for each in parts)
    return without_none(
        # Every server knows `system`, and OpenAI reads it as `developer` where that is needed.
        role="system" if message.get("role") == "developer" else message.get("role"),
        content=parts if has_image else text_of(parts or content),
        tool_calls=message.get("tool_calls"),
        tool_call_id=message.get("tool_call_id"),
    )


def _tools(given: Body, schema: str, kind: str, result: Translation) -> Iterator[Body]:
    """Yields the tools of the stack's own `kind`. Those that a provider runs itself are lost."""
    for tool in rows(given.pop("tools", None)):
        if (tool.get("type") or kind) != kind:
            result.lost.add(f"tool of type {tool['type']}")
            continue
        if tool.get("cache_control"):
            result.lost.add("cache_control")
        named = {name: tool.get(name) for name in ("name", "description", "strict")}
        yield _function(**named, parameters=tool.get(schema))


def _function(**fields: Any) -> Body:
    return {"type": "function", "function": without_none(**fields)}


def _part(given: Body, name: str) -> Body:
    """Removes an object from `given`, and returns a copy of it."""
    return dict(mapping(given.pop(name, None)))


def _discard(given: Body, *names: str) -> None:
    for name in names:
        given.pop(name, None)


_PROTOCOLS: dict[str, Callable[[Body, ChatRequest, Translation], None]] = {
    "responses": _responses,
    "anthropic": _anthropic,
    "ollama": _ollama,
}
