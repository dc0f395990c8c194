"""From a stored plan to the calls, tokens and cost of its run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mirofish_contracts.core.estimates import Estimate
from mirofish_contracts.core.text import number
from mirofish_contracts.llm.wire.chat_request import CHARACTERS_PER_TOKEN
from mirofish_contracts.tools.estimate.memory import Memory
from mirofish_contracts.tools.estimate.schedule import Config, Schedule, agents_in, clock_in

HOURS, MINUTES = "total_simulation_hours", "minutes_per_round"
# Real agents comment and quote, which swells every feed. In the MIRROR audit's runs their requests
# grew by about 3,400 tokens a turn, and by 7,800 at most: these multiples of the script's growth.
_USUALLY_FASTER, _AT_MOST_FASTER = 5, 11
_TOKENS_A_REPLY = 100
# No run gets there, and the arithmetic stays finite.
_MOST = 1e15


class Prices(NamedTuple):
    """For a million tokens."""

    input: float
    output: float

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


@dataclass(frozen=True)
class Plan:
    """What a stack has committed to."""

    config: Config
    rounds: float
    minutes: float
    profiles: Sequence[Config] = ()
    platforms: int | None = None

    @property
    def persona_tokens(self) -> float:
        sizes = [len(str(each.get("persona") or "")) for each in self.profiles]
        return sum(sizes) / max(1, len(sizes)) / CHARACTERS_PER_TOKEN


class _Outcome(NamedTuple):
    calls: float
    tokens: float
    refused_calls: float
    cost: float
    overflow_round: float


def plan_of(config: Config, rounds: object, profiles: Sequence[Config]) -> Plan | None:
    """Without `rounds`, as many as the configuration gives. None if it gives no number."""
    hours, minutes = (number(clock_in(config).get(field)) for field in (HOURS, MINUTES))
    total = number(rounds)
    if total is None and hours is not None and minutes:
        total = hours * 60 / minutes
    if total is None or minutes is None:
        return None
    return Plan(config, int(_bounded(total)), _bounded(minutes), profiles)


def capped(plan: Plan, max_rounds: int | None) -> Plan:
    return replace(plan, rounds=min(plan.rounds, max_rounds or math.inf))


def project(estimate: Estimate, plan: Plan, memory: Memory, prices: Prices | None) -> None:
    """Fills in its figures. A range spans the dice of the schedule, and the pace of growth."""
    estimate.rounds, estimate.minutes_per_round = int(plan.rounds), plan.minutes
    estimate.hours = plan.rounds * plan.minutes / 60
    estimate.agents = len(agents_in(plan.config))
    schedule = Schedule(plan.config, estimate.rounds, plan.minutes)
    platforms = plan.platforms or memory.platforms
    turns = platforms * sum(schedule.turns)
    spread = min(1, 2 * math.sqrt(platforms * schedule.variance) / turns) if turns else 0

    def outcome(busier: float, faster: float) -> _Outcome:
        agent = memory.with_agents(persona=plan.persona_tokens, faster=faster)
        room, each_turn = agent.turns_within(estimate.window), platforms * memory.calls_a_turn
        fitting = [min(each * busier, room) for each in schedule.turns]
        calls, answered = turns * busier * memory.calls_a_turn, each_turn * sum(fitting)
        read, written = each_turn * sum(map(agent.tokens_of, fitting)), answered * _TOKENS_A_REPLY
        overflow = schedule.round_of((room + 1) / busier) if busier else None
        cost = prices.of(read, written) if prices else 0
        return _Outcome(calls, read + written, calls - answered, cost, overflow or math.inf)

    paces = (1, _USUALLY_FASTER, _AT_MOST_FASTER)
    expected = outcome(1, 1 if estimate.source == "script" else _USUALLY_FASTER)
    possible = [outcome(1 + side * spread, pace) for side in (-1, 0, 1) for pace in paces]
    for figure, value, *values in zip(_Outcome._fields, expected, *possible, strict=True):
        if figure != "cost" or prices:
            digits = 4 if figure == "cost" else None
            value, low, high = (
                round(each, digits) if math.isfinite(each) else None
                for each in (value, min(values), max(values))
            )
            setattr(estimate, figure, value)
            estimate.ranges[figure], estimate.basis[figure] = (low, high), "projected"


def _bounded(value: float) -> float:
    return max(-_MOST, min(value, _MOST))
