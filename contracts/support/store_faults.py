"""What a job keeps when the graph store refuses it, by what the same job keeps when healthy."""

from collections.abc import Iterator
from typing import Any

from contracts.support.canaries import resident
from contracts.support.trail import Thing, Trail, unowned
from mirofish_contracts.core.contract import Finding, Held, Unsure
from mirofish_contracts.core.history import Act, HappyPathAnswers, History
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.script import GRAPH_FACT, GRAPH_READ, GRAPH_WRITE, STORE_FAULT
from mirofish_contracts.core.steps import Build, Prepare, Report
from mirofish_contracts.pipeline import routes

_WHERE = ", after a fault of the store"
_FACTS = ("graph's facts", unowned([GRAPH_FACT]))

Station = tuple[str, list[Thing], str, list[Thing]]
"""What is followed, what is due, the station, and what is there."""


def after_store_faults(history: History) -> Iterator[Finding]:
    refused = [c.at for c in history.calls_at(GRAPH_READ, GRAPH_WRITE) if c.fault == STORE_FAULT]
    for kind, stations in ((Build, _of_build), (Prepare, _of_prepare), (Report, _of_report)):
        act = history.act(kind)
        if not (act and any(act.began <= moment <= act.ended for moment in refused)):
            continue
        for what, due, station, found in stations(history, act):
            if act.outcome == "failed":
                yield Held(f"{what} at {station}{_WHERE}")
            elif act.outcome == "done":
                yield from Trail(history, what, due, _WHERE).at(station, found, act)
            else:
                yield Unsure(history.obstacle())


def _of_build(history: History, act: Act) -> Iterator[Station]:
    usual, now = _contents(_usual(history, act, routes.GRAPH)), _contents(act.data(routes.GRAPH))
    there = {owner for owner, _ in now["entity"]}
    # A lost entity takes its type along, which is one loss.
    usual["entity's type"] = [each for each in usual["entity's type"] if each[0] in there]
    for what, due in usual.items():
        yield what, due, "the graph", now[what]


def _contents(graph: dict[str, Any]) -> dict[str, list[Thing]]:
    nodes = [(resident(node.get("name")), node) for node in rows(graph.get("nodes"))]
    names = {str(node.get("uuid")): owner for owner, node in nodes}
    return {
        "entity": [(owner, "exists") for owner, _ in nodes if owner],
        "entity's type": [
            (owner, str(label))
            for owner, node in nodes
            if owner and isinstance(labels := node.get("labels"), list)
            for label in labels
        ],
        "relation": [
            (names.get(str(edge.get("source_node_uuid"))), str(edge.get("name")))
            for edge in rows(graph.get("edges"))
        ],
    }


def _of_prepare(history: History, act: Act) -> Iterator[Station]:
    def people(data: dict[str, Any]) -> list[Thing]:
        return [(resident(each), "exists") for each in rows(data.get("profiles"))]

    usual = people(_usual(history, act, routes.PROFILES))
    yield "entity", usual, "the profiles", people(act.data(routes.PROFILES))
    yield *_FACTS, "the personas' prompts", _facts_in(history, act, "profile")


def _of_report(history: History, act: Act) -> Iterator[Station]:
    yield *_FACTS, "the report's prompts", _facts_in(history, act, "outline", "section")


def _facts_in(history: History, act: Act, *stages: str) -> list[Thing]:
    calls = (each for each in history.calls_at(*stages) if act.began <= each.at <= act.ended)
    return unowned(fact for call in calls for fact in call.facts)


def _usual(history: History, act: Act, route: str) -> dict[str, Any]:
    view = act.last(route)
    bodies = history.healthy.answers.get(HappyPathAnswers.key(act, view), []) if view else []
    return mapping(mapping(bodies[0]).get("data")) if bodies else {}
