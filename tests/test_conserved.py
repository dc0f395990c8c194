"""Canaries are followed from where they enter to where they belong."""

import pytest

from strategies import conserved, failure
from strategies.conserved import long_files, repeated_jobs, restarted_run, shuffled, without_run


@pytest.mark.contracts("conserved.*", "agreed.*", "effective.*", "apart.*", seconds=68)
def test_canaries(explore):
    # Their sizes never change, so a baseline can tell that a known loss has grown.
    fixed = [restarted_run(shuffled(7)), without_run(shuffled(17), sections=11), long_files()]
    generated = [conserved.scenarios_with_options(), conserved.capped_runs()]
    explore(generated, pinned=[repeated_jobs()], alongside=fixed, examples=1, shrink_tries=3)


@pytest.mark.contracts("conserved.graph", seconds=63)
def test_store_faults(explore):
    explore(failure.store_faults(), examples=1, shrink_tries=0)
