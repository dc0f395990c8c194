"""Performs the steps that change the provider, interrupt a job, or risk work without end."""

import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import psutil

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.history import Act
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.outcomes import LIVE, SUCCEEDED, WORKING
from mirofish_contracts.core.script import Fault
from mirofish_contracts.core.steps import (
    PREPARED,
    Build,
    CrashBackend,
    Post,
    Prepare,
    Report,
    Step,
    Upload,
)
from mirofish_contracts.core.steps.disruptions import (
    BuildInChunks,
    Interrupt,
    Interrupted,
    NameProvider,
    PrepareJobByJob,
    Runaway,
)
from mirofish_contracts.drivers.session import Session, performs, settle
from mirofish_contracts.llm import presets
from mirofish_contracts.llm.model import ADDRESS_PREFIX
from mirofish_contracts.llm.wire.chat_completions import MODEL
from mirofish_contracts.pipeline import routes
from mirofish_contracts.stack import reaper
from mirofish_contracts.stack.launcher import LaunchedStack

# A short document's build, on a backend that has already built one, takes a hundredth of these.
_MOST_MEGABYTES = 150
_MOST_CPU_SECONDS = 10
# The kernel's cap, in case this process is too busy to look.
_HARD_CAP = 2 << 30


def _own_stack(session: Session, step: Step) -> LaunchedStack:
    if not (session.scenario.alone and isinstance(session.stack, LaunchedStack)):
        raise InputError(f"The step {step.name} ends the backend. Give its scenario alone=True.")
    return session.stack


@performs(NameProvider)
def _name_provider(session: Session, step: NameProvider, _: Act) -> None:
    stack = _own_stack(session, step)
    profile, provider = (
        presets.named(session.scenario.script.provider or ""),
        stack.env["http_proxy"],
    )
    # By value, since a fork may have variables of its own for them.
    told = {MODEL: profile.model}
    if profile.address:
        told[f"{provider}/v1"] = f"{provider}{ADDRESS_PREFIX}{profile.address}/v1"
    stack.env = {name: told.get(value, value) for name, value in stack.env.items()}
    stack.restart()


@performs(PrepareJobByJob)
def _prepare_job_by_job(session: Session, _: PrepareJobByJob, act: Act) -> None:
    for step in PREPARED:
        last = session.act_out(step)
        if any(call.fault and call.at >= last.began for call in session.calls()):
            session.provider.set_profile(session.marker, None)
            # A project is built only once.
            for again in (Upload(), step) if step == Build() else (step,):
                if (last := session.act_out(again)).outcome != "done":
                    break
            session.provider.set_profile(session.marker, session.scenario.script.provider)
        if last.outcome != "done":
            act.outcome, act.detail = last.outcome, last.detail
            return


class _Job(NamedTuple):
    step: Step
    stage: str
    route: str
    subject: str
    force: str
    view: str


_STOP = Post(path=routes.STOP.split()[1], body={"simulation_id": "{simulation_id}"})
_JOBS = {
    "build": _Job(Build(), "extraction", routes.BUILD, "project_id", "force", routes.PROJECT),
    "prepare": _Job(
        Prepare(), "profile", routes.PREPARE, "simulation_id", "force_regenerate", routes.SIMULATION
    ),
    "report": _Job(
        Report(),
        "section",
        routes.GENERATE_REPORT,
        "simulation_id",
        "force_regenerate",
        routes.REPORT,
    ),
    # A runner that waits for the provider takes long enough to stop.
    "stop": _Job(_STOP, "agent", routes.START, "simulation_id", "force", routes.RUN_STATUS),
}


@performs(Interrupt)
def _interrupt(session: Session, step: Interrupt, act: Act) -> None:
    _own_stack(session, step)
    job, timing = _JOBS[step.job], session.timing
    if not _kill_during(session, step, job):
        act.outcome, act.detail = "skipped", f"the {step.job} never made call {step.call}"
        return
    restarted = session.now()

    def is_over() -> bool:
        return session.state(job.view) not in (*WORKING, "stopping")

    # A stack may also take the job up again.
    if not session.until(is_over, timing.halt) and session.last_call_at() > restarted:
        session.until(is_over, timing.job if job.step != _STOP else timing.notice)
    seen = Interrupted(left=session.state(job.view), waited=session.now() - restarted)
    if job.step == _STOP:
        session.call(routes.STOP, json=session.simulation)
    if seen.left not in SUCCEEDED:
        # The first request may only make the stack notice.
        seen.blocked = _ask_again(session, job, {}) and _ask_again(session, job, {})
    if seen.blocked:
        act.detail = _ask_again(session, job, {job.force: True})
        seen.forced, act.outcome = not act.detail, "failed" if act.detail else "done"
    act.note(seen)


def _kill_during(session: Session, step: Interrupt, job: _Job) -> bool:
    """Holds the job in a call to the provider, and tells whether the backend died meanwhile."""
    began = session.now()

    def is_held() -> bool:
        return any(c.fault == "stall" and c.at > began for c in session.calls(job.stage))

    stall = Fault(kind="stall", stage=job.stage, first=step.call)
    session.provider.set_faults(session.marker, (stall,))
    with ThreadPoolExecutor(1) as pool:
        try:
            if job.step == _STOP and not session.until(is_held, session.timing.runner_load):
                return False
            doing = pool.submit(session.act_out, job.step)

            def is_under_way() -> bool:
                return session.state() == "stopping" if job.step == _STOP else is_held()

            session.until(lambda: doing.done() or is_under_way(), session.timing.job)
            if held := is_held():
                session.act_out(CrashBackend())
        finally:
            session.provider.set_faults(session.marker, ())
    doing.result()
    return held


def _ask_again(session: Session, job: _Job, options: dict[str, Any]) -> str:
    """Why the job was not done this time, or nothing."""
    with session.stack.lock("graphs"):
        answer = session.call(job.route, json={job.subject: session.ids[job.subject]} | options)
        if not answer.accepted:
            return f"{job.route} answered {answer.status}: {shorten(answer.reason)}"
        if report_id := answer.data.get("report_id"):
            session.ids["report_id"] = str(report_id)
        began, wanted = session.now(), LIVE[:2] if job.step == _STOP else SUCCEEDED

        def is_done() -> bool:
            state, waited = session.state(job.view), session.now() - began
            idle = session.now() - max(began, session.last_call_at()) > session.timing.notice
            # The last attempt's failure may stay in view for a moment.
            return state in wanted or idle or (state == "failed" and waited > session.timing.quiet)

        session.until(is_done, session.timing.job)
    view = session.read(job.view)
    if graph_id := view.data.get("graph_id"):
        session.ids["graph_id"] = str(graph_id)
    state = session.history.state(view)
    return "" if state in wanted else f"it was accepted, and then {job.view} said {state!r}"


@performs(BuildInChunks)
def _build_in_chunks(session: Session, step: BuildInChunks, act: Act) -> None:
    backend = _own_stack(session, step).workspace.processes()
    if sys.platform == "linux":
        for process in backend:
            with contextlib.suppress(psutil.Error):
                process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + _HARD_CAP,) * 2)
    megabytes, seconds = _usage(backend)
    most_calls = len(session.calls()) + 10 * sum(len(d.text) for d in session.scenario.documents)

    def excess() -> str:
        used = _usage(backend)
        if used[0] - megabytes > _MOST_MEGABYTES:
            return f"the backend had taken {_MOST_MEGABYTES} MB more memory"
        if len(session.calls()) > most_calls:
            return "the provider had had ten calls for each character"
        # Many small chunks are honest work.
        idle = session.last_call_at() < act.began
        if idle and used[1] - seconds > _MOST_CPU_SECONDS:
            return (
                f"the backend had computed for {_MOST_CPU_SECONDS} s with no call to the provider"
            )
        return ""

    def build() -> None:
        chunks = {"chunk_size": step.size, "chunk_overlap": step.overlap}
        begun = session.call(routes.BUILD, json={"project_id": session.ids["project_id"]} | chunks)
        act.exchanges.append(begun)
        if settle(act, begun) and not session.until(is_over, session.timing.job):
            act.outcome, act.detail = "timeout", "the build had not ended"

    def is_over() -> bool:
        return session.state(routes.PROJECT) not in WORKING

    # The request itself may be what never ends.
    with session.stack.lock("graphs"), ThreadPoolExecutor(1) as pool:
        building = pool.submit(build)
        session.until(lambda: building.done() or excess(), 2 * session.timing.job)
        if passed := excess():
            reaper.kill(backend)
    building.result()
    act.note(Runaway(excess=passed))
    if passed:
        act.outcome, act.detail = "failed", passed
        if any(each.status is None for each in act.exchanges):
            session.stack.restart()


def _usage(processes: list[psutil.Process]) -> tuple[float, float]:
    """Megabytes and CPU seconds."""
    megabytes = seconds = 0.0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            megabytes += process.memory_info().rss / 2**20
            seconds += sum(process.cpu_times()[:2])
    return megabytes, seconds
