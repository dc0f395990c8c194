"""Searches the facts of a graph."""

import re

from reference.defects import Defect, active
from reference.store import Json, graphs

DEFECTS = {
    "searches-every-graph": Defect(
        "search.finds-facts", "The best hits of all graphs are taken, and then filtered."
    ),
    "unescaped-search": Defect(
        "search.finds-facts", "A query with a slash, an open bracket or a last AND finds nothing."
    ),
}


def best_edges(graph: Json, query: str, limit: int) -> list[Json]:
    """The edges whose facts share the most words with the query."""
    if active("unescaped-search") and re.search(r"/|\([^)]*$|\bAND$", query):
        return []
    words = set(re.findall(r"\w+", query.casefold()))
    edges = list(graph["edges"])
    if active("searches-every-graph"):
        others = (each for each in graphs.all() if each["graph_id"] != graph["graph_id"])
        edges += [edge for each in others for edge in each.get("edges", ())]
    edges.sort(key=lambda edge: -sum(word in edge["fact"].casefold() for word in words))
    return [edge for edge in edges[:limit] if edge in graph["edges"]]
