"""Measures how an agent's requests grow, in a short run with the scripted model."""

import math
from dataclasses import dataclass

from mirofish_contracts.core.history import Call, History
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Script
from mirofish_contracts.core.steps import PREPARED, AwaitEnd, Start

_NORMAL_TURNS = 12
# Enough very long posts to fill a window from empty.
_LONG_TURNS = 20
# With the script's own words, a post is then as long as those in the MIRROR audit's runs.
_PROSE = " ".join(["ferry"] * 40)


@dataclass(frozen=True)
class Memory:
    """The size in tokens of an agent's requests on one platform, while nobody comments."""

    platform: str | None
    first: float
    growth: float
    kept_turns: float = math.inf
    ceiling: float = math.inf
    calls_a_turn: float = 1

    @property
    def is_trimmed(self) -> bool:
        return min(self.kept_turns, self.ceiling) < math.inf

    def largest(self, first: float, growth: float) -> float:
        """The size at which the stack holds requests that begin and grow by these amounts."""
        grown = growth * self.kept_turns if growth else 0
        return max(first, min(first + grown, self.ceiling))


# Measured on MiroFish-Offline 313fe64.
MIROFISH = (Memory("twitter", first=1112, growth=588), Memory("reddit", first=2028, growth=989))


def measuring_run(window: int) -> Scenario:
    """A run in which one agent posts in every round, later at length, to fill its window."""
    script = Script(agents=1, prose=_PROSE, window=window, swell_after=_NORMAL_TURNS)
    start = Start(max_rounds=_NORMAL_TURNS + _LONG_TURNS)
    return Scenario(script=script, steps=(*PREPARED, start, AwaitEnd(or_level=True)))


def memories_in(history: History) -> list[Memory]:
    """What the run measured on each platform. Empty if it was too short."""
    by_agent: dict[str, list[Call]] = {}
    for call in history.calls_at("agent"):
        if call.agent:
            by_agent.setdefault(call.agent, []).append(call)
    found = [_memory(calls) for calls in by_agent.values()]
    measured = sorted(filter(None, found), key=lambda each: each.first)
    return measured if all(found) else []


def _memory(calls: list[Call]) -> Memory | None:
    answered = [call for call in calls if not call.fault]
    turns: dict[int, Call] = {}
    for call in calls:
        turns.setdefault(call.turn, call)
    if not answered or len(turns) < 2:
        return None
    forgot = min((call.turn for call in answered if call.forgot), default=math.inf)
    return Memory(
        platform=calls[0].platform,
        first=calls[0].tokens,
        growth=_growth(list(turns.values())),
        # A stack that forgets during the normal turns trims by count, and otherwise by size.
        kept_turns=max(0, forgot - 2) if forgot <= _NORMAL_TURNS else math.inf,
        ceiling=max(c.tokens for c in answered) if _NORMAL_TURNS < forgot < math.inf else math.inf,
        calls_a_turn=len(answered) / len({call.turn for call in answered}),
    )


def _growth(calls: list[Call]) -> float:
    """The tokens added in a turn. The first turns are left out, because the feed is filling."""
    normal = [call for call in calls[:_NORMAL_TURNS] if not call.forgot] or calls[:1]
    middle, last = normal[(len(normal) - 1) // 2], normal[-1]
    return max(0, last.tokens - middle.tokens) / max(1, last.turn - middle.turn)
