"""What the provider makes of a call, in no wire format."""

import json
from dataclasses import dataclass, field
from typing import Any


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
    """How many the model read, if that is not the whole request."""
    hollow: bool = False
    """The envelope has null where the message belongs."""
    cut_midway: bool = False
    """The connection breaks in the middle of it."""


@dataclass(frozen=True)
class Failure:
    message: str
    status: int = 400
    type: str = "invalid_request_error"
    code: str | None = None
    parameter: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: Any = None
    """A provider's own shape for it, on OpenAI's routes."""
    dropped: bool = False
    """The connection breaks before any byte."""


def json_reply(data: Any) -> Reply:
    return Reply(json.dumps(data, ensure_ascii=False), data=data)
