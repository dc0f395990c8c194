"""Everything is followed from where it enters to where it belongs."""

import pytest

from mirofish_contracts.core.steps import Prepare, Report
from strategies import conserved, upsets
from strategies.conserved import long_files, played, played_twice, reported, shuffled


@pytest.mark.contracts(
    "conserved.*", "agreed.views", "effective.settings", "apart.projects", seconds=100
)
def test_worlds(explore):
    # Seven residents act over a hundred times in a day, and 17 are more than a batch.
    pinned = [played_twice(shuffled(7)), reported(shuffled(17), sections=11), long_files()]
    pinned += [conserved.done_again()]
    pinned += [played(shuffled(3), platform) for platform in ("twitter", "reddit")]
    # A plain build has about twelve writes.
    pinned += map(upsets.refused_write, range(1, 13))
    pinned += [upsets.refused_reads(job, n) for job in (Prepare(), Report()) for n in (1, 2, 4)]
    generated = [conserved.narrowed_worlds(), conserved.crowded_worlds(), upsets.store_faults()]
    if explore.nightly:
        generated += [conserved.reported_worlds(most=130), conserved.played_worlds()]
    explore(generated, alongside=pinned, examples=1, shrink_tries=3)
