"""A run's length stays within the documented range and the prompts' limits."""

import pytest

from contracts.rounds import enforceable, stored_values
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import HOURS, MINUTES
from mirofish_contracts.pipeline.ranges import legal_range, stated_ranges
from strategies import rounds
from strategies.rounds import answering, counted_run, horizon, run_with


@pytest.mark.contracts("rounds.within-range", seconds=50)
def test_horizons(explore):
    audited = [horizon(days, "days") for days in (7, 14, 90)]
    pinned = [*audited, horizon(0, "hours"), horizon(-1, "days"), answering(MINUTES, 1)]
    pinned += rounds.around_the_limits()
    explore(rounds.horizons() | rounds.round_lengths(), pinned=pinned, examples=6, shrink_tries=40)


@pytest.mark.contracts("rounds.within-range", "rounds.stated-limits", seconds=18)
def test_rounds_played(explore):
    with explore.session(Scenario()) as session:
        pass
    ranges = [legal_range(session.history, field) for field in (HOURS, MINUTES)]
    explore(
        alongside=[counted_run(each, above=above) for each in ranges for above in (True, False)],
        shrink_tries=0,
    )


@pytest.mark.contracts("rounds.ready-is-startable", seconds=21)
def test_mistyped_answers(explore):
    pinned = [run_with(HOURS, value) for value in ("72", None, 72.5)]
    pinned += [run_with(MINUTES, value) for value in ("60", 0)]
    explore(rounds.mistyped_answers(), pinned=pinned, examples=1)


@pytest.mark.contracts("rounds.stated-limits", seconds=46)
def test_ranges_in_prompts(explore):
    with explore.session(Scenario()) as session:
        pass
    # A range beside a list or a text is about its items or its length.
    ranges = [
        enforceable(session.history, each)
        for each in stated_ranges(session.history)
        if not any(isinstance(v, list | str) for v in stored_values(session.history, each))
    ]
    if not ranges:
        explore.skip("the stack's prompts state no numeric range for any field")
    edges = [
        rounds.answers_outside(each, above=above) for each in ranges for above in (True, False)
    ]
    explore(edges, examples=1, shrink_tries=4)
