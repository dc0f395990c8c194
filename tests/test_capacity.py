"""An agent's memory fits the model's window."""

import pytest

from strategies.runs import long_run, long_runs


@pytest.mark.contracts(
    "capacity.context-bounded",
    "capacity.commitment-feasible",
    "provider.requests-valid",
    seconds=110,
)
def test_long_runs(explore):
    limits = explore.settings.limits
    explore(long_runs(limits), pinned=[long_run(limits)], examples=0)
