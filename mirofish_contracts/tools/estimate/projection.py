"""Projects the calls, tokens and cost of a run from its plan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mirofish_contracts.core.estimates import Estimate
from mirofish_contracts.core.script import MINUTES
from mirofish_contracts.core.text import number
from mirofish_contracts.llm.wire.chat_request import CHARACTERS_PER_TOKEN
from mirofish_contracts.tools.estimate.memory import Memory
from mirofish_contracts.tools.estimate.schedule import Schedule
from mirofish_contracts.tools.past_runs.config import Config, agents_in, clock_in, rounds_in

# Real agents comment and quote, which fills every feed. In the MIRROR audit's runs their requests
# grew by about 3,400 tokens a turn, and by 7,800 at most: these multiples of the script's growth.
_USUALLY_FASTER, _AT_MOST_FASTER = 5, 11
_TOKENS_A_REPLY = 100
# Keeps the arithmetic finite.
_LARGEST = 1e15


class Prices(NamedTuple):
    """The prices of a million tokens."""

    input: float
    output: float

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


@dataclass
class Plan:
    """The run that a stack has prepared."""

    config: Config
    rounds: int
    minutes: float
    persona_tokens: float
    platforms: int | None = None


def plan_of(config: Config, rounds: object, personas: Sequence[Config]) -> Plan | None:
    """The plan for `rounds`, or else for the configured rounds. None if a number is missing."""
    total, minutes = number(rounds), number(clock_in(config).get(MINUTES))
    total = rounds_in(config) if total is None else total
    if total is None or minutes is None:
        return None
    sizes = [len(str(each.get("persona") or "")) for each in personas]
    persona_tokens = sum(sizes) / max(1, len(sizes)) / CHARACTERS_PER_TOKEN
    total, minutes = (max(-_LARGEST, min(each, _LARGEST)) for each in (total, minutes))
    return Plan(config, int(total), minutes, persona_tokens)


def project(estimate: Estimate, plan: Plan, memory: Memory, prices: Prices | None) -> None:
    """Fills in the estimate's figures. A range covers chance in the schedule, and faster growth."""
    estimate.rounds, estimate.minutes_per_round = plan.rounds, plan.minutes
    estimate.hours = plan.rounds * plan.minutes / 60
    estimate.agents = len(agents_in(plan.config))
    schedule = Schedule(plan.config, plan.rounds, plan.minutes)
    platforms = plan.platforms or memory.platforms
    turns = platforms * sum(schedule.turns)
    spread = min(1, 2 * math.sqrt(platforms * schedule.variance) / turns) if turns else 0

    def figures(busier: float, faster: float) -> dict[str, float]:
        first, growth = memory.first + plan.persona_tokens, memory.growth * faster
        agent = replace(memory, first=first, growth=growth)
        room, each_turn = agent.turns_within(estimate.window), platforms * memory.calls_a_turn
        fitting = [min(each * busier, room) for each in schedule.turns]
        calls, answered = turns * busier * memory.calls_a_turn, each_turn * sum(fitting)
        read, written = each_turn * sum(map(agent.tokens_of, fitting)), answered * _TOKENS_A_REPLY
        return {
            "calls": calls,
            "tokens": read + written,
            "refused_calls": calls - answered,
            **({"cost": prices.of(read, written)} if prices else {}),
            "overflow_round": schedule.round_of((room + 1) / busier) if busier else math.inf,
        }

    paces = (1, _USUALLY_FASTER, _AT_MOST_FASTER)
    possible = [figures(1 + side * spread, pace) for side in (-1, 0, 1) for pace in paces]
    for name, expected in figures(1, 1 if estimate.source == "script" else _USUALLY_FASTER).items():
        values = [each[name] for each in possible]
        value, low, high = (
            round(each, 4 if name == "cost" else None) if math.isfinite(each) else None
            for each in (expected, min(values), max(values))
        )
        setattr(estimate, name, value)
        estimate.ranges[name], estimate.basis[name] = (low, high), "projected"
