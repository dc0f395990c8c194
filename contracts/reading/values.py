"""Reads a stack's JSON without trusting its shape."""

import math
import re
from typing import Any

from mirofish_contracts.model.history import Act, Exchange
from mirofish_contracts.model.notices import notices_in

# The interpreter's own words, which are the same whatever language the stack speaks.
_PYTHON_ERROR = re.compile(
    r"object (has no attribute|is not (subscriptable|iterable|callable)|does not support"
    r"|cannot be interpreted)|object of type '\w+' has no len|indices must be integers"
    r"|unsupported operand type|not supported between instances|expected string or bytes-like"
    r"|can only concatenate|can't multiply sequence|(division|modulo) by zero|unhashable type"
    r"|index out of range|argument of type '\w+' is not iterable|invalid literal for int"
    r"|must be str, bytes or bytearray|expected str instance|argument must be a string"
    r"|\b(KeyError|TypeError|AttributeError|IndexError)\b|^'\w+'$|: '\w+'$"
)


def number(value: Any) -> float | None:
    is_number = type(value) in (int, float) and abs(value) < math.inf
    return value if is_number else None


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def rows(value: Any) -> list[dict[str, Any]]:
    return [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []


def is_python_error(reason: str) -> bool:
    return bool(_PYTHON_ERROR.search(reason.strip()))


def last_answers(act: Act) -> list[Exchange]:
    return list({each.route: each for each in act.exchanges if not each.retried}.values())


def admits_trouble(*acts: Act) -> bool:
    """Whether any view that the acts read has an error, a warning or a stated cut."""
    answers = [each for act in acts for each in last_answers(act)]
    return any(each.accepted and notices_in(each.body) for each in answers)
