"""A chat completion request, and the rules by which real providers refuse one."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from mirofish_contracts.core.json_values import mapping, rows

CHARACTERS_PER_TOKEN = 4
_ESCAPE = re.compile(r"\\\\|\\u([0-9a-fA-F]{4})")


def tokens_in(text: str) -> int:
    """Estimates the tokens: one for four ASCII characters, or for one Chinese character."""
    wide_bytes = len(text.encode(errors="surrogatepass")) - len(text)
    return (len(text) + wide_bytes * 3 // 2) // CHARACTERS_PER_TOKEN


@dataclass
class ChatRequest:
    body: dict[str, Any]
    raw: str
    path: str = "/v1/chat/completions"
    headers: dict[str, str] = field(default_factory=dict)
    sent: dict[str, Any] = field(default_factory=dict)
    """The body in the client's own protocol, of which `body` is the translation."""

    @property
    def protocol(self) -> Literal["chat", "responses", "anthropic", "ollama"]:
        if self.path.startswith("/api/"):
            return "ollama"
        if self.path.endswith("/messages"):
            return "anthropic"
        return "responses" if self.path.endswith("/responses") else "chat"

    @property
    def key(self) -> str:
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.get("x-api-key") or bearer

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        return rows(self.body.get("messages"))

    @cached_property
    def tools(self) -> list[str]:
        functions = rows([tool.get("function") for tool in rows(self.body.get("tools"))])
        return sorted(str(function.get("name")) for function in functions)

    @cached_property
    def tokens(self) -> int:
        """The request's size, the same whether or not the client escapes what is not ASCII."""
        return tokens_in(_ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else m[0], self.raw))

    @property
    def reserved(self) -> int:
        """The request's cap on the reply, which takes its share of the window."""
        cap = self.body.get("max_completion_tokens") or self.body.get("max_tokens")
        return max(cap, 0) if isinstance(cap, int) else 0

    def texts(self, *roles: str) -> list[str]:
        return [text_of(each.get("content")) for each in self.messages if each.get("role") in roles]

    @cached_property
    def system(self) -> str:
        return "\n".join(self.texts("system", "developer"))

    @cached_property
    def prompt(self) -> str:
        """What the stack says, without the model's own earlier turns."""
        return "\n".join(self.texts("system", "developer", "user", "tool"))

    def broken_rule(self) -> tuple[str, str] | None:
        """Returns the name of the first common rule that it breaks, and the error message."""
        if not self.body.get("model"):
            return "no-model", "the request names no model"
        if not self.messages or len(self.messages) != len(self.body["messages"]):
            return "no-messages", "messages must be a list of one or more objects"
        if wants_json_object(self.body) and "json" not in self.prompt.lower():
            complaint = (
                "'messages' must contain the word 'json' in some form, to use 'response_format' "
                "of type 'json_object'."
            )
            return "json-unasked", complaint
        unmatched = self._unmatched_tool_call()
        return ("tool-order", unmatched) if unmatched else None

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
                waiting = {str(call.get("id")) for call in rows(message.get("tool_calls"))}
        return "every tool call must be followed by a tool message" if waiting else None


def wants_json_object(body: dict[str, Any]) -> bool:
    return mapping(body.get("response_format")).get("type") == "json_object"


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "")) for part in rows(content))
    return content if isinstance(content, str) else ""
