"""How each provider words its errors. Clients read codes and numbers out of them."""

import uuid
from dataclasses import replace

from mirofish_contracts.core.script import ERROR_WORD
from mirofish_contracts.llm.reply import Failure


def openai_overflow(window: int, prompt: int, reserved: int) -> Failure:
    asked = (
        f"you requested {prompt + reserved} tokens ({prompt} in the messages, {reserved} in the "
        "completion). Please reduce the length of the messages or completion"
        if reserved
        else f"your messages resulted in {prompt} tokens. Please reduce the length of the messages"
    )
    text = f"This model's maximum context length is {window} tokens. However, {asked}."
    return Failure(f"{text} ({ERROR_WORD})", code="context_length_exceeded", parameter="messages")


def openrouter_overflow(window: int, prompt: int, reserved: int) -> Failure:
    output = f", {reserved} in the output" if reserved else ""
    message = (
        f"This endpoint's maximum context length is {window} tokens. However, you requested about "
        f"{prompt + reserved} tokens ({prompt} of text input{output}). Please reduce the length "
        f"of either one. ({ERROR_WORD})"
    )
    return Failure(message, body={"error": {"message": message, "code": 400}})


def lm_studio_overflow(window: int, prompt: int, reserved: int) -> Failure | None:
    message = (
        f"Trying to keep the first {prompt} tokens when context the overflows. However, the model "
        f"is loaded with context length of only {window} tokens, which is not enough. "
        f"({ERROR_WORD})"
    )
    return Failure(message, body={"error": message}) if prompt > window else None


def reasoning_overflow(window: int, prompt: int, reserved: int) -> Failure | None:
    """The reply has room of its own, beside the window for the input."""
    message = (
        f"Input tokens exceed the configured limit of {window} tokens. Your messages resulted in "
        f"{prompt} tokens. Please reduce the length of the messages. ({ERROR_WORD})"
    )
    failure = Failure(message, code="context_length_exceeded", parameter="messages")
    return failure if prompt > window else None


def vllm_overflow(window: int, prompt: int, reserved: int) -> Failure:
    message = (
        f"This model's maximum context length is {window} tokens. However, you requested "
        f"{reserved} output tokens and your prompt contains {prompt} input tokens, for a total of "
        f"{prompt + reserved} tokens. Please reduce the length of the input prompt or the number "
        f"of requested output tokens. ({ERROR_WORD})"
    )
    return Failure(message, parameter="input_tokens")


def dashscope_overflow(window: int, prompt: int, reserved: int) -> Failure | None:
    message = f"Range of input length should be [1, {window}] ({ERROR_WORD})"
    return Failure(message) if prompt > window else None


def as_vllm(failure: Failure) -> Failure:
    """Its code is the HTTP status, and its type is the name of an exception."""
    kind = "NotFoundError" if failure.status == 404 else "BadRequestError"
    return replace(failure, type=kind, code=failure.status)


def as_dashscope(failure: Failure) -> Failure:
    """All its refusals of a chat's parameters have one code, and name no parameter."""
    if failure.status == 400:
        message = f"<400> InternalError.Algo.InvalidParameter: {failure.message}"
        code = failure.code if failure.code == failure.type else "invalid_parameter_error"
        failure = replace(failure, message=message, code=code, parameter=None)
    return with_request_id(failure)


def with_request_id(failure: Failure) -> Failure:
    """Gives an error DashScope's body."""
    error = {"message": failure.message, "type": failure.type, "param": None, "code": failure.code}
    return replace(failure, body={"error": error, "request_id": str(uuid.uuid4())})
