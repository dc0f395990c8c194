"""An agent's memory fits the model's window."""

import pytest

from strategies.run import long_runs


@pytest.mark.contracts(
    "capacity.context-bounded",
    "capacity.commitment-feasible",
    "provider.requests-valid",
    seconds=88,
)
def test_long_runs(explore):
    limits = explore.settings.limits
    # One run takes as long as a dozen others, so the gate has no fixed example.
    runs = long_runs(limits, most_words=40 if explore.nightly else 5)
    if explore.is_full_scan:
        # A violation would be confirmed in a second, cold run. Starting cold costs less.
        runs = runs.map(lambda each: each.model_copy(update={"cold": True}))
    explore(runs, examples=1, shrink_tries=2, steady=True)
