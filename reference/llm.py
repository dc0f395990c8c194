"""Calls the model, and returns a usable reply or raises an error that names the cause."""

import functools
import json
import math
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

import openai

from reference import config, jobs
from reference.defects import Defect, active
from reference.errors import BadReply, ContextOverflow, ProviderError
from reference.store import Json

Result = TypeVar("Result")

TIMEOUT_SECONDS = 20
ATTEMPTS = 3
LIMITS_WAITED_OUT = 5
LONGEST_WAIT = 60
SHORTENINGS = 8

_TAG = "(?:think|thinking|thought|reasoning)"
# Everything up to a closing tag, or else from an opening tag to the end.
_REASONING = re.compile(rf"(?s)^(?:.*?</{_TAG}>|<{_TAG}>.*)")
_CLOSED_THINK = re.compile(r"(?s)<think>.*?</think>")

DEFECTS = {
    "publishes-reasoning": Defect(
        "report.no-reasoning", "Only a think block with both of its tags is stripped."
    ),
    "takes-last-fence": Defect(
        "failure.two-objects", "A reply with two fenced blocks is read from the last."
    ),
    "no-unwrapping": Defect("failure.wrapped-reply", "A reply must be JSON and nothing else."),
    "no-retries": Defect("failure.transient-fault", "No call to the provider is repeated."),
    "no-provider-timeout": Defect("failure.stall-ends", "A call to the provider waits for ever."),
    "insists-on-json-mode": Defect(
        "provider.works-with", "The ontology is asked for as `json_object`, whatever the answer."
    ),
    "never-shortens": Defect("capacity.jobs-fit", "A job's prompt is sent whole, or not at all."),
    "gives-up-on-cut-reply": Defect(
        "failure.cut-reply", "A reply that is cut short fails its job."
    ),
    "gives-up-on-limits": Defect(
        "failure.waits-out-limits", "A rate limit gets only the client's own three tries."
    ),
}


@functools.cache
def completions() -> Any:
    """The client's chat completions. They are raw, since its own parsing accepts any shape."""
    return openai.OpenAI(
        base_url=config.provider_url(),
        api_key=config.provider_key(),
        timeout=None if active("no-provider-timeout") else TIMEOUT_SECONDS,
        max_retries=0 if active("no-retries") else openai.DEFAULT_MAX_RETRIES,
    ).chat.completions.with_raw_response


def send(messages: list[Json], **options: Any) -> Json:
    """Asks for one completion, and returns its message."""
    jobs.require_project()
    try:
        answer = _wait_out_limits(model=config.model_name(), messages=messages, **options)
    except openai.APIError as error:
        text = error.message.replace(config.provider_key(), "[key]")[:1000]
        if re.search(r"context.(length|window)|range of input length", text, re.IGNORECASE):
            raise ContextOverflow(f"The model's context window is too small: {text}") from None
        raise ProviderError(f"The LLM provider failed: {text}") from None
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


def _wait_out_limits(**request: Any) -> Any:
    """Makes the call, and again after a rate limit that outlasts the client's own retries."""
    gives_up = active("gives-up-on-limits") or active("no-retries")
    for _ in range(0 if gives_up else LIMITS_WAITED_OUT):
        try:
            return completions().create(**request)
        except openai.RateLimitError as error:
            wait = number(error.response.headers.get("retry-after"))
            if wait is None or not 0 <= wait <= LONGEST_WAIT:
                raise
            time.sleep(wait)
    return completions().create(**request)


def _was_cut(messages: list[Json], completion: Json) -> bool:
    """Whether the provider cut the prompt, as Ollama does. Only its count of tokens shows it."""
    read = (completion.get("usage") or {}).get("prompt_tokens")
    sent = sum(len(text(message.get("content")).encode()) for message in messages) // 4
    return isinstance(read, int) and 0 < read < sent


def _send_what_fits(messages: list[Json], **options: Any) -> Json:
    """Sends the messages, and cuts the middle out of the longest one until they fit."""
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
    """Asks again while `read` finds the reply unusable. The client repeats failed calls itself."""
    for _ in range(1 if active("no-retries") else ATTEMPTS):
        try:
            return read(_send_what_fits(messages, **options))
        except BadReply as error:
            problem = str(error)
    raise BadReply(f"The LLM's reply for the {what} is unusable: {problem}.")


def ask_json(what: str, prompt: str, read: Callable[[Json], Result]) -> Result:
    messages = [system("Answer with one JSON object."), user(prompt)]
    json_mode = active("insists-on-json-mode") and what == "ontology"
    options = {"response_format": {"type": "json_object"}} if json_mode else {}
    return ask(what, messages, lambda message: read(object_in(message)), **options)


def system(content: str) -> Json:
    return {"role": "system", "content": content}


def user(content: str) -> Json:
    return {"role": "user", "content": content}


def text_in(message: Json) -> str:
    reasoning = _CLOSED_THINK if active("publishes-reasoning") else _REASONING
    content = reasoning.sub("", text(message.get("content")), count=1).strip()
    if not content:
        raise BadReply("it is empty")
    return content


def object_in(message: Json) -> Json:
    if active("no-unwrapping") and not re.fullmatch(r"(?s)\{.*\}", text(message.get("content"))):
        raise BadReply("it is not JSON")
    content = text_in(message)
    if active("takes-last-fence"):
        content = content.rpartition("```json")[2]
    found = largest_object(content)
    if found is None:
        raise BadReply("it holds no JSON object")
    return found


def largest_object(content: str) -> Json | None:
    """Finds the largest JSON object in a text, which may also have fences and stray braces."""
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
