"""A graph's facts are found beside other projects, and by any wording."""

import pytest

from strategies.search import searches


@pytest.mark.contracts("search.*", seconds=6)
def test_searches(explore):
    explore(searches(), examples=1, shrink_tries=0)
