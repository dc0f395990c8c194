"""A stop always halts."""

import pytest

from mirofish_contracts.core.steps import KillRunner
from strategies import stop
from strategies.stop import (
    CONCURRENT_STARTS,
    START,
    checked,
    stop_after_crash,
    stop_after_restart,
    stop_at,
)


@pytest.mark.contracts("stop.halts", "stop.stays-stopped", "stop.leaves-usable", seconds=50)
def test_stop_moments(explore):
    pinned = [stop_at(0), stop_at(7, twice=True), stop_at(1, fault="stall")]
    explore(stop.stop_moments(), pinned=[*pinned, stop_at(1, fault="500")], examples=2)


@pytest.mark.contracts(
    "stop.halts-after-restart", "stop.halts-after-crash", "stop.any-sequence", seconds=55
)
def test_stop_after_restart_or_crash(explore):
    moments = stop.call_counts()
    generated = [moments.map(stop_after_restart), moments.map(stop_after_crash)]
    explore(generated, pinned=[stop_after_restart(), stop_after_crash()], examples=1)


@pytest.mark.contracts("stop.any-sequence", seconds=130)
def test_lifecycle_sequences(explore):
    if explore.settings.stack_url:
        explore.skip("it counts the stack's processes: pass --stack a checkout instead of a URL")
    pinned = [
        checked(START, START),
        checked(START, KillRunner(), START),
        checked(CONCURRENT_STARTS),
    ]
    explore(stop.Lifecycle, pinned=pinned, examples=30, shrink_tries=20)


@pytest.mark.contracts("stop.halts-on-shutdown", seconds=15)
def test_shutdowns(explore):
    explore(stop.shutdown_moments(), examples=1, shrink_tries=0, steady=True)
