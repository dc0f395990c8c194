"""Orders the scenarios that a change can affect, the likeliest to show it first.

Most scenarios share their first steps, so a change there affects nearly all. They are therefore
ranked by what each adds for its cost: ways through the changed code, and checks of its results.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from mirofish_contracts.core import claims
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Canaries
from mirofish_contracts.core.steps import PREPARED, Start
from mirofish_contracts.core.steps.api import CheckRoutes
from mirofish_contracts.core.steps.browser import OpenBrowser
from mirofish_contracts.engine.judge import Key, Origin
from mirofish_contracts.engine.plays import Play, bits_of
from mirofish_contracts.reporting.losses import Learned
from mirofish_contracts.stack.tracing import Line
from mirofish_contracts.tools.impact.coverage_map import CoverageMap
from mirofish_contracts.tools.impact.impact import Impact

# What is played may cost this share of the whole gate. A small gate is not cut so far.
_SHARE, _LEAST_ALLOWED = 0.15, 60
# A feature that is already covered keeps this much of its worth.
_AGAIN = 0.25
_REQUIRED = 1000
_FOR_A_WAY, _FOR_A_WAY_IN_THE_FILE, _FOR_A_WAY_IN_THE_STEP = 6, 2, 0.5
_FOR_A_CONTRACT, _FOR_A_CLAIMED_PLACE, _FOR_A_PROPERTY = 2, 1, 1
_FOR_A_VIOLATION, _FOR_A_SIZE = 3, 2
_IN_SET_UP_ONLY = 0.5
_SET_UP = {step.name for step in PREPARED}


@dataclass(eq=False)
class Choice:
    """A scenario that may be played."""

    property: str
    origin: Origin
    scenario: Scenario
    cost: float
    play: Play | None = None
    """What it did in the base run, unless it is new."""
    showed: Sequence[Key] = ()
    """Its violations there."""
    features: dict[Hashable, float] = field(default_factory=dict)

    @classmethod
    def of(cls, play: Play) -> "Choice":
        scenario = play.load()
        work = 0.03 * play.calls + 0.02 * play.requests + 0.06 * play.seconds
        cost = work + fixed_cost(scenario)
        return cls(play.property, play.origin, scenario, cost, play, play.violations)


def fixed_cost(scenario: Scenario) -> float:
    """Returns roughly the CPU seconds that the scenario's processes take to start."""
    starts = sum(isinstance(each, Start) for each in scenario.every_step())
    runners = starts * (12 if scenario.cold else 3) if scenario.meets_a_runner else 0
    return 0.2 + runners + 3 * scenario.alone + (8 if scenario.has(OpenBrowser) else 0)


class Ranking:
    def __init__(self, base: CoverageMap, impact: Impact, learned: Learned) -> None:
        self._base, self._impact, self._learned = base, impact, learned
        self._bit = {line: 1 << bit for bit, line in enumerate(base.scenarios.blocks)}
        self.every = [Choice.of(each) for each in base.scenarios.plays]
        self.allowed = max(_SHARE * sum(each.cost for each in self.every), _LEAST_ALLOWED)
        self._touched = self._mask(impact.touched)
        files = {file for file, _ in impact.touched} | impact.files
        self._files = {name: self._mask(e for e in self._bit if e[0] == name) for name in files}
        self._functions = self._mask(
            (file, block.first)
            for file in files & base.outlines.keys()
            for blocks in base.outlines[file].functions.values()
            if any((file, each.first) in impact.touched for each in blocks)
            for block in blocks
        )
        places = {pair for each in base.scenarios.plays for pair in each.checked}
        self._places = Counter(contract for contract, _ in places)

    def affected(self, among: Iterable[Choice]) -> list[Choice]:
        """Returns those that run changed code, and gives them their features."""
        among = list(among)
        for each in among:
            each.features |= self._features(each)
        # A file's changed import, or a function that never ran, may still break the whole file.
        for name in self._impact.files:
            using = [each for each in among if self._ran(each) & self._files[name]]
            cheapest = sorted(using, key=lambda each: each.cost)[:1]
            for each in [each for each in using if each.features] or cheapest:
                each.features["file", name] = _REQUIRED
        return [each for each in among if each.features]

    def nearest(self, among: Iterable[Choice]) -> list[Choice]:
        """Returns those that run the changed functions, by how much of them for their cost."""
        shares = {each: (self._ran(each) & self._functions).bit_count() for each in among}
        return sorted(filter(shares.get, shares), key=lambda each: (-shares[each], each.cost))

    def _mask(self, lines: Iterable[Line]) -> int:
        return sum(self._bit.get(each, 0) for each in {*lines})

    def _ran(self, choice: Choice) -> int:
        steps = choice.play.steps.values() if choice.play else ()
        return reduce(or_, (int(each, 16) for each in steps), 0)

    def _features(self, choice: Choice) -> dict[Hashable, float]:
        play, scenario = choice.play, choice.scenario
        assert play
        steps = {name: int(bitmap, 16) for name, bitmap in play.steps.items()}
        using = [name for name, ran in steps.items() if ran & self._touched]
        in_pages = self._impact.frontend and (
            scenario.has(OpenBrowser) or scenario.has(CheckRoutes)
        )
        if not (using or in_pages):
            return {}
        found: dict[Hashable, float] = {("property", play.property): _FOR_A_PROPERTY}
        beyond: set[Hashable] = set()
        for name in using:
            ran = steps[name]
            found["way", name, ran & self._functions] = _FOR_A_WAY
            found["step", name, ran] = _FOR_A_WAY_IN_THE_STEP
            for file, mask in self._files.items():
                found["file", file, name, ran & mask] = _FOR_A_WAY_IN_THE_FILE if ran & mask else 0
        for contract, place in play.checked:
            found[contract, place] = _FOR_A_CONTRACT / math.sqrt(self._places[contract])
        # The same lines on more data are another use: a cut shows only beyond its limit.
        for name, size in _sizes_of(scenario, play).items():
            kind = name, bool(scenario.script.canaries)
            found |= {("size", kind, n): _FOR_A_SIZE for n in range(2, size.bit_length())}
            beyond |= {("beyond", kind, each) for each in self._impact.limits if size > each}
        # The change may be a fix, or make a known violation worse.
        found |= {("shows", name): _FOR_A_VIOLATION for name, _ in play.violations}
        for place in self._learned.get(scenario.title, ()):
            found["claim", claims.route_of(place)] = _FOR_A_CLAIMED_PLACE
        if not in_pages and {*using} <= _SET_UP - {*list(steps)[-2:]}:
            found = {name: worth * _IN_SET_UP_ONLY for name, worth in found.items()}
        # Each changed block must run, and that only once.
        found |= {("block", bit): _REQUIRED for bit in bits_of(self._ran(choice) & self._touched)}
        found |= dict.fromkeys(beyond, _REQUIRED)
        if scenario.title and in_pages:
            found["pages", scenario.title] = _REQUIRED
        return found


def _sizes_of(scenario: Scenario, play: Play) -> dict[str, int]:
    script, canaries = scenario.script, scenario.script.canaries or Canaries()
    return {
        "agents": script.agents,
        "facts": script.long_facts,
        "documents": len(scenario.documents),
        "text": sum(len(each.text) for each in scenario.documents),
        "request": len(scenario.request),
        "sections": canaries.sections,
        "section text": canaries.section_length,
        "posts": canaries.extra_posts,
        "calls": play.calls,
    }


def require(choices: Iterable[Choice], reasons: Callable[[Choice], Collection[Hashable]]) -> None:
    """Makes sure that, for each reason, one scenario that has it is played."""
    for each in choices:
        each.features |= {("required", reason): _REQUIRED for reason in reasons(each)}


def ranked(choices: Sequence[Choice], allowed: float) -> list[Choice]:
    """Returns the best that fit into the allowed cost, and whatever else is required.

    It is the greedy algorithm for a budgeted maximum coverage.
    """
    left, chosen, times = [*choices], list[Choice](), Counter[Hashable]()

    def is_required(choice: Choice) -> bool:
        return any(v == _REQUIRED and not times[k] for k, v in choice.features.items())

    def gain(choice: Choice) -> float:
        own = ((_FOR_A_WAY if v == _REQUIRED else v, k) for k, v in choice.features.items())
        return sum(worth * _AGAIN ** times[name] for worth, name in own) / choice.cost

    while left := [each for each in left if each.cost <= allowed or is_required(each)]:
        left.remove(best := max(left, key=gain))
        chosen.append(best)
        times.update(best.features.keys())
        allowed -= best.cost
    return chosen
