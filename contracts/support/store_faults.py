"""Compares what a job keeps after a fault of the graph store with what it keeps without one."""

from collections.abc import Iterator
from typing import Any

from contracts.support.canaries import by_entity, calls_during, name_of, resident
from contracts.support.flow_checker import Destination, Items, Scope, unowned
from mirofish_contracts.core.contract import Finding, Held, Unsure
from mirofish_contracts.core.history import Act, HappyPathAnswers, History
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.script import GRAPH_FACT, GRAPH_READ, GRAPH_WRITE, STORE_FAULT
from mirofish_contracts.core.steps import Build, Prepare, Report
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in, tie_of, type_of


def after_store_faults(history: History) -> Iterator[Finding]:
    """A job that meets a fault keeps everything, says what it lost, or fails."""
    for act in filter(None, [history.act(Build), history.act(Prepare), history.act(Report)]):
        calls = calls_during(history, act, GRAPH_READ, GRAPH_WRITE)
        if not any(call.fault == STORE_FAULT for call in calls):
            continue
        scope = Scope(history, act, suffix=", after a fault of the store")
        for what, expected, where, found in _comparisons(history, act):
            if act.outcome == "failed":
                yield Held(f"{what} at {where}{scope.suffix}")
            elif act.outcome == "done":
                yield from scope.compare(what, expected, Destination(where, found))
            else:
                yield Unsure(history.obstacle())


def _comparisons(history: History, act: Act) -> Iterator[tuple[str, Items, str, Items]]:
    """For each thing that the job must keep: its name, what is expected, where, and what is."""
    if isinstance(act.step, Build):
        usual, now = map(_graph_contents, _usual_and_actual(history, act, routes.GRAPH))
        if history.scenario.script.canaries:
            usual = _planted(history.scenario.script.agents, usual)
        # A lost entity takes its type along, which is one loss.
        usual["entity's type"] = [e for e in usual["entity's type"] if e[0] in dict(now["entity"])]
        yield from ((what, usual[what], "the graph", now[what]) for what in usual)
        return
    if isinstance(act.step, Prepare):
        expected, found = map(_profiles, _usual_and_actual(history, act, routes.PROFILES))
        yield "entity", expected, "the profiles", found
        where, calls = "the personas' prompts", calls_during(history, act, "profile")
    else:
        where, calls = "the report's prompts", calls_during(history, act, "outline", "section")
    has_facts = any(GRAPH_FACT in c.facts or canaries_in(c.words, "fact") for c in calls)
    yield "graph's facts", unowned([GRAPH_FACT]), where, unowned([GRAPH_FACT] if has_facts else [])


def _usual_and_actual(history: History, act: Act, route: str) -> list[dict[str, Any]]:
    """A route's data on the happy path, and in the act."""
    view = act.last(route)
    bodies = history.healthy.answers.get(HappyPathAnswers.key(act, view), []) if view else []
    return [mapping(mapping(bodies[0]).get("data")) if bodies else {}, act.data(route)]


def _planted(agents: int, usual: dict[str, Items]) -> dict[str, Items]:
    """What a graph with canaries must hold, of the kinds that the stack usually keeps."""
    planted: dict[str, Items] = {
        "entity": [(name_of(n), "exists") for n in range(agents)],
        "entity's type": [(name_of(n), type_of(n)) for n in range(agents)],
        "relation": [(name_of(n), tie_of(n, agents).type) for n in range(agents)],
    }
    return {what: items if usual[what] else [] for what, items in planted.items()}


def _graph_contents(graph: dict[str, Any]) -> dict[str, Items]:
    nodes = [(owner, node) for owner, node in by_entity(graph.get("nodes")) if owner]
    names = {str(node.get("uuid")): owner for owner, node in nodes}
    labels = [(o, node["labels"]) for o, node in nodes if isinstance(node.get("labels"), list)]
    edges = rows(graph.get("edges"))
    return {
        "entity": [(owner, "exists") for owner, _ in nodes],
        "entity's type": [(owner, str(label)) for owner, own in labels for label in own],
        "relation": [
            (names.get(str(e.get("source_node_uuid"))), str(e.get("name"))) for e in edges
        ],
    }


def _profiles(data: dict[str, Any]) -> Items:
    return [(resident(each), "exists") for each in rows(data.get("profiles"))]
