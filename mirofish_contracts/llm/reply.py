"""The provider's reply to a call, or its error, independent of any protocol."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    content: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str | None = None
    finish_reason: str = "stop"
    data: Any = None
    """What `content` encodes, at the stages that ask for JSON. For embeddings, the vectors."""
    prompt_tokens: int | None = None
    """How many tokens the model read, if that is not the whole request."""
    no_message: bool = False
    """The response has null where the message belongs."""
    breaks: Literal["cut-midway"] | None = None
    """The connection breaks in the middle of the response."""


@dataclass(frozen=True)
class Failure:
    message: str
    status: int = 400
    type: str = "invalid_request_error"
    code: str | int | None = None
    parameter: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: Any = None
    """The provider's own error body, in place of OpenAI's."""
    breaks: Literal["dropped"] | None = None
    """The connection breaks before any byte."""


def json_reply(data: Any) -> Reply:
    return Reply(json.dumps(data, ensure_ascii=False), data=data)
