"""Makes the things that generated requests name, and removes them from someone's own stack."""

import time
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from mirofish_contracts import routes
from mirofish_contracts.driver.session import Session, performs, settle
from mirofish_contracts.fuzzing.steps import STAGES, Seed, Stage
from mirofish_contracts.history import Act, Exchange
from mirofish_contracts.steps import AwaitEnd, Build, Prepare, Report, Start, Step, Upload

PROJECTS = "GET /api/graph/project/list"
DELETIONS = {
    "report_id": routes.DELETE_REPORT,
    "graph_id": routes.DELETE_GRAPH,
    "project_id": routes.DELETE_PROJECT,
}


@dataclass
class Things:
    """What one session has made."""

    stage: Stage = "nothing"
    """How far `session.ids` name things that no request has changed."""
    deleted: dict[str, str] = field(default_factory=dict)
    made: set[tuple[str, str]] = field(default_factory=set)
    """Each id, with its name."""

    def note(self, ids: dict[str, Any], *names: str) -> None:
        self.made |= {(name, str(ids[name])) for name in names if ids.get(name)}


_THINGS: WeakKeyDictionary[Session, Things] = WeakKeyDictionary()


def things_of(session: Session) -> Things:
    if session not in _THINGS:
        things = _THINGS[session] = Things()
        if not session.stack.owned:
            session.defer(lambda: _remove(session, things))
    return _THINGS[session]


@performs(Seed)
def _seed(session: Session, step: Seed, act: Act) -> None:
    things = things_of(session)
    if step.stage == things.stage != "nothing":
        return
    if things.stage == "started":
        halt(session, session.ids["simulation_id"])
    if things.stage == "nothing" or step.stage in ("nothing", "project"):
        things.stage = "nothing"
        session.ids.clear()
    for name in ("simulation_id", "report_id"):
        session.ids.pop(name, None)
    try:
        _grow(session, act, STAGES.index(things.stage), step.stage)
    finally:
        things.note(session.ids, *DELETIONS)
    things.stage = step.stage if act.outcome == "done" else "nothing"


def _grow(session: Session, act: Act, reached: int, stage: Stage) -> None:
    wanted = STAGES.index(stage)
    if reached < STAGES.index("project") <= wanted:
        _perform(session, act, Upload())
    if reached < STAGES.index("graph") <= wanted and _perform(session, act, Build()):
        session.ids |= _an_entity(act.data(routes.GRAPH))
    if stage == "simulation" and act.outcome == "done":
        created = session.call(routes.CREATE, json={"project_id": session.ids["project_id"]})
        if settle(act, created):
            session.ids["simulation_id"] = str(created.data.get("simulation_id"))
    if wanted >= STAGES.index("prepared"):
        build_task = session.ids.get("task_id", "")
        _perform(session, act, Prepare())
        session.ids["task_id"] = build_task
    if stage == "started":
        _perform(session, act, Start())
    if wanted >= STAGES.index("run") and _perform(session, act, Start(max_rounds=1), AwaitEnd()):
        # The status can say `completed` before the runner listens for interviews.
        session.until(lambda: _is_listening(session), session.timing.halt)
    if stage == "report":
        _perform(session, act, Report())


def _perform(session: Session, act: Act, *steps: Step) -> bool:
    """Performs steps as a part of the act, so that no other family takes them for its own."""
    acts = session.history.acts
    for step in steps:
        if act.outcome != "done":
            break
        before = len(acts)
        part = session.act_out(step)
        act.exchanges += [exchange for each in acts[before:] for exchange in each.exchanges]
        del acts[before:]
        if part.outcome != "done":
            act.outcome, act.detail = "failed", f"{step.name}: {part.detail}"
    return act.outcome == "done"


def _is_listening(session: Session) -> bool:
    status = session.read(routes.ENVIRONMENT, json=session.simulation)
    return not status.accepted or bool(status.data.get("env_alive"))


def _an_entity(graph: dict[str, Any]) -> dict[str, str]:
    for node in _objects(graph.get("nodes")):
        labels = node.get("labels")
        for label in labels if isinstance(labels, list) else []:
            if label not in ("Entity", "Node"):
                return {"entity_uuid": str(node.get("uuid")), "entity_type": str(label)}
    return {}


def halt(session: Session, simulation_id: str) -> None:
    """Stops a run, as a rule before its runner has loaded."""
    session.call(routes.STOP, json={"simulation_id": simulation_id})
    session.until(lambda: not session.stack.runners(simulation_id), session.timing.halt)


def rows(listing: Exchange) -> list[dict[str, Any]]:
    return _objects(listing.body.get("data") if isinstance(listing.body, dict) else None)


def own_projects(session: Session) -> list[str]:
    """The projects that carry the marker. A failed upload can leave one without naming it."""
    listing = rows(session.read(PROJECTS))
    return sorted(str(row.get("project_id")) for row in listing if session.marker in str(row))


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _remove(session: Session, things: Things) -> None:
    """Deletes all but the things in `session.ids`, which the driver clears up after their run."""
    # Someone's own stack is cleared up even after Ctrl-C.
    deadline, time_left = time.monotonic() + session.timing.job, session.time_left
    session.time_left = lambda: deadline - time.monotonic()
    current = dict(session.ids)
    try:
        things.made |= {("project_id", each) for each in own_projects(session)}
        for name, route in DELETIONS.items():
            for kind, value in sorted(things.made):
                if kind == name and value != current.get(name):
                    session.ids[name] = value
                    session.call(route)
    finally:
        session.ids, session.time_left = current, time_left
