"""Calls to the model. What comes back is usable, or an error that names the cause."""

import functools
import itertools
import json
import math
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

import httpx

from reference import config
from reference.defects import active
from reference.errors import BadReply, ContextOverflow, ProviderError
from reference.store import Json

Result = TypeVar("Result")

TIMEOUT_SECONDS = 20
ATTEMPTS = 3
RETRIES = 2
LIMITS_WAITED_OUT = 15
LONGEST_WAIT = 60
SHORTENINGS = 8


@functools.cache
def client() -> httpx.Client:
    # Not the openai package: loading it would take a quarter of a short run's time.
    return httpx.Client(
        base_url=config.provider_url(),
        headers={"Authorization": f"Bearer {config.provider_key()}"},
        timeout=None if active("no-provider-timeout") else TIMEOUT_SECONDS,
    )


def send(messages: list[Json], **options: Any) -> Json:
    """The message of one completion."""
    try:
        answer = _patiently({"model": config.model_name(), "messages": messages, **options})
    except httpx.TransportError as error:
        raise ProviderError(f"The LLM provider failed: {type(error).__name__}: {error}") from None
    if not answer.is_success:
        text = f"Error code: {answer.status_code} - {answer.text}"
        text = text.replace(config.provider_key(), "[key]")[:1000]
        if re.search(r"context.(length|window)", text, re.IGNORECASE):
            raise ContextOverflow(f"The model's context window is too small: {text}")
        raise ProviderError(f"The LLM provider failed: {text}")
    try:
        choice = json.loads(answer.content)["choices"][0]
        message = dict(choice["message"])
    except (ValueError, LookupError, TypeError):
        raise BadReply("it is not a whole chat completion") from None
    if choice.get("finish_reason") == "length":
        raise (ProviderError if active("gives-up-on-cut-reply") else BadReply)("it was cut short")
    if _was_cut(messages, json.loads(answer.content)) and not active("never-shortens"):
        raise ContextOverflow("The model's context window is too small: the prompt was cut.")
    return message


def _patiently(request: Json) -> httpx.Response:
    """Repeats a call that may work later, and more often for a limit that says when it ends."""
    retries = 0 if active("no-retries") else RETRIES
    limits = retries if active("gives-up-on-limits") or not retries else LIMITS_WAITED_OUT
    for failures in itertools.count():
        pause, most = 0.4 * 2**failures, retries
        try:
            answer = client().post("chat/completions", json=request)
        except httpx.TransportError:
            if failures >= most:
                raise
        else:
            asked = number(answer.headers.get("retry-after"))
            if asked is not None and 0 <= asked <= LONGEST_WAIT:
                pause, most = asked, limits if answer.status_code == 429 else retries
            may_pass = answer.is_server_error or answer.status_code in (408, 429)
            if not may_pass or failures >= most:
                break
        time.sleep(pause)
    return answer


def _was_cut(messages: list[Json], completion: Json) -> bool:
    """Ollama answers a prompt that is too long. Only its count of tokens tells."""
    read = (completion.get("usage") or {}).get("prompt_tokens")
    sent = sum(len(text(message.get("content")).encode()) for message in messages) // 4
    return isinstance(read, int) and 0 < read < sent


def _send_what_fits(messages: list[Json], **options: Any) -> Json:
    """Takes the middle out of the longest message, until the model reads them all."""
    # An agent trims its own memory, by whole turns.
    for _ in range(0 if "tools" in options or active("never-shortens") else SHORTENINGS):
        try:
            return send(messages, **options)
        except ContextOverflow:
            longest = max(messages, key=lambda message: len(text(message["content"])))
            whole = text(longest["content"])
            short = f"{whole[: len(whole) // 4]}\n[...]\n{whole[-len(whole) // 4 :]}"
            messages = [each | {"content": short} if each is longest else each for each in messages]
    return send(messages, **options)


def ask(what: str, messages: list[Json], read: Callable[[Json], Result], **options: Any) -> Result:
    """Asks again while `read` finds the reply unusable. Failed calls are repeated by `send`."""
    for _ in range(1 if active("no-retries") else ATTEMPTS):
        try:
            return read(_send_what_fits(messages, **options))
        except BadReply as error:
            complaint = str(error)
    raise BadReply(f"The LLM's reply for the {what} is unusable: {complaint}.")


def ask_json(what: str, prompt: str, read: Callable[[Json], Result]) -> Result:
    messages = [system("Answer with one JSON object."), user(prompt)]
    insists = active("insists-on-json-mode") and what == "ontology"
    options = {"response_format": {"type": "json_object"}} if insists else {}
    return ask(what, messages, lambda message: read(object_in(message)), **options)


def system(content: str) -> Json:
    return {"role": "system", "content": content}


def user(content: str) -> Json:
    return {"role": "user", "content": content}


def text_in(message: Json) -> str:
    content = re.sub(r"(?s)^\s*<think>.*?(</think>|$)", "", text(message.get("content"))).strip()
    if not content:
        raise BadReply("it is empty")
    return content


def object_in(message: Json) -> Json:
    if active("no-unwrapping") and not re.fullmatch(r"(?s)\{.*\}", text(message.get("content"))):
        raise BadReply("it is not JSON")
    found = largest_object(text_in(message))
    if found is None:
        raise BadReply("it holds no JSON object")
    return found


def largest_object(content: str) -> Json | None:
    """The JSON object inside fences or prose, which may have braces of their own."""
    decoder = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
    best, best_size, end = None, 0, 0
    for _ in range(20):
        if (start := content.find("{", end)) < 0:
            break
        try:
            found, end = decoder.raw_decode(content, start)
        except (ValueError, RecursionError):
            end = start + 1
        else:
            if end - start > best_size:
                best, best_size = found, end - start
    return best


def text(value: Any, default: str = "") -> str:
    usable = isinstance(value, str) and value.strip()
    return value.strip().encode(errors="replace").decode() if usable else default


def texts(value: Any) -> list[str]:
    return [text(item) for item in (value if isinstance(value, list) else [value]) if text(item)]


def number(value: Any) -> float | None:
    try:
        parsed = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return parsed if math.isfinite(parsed) and not isinstance(value, bool) else None


def rows(reply: Json, field: str, *, key: str) -> list[Json]:
    """A list of objects that each have text under `key`. A bare string stands for that text."""
    if not isinstance(reply.get(field), list):
        raise BadReply(f"it has no list {field!r}")
    found = [row if isinstance(row, dict) else {key: row} for row in reply[field]]
    if not all(text(row.get(key)) for row in found):
        raise BadReply(f"a row of {field!r} has no {key!r}")
    return [{**row, key: text(row[key])} for row in found]
