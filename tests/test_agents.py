"""Every entity of the graph becomes an agent, up to a bound, and no more agents act than exist."""

import pytest

from strategies.agents import (
    overbooked_runs,
    oversized_population,
    oversized_runs,
    population,
    populations,
)


@pytest.mark.contracts("agents.*", seconds=20)
def test_populations(explore):
    # Thousands of agents would tie up a stack given by URL.
    most = 400 if explore.nightly and not explore.settings.stack_url else 120
    generated = [populations(explore.limits, fewest=101, most=most), overbooked_runs()]
    generated.append(populations(explore.limits, fewest=1, most=100 if explore.nightly else 8))
    explore(generated, pinned=[population(0), population(1)], examples=1, shrink_tries=4)


@pytest.mark.contracts("capacity.commitment-bounded", "agents.count-conserved", seconds=68)
def test_oversized_plans(explore):
    allowed = explore.settings.limits
    crowd = [] if explore.settings.stack_url else [oversized_population(explore.limits, allowed)]
    explore(oversized_runs(allowed), alongside=crowd, examples=1, shrink_tries=0)
