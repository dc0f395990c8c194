"""A stop always halts."""

import pytest

from strategies import stop
from strategies.stop import (
    stop_after_crash,
    stop_after_restart,
    stop_at,
)


@pytest.mark.contracts("stop.halts", "stop.stays-stopped", "stop.leaves-usable", seconds=25)
def test_stop_moments(explore):
    pinned = [stop_at(0), stop_at(7, twice=True), stop_at(1, fault="stall")]
    explore(stop.stop_moments(), pinned=pinned, examples=1)


@pytest.mark.contracts(
    "stop.halts-after-restart", "stop.halts-after-crash", "stop.any-sequence", seconds=84
)
def test_stop_after_restart_or_crash(explore):
    moments = stop.call_counts()
    generated = [moments.map(stop_after_restart), moments.filter(bool).map(stop_after_crash)]
    explore(generated, pinned=[stop_after_restart()], examples=1)


@pytest.mark.contracts("stop.halts-on-shutdown", seconds=6)
def test_shutdowns(explore):
    explore(stop.shutdown_moments(), examples=1, shrink_tries=0, steady=True)
