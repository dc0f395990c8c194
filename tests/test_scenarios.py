"""Whole scenarios from the state machine. Every contract judges them, not only those named here."""

import pytest

from strategies.machine import product


@pytest.mark.contracts(
    *("stop.halts-jobs", "stop.any-sequence", "failure.provider-outage", "capacity.jobs-fit"),
    *("conserved.documents", "conserved.graph", "conserved.report", "agreed.views"),
    seconds=147,
)
def test_jobs(explore):
    explore.machine(product("jobs", explore.limits, nightly=explore.nightly), examples=20)


@pytest.mark.contracts(
    *("run.progress-truthful", "run.interview-answers", "stop.halts"),
    *("conserved.agents", "conserved.actions", "conserved.interviews", "agreed.views"),
    seconds=84,
)
def test_runs(explore):
    explore.machine(product("runs", explore.limits, nightly=explore.nightly), examples=8)


@pytest.mark.contracts("stop.any-sequence", seconds=100)
def test_lifecycle_sequences(explore):
    if explore.settings.stack_url:
        explore.skip("it counts the stack's processes: pass --stack a checkout instead of a URL")
    machine = product("lifecycle", explore.limits, nightly=explore.nightly)
    explore.machine(machine, examples=12, shrink_tries=20)
