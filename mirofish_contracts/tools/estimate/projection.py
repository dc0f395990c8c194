"""Projects the calls, tokens and cost of a run from its plan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mirofish_contracts.core.estimates import Estimate
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.script import MINUTES
from mirofish_contracts.core.text import number
from mirofish_contracts.llm.wire.chat_request import CHARACTERS_PER_TOKEN
from mirofish_contracts.tools.estimate.memory import Memory
from mirofish_contracts.tools.estimate.schedule import Schedule
from mirofish_contracts.tools.estimate.usage import NO_COMMENTS, USUAL, WORDY, Writing, usage_of
from mirofish_contracts.tools.past_runs.config import Config, agents_in, clock_in, rounds_in

_TOKENS_A_REPLY = 100
# Keeps the arithmetic finite.
_LARGEST = 1e15


class Prices(NamedTuple):
    """The prices of a million tokens."""

    input: float
    output: float
    cached: float | None = None
    """For input that the provider has cached. None if that costs the same as other input."""

    def of(self, input_tokens: float, cached_tokens: float, output_tokens: float) -> float:
        """The cost. The cached tokens are a part of the input tokens."""
        saved = 0 if self.cached is None else cached_tokens * (self.input - self.cached)
        return (input_tokens * self.input - saved + output_tokens * self.output) / 1e6


class Billing(NamedTuple):
    prices: Prices | None = None
    cache_hits: float | None = None
    """The share of the input that is cached. None for all that repeats the previous request."""


@dataclass
class Plan:
    """The run that a stack has prepared."""

    config: Config
    rounds: int
    minutes: float
    persona_tokens: float
    platforms: tuple[str, ...] | None = None
    """None for all that the stack has."""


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


def project(estimate: Estimate, plan: Plan, memories: Sequence[Memory], billing: Billing) -> None:
    """Fills in the estimate's figures.

    A range covers chance in the schedule, how much agents comment, and a cache that always misses.
    """
    prices, cache_hits = billing
    estimate.rounds, estimate.minutes_per_round = plan.rounds, plan.minutes
    estimate.hours = plan.rounds * plan.minutes / 60
    estimate.agents = len(agents_in(plan.config))
    estimate.cached_price = prices.cached if prices else None
    schedule = Schedule(plan.config, plan.rounds, plan.minutes)
    played = _played(plan, memories)
    turns = len(played) * sum(schedule.turns)
    spread = min(1, 2 * math.sqrt(len(played) * schedule.variance) / turns) if turns else 0
    posts = len(rows(mapping(plan.config.get("event_config")).get("initial_posts")))

    def figures(busier: float, writing: Writing, hits: float | None) -> dict[str, float]:
        each_agent = [each * busier for each in schedule.turns]
        calls = answered = read = repeated = 0.0
        overflow = math.inf
        for memory in played:
            on_platform = writing if memory.platform == "reddit" else NO_COMMENTS
            usage = usage_of(each_agent, memory, estimate.window, on_platform, posts)
            calls += memory.calls_a_turn * sum(each_agent)
            answered += memory.calls_a_turn * usage.turns
            read += memory.calls_a_turn * usage.tokens
            # A further call in a turn repeats the one before it.
            repeated += usage.repeated + (memory.calls_a_turn - 1) * usage.tokens
            overflow = min(overflow, usage.overflow_turn)
        cached, written = repeated if hits is None else read * hits, answered * _TOKENS_A_REPLY
        return {
            "calls": calls,
            "tokens": read + written,
            "cached_tokens": cached,
            "refused_calls": max(0, calls - answered),
            **({"cost": prices.of(read, cached, written)} if prices else {}),
            "overflow_round": schedule.round_of(overflow / busier) if busier else math.inf,
        }

    possible = [
        figures(1 + side * spread, writing, cache_hits)
        for side in (-1, 0, 1)
        for writing in (NO_COMMENTS, USUAL, WORDY)
    ]
    if cache_hits is None:
        possible.append(figures(1 + spread, WORDY, hits=0))
    usual = NO_COMMENTS if estimate.source == "script" else USUAL
    for name, expected in figures(1, usual, cache_hits).items():
        values = [each[name] for each in possible]
        value, low, high = (
            round(each, 4 if name == "cost" else None) if math.isfinite(each) else None
            for each in (expected, min(values), max(values))
        )
        setattr(estimate, name, value)
        estimate.ranges[name], estimate.basis[name] = (low, high), "projected"


def _played(plan: Plan, memories: Sequence[Memory]) -> list[Memory]:
    """The memory on each platform that the plan plays, with the plan's personas in it."""
    if not any(each.platform for each in memories):
        # The prompts name no platform. Reddit's requests are the larger, for its many tools.
        *others, largest = sorted(memories, key=lambda each: each.first)
        memories = [*others, replace(largest, platform="reddit")]
    if plan.platforms is not None:
        named = {each.platform: each for each in memories}
        memories = [replace(named.get(name, memories[0]), platform=name) for name in plan.platforms]
    return [replace(each, first=each.first + plan.persona_tokens) for each in memories]
