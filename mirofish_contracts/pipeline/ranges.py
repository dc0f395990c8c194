"""The numeric ranges that a stack's own prompts state."""

import re
from dataclasses import dataclass

from mirofish_contracts.core import script
from mirofish_contracts.core.history import History
from mirofish_contracts.core.script import PREPARE_STAGES

HOURS, MINUTES = script.HOURS, script.MINUTES
DOCUMENTED = {HOURS: (24.0, 168.0), MINUTES: (30.0, 120.0)}

_NUMBER = r"[-+]?\d+(?:\.\d+)?"
_RANGE = re.compile(
    rf"(?<![\w.:/-])({_NUMBER}) ?(?:[-–—~～到至]|\.\.|to|до|bis|à) ?({_NUMBER})(?![\d:/-]|\.\d)"
    rf"|between ({_NUMBER}) and ({_NUMBER})|\[({_NUMBER}), ?({_NUMBER})\](?!,?$)",
    re.ASCII,
)
# A field is a snake_case word, or a lower-case word that leads its line and is being defined.
_FIELD = re.compile(r"""\b([a-z]+(?:_[a-z0-9]+)+)\b|^[\W\d]*([a-z]+)["'`*]* ?[:：(（]""", re.ASCII)
# No field counts in these, so such a range describes the event and not the answer.
_OF_LONG_TIMES = re.compile(
    r"[ -]?(?:(?:day|week|month|year)s?\b|天|周|个?月|年|дн|недел|месяц)", re.I
)
_ONLY_ADVICE = re.compile(
    r"e\.g|example|recommend|usual|typical|例如|建议|通常|например|обычно", re.IGNORECASE
)


@dataclass(frozen=True)
class Range:
    stage: str
    field: str
    low: float
    high: float

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def excess(self, value: float) -> dict[str, float]:
        """How far outside it the value lies, as a violation's extent."""
        side, by = (
            ("above", value - self.high) if value > self.high else ("below", self.low - value)
        )
        return {f"{side} the range by": by}

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


def ranges_in(stage: str, prompt: str) -> list[Range]:
    """A range after each field's name, on the same line: the first that can be about the field."""
    found: dict[str, list[Range]] = {}
    for line in prompt.splitlines():
        for stated in _RANGE.finditer(line):
            fields = list(_FIELD.finditer(line, 0, stated.start()))
            low, high = (float(each) for each in stated.groups() if each is not None)
            aside = _ONLY_ADVICE.search(line[: stated.start()]) or _OF_LONG_TIMES.match(
                line, stated.end()
            )
            if fields and low < high and not aside:
                name = fields[-1][1] or fields[-1][2]
                found.setdefault(name, []).append(Range(stage, name, low, high))
    return [min(candidates, key=_is_far_from_documented) for candidates in found.values()]


def _is_far_from_documented(stated: Range) -> bool:
    low, high = DOCUMENTED.get(stated.field, (stated.low, stated.high))
    return stated.high <= low or stated.low >= high


def stated_ranges(history: History) -> list[Range]:
    firsts = [calls[0] for stage in PREPARE_STAGES if (calls := history.calls_at(stage))]
    return [each for call in firsts for each in ranges_in(call.stage, call.prompt)]


def legal_range(history: History, field: str) -> Range:
    """The user's setting, or else what the prompt states, or else what MiroFish documents."""
    own = history.limits.hours if field == HOURS else history.limits.minutes_per_round
    stated = [r for r in stated_ranges(history) if (r.stage, r.field) == ("time-config", field)]
    if stated and not own:
        return stated[0]
    return Range("time-config", field, *(own or DOCUMENTED[field]))
