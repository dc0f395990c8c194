"""Each extent that a contract gives reads as a phrase."""

import pytest

from mirofish_contracts.core.extents import describe_extent


@pytest.mark.parametrize(
    ("case", "size", "phrase"),
    [
        ("above the range by", 1.0, "1 above the range"),
        ("off by, with 3 agents and 3 rounds", 2, "off by 2, with 3 agents and 3 rounds"),
        ("agents lost of 2001", 1, "1 of 2001 agents lost"),
        ("rounds beyond 3", 69, "69 more than the cap of 3 rounds"),
        ("tokens a turn", 410, "410 tokens a turn"),
        ("with 7 residents", 4, "4 of 7 agents affected"),
        ("`limit`", 1, "for the field `limit`"),
        ("GET /api/report/{report_id}", 1, "in the answer to GET /api/report/{report_id}"),
        ("while the runner loads", 1, "while the runner loads"),
        ("refused (1) or crashed (2)", 2, "crashed"),
        ("as ended (1) or as live (2)", 1, "shown as ended"),
        ("a fork's own", 5, "a fork's own: 5"),
    ],
)
def test_an_extent_in_words(case, size, phrase):
    assert describe_extent(case, size) == phrase
