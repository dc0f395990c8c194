"""Parts of messages that several layers share."""

import difflib
import json
from collections.abc import Iterable
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from mirofish_contracts.core.redaction import redact


def shorten(text: str, limit: int = 200) -> str:
    """Redacts the text, and shortens it to one line.

    The middle is what goes, since a traceback names its exception last.
    """
    text = " ".join(redact(text).split())
    head = limit * 3 // 10
    return text if len(text) <= limit else f"{text[:head]} ... {text[head + 5 - limit :]}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to put after a message about a misspelt name."""
    names = sorted(known)
    close = difflib.get_close_matches(word, names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """A model's complaints in a user's words, with a suggestion for each misspelt key.

    No value is quoted, since any may be a secret.
    """
    sentences = []
    for problem in error.errors()[:10]:
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            known = _model_at(model, problem["loc"][:-1]).model_fields
            sentences.append(f"unknown key {key!r}. {suggestion(str(problem['loc'][-1]), known)}")
        elif problem["type"] == "missing":
            sentences.append(f"{key!r} is missing. Add it.")
        elif problem["type"] == "tuple_type" and isinstance(problem["input"], str):
            sentences.append(f'{key!r} must be a list. Put it in brackets: ["..."].')
        elif problem["type"] == "string_type" and isinstance(problem["input"], dict):
            dotted = f"{problem['loc'][-1]}.{next(iter(problem['input']), '')}"
            sentences.append(
                f"{key!r} is a table, and must be text. "
                f"A key with a dot needs quotes: {json.dumps(dotted):.80}."
            )
        elif problem["type"] == "string_type":
            sentences.append(f"{key!r} must be text. Put it in quotes.")
        else:
            complaint = problem["msg"].removeprefix("Value error, ").rstrip(".")
            sentences.append(f"{key!r}: {complaint}.")
    return "\n  ".join(sentences)


def _model_at(model: type[BaseModel], location: tuple[Any, ...]) -> type[BaseModel]:
    for part in location:
        if field := model.model_fields.get(part):
            for kind in (field.annotation, *get_args(field.annotation)):
                if isinstance(kind, type) and issubclass(kind, BaseModel):
                    model = kind
    return model
