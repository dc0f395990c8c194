"""The errors that faults make of a call."""

from typing import Any

from mirofish_contracts.core.script import ERROR_WORD
from mirofish_contracts.llm.presets.local import schema_or_text
from mirofish_contracts.llm.reply import Failure

# kind: status, type, code, parameter, message
_ERRORS: dict[str, tuple[int, str, str | None, str | None, str]] = {
    "401": (401, "invalid_request_error", "invalid_api_key", None, "Incorrect API key provided"),
    "403-spent": (403, "permission_error", "key_limit_exceeded", None, "Key limit exceeded"),
    "429": (429, "requests", "rate_limit_exceeded", None, "Rate limit reached"),
    "429-retry-after": (429, "requests", "rate_limit_exceeded", None, "Rate limit reached"),
    "500": (500, "server_error", None, None, "The server had an error"),
    "503": (503, "server_error", None, None, "The engine is overloaded"),
    "400-max-tokens": (
        400,
        "invalid_request_error",
        "unsupported_parameter",
        "max_tokens",
        "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead",
    ),
    "400-context": (
        400,
        "invalid_request_error",
        "context_length_exceeded",
        "messages",
        "The messages exceed this model's maximum context length",
    ),
    "400-moderation": (400, "invalid_request_error", "content_filter", "prompt", "Content flagged"),
    "400-tool-reply": (
        400,
        "invalid_request_error",
        None,
        "messages",
        "An assistant message with 'tool_calls' must be followed by tool messages",
    ),
}
RETRY_AFTER_SECONDS = 1


def error_for(kind: str, body: dict[str, Any]) -> Failure | None:
    """The error that a fault makes of this request, if it makes one."""
    if kind == "400-max-tokens" and body.get("max_tokens") is None:
        return None
    if kind == "dropped":
        return Failure("", 502, dropped=True)
    if kind == "400-response-format":
        return schema_or_text(body)
    if kind.endswith("-nested-429"):
        return _routed_error(int(kind[:3]))
    if kind not in _ERRORS:
        return None
    status, error_type, code, parameter, text = _ERRORS[kind]
    headers = {"retry-after": str(RETRY_AFTER_SECONDS)} if kind == "429-retry-after" else {}
    return Failure(f"{text} ({ERROR_WORD}).", status, error_type, code, parameter, headers)


def _routed_error(status: int) -> Failure:
    """OpenRouter reports its last upstream's error, with the earlier rate limit inside."""
    earlier = {"code": 429, "message": "Provider returned error", "provider_name": "First"}
    metadata = {"provider_name": "Second", "raw": "Upstream error", "previous_errors": [earlier]}
    message = f"Provider returned error ({ERROR_WORD})"
    error = {"message": message, "code": status, "metadata": metadata}
    return Failure(message, status, body={"error": error})
