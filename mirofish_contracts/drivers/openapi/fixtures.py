"""Seeds the fixtures that generated requests name, and deletes them from a running stack."""

import re
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote
from weakref import WeakKeyDictionary

from mirofish_contracts.core.history import Act
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.outcomes import LIVE
from mirofish_contracts.core.steps import AwaitEnd, Build, Prepare, Report, Start, Step, Upload
from mirofish_contracts.core.steps.api import FIXTURES, SEEDED, Fixture, Seed, rank
from mirofish_contracts.drivers.session import Session, performs, settle
from mirofish_contracts.pipeline import routes
from mirofish_contracts.stack import reaper

DELETIONS = {
    "report_id": routes.DELETE_REPORT,
    "graph_id": routes.DELETE_GRAPH,
    "project_id": routes.DELETE_PROJECT,
}


@dataclass
class Fixtures:
    """What one session has seeded."""

    level: Fixture = "nothing"
    """The last fixture in `session.ids` that no request has changed."""
    failed: Fixture | None = None
    """A fixture that could not be seeded. Neither it nor any later one is tried again."""
    has_run: bool = False
    running: str | None = None
    """The simulation whose run was started and not halted. There is never a second."""
    deleted: dict[str, str] = field(default_factory=dict)
    made: set[tuple[str, str]] = field(default_factory=set)
    """The name and value of each id to delete at the end."""

    def record(self, ids: dict[str, Any], *names: str) -> None:
        self.made |= {(name, str(ids[name])) for name in names if ids.get(name)}

    def can_seed(self, fixture: Fixture) -> bool:
        return not self.failed or rank(fixture) < rank(self.failed)


_FIXTURES: WeakKeyDictionary[Session, Fixtures] = WeakKeyDictionary()


def fixtures_of(session: Session) -> Fixtures:
    if session not in _FIXTURES:
        _FIXTURES[session] = Fixtures()
        if not session.stack.owned:
            session.defer(lambda: _clean_up(session))
    return _FIXTURES[session]


@performs(Seed)
def _seed(session: Session, step: Seed, act: Act) -> None:
    fixtures, wanted = fixtures_of(session), step.fixture
    if wanted == fixtures.level != "nothing":
        return
    kept = rank("run")
    if (fixtures.level, wanted) != ("run", "report"):
        kept = rank("graph") if rank("graph") <= min(rank(fixtures.level), rank(wanted)) else 0
        halt(session)
    for name in [n for n in session.ids if n not in SEEDED or rank(SEEDED[n]) > kept]:
        del session.ids[name]
    if not fixtures.can_seed(wanted):
        act.outcome, act.detail = "skipped", f"seeding had failed at {fixtures.failed}"
    try:
        for fixture in FIXTURES[kept + 1 : rank(wanted) + 1]:
            if act.outcome == "done":
                _make(session, act, fixture, is_last=fixture == wanted)
    finally:
        fixtures.record(session.ids, *DELETIONS)
    fixtures.level = wanted
    if act.outcome != "done":
        halt(session)
        session.ids.clear()
        fixtures.level = "nothing"
        fixtures.failed = wanted if fixtures.can_seed(wanted) else fixtures.failed


def _make(session: Session, act: Act, fixture: Fixture, *, is_last: bool) -> None:
    match fixture:
        case "project":
            _perform(session, act, Upload())
        case "graph":
            if _perform(session, act, Build()):
                session.ids |= _first_entity(act.data(routes.GRAPH))
        # A prepare creates its own simulation.
        case "simulation" if is_last:
            created = session.call(routes.CREATE, json={"project_id": session.ids["project_id"]})
            if settle(act, created):
                session.ids["simulation_id"] = str(created.data.get("simulation_id"))
        case "prepared":
            build_task = session.ids.get("task_id", "")
            _perform(session, act, Prepare())
            session.ids["task_id"] = build_task
        case "started":
            record_run(session)
            _perform(session, act, Start(max_rounds=None if is_last else 1))
        case "run":
            if _perform(session, act, AwaitEnd()):
                # The status can say `completed` before the runner listens for interviews.
                session.until(lambda: _is_listening(session), session.timing.halt)
        case "report":
            # Some stacks write no report until the runner has exited.
            _close(session)
            _perform(session, act, Report())


def _perform(session: Session, act: Act, step: Step) -> bool:
    """Performs the step inside the act, so that other contracts do not see it as a step."""
    acts, before = session.history.acts, len(session.history.acts)
    part = session.act_out(step)
    act.exchanges += [exchange for each in acts[before:] for exchange in each.exchanges]
    del acts[before:]
    if part.outcome != "done":
        act.outcome, act.detail = "failed", f"{step.name}: {part.detail}"
    return part.outcome == "done"


def _is_listening(session: Session) -> bool:
    status = session.read(routes.ENVIRONMENT, json=session.simulation)
    return not status.accepted or bool(status.data.get("env_alive"))


def _first_entity(graph: dict[str, Any]) -> dict[str, str]:
    for node in rows(graph.get("nodes")):
        for label in node["labels"] if isinstance(node.get("labels"), list) else []:
            if label not in ("Entity", "Node"):
                return {"entity_uuid": str(node.get("uuid")), "entity_type": str(label)}
    return {}


def record_run(session: Session) -> None:
    fixtures = fixtures_of(session)
    fixtures.has_run, fixtures.running = True, session.ids.get("simulation_id")


def halt(session: Session) -> None:
    """Ends the run, if there is one."""
    if running := fixtures_of(session).running:
        if session.call(routes.STOP, json={"simulation_id": running}).accepted:
            await_exit(session, running)
        else:
            _close(session)


def _close(session: Session) -> None:
    if running := fixtures_of(session).running:
        session.call(routes.CLOSE, json={"simulation_id": running})
        await_exit(session, running)


def await_exit(session: Session, simulation_id: str) -> None:
    """Waits for the run to end, and kills a runner that stays. `stop.*` judges such runners."""

    def gone() -> bool:
        view = session.read(routes.RUN_STATUS, path=path_of(routes.RUN_STATUS, simulation_id))
        is_live = view.data.get("runner_status") in LIVE
        return not is_live and not session.stack.runners(simulation_id)

    if not session.until(gone, session.timing.halt):
        reaper.kill(reaper.with_descendants(session.stack.runners(simulation_id) or []))
    fixtures_of(session).running = None


def path_of(route: str, value: str) -> str:
    """The path of a route that takes one id."""
    return re.sub(r"{\w+}", quote(value, safe=""), route.split(" ")[1])


def own_projects(session: Session) -> list[str]:
    """The projects that carry the marker. A failed upload can leave one without naming it."""
    listing = rows(mapping(session.read(routes.PROJECTS).body).get("data"))
    return sorted(str(row.get("project_id")) for row in listing if session.marker in str(row))


def _clean_up(session: Session) -> None:
    """Ends the run and deletes what was made, even after Ctrl-C. No route deletes a simulation."""
    deadline, time_left = time.monotonic() + session.timing.job, session.time_left
    session.time_left = lambda: deadline - time.monotonic()
    try:
        halt(session)
        made = fixtures_of(session).made | {("project_id", each) for each in own_projects(session)}
        for name, route in DELETIONS.items():
            for value in sorted(value for kind, value in made if kind == name):
                with lock_for(session, route):
                    session.call(route, path=path_of(route, value))
    finally:
        session.time_left = time_left


def lock_for(session: Session, route: str) -> AbstractContextManager[None]:
    """The lock that the driver's own steps hold for that route on a shared stack."""
    return session.lock("reports" if "/api/report/" in route else "graphs")
