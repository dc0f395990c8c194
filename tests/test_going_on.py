"""More `failure` properties: rate limits, empty results, restarts and endless builds.

They keep this file, because a property's file name seeds its draws and names its saved examples.
"""

import pytest

from strategies import failure
from strategies.failure import idle_run, lasting_limit, limited_read, spoiled


@pytest.mark.contracts("failure.waits-out-limits", seconds=10)
def test_lasting_limits(explore):
    generated = [failure.lasting_limits()]
    if explore.nightly:
        generated.append(failure.limited_reads())
    pinned = [lasting_limit("section"), *map(limited_read, failure.READING_JOBS)]
    explore(generated, pinned=pinned, examples=1, shrink_tries=0)


@pytest.mark.contracts("failure.empty-success", seconds=20)
def test_empty_results(explore):
    generated = [failure.empty_reports()]
    if explore.nightly:
        generated.append(failure.idle_runs())
    pinned = [spoiled("empty-content", "section")]
    explore(generated, pinned=pinned, alongside=[idle_run()], examples=1, shrink_tries=0)


@pytest.mark.contracts("failure.restart-recovers", seconds=50)
def test_restarts_in_a_job(explore):
    stops = [failure.interrupted_stop()] if explore.nightly else []
    explore(failure.interruptions(), alongside=stops, examples=1, shrink_tries=0, steady=True)


@pytest.mark.contracts("failure.work-ends", seconds=8)
def test_endless_work(explore):
    generated = [failure.full_overlaps()]
    if explore.nightly:
        generated.append(failure.any_chunks())
    explore(generated, examples=1, shrink_tries=0, steady=True)
