"""Measures how an agent's requests grow, in a short run with the scripted model."""

import math
import statistics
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
    """The size of an agent's requests in tokens. The defaults are MiroFish-Offline 313fe64's."""

    first: float = 1600
    growth: float = 700
    kept_turns: float = math.inf
    ceiling: float = math.inf
    calls_a_turn: float = 1
    platforms: int = 2

    @property
    def is_trimmed(self) -> bool:
        return min(self.kept_turns, self.ceiling) < math.inf

    def turns_within(self, window: int) -> float:
        """How many of an agent's turns fit the window."""
        if self.first > window:
            return 0
        if self._largest <= window:
            return math.inf
        return (window - self.first) // self.growth + 1

    def tokens_of(self, turns: float) -> float:
        """The tokens in all requests of an agent's first `turns` turns."""
        rising = min(turns, (self._largest - self.first) / self.growth + 1) if self.growth else 0
        level = (turns - rising) * self._largest if turns > rising else 0
        return rising * (self.first + self.growth * max(0, rising - 1) / 2) + level

    @property
    def _largest(self) -> float:
        grown = self.growth * self.kept_turns if self.growth else 0
        return max(self.first, min(self.first + grown, self.ceiling))


def measuring_run(window: int) -> Scenario:
    """A run in which one agent posts in every round, later at length, to fill its window."""
    script = Script(agents=1, prose=_PROSE, window=window, swell_after=_NORMAL_TURNS)
    start = Start(max_rounds=_NORMAL_TURNS + _LONG_TURNS)
    return Scenario(script=script, steps=(*PREPARED, start, AwaitEnd(or_level=True)))


def memory_in(history: History) -> Memory | None:
    """What the run measured, as a mean over the platforms. None if it was too short."""
    answered = [call for call in history.calls_at("agent") if call.agent and not call.fault]
    by_agent: dict[str | None, dict[int, Call]] = {}
    for call in history.calls_at("agent"):
        by_agent.setdefault(call.agent, {}).setdefault(call.turn, call)
    agents = [list(turns.values()) for name, turns in by_agent.items() if name]
    if not answered or min(map(len, agents)) < 2:
        return None
    forgot = min((call.turn for call in answered if call.forgot), default=math.inf)
    return Memory(
        first=statistics.mean(calls[0].tokens for calls in agents),
        growth=statistics.mean(map(_growth, agents)),
        # A stack that forgets during the normal turns trims by count, and otherwise by size.
        kept_turns=max(0, forgot - 2) if forgot <= _NORMAL_TURNS else math.inf,
        ceiling=max(c.tokens for c in answered) if _NORMAL_TURNS < forgot < math.inf else math.inf,
        calls_a_turn=len(answered) / len({(call.agent, call.turn) for call in answered}),
        platforms=len(agents),
    )


def _growth(calls: list[Call]) -> float:
    """The tokens added in a turn. The first turns are left out, because the feed is filling."""
    normal = [call for call in calls[:_NORMAL_TURNS] if not call.forgot] or calls[:1]
    middle, last = normal[(len(normal) - 1) // 2], normal[-1]
    return max(0, last.tokens - middle.tokens) / max(1, last.turn - middle.turn)
