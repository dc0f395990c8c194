"""Splits prompts and pages into sentences, and describes how two sets of them differ."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.text import count
from mirofish_contracts.pipeline.canaries import ENTITY_TYPES

_END = re.compile(r"\s*\n\s*|(?<=[^\d\W][.!?])\s+|(?<=[。！？])")
_CANARY = re.compile(r"zq([a-z]+)\d+(?:x\d+)*z")
_NAME = re.compile(r"Resident\d+")
# Chance decides which of several equally good entities a search returns.
_TYPE = re.compile(rf"(?<=<name> )\(({'|'.join(ENTITY_TYPES)})\)")
_LONGEST = 110
_FEW = 2


@lru_cache(maxsize=4096)
def sentences_in(text: str) -> tuple[str, ...]:
    """Returns them in order, with each canary and name replaced by its kind."""
    text = _TYPE.sub("(<type>)", _NAME.sub("<name>", _CANARY.sub(r"<\1>", text)))
    return tuple(dict.fromkeys(each for each in _END.split(text) if re.search(r"[^\W\d_]", each)))


def without_shuffled(sentences: Counter[Any], others: Iterable[Any]) -> Counter[Any]:
    """Leaves out each that has the same words as one of the others, as when a set is printed."""

    def words(sentence: str) -> tuple[str, ...]:
        return tuple(sorted(re.findall(r"\w+", sentence)))

    known = {words(each): each for each in others} if sentences else {}
    # With its words in the same order, it differs in its marks, such as those of a heading.
    return Counter(
        each
        for each in sentences
        if (other := known.get(words(each))) is None
        or re.findall(r"\w+", other) == re.findall(r"\w+", each)
    )


def quoted(sentence: str) -> str:
    return f"“{shorten(sentence, _LONGEST)}”"


def rewordings(lost: Collection[str], gained: Collection[str]) -> list[str]:
    """Returns a phrase for each sentence. One that was lost is paired with the most alike."""
    left, phrases = list(gained), []
    for old in lost:
        if close := difflib.get_close_matches(old, left, n=1, cutoff=0.6):
            left.remove(close[0])
            before, after = _without_common_start(old, close[0])
            phrases.append(f"{quoted(before)} is now {quoted(after)}")
        else:
            phrases.append(f"lost {quoted(old)}")
    phrases.sort(key=lambda each: not each.startswith("lost"))
    return [*phrases, *(f"gained {quoted(each)}" for each in left)]


def summarised(phrases: list[str]) -> tuple[str, list[str]]:
    """Returns one line, and the phrases that it leaves out."""
    rest = phrases[_FEW:]
    return "; ".join(phrases[:_FEW]) + (
        f"; and {count(len(rest), 'more sentence')}" if rest else ""
    ), rest


def _without_common_start(old: str, new: str) -> Iterable[str]:
    """Cuts long sentences, so that where they differ is shown."""
    same = next(
        (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b),
        min(len(old), len(new)),
    )
    cut = same - _LONGEST // 4 if max(len(old), len(new)) > _LONGEST else 0
    return (f"…{each[cut:]}"[: _LONGEST - 1] if cut > 0 else each for each in (old, new))
