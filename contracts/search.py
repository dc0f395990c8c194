"""A search finds a project's facts, whatever other projects hold and however it is worded."""

import re
from collections.abc import Iterator

from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import Act, Exchange, History
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.steps import Build
from mirofish_contracts.core.steps.canaries import Crowd, Search
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.views import Crowded

_BESIDE = "beside a larger project"


@contract(
    "search.finds-facts",
    "What a search finds depends neither on other projects nor on the query's punctuation.",
    boundary="graph -> report",
    behind="build",
    causes=("crowded-out", "read-as-syntax"),
    help=Help(
        tries="It searches a graph before and after another project stores facts that match "
        "better. Then it adds brackets, slashes, quotes and words such as AND to the query.",
        why="The report is written from searches, and lacks what they miss.",
        fix="Limit the search to the graph before taking the best hits, and escape the query.",
        steps=("search",),
        causes={
            "crowded-out": Help(
                why="A vector index returns the best hits of all projects. Filtering those "
                "afterwards leaves less with each project on the same topic.",
                fix="Limit the search to the graph before taking the best hits.",
            ),
            "read-as-syntax": Help(
                why="A full-text index parses its query, and throws on ordinary text.",
                fix="Escape the query's punctuation, and its AND, OR and NOT.",
                input="occasional",
            ),
        },
    ),
)
def finds_facts(history: History) -> Iterator[Finding]:
    build, searches = history.act(Build), history.acts_of(Search)
    if not build or not searches:
        return
    edges = rows(build.data(routes.GRAPH).get("edges"))
    facts = {str(edge["fact"]) for edge in edges if edge.get("fact")}
    if not any(_found(each, facts) for each in _answers(searches[0]).values()):
        yield Unsure("no search found a fact of the graph")
    elif (crowd := history.act(Crowd)) and searches[0].began < crowd.began < searches[-1].began:
        yield from _crowding(searches[0], crowd, searches[-1], facts)
    for act in searches:
        yield from _wording(act, facts)


def _answers(act: Act) -> dict[str, Exchange]:
    """The last answer to each query."""
    return {str(mapping(each.sent).get("query")): each for each in act.all(routes.SEARCH)}


def _found(answer: Exchange, facts: set[str]) -> set[str]:
    hits = str([value for name, value in answer.data.items() if name != "query"])
    return {fact for fact in facts if answer.accepted and fact in hits}


def _crowding(before: Act, crowd: Act, after: Act, facts: set[str]) -> Iterator[Finding]:
    if not (others := crowd.saw(Crowded).facts):
        yield Unsure("the other project stored no facts")
        return
    later = _answers(after)
    for query, answer in _answers(before).items():
        if (found := _found(answer, facts)) and query in later:
            kept = found & _found(later[query], facts)
            seen = (
                f"a search for {query!r} found {len(found)} fact(s), and {len(kept)} of them "
                f"once another project had stored {others}"
            )
            if not later[query].accepted:
                yield Unsure("a repeated search failed")
            elif kept == found:
                yield Held(_BESIDE)
            else:
                yield Broken("crowded-out", seen, _BESIDE, act=after)


def _wording(act: Act, facts: set[str]) -> Iterator[Finding]:
    """Compares each query with its own words, in lower case and without punctuation."""
    answers = _answers(act)
    for query, answer in answers.items():
        words = " ".join(re.findall(r"\w+", query))
        plain = words.lower()
        if query == plain or plain not in answers or not _found(answers[plain], facts):
            continue
        place = "operator words" if query == words else "punctuation"
        # Other hits may differ, since the query's embedding does.
        named = {fact for fact in _found(answers[plain], facts) if plain.split()[0] in fact.lower()}
        if answer.refused or (answer.accepted and named <= _found(answer, facts)):
            yield Held(place)
        else:
            outcome = "misses it" if answer.accepted else f"fails with status {answer.status}"
            seen = f"a search for {plain!r} finds a fact, and one for {query!r} {outcome}"
            yield Broken("read-as-syntax", seen, place, act=act)
