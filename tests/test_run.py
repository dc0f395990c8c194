"""Runs that come to their end."""

import pytest

from mirofish_contracts.core.steps import Chat, Close, Interview, Report
from strategies.run import finished_run, finished_runs


@pytest.mark.contracts("rounds.cap-honoured", "run.*", seconds=30)
def test_finished_runs(explore):
    whole = finished_run(graph_memory=True, then=(Interview(), Close(), Report(), Chat()))
    explore(finished_runs(), pinned=[whole], examples=1, shrink_tries=6)
