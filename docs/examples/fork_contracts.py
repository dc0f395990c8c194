"""A fork's own contract and strategy. Name this file under `extensions` in the settings."""

import pytest
from hypothesis import strategies as st

from mirofish_contracts.extend import (
    PREPARED,
    Broken,
    Get,
    Held,
    Scenario,
    Script,
    Unsure,
    contract,
)

READ_CONFIG = Get(path="/api/simulation/{simulation_id}/config")


@contract(
    "fork.activity-is-a-chance",
    "An agent's stored activity level lies between 0 and 1.",
    boundary="model -> prepare",
    behind="prepare",
)
def activity_is_a_chance(history):
    # Every scenario's history comes here, so say nothing about the others.
    if READ_CONFIG not in history.scenario.steps:
        return
    read = history.act(Get)
    if read is None or read.outcome != "done":
        yield Unsure(history.obstacle())
        return
    for agent in read.exchanges[-1].data["agent_configs"]:
        level = agent["activity_level"]
        yield Held() if 0 <= level <= 1 else Broken("out-of-range", f"{level} was stored")


def answering(percent):
    script = Script(replies={"agent-config": {"activity_level": percent / 100}})
    return Scenario(script=script, steps=(*PREPARED, READ_CONFIG))


@pytest.mark.contracts("fork.activity-is-a-chance")
def test_activity_levels(explore):
    levels = st.integers(-500, 500).map(answering)
    explore(levels, pinned=[answering(50)], examples=10, shrink_tries=40)
