"""Sends a generated request, and waits for the job or run that it starts."""

from typing import Any
from urllib.parse import quote

from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.observations import Changes
from mirofish_contracts.core.outcomes import SUCCEEDED
from mirofish_contracts.core.script import MARKER
from mirofish_contracts.core.steps.api import NO_ID, UNKNOWN, Request, Seed, deleted, seeded
from mirofish_contracts.drivers.documents import saved_bytes
from mirofish_contracts.drivers.jobs import project_name
from mirofish_contracts.drivers.openapi import fixtures
from mirofish_contracts.drivers.openapi.fixtures import fixtures_of
from mirofish_contracts.drivers.openapi.route_check import unknown_id
from mirofish_contracts.drivers.session import Session, performs
from mirofish_contracts.pipeline import routes
from mirofish_contracts.stack.injected.mirofish_routes import ASKED_HEADER

JOB_STATUS = {routes.PREPARE: routes.PREPARE_TASK, routes.GENERATE_REPORT: routes.REPORT_TASK}
NEW_ID = {routes.UPLOAD: "project_id", routes.GENERATE_REPORT: "report_id"}
# The fields of each view that a refused request must leave as they are.
WATCHED = {
    routes.PROJECT: ("name", "status", "graph_id", "chunk_size", "chunk_overlap"),
    routes.SIMULATION: ("status", "entities_count", "profiles_count", "config_generated"),
    routes.REPORT_CHECK: ("report_id",),
}


@performs(Request)
def _send(session: Session, step: Request, act: Act) -> None:
    state = fixtures_of(session)
    if reason := _seed_or_skip(session, step):
        act.outcome, act.detail = "skipped", reason
        return
    ours = step.names_a_fixture or step.route == routes.UPLOAD or step.guessed
    # Only a read of a real fixture can meet a file that is being rewritten.
    may_race = step.route.startswith("GET ") and step.input not in ("unknown-id", "deleted-id")
    with fixtures.lock_for(session, step.route):
        # A live run changes its views by itself.
        is_watched = step.writes and ours and not (state.running or step.guessed)
        before = _views(session, step) if is_watched else None
        send = session.read if may_race else session.call
        answer = send(step.route, **request_arguments(session, step))
        if answer.status is None:
            act.outcome, act.detail = "timeout", answer.problem
        if step.writes and ours:
            _follow_up(session, step, act, answer)
        if before is not None and not state.running:
            _record_changes(session, step, act, before)
    # Any other answer could list ids that are not ours.
    if answer.accepted and ours:
        for name, pointer in step.keeps.items():
            if isinstance(value := _at(pointer, answer.body), str) and value:
                session.ids[name] = value


def _seed_or_skip(session: Session, step: Request) -> str:
    """Seeds what the request needs. Returns why it must be skipped, if it must."""
    state, starts = fixtures_of(session), step.route == routes.START and step.names_a_fixture
    if step.unscoped and not session.stack.owned:
        return "it takes no id, so it could change what the suite did not make"
    if step.guessed and step.writes and not session.stack.owned:
        return "it is a write that no schema describes, and the suite did not start this stack"
    if step.one_run_only and state.has_run and (starts or step.needs == "started" != state.level):
        return "it would start a second run"
    if step.needs and step.needs not in ("nothing", state.level):
        if state.can_seed(step.needs):
            session.act_out(Seed(fixture=step.needs))
        if not state.can_seed(step.needs):
            return f"seeding had failed at {state.failed}"
    if missing := step.placeholders() - set(_ids(session)):
        return f"{NO_ID} {min(missing)} to send"
    if starts:
        fixtures.halt(session)
    return ""


def _ids(session: Session) -> dict[str, str]:
    """The value of each placeholder."""
    ids = {seeded(name): value for name, value in session.ids.items()}
    ids |= {deleted(name): value for name, value in fixtures_of(session).deleted.items()}
    return ids | {UNKNOWN: unknown_id()}


def request_arguments(session: Session, step: Request) -> dict[str, Any]:
    """Returns the arguments of `Session.call` for the request, with the session's ids."""
    ids = _ids(session)

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: filled(each) for name, each in value.items()}
        if isinstance(value, list):
            return [filled(each) for each in value]
        is_text = isinstance(value, str)
        return ids.get(value, value.replace(MARKER, session.marker)) if is_text else value

    segments = {name: quote(value, safe="") for name, value in filled(step.path).items()}
    target = {"path": step.route.split(" ")[1].format_map(segments), "params": filled(step.query)}
    headers = {ASKED_HEADER: "1"} if step.guessed else {}
    if step.raw:
        content_type, text = step.raw
        headers["content-type"] = content_type
        return target | {"content": text, "headers": headers, "sent": text}
    target["headers"] = headers
    if step.form is not None:
        form = {"project_name": project_name(session.marker)} | filled(step.form)
        document = saved_bytes(session.scenario.documents[0], session.marker)
        # Sent as parts with no file name, so that a form without files is multipart too.
        parts = [(name, (None, value.encode())) for name, value in form.items()]
        files = [(step.file_field, (name, document)) for name in step.files]
        return target | {"files": [*parts, *files], "sent": form}
    return target if step.body is None else target | {"json": filled(step.body)}


def _follow_up(session: Session, step: Request, act: Act, answer: Exchange) -> None:
    """Records what a write made, started or deleted, and waits for its job."""
    state = fixtures_of(session)
    # A start can fail after it has spawned its runner.
    if step.route == routes.START and (answer.accepted or session.runners()):
        fixtures.record_run(session)
        if step.needs:
            state.level = "started"
    if not answer.accepted:
        return
    if step.route in NEW_ID:
        state.record(answer.data, NEW_ID[step.route])
    ends_the_run = step.route == routes.STOP or (step.route, state.level) == (routes.CLOSE, "run")
    if ends_the_run and state.running and state.running == session.ids.get("simulation_id"):
        fixtures.await_exit(session, state.running)
        if state.level == "started":
            state.level = "graph"
    for name, route in fixtures.DELETIONS.items():
        if step.route == route and step.path.get(name) == seeded(name):
            state.deleted[name], state.level = session.ids[name], "nothing"
    # Later requests could read the files that the job is still writing.
    if task_id := answer.data.get("task_id"):
        seconds = session.timing.notice if step.guessed else session.timing.job
        if not session.until(lambda: _has_ended(session, step, str(task_id)), seconds):
            act.outcome, act.detail = "timeout", f"its job had not ended after {seconds:g} s"
    if step.route == routes.BUILD and "project_id" in session.ids:
        state.record(session.read(routes.PROJECT).data, "graph_id")


def _has_ended(session: Session, step: Request, task_id: str) -> bool:
    route = JOB_STATUS.get(step.route)
    view = session.read(route, json={"task_id": task_id}) if route else None
    if view is None or not view.accepted:
        view = session.read(routes.BUILD_TASK, path=fixtures.path_of(routes.BUILD_TASK, task_id))
    return not view.accepted or session.history.state(view) in (*SUCCEEDED, "failed")


def _views(session: Session, step: Request) -> dict[str, Any]:
    """Reads the state that the write could change, by route."""
    if step.route == routes.UPLOAD:
        return {routes.PROJECTS: fixtures.own_projects(session)}
    views: dict[str, Any] = {}
    for route, fields in WATCHED.items():
        if any(seeded(name) in route for name in session.ids):
            view = session.read(route)
            if view.accepted or view.refused:
                views[route] = [view.data.get(name) for name in fields]
    if step.route == routes.CREATE and (project_id := session.ids.get("project_id")):
        listing = session.read(routes.SIMULATIONS, params={"project_id": project_id})
        if listing.accepted:
            listed = rows(mapping(listing.body).get("data"))
            views[routes.SIMULATIONS] = sum(row.get("project_id") == project_id for row in listed)
    return views


def _record_changes(session: Session, step: Request, act: Act, before: dict[str, Any]) -> None:
    """Records which views the request changed. Their fixtures must be seeded again."""
    state, after = fixtures_of(session), _views(session, step)
    if changed := [route for route, view in before.items() if after.get(route, view) != view]:
        act.note(Changes(changed=changed))
        if step.needs and routes.PROJECT in changed:
            state.level = "nothing"
        elif step.needs and routes.SIMULATION in changed and state.level != "nothing":
            state.level = "graph"


def _at(pointer: str, value: Any) -> Any:
    """What a JSON pointer names in the value, or None."""
    for part in pointer.split("/")[1:]:
        items = {str(i): v for i, v in enumerate(value)} if isinstance(value, list) else value
        value = mapping(items).get(part)
    return value
