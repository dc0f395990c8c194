"""Scenarios that vary how many entities the model finds, and how many agents it schedules."""

from hypothesis import strategies as st

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Script
from mirofish_contracts.core.steps import PREPARED, AwaitEnd, Build, Prepare, Start, Upload

# Batch and page sizes that stacks are known to use.
_BATCH_SIZES = (5, 10, 15, 20, 30, 50, 100, 2000)
_MOST_ON_A_SHARED_STACK = 150

# Prepare must fail even on a stack whose build refuses an empty graph.
NOBODY_TO_PREPARE = Scenario(steps=(Upload(), Build(), Prepare(entity_types=("Nobody",))))


def population(agents: int) -> Scenario:
    return Scenario(script=Script(agents=agents), alone=agents > _MOST_ON_A_SHARED_STACK)


def populations(*, most: int = 2100) -> st.SearchStrategy[Scenario]:
    edges = [size + step for size in _BATCH_SIZES for step in (-1, 0, 1) if size + step <= most]
    return (st.integers(0, min(most, 400)) | st.sampled_from(edges)).map(population)


def overbooked(agents: int, scheduled: int) -> Scenario:
    """A run for which the model schedules more agents an hour than exist."""
    hourly = {"agents_per_hour_min": scheduled, "agents_per_hour_max": scheduled}
    script = Script.model_validate({"agents": agents, "replies": {"time-config": hourly}})
    return Scenario(script=script, steps=(*PREPARED, Start(max_rounds=2), AwaitEnd()))


@st.composite
def overbooked_runs(draw: st.DrawFn) -> Scenario:
    agents = draw(st.integers(2, 6))
    return overbooked(agents, agents + draw(st.integers(1, 10**6)))
