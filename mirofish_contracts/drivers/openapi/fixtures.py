"""Makes the things that generated requests name, and removes them from someone's own stack."""

import re
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote
from weakref import WeakKeyDictionary

import psutil

from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.outcomes import LIVE
from mirofish_contracts.core.steps import AwaitEnd, Build, Prepare, Report, Start, Step, Upload
from mirofish_contracts.core.steps.api import FIXTURES, SEEDED, Fixture, Seed
from mirofish_contracts.drivers.session import Session, performs, settle
from mirofish_contracts.pipeline import routes
from mirofish_contracts.stack import reaper

PROJECTS = "GET /api/graph/project/list"
DELETIONS = {
    "report_id": routes.DELETE_REPORT,
    "graph_id": routes.DELETE_GRAPH,
    "project_id": routes.DELETE_PROJECT,
}


@dataclass
class Things:
    """What one session has made."""

    stage: Fixture = "nothing"
    """How far `session.ids` name things that no request has changed."""
    unreachable: Fixture | None = None
    """A stage that could not be seeded. It is not tried again, nor any later one."""
    runs: int = 0
    running: str | None = None
    """The simulation whose run was started and not halted. There is never a second."""
    deleted: dict[str, str] = field(default_factory=dict)
    made: set[tuple[str, str]] = field(default_factory=set)
    """Each id, with its name."""

    def note(self, ids: dict[str, Any], *names: str) -> None:
        self.made |= {(name, str(ids[name])) for name in names if ids.get(name)}

    def can_reach(self, stage: Fixture) -> bool:
        return not self.unreachable or FIXTURES.index(stage) < FIXTURES.index(self.unreachable)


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
    reached: Fixture = "nothing"
    if (things.stage, step.stage) == ("run", "report"):
        reached = "run"
    elif FIXTURES.index("graph") <= min(FIXTURES.index(things.stage), FIXTURES.index(step.stage)):
        reached = "graph"
    if reached != "run":
        halt(session)
    session.ids = {
        name: value
        for name, value in session.ids.items()
        if name in SEEDED and FIXTURES.index(SEEDED[name]) <= FIXTURES.index(reached)
    }
    if not things.can_reach(step.stage):
        act.outcome, act.detail = "skipped", f"seeding had failed at {things.unreachable}"
    try:
        _grow(session, act, FIXTURES.index(reached), step.stage)
    finally:
        things.note(session.ids, *DELETIONS)
    things.stage = step.stage
    if act.outcome != "done":
        halt(session)
        session.ids.clear()
        things.stage = "nothing"
        things.unreachable = step.stage if things.can_reach(step.stage) else things.unreachable


def _grow(session: Session, act: Act, reached: int, stage: Fixture) -> None:
    def due(each: Fixture) -> bool:
        return act.outcome == "done" and reached < FIXTURES.index(each) <= FIXTURES.index(stage)

    if due("project"):
        _perform(session, act, Upload())
    if due("graph") and _perform(session, act, Build()):
        session.ids |= _an_entity(act.data(routes.GRAPH))
    if stage == "simulation" and due("simulation"):
        created = session.call(routes.CREATE, json={"project_id": session.ids["project_id"]})
        if settle(act, created):
            session.ids["simulation_id"] = str(created.data.get("simulation_id"))
    if due("prepared"):
        build_task = session.ids.get("task_id", "")
        _perform(session, act, Prepare())
        session.ids["task_id"] = build_task
    if due("started"):
        note_run(session)
        _perform(session, act, Start(max_rounds=None if stage == "started" else 1))
    if due("run") and _perform(session, act, AwaitEnd()):
        # The status can say `completed` before the runner listens for interviews.
        session.until(lambda: _is_listening(session), session.timing.halt)
    if due("report"):
        close(session)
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


def note_run(session: Session) -> None:
    things = things_of(session)
    things.runs, things.running = things.runs + 1, session.ids.get("simulation_id")


def halt(session: Session) -> None:
    """Ends the run, if there is one. As a rule its runner has not loaded yet."""
    if running := things_of(session).running:
        if session.call(routes.STOP, json={"simulation_id": running}).accepted:
            await_exit(session)
        else:
            close(session)


def close(session: Session) -> None:
    """Lets the runner of a finished run leave. Some stacks write no report until it has."""
    if running := things_of(session).running:
        session.call(routes.CLOSE, json={"simulation_id": running})
        await_exit(session)


def await_exit(session: Session) -> None:
    """Waits for the run to be over, and kills a runner that stays: that is `stop.*`'s to judge."""
    things = things_of(session)
    if not (running := things.running):
        return

    def gone() -> bool:
        view = session.read(routes.RUN_STATUS, path=path_of(routes.RUN_STATUS, running))
        return view.data.get("runner_status") not in LIVE and not runners()

    def runners() -> list[psutil.Process]:
        return session.stack.runners(running) or []

    if not session.until(gone, session.timing.halt):
        reaper.kill(reaper.with_descendants(runners()))
    things.running = None


def path_of(route: str, its_id: str) -> str:
    """The path of a route that takes one id."""
    return re.sub(r"{\w+}", quote(its_id, safe=""), route.split(" ")[1])


def rows(listing: Exchange) -> list[dict[str, Any]]:
    return _objects(listing.body.get("data") if isinstance(listing.body, dict) else None)


def own_projects(session: Session) -> list[str]:
    """The projects that carry the marker. A failed upload can leave one without naming it."""
    listing = rows(session.read(PROJECTS))
    return sorted(str(row.get("project_id")) for row in listing if session.marker in str(row))


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _remove(session: Session, things: Things) -> None:
    """Ends the run and deletes what was made. No route deletes a simulation."""
    # Someone's own stack is cleared up even after Ctrl-C.
    deadline, time_left = time.monotonic() + session.timing.job, session.time_left
    session.time_left = lambda: deadline - time.monotonic()
    try:
        halt(session)
        things.made |= {("project_id", each) for each in own_projects(session)}
        for name, route in DELETIONS.items():
            for its_id in sorted(value for kind, value in things.made if kind == name):
                with turn(session, route):
                    session.call(route, path=path_of(route, its_id))
    finally:
        session.time_left = time_left


def turn(session: Session, route: str) -> AbstractContextManager[None]:
    """On a shared stack, takes the same turns as the driver's own steps."""
    return session.stack.lock("reports" if "/api/report/" in route else "graphs")
