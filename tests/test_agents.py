"""Every entity of the graph becomes an agent, and no more agents act than exist."""

import pytest

from strategies.agents import overbooked, overbooked_runs, population, populations


@pytest.mark.contracts("agents.*", seconds=80)
def test_populations(explore):
    # No route cancels a prepare, and thousands of agents would tie up a stack given by URL.
    most = 120 if explore.settings.stack_url else 2100
    counts = [each for each in (2001, 120, 0, 1, 16) if each <= most]
    pinned = [*map(population, counts), overbooked(3, 1_000_000)]
    generated = [populations(most=most if explore.nightly else 31), overbooked_runs()]
    explore(generated, pinned=pinned, examples=1, shrink_tries=4)
