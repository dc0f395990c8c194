"""Formats text for a terminal, a CI log, XML and Markdown, and escapes what a stack wrote."""

import math
import re
from collections.abc import Sequence

from mirofish_contracts.core.messages import shorten

LONGEST_LINE = 600

# Control characters, bidirectional overrides, and what XML 1.0 cannot hold.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# GitHub's and Azure's log commands. An address such as `[::1]` must not match.
_WORKFLOW_COMMAND = re.compile(r"(?<=:):(?=[A-Za-z][A-Za-z-]*(?:::| |$))|(?<=##)\[|(?<=##vso)\[")


def printable(text: str) -> str:
    """Replaces control characters with their escapes. Line ends and tabs stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def line(text: str, *, limit: int | None = LONGEST_LINE) -> str:
    """Returns one line that neither a terminal nor a CI runner can take for a command."""
    if limit is not None and len(text) > limit:
        text = shorten(text, limit)
    text = printable(re.sub(r"[\r\n\t]+", " ", text))
    return _WORKFLOW_COMMAND.sub(r"\\\g<0>", text)


def code(text: str, *, limit: int | None = LONGEST_LINE) -> str:
    """Returns a Markdown code span. With escaping alone, GitHub would link @names and URLs."""
    text = line(text, limit=limit).strip()
    if "`" not in text:
        return f"`{text}`" if text else ""
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"


def cell(text: str) -> str:
    """Returns a code span for a Markdown table, where even a quoted bar would end the cell."""
    return code(text.replace("|", "¦"), limit=200)


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listed(names: Sequence[str], limit: int) -> str:
    """Joins the first `limit` names, and counts the rest: "a, b and 3 more"."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def number(value: object) -> float | None:
    """Returns the value as a finite number, or None. A model may give a number as text."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        result = float(value)
    except (ValueError, OverflowError):
        return None
    return max(-1e300, min(result, 1e300)) if math.isfinite(result) else None
