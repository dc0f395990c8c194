"""The search contract, on literal histories."""

import pytest
from histories import act, built, error, history, ok, uploaded, verdict

from mirofish_contracts.core.steps.canaries import Crowd, Search
from mirofish_contracts.pipeline import routes

CONTRACT = "search.finds-facts"
PROTEST, BOAT = "They plan a protest.", "They share a boat."
BOTH = [PROTEST, BOAT]


def searched(answers):
    exchanges = []
    for query, found in answers.items():
        answer = error(routes.SEARCH, found, "no") if isinstance(found, int) else None
        exchanges.append(answer or ok(routes.SEARCH, query=query, facts=found))
        exchanges[-1].sent = {"query": query}
    return act(Search(queries=tuple(answers)), *exchanges)


def judged(*acts):
    return verdict(CONTRACT, history(uploaded(), built(edges=[{"fact": e} for e in BOTH]), *acts))


@pytest.mark.parametrize(
    ("before", "others", "after", "expected"),
    [
        (BOTH, 24, BOTH[::-1], "held"),
        ([PROTEST], 24, BOTH, "held"),
        (BOTH, 24, [PROTEST], "crowded-out"),
        (BOTH, 24, ["Another project's fact.", PROTEST], "crowded-out"),
        (BOTH, 0, BOTH, "unsure"),
        (BOTH, 24, 500, "unsure"),
        ([], 24, [], "unsure"),
    ],
)
def test_crowding(before, others, after, expected):
    crowd = act(Crowd(topic="protest"), seen={"facts": others})
    assert judged(searched({"protest": before}), crowd, searched({"protest": after})) == expected


@pytest.mark.parametrize("query", ["protest (and", "protest AND"])
@pytest.mark.parametrize(
    ("found", "expected"),
    [
        *((BOTH, "held"), ([PROTEST], "held"), (400, "held")),
        *(([], "read-as-syntax"), ([BOAT], "read-as-syntax"), (500, "read-as-syntax")),
    ],
)
def test_wording(query, found, expected):
    assert judged(searched({"protest and": BOTH, query: found})) == expected


def test_wording_is_not_blamed_where_the_plain_words_find_nothing():
    assert judged(searched({"protest": BOTH, "protest and": [], "protest AND": []})) == "silent"
