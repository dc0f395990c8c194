"""What a baseline learns from, and the routes that only the fork has."""

import pytest

from strategies import learned


@pytest.mark.contracts("apart.projects", seconds=45)
def test_whole_run(explore):
    whole_run = learned.whole_run(owns_stack=not explore.settings.stack_url)
    explore(learning=[whole_run, learned.second_day()])


@pytest.mark.contracts("api.*", "apart.projects", seconds=30)
def test_own_routes(explore):
    if explore.has_own_routes:
        explore(
            learning=learned.own_routes(owns_stack=not explore.settings.stack_url), shrink_tries=4
        )
