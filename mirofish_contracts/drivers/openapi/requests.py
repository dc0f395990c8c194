"""Sends a generated request, and sees to whatever it set going."""

import uuid
from typing import Any
from urllib.parse import quote

from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.observations import Changes
from mirofish_contracts.core.outcomes import SUCCEEDED
from mirofish_contracts.core.steps.api import NO_ID, UNKNOWN, Request, Seed, deleted, seeded
from mirofish_contracts.drivers.documents import saved_bytes
from mirofish_contracts.drivers.jobs import project_name
from mirofish_contracts.drivers.openapi import route_check  # noqa: F401  (it registers a performer)
from mirofish_contracts.drivers.openapi.fixtures import (
    DELETIONS,
    PROJECTS,
    await_exit,
    halt,
    note_run,
    own_projects,
    path_of,
    rows,
    things_of,
    turn,
)
from mirofish_contracts.drivers.session import Session, performs
from mirofish_contracts.pipeline import routes

SIMULATIONS = "GET /api/simulation/list"
REPORT_CHECK = "GET /api/report/check/{simulation_id}"
JOB_STATUS = {routes.PREPARE: routes.PREPARE_TASK, routes.GENERATE_REPORT: routes.REPORT_TASK}
# The fields of each view that a refused request must leave as they are.
WATCHED = {
    routes.PROJECT: ("name", "status", "graph_id", "chunk_size", "chunk_overlap"),
    routes.SIMULATION: ("status", "entities_count", "profiles_count", "config_generated"),
    REPORT_CHECK: ("report_id",),
}


@performs(Request)
def _send(session: Session, step: Request, act: Act) -> None:
    things = things_of(session)
    if excuse := _excuse(session, step) or _get_ready(session, step):
        act.outcome, act.detail = "skipped", excuse
        return
    ours = step.names_a_thing or step.route == routes.UPLOAD
    # A live run changes its views by itself.
    watched = step.writes and ours and not things.running
    with turn(session, step.route):
        before = _views(session, step) if watched else {}
        # Only a read of a real thing can meet a file that is being rewritten.
        may_race = step.route.startswith("GET ") and step.input not in ("unknown-id", "deleted-id")
        send = session.read if may_race else session.call
        answer = send(step.route, **_arguments(session, step))
        if answer.status is None:
            act.outcome, act.detail = "timeout", answer.problem
        if step.writes and ours:
            _follow_up(session, step, act, answer)
        if watched and not things.running and (changed := _changed(before, _views(session, step))):
            act.note(Changes(changed=changed))
            if step.needs and routes.PROJECT in changed:
                things.stage = "nothing"
            elif step.needs and routes.SIMULATION in changed and things.stage != "nothing":
                things.stage = "graph"
    # Any other answer could list things that are not ours.
    if answer.accepted and ours:
        _keep(session, step, answer)


def _excuse(session: Session, step: Request) -> str:
    """Why the request must not be sent, if it must not."""
    things = things_of(session)
    if step.unscoped and not session.stack.owned:
        return "it takes no id, so it could change what the suite did not make"
    starts = step.route == routes.START and step.names_a_thing
    if step.thrifty and things.runs and (starts or step.needs == "started" != things.stage):
        return "it would start a second run"
    return ""


def _get_ready(session: Session, step: Request) -> str:
    """Seeds what the request needs. Says what is lacking, if anything is."""
    things = things_of(session)
    if step.needs and step.needs not in ("nothing", things.stage):
        if things.can_reach(step.needs):
            session.act_out(Seed(stage=step.needs))
        if not things.can_reach(step.needs):
            return f"seeding had failed at {things.unreachable}"
    if missing := step.placeholders() - set(_ids(session)):
        return f"{NO_ID} {min(missing)} to send"
    if step.route == routes.START and step.names_a_thing:
        halt(session)
    return ""


def _ids(session: Session) -> dict[str, str]:
    ids = {seeded(name): value for name, value in session.ids.items()}
    ids |= {deleted(name): value for name, value in things_of(session).deleted.items()}
    # A new one each time, because some stacks make a folder for any id that they are asked about.
    return ids | {UNKNOWN: f"unknown_{uuid.uuid4().hex[:12]}"}


def _arguments(session: Session, step: Request) -> dict[str, Any]:
    ids = _ids(session)

    def filled(values: dict[str, Any]) -> dict[str, Any]:
        return {
            name: ids.get(value, value) if isinstance(value, str) else value
            for name, value in values.items()
        }

    segments = {name: quote(value, safe="") for name, value in filled(step.path).items()}
    arguments: dict[str, Any] = {
        "path": step.route.split(" ")[1].format_map(segments),
        "params": filled(step.query),
    }
    if step.raw:
        content_type, text = step.raw
        return arguments | {
            "content": text,
            "headers": {"content-type": content_type},
            "sent": text,
        }
    if step.form is not None:
        form = {"project_name": project_name(session.marker)} | step.form
        document = saved_bytes(session.scenario.documents[0], session.marker)
        # Sent as parts with no file name, so that a form without files is multipart too.
        parts = [(name, (None, value.encode())) for name, value in form.items()]
        files = [("files", (name, document)) for name in step.files]
        return arguments | {"files": [*parts, *files], "sent": form}
    return arguments if step.body is None else arguments | {"json": filled(step.body)}


def _follow_up(session: Session, step: Request, act: Act, answer: Exchange) -> None:
    things = things_of(session)
    # A start can fail after it has spawned its runner.
    if step.route == routes.START and (answer.accepted or session.runners()):
        note_run(session)
        if step.needs:
            things.stage = "started"
    if not answer.accepted:
        return
    if step.route == routes.UPLOAD:
        things.note(answer.data, "project_id")
    if step.route == routes.GENERATE_REPORT:
        things.note(answer.data, "report_id")
    ends_the_run = step.route == routes.STOP or (step.route, things.stage) == (routes.CLOSE, "run")
    if ends_the_run and things.running == session.ids.get("simulation_id"):
        await_exit(session)
        if things.stage == "started":
            things.stage = "graph"
    for name, route in DELETIONS.items():
        if step.route == route and step.path.get(name) == seeded(name):
            things.deleted[name], things.stage = session.ids[name], "nothing"
    if task_id := answer.data.get("task_id"):
        _await_job(session, act, JOB_STATUS.get(step.route), str(task_id))
    if step.route == routes.BUILD and "project_id" in session.ids:
        things.note(session.read(routes.PROJECT).data, "graph_id")


def _await_job(session: Session, act: Act, status_route: str | None, task_id: str) -> None:
    """Later requests would trip over the files that the job is writing."""

    def ended() -> bool:
        view = session.read(status_route, json={"task_id": task_id}) if status_route else None
        if view is None or not view.accepted:
            view = session.read(routes.BUILD_TASK, path=path_of(routes.BUILD_TASK, task_id))
        return not view.accepted or session.history.state(view) in (*SUCCEEDED, "failed")

    if not session.until(ended, session.timing.job):
        act.outcome, act.detail = "timeout", f"its job had not ended after {session.timing.job:g} s"


def _views(session: Session, step: Request) -> dict[str, Any]:
    """What the stack says of the things that a write could change."""
    if step.route == routes.UPLOAD:
        return {PROJECTS: own_projects(session)}
    views: dict[str, Any] = {}
    for route, fields in WATCHED.items():
        if any(seeded(name) in route for name in session.ids):
            view = session.read(route)
            if view.accepted or view.refused:
                views[route] = [view.data.get(name) for name in fields]
    if step.route == routes.CREATE and (project_id := session.ids.get("project_id")):
        listing = session.read(SIMULATIONS, params={"project_id": project_id})
        if listing.accepted:
            views[SIMULATIONS] = sum(row.get("project_id") == project_id for row in rows(listing))
    return views


def _changed(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [route for route, view in before.items() if after.get(route, view) != view]


def _keep(session: Session, step: Request, answer: Exchange) -> None:
    for name, pointer in step.keeps.items():
        value = answer.body
        for part in pointer.split("/")[1:]:
            if isinstance(value, list):
                value = dict(zip(map(str, range(len(value))), value, strict=True))
            value = value.get(part) if isinstance(value, dict) else None
        if isinstance(value, str) and value:
            session.ids[name] = value
