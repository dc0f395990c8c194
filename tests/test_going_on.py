"""Work goes on past limits and restarts, and work that cannot go on ends and says so."""

import pytest

from strategies import upsets
from strategies.failure import spoiled
from strategies.upsets import idle_run, lasting_limit, limited_read


@pytest.mark.contracts("failure.waits-out-limits", seconds=10)
def test_lasting_limits(explore):
    generated = [upsets.lasting_limits(), *[upsets.limited_reads()] * explore.nightly]
    pinned = [lasting_limit("section"), *map(limited_read, upsets.READING_JOBS)]
    explore(generated, pinned=pinned, examples=1, shrink_tries=0)


@pytest.mark.contracts("failure.empty-success", seconds=20)
def test_empty_results(explore):
    generated = [upsets.empty_reports(), *[upsets.idle_runs()] * explore.nightly]
    pinned = [spoiled("empty-content", "section")]
    explore(generated, pinned=pinned, alongside=[idle_run()], examples=1, shrink_tries=0)


@pytest.mark.contracts("failure.restart-recovers", seconds=50)
def test_restarts_in_a_job(explore):
    stops = [upsets.interrupted_stop()] * explore.nightly
    explore(upsets.interruptions(), alongside=stops, examples=1, shrink_tries=0, steady=True)


@pytest.mark.contracts("failure.work-ends", seconds=8)
def test_endless_work(explore):
    generated = [upsets.standing_chunks(), *[upsets.any_chunks()] * explore.nightly]
    explore(generated, examples=1, shrink_tries=0, steady=True)
