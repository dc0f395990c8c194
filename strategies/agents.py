"""Scenarios that vary how many entities the model finds, and how many agents it schedules."""

import re
from collections.abc import Sequence

from hypothesis import strategies as st

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import HOURS, Script
from mirofish_contracts.core.settings import Limits
from mirofish_contracts.core.source_limit import Limit
from mirofish_contracts.core.steps import PREPARED, AwaitEnd, Build, Prepare, Start, Upload

POPULATION_WORDS = "agent|entit|node|profile|persona"
_MOST_ON_A_SHARED_STACK = 150
# Prepare must fail even on a stack whose build refuses an empty graph.
NOBODY_TO_PREPARE = Scenario(steps=(Upload(), Build(), Prepare(entity_types=("Nobody",))))


def population(agents: int) -> Scenario:
    return Scenario(script=Script(agents=agents), alone=agents > _MOST_ON_A_SHARED_STACK)


def _bounds_on_agents(limits: Sequence[Limit], fewest: int, most: int) -> list[int]:
    own = (each.value for each in limits if re.search(POPULATION_WORDS, each.context))
    return sorted({value for value in own if fewest <= value <= most})


def populations(
    limits: Sequence[Limit] = (), *, fewest: int = 0, most: int
) -> st.SearchStrategy[Scenario]:
    """Any population in the range, often next to one of the source's limits."""
    edges = [
        size + step
        for size in _bounds_on_agents(limits, fewest + 1, most - 1)
        for step in (-1, 0, 1)
    ]
    return st.one_of(st.integers(fewest, most), *map(st.just, edges)).map(population)


def oversized_population(limits: Sequence[Limit], allowed: Limits) -> Scenario:
    """More entities than the settings allow, and than any limit of about that size."""
    bounds = _bounds_on_agents(limits, allowed.agents, allowed.agents * 5 // 2)
    return population(max([allowed.agents, *bounds]) + 1)


@st.composite
def oversized_runs(draw: st.DrawFn, allowed: Limits) -> Scenario:
    """The model plans more turns than the settings allow. The start only announces them."""
    agents = draw(st.integers(4, 8))
    # A stack may let only some of its agents act in a round.
    hours = allowed.agent_rounds * draw(st.integers(2, 10)) // agents
    script = Script(agents=agents, replies={"time-config": {HOURS: hours}})
    return Scenario(script=script, steps=(*PREPARED, Start(trusted=True)))


def overbooked(agents: int, scheduled: int) -> Scenario:
    """A run for which the model schedules more agents an hour than exist."""
    hourly = {"agents_per_hour_min": scheduled, "agents_per_hour_max": scheduled}
    script = Script.model_validate({"agents": agents, "replies": {"time-config": hourly}})
    return Scenario(script=script, steps=(*PREPARED, Start(max_rounds=2), AwaitEnd()))


@st.composite
def overbooked_runs(draw: st.DrawFn) -> Scenario:
    agents = draw(st.integers(2, 6))
    return overbooked(agents, agents + draw(st.integers(1, 10**6)))
