"""Tells which of the stack's functions hold a canary in their variables."""

import os
from types import CodeType, FrameType

SUFFIX = ".follow"
_DEPTH, _MOST_VALUES, _MOST_LOOKS = 6, 3000, 400

Followed = dict[str, set[CodeType]]
"""Each word, and the functions that were seen to hold it."""

_looks: dict[tuple[int, CodeType], int] = {}


def words_for(folder: str, step: str) -> Followed:
    """Returns the words that the step's scenario follows. Most scenarios follow none."""
    try:
        with open(os.path.join(folder, step.partition("-")[0] + SUFFIX), encoding="utf-8") as file:
            return {word: set() for word in file.read().split()}
    except OSError:
        return {}


def newly_held(frame: FrameType, followed: Followed) -> list[str]:
    """Returns the words that the frame's function holds for the first time."""
    code = frame.f_code
    wanted = [word for word, holders in followed.items() if code not in holders]
    # A search is slow, and a long loop would never end.
    looks = _looks[id(followed), code] = _looks.get((id(followed), code), 0) + 1
    if not wanted or looks > _MOST_LOOKS:
        return []
    # An object's state says little of what its method works on.
    text = _text_in([value for name, value in frame.f_locals.items() if name != "self"])
    found = [word for word in wanted if word in text]
    for word in found:
        followed[word].add(code)
    return found


def _text_in(values: list[object]) -> str:
    """Joins the strings in the values. It calls none of the stack's own code."""
    texts, seen = [], 0
    for _ in range(_DEPTH):
        inner: list[object] = []
        for value in values[: max(0, _MOST_VALUES - seen)]:
            kind = type(value)
            if kind is str:
                texts.append(str(value))
            elif isinstance(value, dict) and kind is dict:
                inner += list(value.values())
            elif isinstance(value, (list, tuple, set)) and kind in (list, tuple, set):
                inner += list(value)
            elif "__dataclass_fields__" in vars(kind) and "__dict__" in vars(kind):
                inner += list(vars(value).values())
        seen, values = seen + len(values), inner
    return "\n".join(texts)
