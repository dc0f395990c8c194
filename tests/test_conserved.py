"""Canaries are followed from where they enter to where they belong."""

import pytest

from mirofish_contracts.core.steps import Prepare, Report
from strategies import conserved, failure
from strategies.conserved import full_run, long_files, restarted_run, shuffled, without_run


@pytest.mark.contracts("conserved.*", "agreed.*", "effective.*", "apart.*", seconds=100)
def test_canaries(explore):
    # Seven agents act over a hundred times in a day, and 17 are more than a batch.
    pinned = [restarted_run(shuffled(7)), without_run(shuffled(17), sections=11), long_files()]
    pinned += [conserved.repeated_jobs()]
    pinned += [full_run(shuffled(3), platform) for platform in ("twitter", "reddit")]
    # A plain build has about twelve writes.
    pinned += map(failure.refused_write, range(1, 13))
    pinned += [failure.refused_reads(job, n) for job in (Prepare(), Report()) for n in (1, 2, 4)]
    generated = [
        conserved.scenarios_with_options(),
        conserved.capped_runs(),
        failure.store_faults(),
    ]
    if explore.nightly:
        generated += [conserved.scenarios_without_run(most=130), conserved.full_runs()]
    explore(generated, alongside=pinned, examples=1, shrink_tries=3)
