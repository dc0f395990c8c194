"""Performs the steps that make something: the ontology, graph, simulation and report."""

from typing import Any, NamedTuple

from mirofish_contracts.core import steps
from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.markers import other_markers_in
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.outcomes import SUCCEEDED, WORKING
from mirofish_contracts.core.script import MARKER
from mirofish_contracts.core.steps.canaries import Reset
from mirofish_contracts.drivers.documents import saved_bytes
from mirofish_contracts.drivers.errors import Ids, StepFailed, StepSkipped, recorded_in, require
from mirofish_contracts.drivers.session import Session, performs, settle
from mirofish_contracts.pipeline import routes

FINISHED = (*SUCCEEDED, "failed")
_TOO_MANY_AGENTS_TO_AWAIT = 500


class Job(NamedTuple):
    """Work that a request starts, and that goes on after the answer."""

    route: str
    subject: str
    """The id that the request names."""
    force: str
    """The field that asks for the job although it was done before."""
    view: str
    """The route that gives the subject's status."""
    task: str = ""
    """The route that gives its task's status."""

    def start(self, session: Session, **options: Any) -> Exchange:
        return session.call(self.route, json={self.subject: session.ids[self.subject]} | options)


BUILD = Job(routes.BUILD, "project_id", "force", routes.PROJECT, routes.BUILD_TASK)
PREPARE = Job(
    routes.PREPARE, "simulation_id", "force_regenerate", routes.SIMULATION, routes.PREPARE_TASK
)
RUN = Job(routes.START, "simulation_id", "force", routes.RUN_STATUS)
REPORT = Job(
    routes.GENERATE_REPORT, "simulation_id", "force_regenerate", routes.REPORT, routes.REPORT_TASK
)
JOBS = {"build": BUILD, "prepare": PREPARE, "report": REPORT}


def project_name(marker: str) -> str:
    return f"mirofish-contracts {marker}"


@performs(steps.Switch)
def _switch(session: Session, step: steps.Switch, _: Act) -> None:
    session.faults = ()
    session.provider.set_faults(session.marker, ())
    shared = {"nothing": (), "project": ("project_id",), "graph": ("project_id", "graph_id")}
    is_new = step.to not in session.simulations
    parent = session.simulations.get(step.parent, (Ids(), []))[0]
    session.ids, session.own_acts = session.simulations.setdefault(step.to, (Ids(), []))
    if is_new:
        session.provider.forget_agents(session.marker)
        session.ids |= {name: parent[name] for name in shared[step.shares]}
    elif "simulation_id" not in session.ids:
        raise StepSkipped("that simulation was never made")


@performs(steps.Upload)
def _upload(session: Session, step: steps.Upload, act: Act) -> None:
    scenario, marker = session.scenario, session.marker
    request = scenario.request.replace(MARKER, marker)
    if request.strip() and marker not in request:
        request += f" ({marker})"
    form = {"simulation_requirement": request, "project_name": project_name(marker)}
    form |= {"additional_context": step.context} if step.context else {}
    files = [("files", (each.name, saved_bytes(each, marker))) for each in scenario.documents]
    seconds = session.timing.stall if _is_stalled(session) else session.timing.request
    answer = session.call(routes.UPLOAD, data=form, files=files, sent=form, seconds=seconds)
    _require_id(session, "project_id", require(answer))


@performs(steps.Build)
def _build(session: Session, step: steps.Build, act: Act) -> None:
    chunking = {"chunk_size": step.chunk_size, "chunk_overlap": step.chunk_overlap}
    options = {name: value for name, value in chunking.items() if value is not None}
    options |= {"force": True} if step.force else {}
    # Graph stores lose writes that collide, and no scenario is about that.
    with session.lock("graphs"):
        _require_id(session, "task_id", require(BUILD.start(session, **options)))
        await_task(session, act, BUILD)
        _await_view(session, BUILD, "graph_building")
        # Even a failed build can leave a graph to delete.
        for data in (mapping(act.data(routes.BUILD_TASK).get("result")), act.data(BUILD.view)):
            session.keep_id("graph_id", data)
        if act.outcome == "done":
            _require_id(session, "graph_id", act.data(BUILD.view))
            _require_isolated_graph(session, routes.GRAPH)


@performs(Reset)
def _reset(session: Session, _: Reset, act: Act) -> None:
    with session.lock("graphs"):
        require(session.call(routes.RESET_PROJECT))
        session.read(routes.PROJECT)


@performs(steps.Prepare)
def _prepare(session: Session, step: steps.Prepare, act: Act) -> None:
    created = session.call(routes.CREATE, json={"project_id": session.ids["project_id"]})
    _require_id(session, "simulation_id", require(created))
    options: dict[str, Any] = {"entity_types": list(step.entity_types)} if step.entity_types else {}
    options |= {} if step.use_llm_for_profiles else {"use_llm_for_profiles": False}
    _prepare_simulation(session, act, **options)


@performs(steps.PrepareAgain)
def _prepare_again(session: Session, _: steps.PrepareAgain, act: Act) -> None:
    _prepare_simulation(session, act, force_regenerate=True)


def _prepare_simulation(session: Session, act: Act, **options: Any) -> None:
    with session.lock("graphs", reads=True):
        started = require(PREPARE.start(session, **options))
    _require_id(session, "task_id", started)
    task, agents = {"task_id": session.ids["task_id"]}, started.get("expected_entities_count")

    def is_finished() -> bool:
        return session.state(routes.PREPARE_TASK, json=task) in FINISHED

    if isinstance(agents, int) and agents > session.scenario.script.agents:
        _require_isolated_graph(session, routes.ENTITIES)
    if isinstance(agents, int) and agents >= _TOO_MANY_AGENTS_TO_AWAIT and session.stack.owned:
        # By its first persona, a stack has had its chance to announce a cap. It rewrites its
        # files for each further one, so thousands take ten minutes.
        session.until(lambda: session.calls("profile") or is_finished(), session.timing.job)
        if not is_finished():
            session.read(PREPARE.view)
            raise StepSkipped(f"given up once {agents} agents were announced")
    await_task(session, act, PREPARE)
    _await_view(session, PREPARE, "preparing")
    session.read(routes.PREPARE_TASK, json=task | session.simulation)
    if act.outcome == "done":
        session.read(routes.CONFIG)
        session.read(routes.PROFILES)


@performs(steps.Report)
def _report(session: Session, step: steps.Report, act: Act) -> None:
    answer = _generate_report(session, step, act)
    remedies: list[tuple[steps.Step, ...]] = []
    if not session.acts_of(steps.Start):
        # Some stacks report only on a run that has ended. The cheaper kind of run comes first.
        whole_run = (steps.Start(force=True, max_rounds=1), steps.AwaitEnd(), steps.Close())
        remedies = [(steps.Start(), steps.Stop()), whole_run]
    elif session.acts_of(steps.AwaitEnd) and not session.acts_of(steps.Close):
        # Some stacks treat a finished run as live until it is closed.
        remedies = [(steps.Close(),)]
    while answer.refused and remedies:
        for each in remedies.pop(0):
            session.act_out(each)
        act.outcome, act.detail = "done", ""
        answer = _generate_report(session, step, act)


def _generate_report(session: Session, step: steps.Report, act: Act) -> Exchange:
    # Stacks read every report's file to find one, and fail on a file that is being written.
    with session.lock("reports"), recorded_in(act):
        answer = REPORT.start(session, force_regenerate=step.force)
        _require_id(session, "report_id", require(answer))
        if session.keep_id("task_id", answer.data):
            await_task(session, act, REPORT)
        session.read(REPORT.view)
        session.read(routes.REPORT_PROGRESS)
        if step.force:
            session.read(routes.REPORT_OF_SIMULATION)
    return answer


def await_task(session: Session, act: Act, job: Job) -> None:
    """Polls the latest task until it ends. The act fails if it or its result says `failed`."""
    route = job.task
    request = {"json": {"task_id": session.ids["task_id"]}} if route.startswith("POST") else {}

    def has_ended() -> bool:
        view = session.read(route, **request)
        state, cancelled = session.history.state(view), session.cancelled_at
        if not view.accepted or state in FINISHED:
            return True
        # Forks have their own words for a cancelled task, and some just abandon it.
        patience = 2 * session.timing.quiet
        if cancelled and (state not in WORKING or session.silence(cancelled) > patience):
            raise StepSkipped("the job was cancelled")
        return False

    if _is_stalled(session):
        ended = session.until(has_ended, session.timing.stall)
    else:
        ended = session.while_at_work(has_ended, session.timing.job)
    view = act.all(route)[-1]
    if not ended:
        waited = session.now() - act.began
        act.outcome, act.detail = "timeout", f"the job had not ended after {waited:.0f} s"
    elif "failed" in session.history.job_states(view):
        act.outcome, act.detail = "failed", shorten(view.reason, 300)
    else:
        settle(act, view)


def _await_view(session: Session, job: Job, busy: str) -> None:
    """Polls the job's view, which may be written a moment after its task has ended."""
    session.until(lambda: session.read(job.view).data.get("status") != busy, session.timing.quiet)


def _require_id(session: Session, name: str, data: dict[str, Any]) -> None:
    if not session.keep_id(name, data):
        raise StepFailed(f"the answer has no {name}")


def _require_isolated_graph(session: Session, route: str) -> None:
    """Skips the step if the graph has other projects' entities, which slow all later work."""
    if other_markers_in(str(session.read(route).body), session.marker):
        raise StepSkipped("the graph holds other projects' entities")


def _is_stalled(session: Session) -> bool:
    return any(fault.kind == "stall" for fault in session.faults)
