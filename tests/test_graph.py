"""Documents become a graph with no text lost and no fact stored twice."""

import pytest

from strategies.graph import article, built_from, repeated_facts, saved_documents


@pytest.mark.contracts("graph.*", seconds=12)
def test_saved_documents(explore):
    singles = [
        article("Chinese", "gbk"),
        article("Russian", "cp1251", crlf=True),
        article("Russian", "utf-16"),
        article("English", "pdf"),
    ]
    several = built_from(
        article("English", "utf-8-sig", extension="TXT", crlf=True),
        article("Chinese", "utf-8", extension="md", number=1),
    )
    pinned = [*map(built_from, singles), several]
    explore(saved_documents() | repeated_facts(), pinned=pinned, examples=4)
