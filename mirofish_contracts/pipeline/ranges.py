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
# No field is in days or longer units, so such a range is about the event, not the answer.
_LONG_UNIT = re.compile(r"[ -]?(?:(?:day|week|month|year)s?\b|天|周|个?月|年|дн|недел|месяц)", re.I)
_ADVICE = re.compile(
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
        if value > self.high:
            return {"above the range by": value - self.high}
        return {"below the range by": self.low - value}

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


def ranges_in(stage: str, prompt: str) -> list[Range]:
    """The range that a prompt states for each field, after its name and on the same line."""
    found: dict[str, list[Range]] = {}
    for line in prompt.splitlines():
        for stated in _RANGE.finditer(line):
            before = line[: stated.start()]
            fields = list(_FIELD.finditer(before))
            low, high = (float(each) for each in stated.groups() if each is not None)
            is_limit = not (_ADVICE.search(before) or _LONG_UNIT.match(line, stated.end()))
            if fields and low < high and is_limit:
                name = fields[-1][1] or fields[-1][2]
                found.setdefault(name, []).append(Range(stage, name, low, high))
    return [min(candidates, key=_misses_documented) for candidates in found.values()]


def _misses_documented(stated: Range) -> bool:
    low, high = DOCUMENTED.get(stated.field, (stated.low, stated.high))
    return stated.high <= low or stated.low >= high


def stated_ranges(history: History) -> list[Range]:
    firsts = [calls[0] for stage in PREPARE_STAGES if (calls := history.calls_at(stage))]
    return [each for call in firsts for each in ranges_in(call.stage, call.prompt)]


def legal_range(history: History, field: str) -> Range:
    """The range of hours or minutes: the user's setting, else the prompt's, else MiroFish's."""
    own = history.limits.hours if field == HOURS else history.limits.minutes_per_round
    stated = [r for r in stated_ranges(history) if (r.stage, r.field) == ("time-config", field)]
    if stated and not own:
        return stated[0]
    return Range("time-config", field, *(own or DOCUMENTED[field]))
