"""A chat completion request, and the rules by which real providers refuse one."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

CHARACTERS_PER_TOKEN = 4


@dataclass
class ChatRequest:
    body: dict[str, Any]
    raw: str
    path: str = "/v1/chat/completions"
    headers: dict[str, str] = field(default_factory=dict)

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        return _objects(self.body.get("messages"))

    @cached_property
    def tools(self) -> list[str]:
        functions = _objects([tool.get("function") for tool in _objects(self.body.get("tools"))])
        return sorted(str(function.get("name")) for function in functions)

    @property
    def tokens(self) -> int:
        return len(self.raw) // CHARACTERS_PER_TOKEN

    def texts(self, *roles: str) -> list[str]:
        return [_text(each.get("content")) for each in self.messages if each.get("role") in roles]

    @cached_property
    def system(self) -> str:
        return "\n".join(self.texts("system", "developer"))

    @cached_property
    def prompt(self) -> str:
        """What the stack says, without the model's own earlier turns."""
        return "\n".join(self.texts("system", "developer", "user", "tool"))

    def broken_rule(self) -> tuple[str, str] | None:
        """The rule's name, and the provider's complaint."""
        if not self.body.get("model"):
            return "no-model", "the request names no model"
        if not self.messages or len(self.messages) != len(self.body["messages"]):
            return "no-messages", "messages must be a list of one or more objects"
        wanted = self.body.get("response_format")
        wants_json = isinstance(wanted, dict) and wanted.get("type") == "json_object"
        if wants_json and "json" not in self.prompt.lower():
            return (
                "json-unasked",
                "response_format json_object needs the word 'json' in the messages",
            )
        complaint = self._unmatched_tool_call()
        return ("tool-order", complaint) if complaint else None

    def _unmatched_tool_call(self) -> str | None:
        waiting: set[str] = set()
        for message in self.messages:
            if message.get("role") == "tool":
                if str(message.get("tool_call_id")) not in waiting:
                    return "a tool message must follow the assistant message that made its call"
                waiting.remove(str(message.get("tool_call_id")))
            elif waiting:
                break
            else:
                waiting = {str(call.get("id")) for call in _objects(message.get("tool_calls"))}
        return "every tool call must be followed by a tool message" if waiting else None


def _objects(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "")) for part in _objects(content))
    return content if isinstance(content, str) else ""
