"""Sends a generated request, and sees to whatever it set going."""

import uuid
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from urllib.parse import quote

from mirofish_contracts import routes
from mirofish_contracts.driver.documents import saved_bytes
from mirofish_contracts.driver.jobs import project_name
from mirofish_contracts.driver.session import Session, performs
from mirofish_contracts.fuzzing.seeding import DELETIONS, halt, own_projects, rows, things_of
from mirofish_contracts.fuzzing.steps import SEEDED, UNKNOWN, Request, deleted, seeded
from mirofish_contracts.history import Act, Exchange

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
    ids = {seeded(name): value for name, value in session.ids.items()}
    ids |= {deleted(name): value for name, value in things.deleted.items()}
    # A new one each time, because some stacks make a folder for any id that they are asked about.
    ids[UNKNOWN] = f"unknown_{uuid.uuid4().hex[:12]}"
    if missing := step.placeholders() - set(ids):
        act.outcome, act.detail = "skipped", f"there was no {min(missing)} to send"
        return
    names_our_things = step.placeholders() & set(map(seeded, SEEDED)) or step.route == routes.UPLOAD
    watched = step.writes and bool(names_our_things)
    with _turn(session, step):
        before = _views(session, step) if watched else {}
        send = session.read if step.route.startswith("GET ") else session.call
        answer = send(step.route, **_arguments(session, step, ids))
        if answer.status is None:
            act.outcome, act.detail = "timeout", answer.problem
        if answer.accepted and step.writes:
            _follow_up(session, step, act, answer)
        if watched and (changed := _changed(before, _views(session, step))):
            act.seen["changed"] = changed
            keeps_graph = routes.PROJECT not in changed and "graph_id" in session.ids
            things.stage = "graph" if keeps_graph and things.stage != "nothing" else "nothing"
    if answer.accepted:
        _keep(session, step, answer)


def _turn(session: Session, step: Request) -> AbstractContextManager[Any]:
    """On a shared stack, takes the same turns as the driver's own steps."""
    if "/api/report/" in step.route:
        return session.stack.lock("reports")
    return session.stack.lock("graphs") if step.writes else nullcontext()


def _arguments(session: Session, step: Request, ids: dict[str, str]) -> dict[str, Any]:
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
    if step.route == routes.UPLOAD:
        things.note(answer.data, "project_id")
    if step.route == routes.GENERATE_REPORT:
        things.note(answer.data, "report_id")
    if step.route == routes.START and "simulation_id" in session.ids:
        halt(session, session.ids["simulation_id"])
    if step.route == routes.CLOSE:
        session.until(lambda: not session.runners(), session.timing.halt)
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
            path = routes.BUILD_TASK.split(" ")[1].format(task_id=quote(task_id, safe=""))
            view = session.read(routes.BUILD_TASK, path=path)
        return not view.accepted or view.data.get("status") in (*routes.SUCCEEDED, "failed")

    if not session.until(ended, session.timing.job):
        act.outcome, act.detail = "timeout", f"its job had not ended after {session.timing.job:g} s"


def _views(session: Session, step: Request) -> dict[str, Any]:
    """What the stack says of the things that a write could change."""
    if step.route == routes.UPLOAD:
        return {"GET /api/graph/project/list": own_projects(session)}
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
