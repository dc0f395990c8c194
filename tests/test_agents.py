"""The population survives from the graph to the run."""

import pytest

from strategies.populations import overbooked, overbooked_runs, population, populations


@pytest.mark.contracts("agents.count-conserved", "agents.within-population", seconds=55)
def test_populations(explore):
    pinned = [*map(population, (2001, 120, 0, 1, 16)), overbooked(3, 1_000_000)]
    generated = populations() | overbooked_runs() if explore.nightly else populations(most=31)
    explore(generated, pinned=pinned, examples=2)
