"""Documents become a graph with no text lost, nothing but text sent, and no fact stored twice."""

import pytest

from strategies import graph
from strategies.graph import article, built_from


@pytest.mark.contracts("graph.*", seconds=42)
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
    # One strategy for each kind of file, so that every seed tries them all.
    sources = [
        graph.saved_documents(),
        graph.repeated_facts(),
        *map(graph.legacy_documents, (graph.AMBIGUOUS_WESTERN, graph.AMBIGUOUS_OTHERS)),
        *map(graph.misnamed_files, graph.MISNAMED_FORMATS),
        graph.illustrated_documents(largest=40_000)
        if explore.nightly
        else graph.illustrated_documents(),
        graph.long_names(),
        graph.short_names(),
    ]
    explore(sources, pinned=[*map(built_from, singles), several], examples=1)
