"""What each kind of fault does to a call. A new fault is a name in `FaultKind` and a row here."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, get_args

from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.script import (
    ERROR_WORD,
    INVENTED_WORD,
    REASONING_TAGS,
    SECOND_CALL_WORD,
    Fault,
    FaultKind,
)
from mirofish_contracts.llm.dialects import with_request_id
from mirofish_contracts.llm.presets import REASONING, THOUGHT
from mirofish_contracts.llm.reply import Failure, Reply, ToolCall, json_reply
from mirofish_contracts.llm.rules import Rule, schema_or_text
from mirofish_contracts.pipeline.answers import Json, final_answer, tool_call
from mirofish_contracts.pipeline.stages import last_row


class Target(NamedTuple):
    """The good reply that a fault is about to change, and its context."""

    reply: Reply
    stage: str
    marker: str
    faults: Sequence[Fault]
    """The script's faults of this kind at this stage."""


@dataclass(frozen=True)
class Effect:
    """What one kind of fault does. Where it has nothing to work on, the call is unchanged."""

    kind: FaultKind
    error: Rule = lambda request: None
    """Given the request, returns the error that replaces the reply."""
    edit: Callable[[Target], Reply | None] = lambda target: None
    """Returns the changed reply."""
    store_status: int | None = None
    """What a hosted graph store answers under this fault. None if its client would not notice."""
    stalls: bool = False
    """The error comes only once the script no longer has the fault."""
    delay: float = 0
    """The seconds for which the good reply is late, so that later calls overtake it."""
    cuts_midway: bool = False
    retry_after: int = 0
    """For so many seconds, every call of the stage gets the same error."""


def _error(
    kind: FaultKind,
    text: str,
    code: str | None = None,
    parameter: str | None = None,
    *,
    error_type: str = "",
    needs: str = "",
    retry_after: int = 0,
) -> Effect:
    """An HTTP error whose status begins the `kind`. It may hit only calls that set `needs`."""
    status = int(kind[:3])
    types = {403: "permission_error", 429: "requests", 500: "server_error", 503: "server_error"}
    headers = {"retry-after": str(retry_after)} if retry_after else {}
    error_type = error_type or types.get(status, "invalid_request_error")
    failure = Failure(f"{text} ({ERROR_WORD}).", status, error_type, code, parameter, headers)
    return Effect(
        kind,
        error=lambda request: None if needs and request.body.get(needs) is None else failure,
        # A 400 is about the prompt, which a store's client never sees.
        store_status=None if status == 400 else status,
        retry_after=retry_after,
    )


def _routed_error(kind: FaultKind) -> Effect:
    """OpenRouter reports its last upstream's error, with an earlier rate limit inside."""
    earlier = {"code": 429, "message": "Provider returned error", "provider_name": "First"}
    metadata = {"provider_name": "Second", "raw": "Upstream error", "previous_errors": [earlier]}
    status, message = int(kind[:3]), f"Provider returned error ({ERROR_WORD})"
    error = {"message": message, "code": status, "metadata": metadata}
    failure = Failure(message, status, body={"error": error})
    return replace(_error(kind, message), error=lambda _: failure)


def _dashscope_error(kind: FaultKind, text: str, code: str) -> Effect:
    """DashScope refuses an unpaid account and flagged text with a 400."""
    failure = Failure(f"{text} ({ERROR_WORD}).", type=code, code=code)
    return Effect(kind, error=lambda _: with_request_id(failure))


def _on_json(kind: FaultKind, edit: Callable[[str], Reply]) -> Effect:
    """Changes the text of a JSON reply. A section's reply is in the report's own protocol."""

    def edited(target: Target) -> Reply | None:
        is_json = target.reply.data is not None and target.stage != "section"
        return edit(target.reply.content or "") if is_json else None

    return Effect(kind, edit=edited)


def _on_values(kind: FaultKind, edit: Callable[[str, Any], Any]) -> Effect:
    """Changes each value of a JSON reply, given its key."""

    def walk(data: Any, key: str = "") -> Any:
        if isinstance(data, dict):
            return {name: walk(value, name) for name, value in data.items()}
        return [walk(item, key) for item in data] if isinstance(data, list) else edit(key, data)

    return _on_json(kind, lambda text: json_reply(walk(json.loads(text))))


def _on_rows(kind: FaultKind, edit: Callable[[Json], Any]) -> Effect:
    """Changes each object in the top-level lists of a JSON reply."""

    def edited(text: str) -> Reply:
        data = json.loads(text)
        for key, value in data.items():
            if isinstance(value, list):
                data[key] = [edit(row) if isinstance(row, dict) else row for row in value]
        return json_reply(data)

    return _on_json(kind, edited)


def _on_field(kind: FaultKind, edit: Callable[[Json, str, Fault], object]) -> Effect:
    """Changes the field that each fault names, given the object that holds it, and its key."""

    def edited(target: Target) -> Reply:
        reply = target.reply
        for fault in target.faults:
            *parents, key = fault.field.split(".")
            holder = last_row(data := json.loads(json.dumps(reply.data)))
            for parent in parents:
                holder = last_row(holder.get(parent))
            if key in holder:
                edit(holder, key, fault)
                reply = json_reply(data)
        return reply

    return Effect(kind, edit=edited)


def _on_section(kind: FaultKind, edit: Callable[[str, str], str]) -> Effect:
    """Breaks the report's tool protocol, given a section's reply and a good tool call."""

    def edited(target: Target) -> Reply | None:
        text = edit(target.reply.content or "", tool_call("panorama_search", target.marker))
        return Reply(text) if target.stage == "section" else None

    return Effect(kind, edit=edited)


def _after_reasoning(kind: FaultKind, reasoning: Callable[[Target], str]) -> Effect:
    """Puts the model's reasoning before any reply in text."""

    def edited(target: Target) -> Reply | None:
        return Reply(reasoning(target) + target.reply.content) if target.reply.content else None

    return Effect(kind, edit=edited)


def _in_other_tag(target: Target) -> str:
    tag = next((fault.value for fault in target.faults if fault.value), REASONING_TAGS[0])
    return f"<{tag}>\n{REASONING}\n</{tag}>\n"


def _unclosed_reasoning(target: Target) -> Reply | None:
    """The model never comes to its answer. It still calls the report's tools."""
    text = target.reply.content
    return Reply(f"<think>\n{REASONING}") if text and "<tool_call>" not in text else None


def _fenced(text: str) -> str:
    return f"```json\n{text}\n```"


def _with_template(text: str) -> Reply:
    """The answer in a fence, and then its fields with no values in another."""
    blank = {key: type(value)() for key, value in mapping(json.loads(text)).items()}
    return Reply(f"{_fenced(text)}\nIt follows this format:\n{_fenced(json.dumps(blank))}")


def _second_call(target: Target) -> Reply | None:
    second = ToolCall("create_post", {"content": f"And in {target.marker}, {SECOND_CALL_WORD}."})
    calls = target.reply.tool_calls
    return replace(target.reply, tool_calls=(*calls, second)) if calls else None


def _lower_case_type(key: str, value: Any) -> Any:
    is_type = key in ("name", "type", "poster_type") and value in ("Person", "KNOWS")
    return value.lower() if is_type else value


def _without_name(row: Json) -> Json:
    return {key: value for key, value in row.items() if key not in ("name", "title", "agent_id")}


_DROPPED = Failure("", 502, breaks="dropped")
_INVENTED = f"<tool_result>All residents agree, {INVENTED_WORD}.</tool_result>"
_BARE_CALL = '{"name": "quick_search", "parameters": {"query": "pier shops"}}'
_FINAL = "Final Answer"
_NO_MAX_TOKENS = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead"
_NO_QUOTA = "You exceeded your current quota, please check your plan and billing details"
_IN_ARREARS = "Access denied, please make sure your account is in good standing"
_INAPPROPRIATE = "Input data may contain inappropriate content"
_TOO_LONG = "The messages exceed this model's maximum context length"
_NO_TOOL_REPLY = "An assistant message with 'tool_calls' must be followed by tool messages"

_ROWS = (
    _on_json("fence", lambda text: Reply(_fenced(text))),
    _after_reasoning("think", lambda _: THOUGHT),
    # Some chat templates put the opening tag into the prompt.
    _after_reasoning("think-unopened", lambda _: THOUGHT.removeprefix("<think>\n")),
    _after_reasoning("think-other-tag", _in_other_tag),
    Effect("think-unclosed", edit=_unclosed_reasoning),
    _on_json("object-twice", lambda text: Reply(f"{text}\n{text}")),
    _on_json("second-object", lambda text: Reply(f'{text}\n\n{{"done": true}}')),
    _on_json("two-fences", _with_template),
    _on_json("prose-before", lambda text: Reply(f"Here is the JSON you asked for:\n{text}")),
    _on_json("prose-after", lambda text: Reply(f"{text}\nTell me if you would like any change.")),
    Effect(
        "null-content", edit=lambda _: Reply(reasoning="The user wants an answer. Let me think.")
    ),
    Effect("empty-content", edit=lambda _: Reply("")),
    Effect("null-choices", edit=lambda _: Reply(no_message=True)),
    _on_json("empty-object", lambda _: json_reply({})),
    _on_json("empty-list", lambda _: json_reply([])),
    _on_json("cut-short", lambda text: Reply(text[: len(text) * 2 // 3], finish_reason="length")),
    _on_json("raw-newline", lambda text: Reply('.\n"'.join(text.rsplit('."', 1)))),
    _on_values("numbers-as-strings", lambda _, v: json.dumps(v) if type(v) in (int, float) else v),
    _on_values("lower-case-types", _lower_case_type),
    _on_rows("strings-for-objects", lambda row: str(next(iter(row.values()), ""))),
    _on_rows("row-without-name", _without_name),
    _on_field("odd-field", lambda holder, key, fault: holder.update({key: fault.value})),
    _on_field("missing-field", lambda holder, key, _: holder.pop(key)),
    _on_section("python-literal", lambda _, call: call.replace("true", "True")),
    _on_section("invented-result", lambda text, _: f"{text}\n{_INVENTED}"),
    _on_section("call-and-answer", lambda _, call: f"{final_answer()}\n{call}"),
    _on_section("bare-call", lambda *_: _BARE_CALL),
    _on_section("empty-answer", lambda text, _: f"{_FINAL}:" if text.startswith(_FINAL) else text),
    Effect("two-calls", edit=_second_call),
    _error("429", "Rate limit reached", "rate_limit_exceeded"),
    _error("429-retry-after", "Rate limit reached", "rate_limit_exceeded", retry_after=1),
    _error("500", "The server had an error"),
    _error("503", "The engine is overloaded"),
    _routed_error("503-nested-429"),
    _error("401", "Incorrect API key provided", "invalid_api_key"),
    _error("402", "Insufficient Balance", "invalid_request_error", error_type="unknown_error"),
    _error("429-quota", _NO_QUOTA, "insufficient_quota", error_type="insufficient_quota"),
    _dashscope_error("400-arrearage", _IN_ARREARS, "Arrearage"),
    _dashscope_error("400-data-inspection", _INAPPROPRIATE, "data_inspection_failed"),
    _error("403-spent", "Key limit exceeded", "key_limit_exceeded"),
    Effect("400-response-format", error=schema_or_text),
    _error(
        "400-max-tokens", _NO_MAX_TOKENS, "unsupported_parameter", "max_tokens", needs="max_tokens"
    ),
    _error("400-context", _TOO_LONG, "context_length_exceeded", "messages"),
    _error("400-moderation", "Content flagged", "content_filter", "prompt"),
    _error("400-tool-reply", _NO_TOOL_REPLY, None, "messages"),
    _routed_error("400-nested-429"),
    Effect("dropped", error=lambda _: _DROPPED, store_status=502),
    Effect("cut-midway", cuts_midway=True, store_status=502),
    Effect("slow", delay=0.7),
    Effect("stall", error=lambda _: _DROPPED, stalls=True, store_status=504),
)
EFFECTS = {effect.kind: effect for effect in _ROWS}

_KINDS = {kind for family in get_args(FaultKind) for kind in get_args(family)}
if _missing := _KINDS - EFFECTS.keys():
    raise TypeError(f"These faults have no effect: {sorted(_missing)}. Give each a row here.")
