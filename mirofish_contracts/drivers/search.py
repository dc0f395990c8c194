"""Searches a graph, alone and beside a project with many facts that match better."""

import itertools
import math

from mirofish_contracts.core.history import Act
from mirofish_contracts.core.json_values import rows
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import MARKER, Script
from mirofish_contracts.core.steps import Build, Upload
from mirofish_contracts.core.steps.canaries import Crowd, Search
from mirofish_contracts.drivers.session import Session, performs
from mirofish_contracts.pipeline import answers, routes
from mirofish_contracts.pipeline.views import Crowded
from mirofish_contracts.stores.statement_faults import beside


@performs(Search)
def _search(session: Session, step: Search, _: Act) -> None:
    asked = {"graph_id": session.ids["graph_id"], "limit": step.limit}
    with session.lock("graphs", reads=True):
        for query in step.queries:
            session.read(routes.SEARCH, json=asked | {"query": query})


def crowd_scenario(step: Crowd) -> Scenario:
    """Each fact has a pair of entities of its own, so that no stack merges two."""
    agents = math.isqrt(2 * step.facts) + 2
    pairs = itertools.islice(itertools.combinations(range(agents), 2), step.facts)
    facts = [(a, b, "KNOWS", f"{step.topic}, {MARKER} {a}x{b}.") for a, b in pairs]
    reply = dict.fromkeys(("relations", "relationships"), answers.relation_rows(facts, MARKER))
    script = Script.model_validate({"agents": agents, "replies": {"extraction": reply}})
    return Scenario(script=script, steps=(Upload(), Build()))


def place_beside(session: Session, crowd: Session, act: Act) -> None:
    """Lets the crowd's rows compete in the session's searches, and notes how many it has."""
    mark = beside(session.ids["graph_id"], crowd.marker)
    session.defer(session.stack.watch_store(session.marker, [mark]))
    build = crowd.history.act(Build)
    act.note(Crowded(facts=len(rows(build.data(routes.GRAPH).get("edges"))) if build else 0))
