"""Performs the steps that make something: ontology, graph, simulation, report, chat answer."""

from collections.abc import Callable
from typing import Any

from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.markers import strangers_in
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.outcomes import SUCCEEDED
from mirofish_contracts.core.script import MARKER
from mirofish_contracts.core.steps import (
    AwaitEnd,
    Build,
    Chat,
    Close,
    Prepare,
    PrepareAgain,
    Report,
    Start,
    Stop,
    Upload,
)
from mirofish_contracts.drivers import disruptions  # noqa: F401  (it registers more performers)
from mirofish_contracts.drivers.documents import saved_bytes
from mirofish_contracts.drivers.session import Session, performs, settle
from mirofish_contracts.pipeline import routes

_TOO_MANY_TO_WAIT_FOR = 500
_OVER = (*SUCCEEDED, "failed")


def project_name(marker: str) -> str:
    return f"mirofish-contracts {marker}"


@performs(Upload)
def _upload(session: Session, step: Upload, act: Act) -> None:
    scenario, marker = session.scenario, session.marker
    request = scenario.request.replace(MARKER, marker)
    if request.strip() and marker not in request:
        request += f" ({marker})"
    form = {"simulation_requirement": request, "project_name": project_name(marker)}
    form |= {"additional_context": step.context} if step.context else {}
    files = [("files", (each.name, saved_bytes(each, marker))) for each in scenario.documents]
    seconds = _patience(session, session.timing.request)
    answer = session.call(routes.UPLOAD, data=form, files=files, sent=form, seconds=seconds)
    if settle(act, answer):
        _keep(session, act, answer.data, "project_id")


@performs(Build)
def _build(session: Session, step: Build, act: Act) -> None:
    chunking = {"chunk_size": step.chunk_size, "chunk_overlap": step.chunk_overlap}
    size = {name: value for name, value in chunking.items() if value is not None}
    # Graph stores lose writes that collide, which is not what a scenario is about.
    with session.stack.lock("graphs"):
        begun = session.call(routes.BUILD, json={"project_id": session.ids["project_id"]} | size)
        if not settle(act, begun) or not _keep(session, act, begun.data, "task_id"):
            return
        task = _await_job(session, act, lambda: session.read(routes.BUILD_TASK))
        project = _await_view(session, routes.PROJECT, "graph_building")
        if act.outcome == "done" and _keep(session, act, project.data, "graph_id"):
            _is_apart(session, act, routes.GRAPH)
        elif graph_id := project.data.get("graph_id") or _result(task).get("graph_id"):
            session.ids["graph_id"] = str(graph_id)


@performs(Prepare)
def _prepare(session: Session, step: Prepare, act: Act) -> None:
    created = session.call(routes.CREATE, json={"project_id": session.ids["project_id"]})
    if not settle(act, created) or not _keep(session, act, created.data, "simulation_id"):
        return
    options: dict[str, Any] = {"entity_types": list(step.entity_types)} if step.entity_types else {}
    options |= {} if step.use_llm_for_profiles else {"use_llm_for_profiles": False}
    _prepare_created(session, act, session.simulation | options)
    if act.outcome == "done":
        session.read(routes.CONFIG)
        session.read(routes.PROFILES)


@performs(PrepareAgain)
def _prepare_again(session: Session, _: PrepareAgain, act: Act) -> None:
    _prepare_created(session, act, session.simulation | {"force_regenerate": True})


def _prepare_created(session: Session, act: Act, request: dict[str, Any]) -> None:
    with session.stack.lock("graphs"):
        begun = session.call(routes.PREPARE, json=request)
    if not settle(act, begun) or not _keep(session, act, begun.data, "task_id"):
        return
    task = {"task_id": session.ids["task_id"]}
    expected = begun.data.get("expected_entities_count")
    too_many = isinstance(expected, int) and expected > session.scenario.script.agents
    if too_many and not _is_apart(session, act, routes.ENTITIES):
        return
    if isinstance(expected, int) and expected >= _TOO_MANY_TO_WAIT_FOR and session.stack.owned:
        # By its first persona a stack has had its chance to state a cut. It rewrites its files
        # for each further one, so thousands take ten minutes.
        def status() -> object:
            return session.state(routes.PREPARE_TASK, json=task)

        session.until(lambda: session.calls("profile") or status() in _OVER, session.timing.job)
        if status() not in _OVER:
            session.read(routes.SIMULATION)
            act.outcome, act.detail = "skipped", f"given up once {expected} agents were announced"
            return
    _await_job(session, act, lambda: session.read(routes.PREPARE_TASK, json=task))
    _await_view(session, routes.SIMULATION, "preparing")
    session.read(routes.PREPARE_TASK, json=task | session.simulation)


@performs(Report)
def _report(session: Session, step: Report, act: Act) -> None:
    begun = _generate_report(session, step, act)
    # Some stacks report only on a run that has ended. Try the cheapest kind of run first.
    for run in ((Start(), Stop()), (Start(force=True, max_rounds=1), AwaitEnd(), Close())):
        if begun.refused and not session.scenario.has(Start):
            for each in run:
                session.act_out(each)
            act.outcome, act.detail = "done", ""
            begun = _generate_report(session, step, act)
    # Some call a finished run live until it is closed.
    if begun.refused and session.scenario.has(AwaitEnd) and not session.history.act(Close):
        session.act_out(Close())
        act.outcome, act.detail = "done", ""
        _generate_report(session, step, act)


def _generate_report(session: Session, step: Report, act: Act) -> Exchange:
    # Stacks read every report's file to find one, and trip over a file that is being written.
    with session.stack.lock("reports"):
        request = session.simulation | {"force_regenerate": step.force}
        begun = session.call(routes.GENERATE_REPORT, json=request)
        if settle(act, begun) and _keep(session, act, begun.data, "report_id"):
            if task_id := begun.data.get("task_id"):
                task = {"task_id": task_id}
                _await_job(session, act, lambda: session.read(routes.REPORT_TASK, json=task))
            session.read(routes.REPORT)
            session.read(routes.REPORT_PROGRESS)
    return begun


@performs(Chat)
def _chat(session: Session, _: Chat, act: Act) -> None:
    question = {"message": f"What will {session.marker} do?", "chat_history": []}
    with session.stack.lock("reports"):
        settle(act, session.call(routes.CHAT, json=session.simulation | question))


def _await_job(session: Session, act: Act, read: Callable[[], Exchange]) -> Exchange:
    """Waits for a task to end. The act fails with it, even where only its result admits that."""
    views: list[Exchange] = []

    def ended() -> bool:
        views.append(read())
        return not views[-1].accepted or session.history.state(views[-1]) in _OVER

    wait = session.until if _is_stalled(session) else session.while_at_work
    if not wait(ended, _patience(session, session.timing.job)):
        waited = session.now() - act.began
        act.outcome, act.detail = "timeout", f"the job had not ended after {waited:.0f} s"
    elif "failed" in session.history.job_states(views[-1]):
        act.outcome, act.detail = "failed", shorten(views[-1].reason, 300)
    else:
        settle(act, views[-1])
    return views[-1]


def _await_view(session: Session, route: str, in_progress: str) -> Exchange:
    """Reads a second view of a job, which may be written a moment after the task's own."""
    views: list[Exchange] = []

    def caught_up() -> bool:
        views.append(session.read(route))
        return views[-1].data.get("status") != in_progress

    session.until(caught_up, session.timing.quiet)
    return views[-1]


def _is_apart(session: Session, act: Act, route: str) -> bool:
    """Reads a view of the graph. Going on with other projects' entities would take ever longer."""
    if strangers_in(str(session.read(route).body), session.marker):
        act.outcome, act.detail = "skipped", "the graph holds other projects' entities"
    return act.outcome != "skipped"


def _keep(session: Session, act: Act, data: dict[str, Any], name: str) -> bool:
    if not data.get(name):
        act.outcome, act.detail = "failed", f"the answer has no {name}"
        return False
    session.ids[name] = str(data[name])
    return True


def _result(task: Exchange) -> dict[str, Any]:
    result = task.data.get("result")
    return result if isinstance(result, dict) else {}


def _is_stalled(session: Session) -> bool:
    return any(fault.kind == "stall" for fault in session.faults)


def _patience(session: Session, usual: float) -> float:
    return session.timing.stall if _is_stalled(session) else usual
