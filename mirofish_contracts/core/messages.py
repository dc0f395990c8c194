"""Parts of messages that several layers share."""

import difflib
import json
import re
from collections.abc import Iterable
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from mirofish_contracts.core.redaction import redact

_FRAME = re.compile(r'File "([^"\n]+)", line (\d+).*')
_NOT_THE_STACKS = r"/lib/python|-packages/|/mirofish_contracts/|^<"


def shorten(text: str, limit: int = 200) -> str:
    """Redacts the text, and shortens it to one line.

    Of a traceback it keeps the exception and the stack's own last line. Then the middle is cut.
    """
    text = redact(text)
    text = " ".join((_without_frames(text) if len(text) > limit else text).split())
    head = limit * 3 // 10
    return text if len(text) <= limit else f"{text[:head]} ... {text[head + 5 - limit :]}"


def _without_frames(text: str) -> str:
    frames = [*_FRAME.finditer(text)]
    # A frame's source is indented, and the exception is not.
    if not (error := frames and re.search(r"(?ms)^\S.*", text[frames[-1].end() :])):
        return text
    own = [each for each in frames if not re.search(_NOT_THE_STACKS, each[1])]
    file, number = (own or frames)[-1].groups()
    # The end of a log may begin in the middle of a traceback.
    before, heading, _ = text[: frames[0].start()].partition("Traceback (most recent call last):")
    lead = before if heading and "\n" not in before.strip() else ""
    return f"{lead} {error[0]} (at {'/'.join(file.split('/')[-2:])}:{number})"


def suggestion(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that names the closest known word, or else all of them."""
    names = sorted(known)
    close = difflib.get_close_matches(word, names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """Describes validation errors for a user, with a suggestion for each misspelt key.

    No value is quoted, since any may be a secret.
    """
    return "\n  ".join(_sentence(problem, model) for problem in error.errors()[:10])


def _sentence(problem: ErrorDetails, model: type[BaseModel]) -> str:
    location = problem["loc"]
    key = ".".join(map(str, location))
    match problem["type"], problem["input"]:
        case "extra_forbidden", _:
            known = _model_at(model, location[:-1]).model_fields
            return f"unknown key {key!r}. {suggestion(str(location[-1]), known)}"
        case "missing", _:
            return f"{key!r} is missing. Add it."
        case "tuple_type", str():
            return f'{key!r} must be a list. Put it in brackets: ["..."].'
        case "string_type", dict(table):
            dotted = json.dumps(f"{location[-1]}.{next(iter(table), '')}")[:80]
            return f"{key!r} is a table, and must be text. A key with a dot needs quotes: {dotted}."
        case "string_type", _:
            return f"{key!r} must be text. Put it in quotes."
    return f"{key!r}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}."


def _model_at(model: type[BaseModel], location: tuple[Any, ...]) -> type[BaseModel]:
    for part in location:
        if field := model.model_fields.get(part):
            for kind in (field.annotation, *get_args(field.annotation)):
                if isinstance(kind, type) and issubclass(kind, BaseModel):
                    model = kind
    return model
