"""The ways in which real models spoil a reply that comes with status 200."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mirofish_contracts.core.script import INVENTED_WORD, SECOND_CALL_WORD
from mirofish_contracts.llm.answers import final_answer, tool_call
from mirofish_contracts.llm.presets.preset import THOUGHT
from mirofish_contracts.llm.reply import Reply, ToolCall, json_reply


def spoil(kind: str, reply: Reply, stage: str, marker: str) -> Reply:
    """The spoiled reply, or the same one where the fault has nothing to work on."""
    if kind == "null-content":
        return Reply(reasoning="The user wants an answer. Let me think.")
    if kind == "empty-content":
        return Reply("")
    if kind == "think" and reply.content:
        return Reply(THOUGHT + reply.content)
    if kind == "null-choices":
        return Reply(hollow=True)
    if kind == "two-calls" and reply.tool_calls:
        second = ToolCall("create_post", {"content": f"And in {marker}, {SECOND_CALL_WORD}."})
        return replace(reply, tool_calls=(*reply.tool_calls, second))
    if stage == "section":
        return _slip(kind, reply, marker)
    if reply.data is None or reply.content is None:
        return reply
    if kind in _TEXT_EDITS:
        return Reply(_TEXT_EDITS[kind](reply.content))
    if kind in _DATA_EDITS:
        return json_reply(_DATA_EDITS[kind](reply.data))
    if kind == "cut-short":
        return Reply(reply.content[: len(reply.content) * 2 // 3], finish_reason="length")
    return reply


def _slip(kind: str, reply: Reply, marker: str) -> Reply:
    call = tool_call("panorama_search", marker)
    match kind:
        case "python-literal":
            return Reply(call.replace("true", "True"))
        case "invented-result":
            invented = f"<tool_result>All residents agree, {INVENTED_WORD}.</tool_result>"
            return replace(reply, content=f"{reply.content}\n{invented}")
        case "bare-call":
            return Reply('{"name": "quick_search", "parameters": {"query": "pier shops"}}')
        case "empty-answer" if (reply.content or "").startswith("Final Answer"):
            return Reply("Final Answer:")
        case "call-and-answer":
            return Reply(f"{final_answer()}\n{call}")
    return reply


def _break_a_line(text: str) -> str:
    """Puts a raw line break at the end of the last sentence in the JSON."""
    head, stop, tail = text.rpartition('."')
    return f'{head}.\n"{tail}' if stop else text


def _everywhere(data: Any, edit: Callable[[str, Any], Any], key: str = "") -> Any:
    data = edit(key, data)
    if isinstance(data, dict):
        return {name: _everywhere(value, edit, name) for name, value in data.items()}
    return [_everywhere(item, edit, key) for item in data] if isinstance(data, list) else data


def _rows(data: dict[str, Any], edit: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
    return {
        key: [edit(row) if isinstance(row, dict) else row for row in value]
        if isinstance(value, list)
        else value
        for key, value in data.items()
    }


def _number_as_string(_: str, value: Any) -> Any:
    return json.dumps(value) if type(value) in (int, float) else value


def _lower_case_type(key: str, value: Any) -> Any:
    is_type = key in ("name", "type", "poster_type") and value in ("Person", "KNOWS")
    return value.lower() if is_type else value


def _first_value(row: dict[str, Any]) -> str:
    return str(next(iter(row.values()), ""))


def _without_name(row: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if key not in ("name", "title", "agent_id")}


_TEXT_EDITS: dict[str, Callable[[str], str]] = {
    "fence": lambda text: f"```json\n{text}\n```",
    "prose-before": lambda text: f"Here is the JSON you asked for:\n{text}",
    "prose-after": lambda text: f"{text}\nTell me if you would like any change.",
    "raw-newline": _break_a_line,
}
_DATA_EDITS: dict[str, Callable[[Any], Any]] = {
    "empty-object": lambda _: {},
    "empty-list": lambda _: [],
    "numbers-as-strings": lambda data: _everywhere(data, _number_as_string),
    "lower-case-types": lambda data: _everywhere(data, _lower_case_type),
    "strings-for-objects": lambda data: _rows(data, _first_value),
    "row-without-name": lambda data: _rows(data, _without_name),
}
