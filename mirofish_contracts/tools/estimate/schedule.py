"""Counts the turns that agents take under MiroFish's rule for waking them.

In each round, an agent in its active hours is willing with the chance of its activity level. Of
those, the runner picks at most a number that it draws for the hour.
"""

import itertools
import math
import random
import statistics
from collections import Counter
from typing import NamedTuple

from mirofish_contracts.core.text import number
from mirofish_contracts.tools.past_runs.config import Config, agents_in, clock_in

# Whatever a round's length in whole minutes, the hours repeat after this many rounds.
_CYCLE = 1440
_DRAWS_AN_HOUR = 10_000
_FEWEST_DRAWS = 30


class _Hour(NamedTuple):
    chances: list[float]
    """Each agent's chance of a turn."""
    variance: float


class Schedule:
    """The expected turns of each agent on one platform, and the variance of their sum."""

    def __init__(self, config: Config, rounds: int, minutes: float) -> None:
        self._rounds = rounds = max(0, rounds)
        self._cycle = [int(each * minutes // 60 % 24) for each in range(min(rounds, _CYCLE))]
        self._hours = {hour: _hour(config, hour) for hour in set(self._cycle)}
        cycles, rest = divmod(rounds, _CYCLE)
        visits = Counter({hour: cycles * n for hour, n in Counter(self._cycle).items()})
        visits.update(self._cycle[:rest])
        self.turns = [
            sum(n * self._hours[hour].chances[agent] for hour, n in visits.items())
            for agent in range(len(agents_in(config)))
        ]
        self.variance = sum(n * self._hours[hour].variance for hour, n in visits.items())

    def round_of(self, turn: float) -> float:
        """The round in which the busiest agent takes that turn. Infinite if it never does."""
        if max(self.turns, default=0) < turn:
            return math.inf
        agent = self.turns.index(max(self.turns))
        taken = list(itertools.accumulate(self._hours[h].chances[agent] for h in self._cycle))
        cycles = math.ceil(turn / taken[-1]) - 1
        left = turn - cycles * taken[-1]
        within = next((at for at, so_far in enumerate(taken, 1) if so_far >= left), len(taken))
        return min(cycles * _CYCLE + within, self._rounds)


def _hour(config: Config, hour: int) -> _Hour:
    """Simulates the rule for one hour of the day, with the runner's own defaults."""
    clock = clock_in(config)
    willing = [
        min(max(_number(agent, "activity_level", 0.5), 0), 1)
        if _has_hour(agent.get("active_hours", list(range(8, 23))), hour)
        else 0
        for agent in agents_in(config)
    ]
    if not (awake := [each for each in willing if each]):
        return _Hour(willing, 0)
    factor = 1.0
    if _has_hour(clock.get("peak_hours", [9, 10, 11, 14, 15, 20, 21, 22]), hour):
        factor = _number(clock, "peak_activity_multiplier", 1.5)
    elif _has_hour(clock.get("off_peak_hours", list(range(6))), hour):
        factor = _number(clock, "off_peak_activity_multiplier", 0.3)
    fewest = _number(clock, "agents_per_hour_min", 5)
    most = _number(clock, "agents_per_hour_max", 20)
    generator = random.Random(hour)
    ready, picked = 0, []
    for _ in range(max(_FEWEST_DRAWS, _DRAWS_AN_HOUR // len(awake))):
        ready += (candidates := sum(generator.random() < chance for chance in awake))
        picked.append(int(max(0, min(generator.uniform(fewest, most) * factor, candidates))))
    share = sum(picked) / ready if ready else 1
    return _Hour([chance * share for chance in willing], statistics.pvariance(picked))


def _number(holder: Config, field: str, default: float) -> float:
    value = number(holder.get(field))
    return default if value is None else value


def _has_hour(hours: object, hour: int) -> bool:
    """Whether the list holds the hour. As in the runner, "9" is not 9."""
    return isinstance(hours, list) and hour in hours
