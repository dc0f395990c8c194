"""Searches of a small graph: alone, beside a larger project, and with awkward wording."""

from collections.abc import Sequence

from hypothesis import strategies as st

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import GRAPH_FACT
from mirofish_contracts.core.steps import Build, Upload
from mirofish_contracts.core.steps.canaries import Crowd, Search

# No fact of the small graph has these words, so only a search by meaning relates them to it.
_TOPICS = ("strike", "timetable", "fares", "harbour", "tickets", "crossing", "delays", "subsidy")
# Each is a way in which ordinary text fails to parse as a Lucene query. Every scenario has them
# all, so that a verdict does not depend on the seed.
_PUNCTUATION = (
    *("{}/{}", "{} ({}", "{}) {}", '{} "{}', "{} [{}]", "{} {{{}}}", "{} {}:"),
    *("{}^{}", "{} {}!", "{} --{}", "{} ++{}", "{} {}\\", "{} {} &&", "{} {} ||", "{} ~~{}"),
)
_OPERATORS = ("AND", "OR", "NOT")


def searched(known: str, topic: Sequence[str]) -> Scenario:
    """Searches for a word of one fact, followed by the topic's three words."""
    plain = " ".join((known, *topic))
    awkward = [f"{known} {topic[0]} {each.format(*topic[1:])}" for each in _PUNCTUATION]
    awkward += [f"{plain} {word}" for each in _OPERATORS for word in (each, each.lower())]
    # Some stacks find only facts that hold the whole query.
    both = (plain, known)
    # The awkward queries come last. While the search by meaning works, it hides their failure.
    steps = (Search(queries=both), Crowd(topic=plain), Search(queries=(*both, *awkward)))
    return Scenario(steps=(Upload(), Build(), *steps))


def searches() -> st.SearchStrategy[Scenario]:
    topics = st.lists(st.sampled_from(_TOPICS), min_size=3, max_size=3, unique=True)
    return st.builds(searched, st.sampled_from((GRAPH_FACT, "protest")), topics)
