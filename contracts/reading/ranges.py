"""The numeric ranges that a stack's own prompts state."""

import re
from dataclasses import dataclass

from mirofish_contracts.model.history import History
from mirofish_contracts.model.script import PREPARE_STAGES

HOURS = "total_simulation_hours"
MINUTES = "minutes_per_round"
DOCUMENTED = {HOURS: (24.0, 168.0), MINUTES: (30.0, 120.0)}

_NUMBER = r"[-+]?\d+(?:\.\d+)?"
_RANGE = re.compile(
    rf"(?<![\w.:/-])({_NUMBER}) ?(?:[-–—~～到至]|\.\.|to|до|bis|à) ?({_NUMBER})(?![\d:/-]|\.\d)"
    rf"|between ({_NUMBER}) and ({_NUMBER})|\[({_NUMBER}), ?({_NUMBER})\](?!,?$)",
    re.ASCII,
)
# A field is a snake_case word, or a lower-case word that leads its line and is being defined.
_FIELD = re.compile(r"""\b([a-z]+(?:_[a-z0-9]+)+)\b|^[\W\d]*([a-z]+)["'`*]* ?[:：(（]""", re.ASCII)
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

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


def ranges_in(stage: str, prompt: str) -> list[Range]:
    """The first range after each field's name, on the same line."""
    found: dict[str, Range] = {}
    for line in prompt.splitlines():
        for stated in _RANGE.finditer(line):
            fields = list(_FIELD.finditer(line, 0, stated.start()))
            low, high = (float(each) for each in stated.groups() if each is not None)
            if fields and low < high and not _ONLY_ADVICE.search(line[: stated.start()]):
                name = fields[-1][1] or fields[-1][2]
                found.setdefault(name, Range(stage, name, low, high))
    return list(found.values())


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
