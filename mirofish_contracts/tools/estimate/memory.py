"""How an agent's requests grow, measured in a short run with the scripted model."""

import math
import statistics
from dataclasses import dataclass, replace

from mirofish_contracts.core.history import Call, History
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Script
from mirofish_contracts.core.steps import PREPARED, AwaitEnd, Start

_NATURAL_TURNS = 12
# Enough very long posts to fill a window from empty.
_SWELLING_TURNS = 20
# With the script's own words, a post is then as long as those in the MIRROR audit's runs.
_PROSE = " ".join(["ferry"] * 40)


@dataclass(frozen=True)
class Memory:
    """In tokens. The defaults are what the rehearsal measures on MiroFish-Offline 313fe64."""

    first: float = 1600
    growth: float = 700
    kept_turns: float = math.inf
    ceiling: float = math.inf
    calls_a_turn: float = 1
    platforms: int = 2

    @property
    def is_trimmed(self) -> bool:
        return min(self.kept_turns, self.ceiling) < math.inf

    def with_agents(self, *, persona: float, faster: float) -> "Memory":
        return replace(self, first=self.first + persona, growth=self.growth * faster)

    def turns_within(self, window: int) -> float:
        """How many of an agent's turns fit the window."""
        if self.first > window:
            return 0
        if self._largest <= window:
            return math.inf
        return (window - self.first) // self.growth + 1

    def tokens_of(self, turns: float) -> float:
        """The sum of an agent's first requests."""
        rising = min(turns, (self._largest - self.first) / self.growth + 1) if self.growth else 0
        level = (turns - rising) * self._largest if turns > rising else 0
        return rising * (self.first + self.growth * max(0, rising - 1) / 2) + level

    @property
    def _largest(self) -> float:
        grown = self.growth * self.kept_turns if self.growth else 0
        return max(self.first, min(self.first + grown, self.ceiling))


def rehearsal(window: int) -> Scenario:
    """One agent posts in every round, and then at length, until it forgets or overflows."""
    script = Script(agents=1, prose=_PROSE, window=window, swell_after=_NATURAL_TURNS)
    start = Start(max_rounds=_NATURAL_TURNS + _SWELLING_TURNS)
    return Scenario(script=script, steps=(*PREPARED, start, AwaitEnd(or_level=True)))


def memory_in(history: History) -> Memory | None:
    """The mean over the platforms. None if the rehearsal was too short to tell."""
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
        # Forgetting that only the long posts bring about goes by size.
        kept_turns=max(0, forgot - 2) if forgot <= _NATURAL_TURNS else math.inf,
        ceiling=max(c.tokens for c in answered) if _NATURAL_TURNS < forgot < math.inf else math.inf,
        calls_a_turn=len(answered) / len({(call.agent, call.turn) for call in answered}),
        platforms=len(agents),
    )


def _growth(calls: list[Call]) -> float:
    """The first turns are left out: the feed is filling."""
    natural = [call for call in calls[:_NATURAL_TURNS] if not call.forgot] or calls[:1]
    middle, last = natural[(len(natural) - 1) // 2], natural[-1]
    return max(0, last.tokens - middle.tokens) / max(1, last.turn - middle.turn)
