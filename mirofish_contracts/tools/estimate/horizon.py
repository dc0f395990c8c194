"""Reads a length of time from a request as real models do: N days are N x 24 hours."""

import re
import unicodedata

from mirofish_contracts.core.script import DEFAULT_HOURS

_UNIT_BY_HOURS = {
    1: r"hours?\b|hrs?\b|个?小时|час(?:а|ов)?\b|ч\b",
    24: r"days?\b|天|дн(?:я|ей)?\b|день\b",
    168: r"weeks?\b|周|个?星期|нед(?:ел[ьиюя])?\b",
    336: r"fortnights?\b",
    720: r"months?\b|个月|мес(?:яц(?:а|ев)?)?\b",
    2160: r"quarters?\b|个?季度|квартал(?:а|ов)?\b",
    8760: r"years?\b|年|года?\b|лет\b",
    87600: r"decades?\b",
}
_COUNTING = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen",
    "один два три четыре пять шесть семь восемь девять десять",
)
_WORDS = {word: at for words in _COUNTING for at, word in enumerate(words.split(), start=1)} | {
    **dict(zip(("twenty", "thirty", "forty", "fifty"), range(20, 60, 10), strict=True)),
    **dict(zip(("sixty", "seventy", "eighty", "ninety"), range(60, 100, 10), strict=True)),
    "eighteen": 18,
    "half a": 0.5,
    "couple of": 2,
    "few": 3,
    "две": 2,
    "两": 2,
    "半": 0.5,
}
# "Next week" is one week. "The next two weeks" wins over other lengths of time in the request.
_AHEAD = r"\b(?:next|coming|following|следующ\w+|ближайш\w+) |未来|今后|接下来的?|下"
_WORD = rf"\b(?:{'|'.join(_WORDS)})"
_PHRASE = re.compile(
    rf"(?P<ahead>{_AHEAD})?(?:(?P<digits>(?<![\d.])\d{{1,9}}(?:\.\d+)?)"
    rf"|(?P<words>{_WORD}(?:[ -]{_WORD})?)|(?P<hanzi>[一二两三四五六七八九十半]{{1,3}})"
    rf"|(?P<one>\b(?:in|for|over|within) an? ))?[ -]?(?P<unit>{'|'.join(_UNIT_BY_HOURS.values())})"
)


def scripted_hours(request: str) -> int:
    """The hours that the scripted model plans for the request."""
    found = [
        (not phrase["ahead"], phrase.start(), hours)
        for phrase in _PHRASE.finditer(re.sub(r"(?<=\d),(?=\d{3})", "", request.lower()))
        if (hours := _hours(phrase)) is not None
    ]
    return round(min(found)[2]) if found else DEFAULT_HOURS


def _hours(phrase: re.Match[str]) -> float | None:
    unit = next(n for n, names in _UNIT_BY_HOURS.items() if re.fullmatch(names, phrase["unit"]))
    if digits := phrase["digits"]:
        is_date = unit == 8760 and float(digits) > 1000
        return None if is_date else float(digits) * unit
    if words := phrase["words"]:
        return unit * sum(_WORDS[each] for each in re.findall(rf"{_WORD}\b", words))
    if hanzi := phrase["hanzi"]:
        amount = 0.0
        for sign in hanzi:
            value = _WORDS.get(sign) or unicodedata.numeric(sign)
            amount = (amount or 1) * 10 if value == 10 else amount + value
        return unit * amount
    return unit if phrase["ahead"] or phrase["one"] else None
