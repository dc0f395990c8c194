"""Performs steps in the middle of a job, and those that ask for a job again or try to end it."""

import re
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext

from mirofish_contracts.core import steps
from mirofish_contracts.core.history import Act
from mirofish_contracts.core.observations import Hold
from mirofish_contracts.core.steps import During
from mirofish_contracts.core.steps.disruptions import Begin, Cancel, DeleteProject
from mirofish_contracts.drivers.errors import StepSkipped, recorded_in, require
from mirofish_contracts.drivers.jobs import JOBS, await_task
from mirofish_contracts.drivers.session import Session, performs
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.halting import MOST_LATE_CALLS, calls_since, job_of, requests_in
from mirofish_contracts.pipeline.transitions import turns

# For each job, the id of what it makes, and MiroFish's routes that might end it.
_WAYS_TO_END = {
    "build": ("graph_id", (routes.RESET_PROJECT, routes.DELETE_GRAPH)),
    "prepare": ("simulation_id", (routes.STOP,)),
    "report": ("report_id", (routes.STOP, routes.DELETE_REPORT)),
}
_CANCELS = re.compile(r"POST (?!.*\ball\b).*(cancel|stop|abort|halt|terminate)")


@performs(During)
def _during(session: Session, step: During, act: Act) -> None:
    # The lock also covers the work that the inner steps leave going. A prepare needs none.
    lock = {"build": "graphs", "report": "reports"}.get(job_of(step.job))
    with session.lock(lock) if lock else nullcontext(), ThreadPoolExecutor(1) as pool:
        session.provider.hold(session.marker, step.call, step.platform)
        try:
            performing = pool.submit(session.act_out, step.job)
            if is_held := _await_held_call(session, step, act, performing):
                _perform_inner_steps(session, step, act)
                act.note(Hold(released_at=session.now()))
        finally:
            session.provider.hold(session.marker, None)
        # An extension's own request may be a cancel.
        may_cancel = any(each.has(steps.Post) for each in step.steps) and job_of(step) in JOBS
        if is_held and (may_cancel or step.has(Cancel | DeleteProject)):
            session.cancelled_at = session.now()
        done = performing.result()
        _await_work_left(session, act)
    if done.outcome != "done":
        act.outcome, act.detail = done.outcome, done.detail
    elif not is_held:
        raise StepSkipped(f"the {step.job.name} never made call {step.call}")


def _await_held_call(session: Session, step: During, act: Act, job: Future[Act]) -> bool:
    timing = session.timing

    def is_held() -> bool:
        return any(call.held and call.at > act.began for call in session.calls())

    def has_ended() -> bool:
        if not job.done():
            return False
        if job.result().outcome != "done" or not step.job.has(steps.Start | Begin | steps.Post):
            return True
        is_loading = step.job.has(steps.Start) and session.last_call_at("agent") < act.began
        if is_loading and session.runners() != 0:
            return session.answers_interviews()
        return session.silence(job.result().ended) > timing.halt

    session.until(lambda: is_held() or has_ended(), timing.runner_load + timing.job)
    return is_held()


def _perform_inner_steps(session: Session, step: During, act: Act) -> None:
    timing, job = session.timing, JOBS.get(job_of(step.job))
    if job and not step.job.has(Begin):
        # The first call can arrive before the answer that has the job's ids.
        own = session.history.acts[session.history.acts.index(act) :]
        session.until(lambda: any(each.all(job.task) for each in own), timing.quiet)
    if isinstance(start := step.job, steps.Start):
        session.until(lambda: session.acts_of(steps.Start)[-1].ended, timing.request)
        if step.platform:
            _await_other_platform(session, start, act)
        session.state()
    for inner in step.steps:
        session.act_out(inner)


def _await_other_platform(session: Session, start: steps.Start, act: Act) -> None:
    """Waits for the platform that is not held to finish, and for the status to show that."""

    def has_played() -> bool:
        taken = turns([call for call in session.calls("agent") if call.at > act.began])
        return start.max_rounds is not None and max(taken.values(), default=0) >= start.max_rounds

    def shows_it() -> bool:
        status = session.read(routes.RUN_STATUS)
        flags = (status.data.get(f"{each}_completed") for each in ("twitter", "reddit"))
        return any(flags) or session.history.state(status) != "running"

    # Platforms that go round by round together fall silent instead.
    quiet = 2 * session.timing.quiet
    session.until(lambda: has_played() or session.silence() > quiet, session.timing.job)
    if has_played():
        session.until(shows_it, session.timing.halt)


def _await_work_left(session: Session, act: Act) -> None:
    """Waits for the jobs that were only begun, and for the calls of one that was told to end."""
    for begun in session.history.acts[session.history.acts.index(act) :]:
        if isinstance(begun.step, Begin):
            job = JOBS[begun.step.job]
            if session.keep_id("task_id", begun.data(job.route)):
                # Either job may lose the race, which is no failure of this step.
                with recorded_in(Act(step=begun.step)):
                    await_task(session, act.model_copy(), job)
    if (since := session.cancelled_at) is not None:

        def is_decided() -> bool:
            is_quiet = session.silence(since) > session.timing.quiet and not session.runners()
            return is_quiet or requests_in(calls_since(session.calls(), since)) > MOST_LATE_CALLS

        session.until(is_decided, session.timing.notice)
    session.cancelled_at = None


@performs(Begin)
def _begin(session: Session, step: Begin, _: Act) -> None:
    job = JOBS[step.job]
    require(job.start(session, **{job.force: True} if step.force else {}))


@performs(DeleteProject)
def _delete_project(session: Session, _: DeleteProject, act: Act) -> None:
    # A build's graph has its id only in the project, and must be cleaned up afterwards.
    if "graph_id" not in session.ids:
        session.keep_id("graph_id", session.read(routes.PROJECT).data)
    # A deletion may wait for the call that is held, and then ends the job once that is answered.
    if (answer := session.call(routes.DELETE_PROJECT, seconds=session.timing.notice)).status:
        require(answer)


@performs(Cancel)
def _cancel(session: Session, step: Cancel, _: Act) -> None:
    made, usual = _WAYS_TO_END[step.job]
    if step.job == "build":
        session.keep_id("graph_id", session.read(routes.PROJECT).data)
    deletes = re.compile(rf"DELETE .*\{{({made}|task_id)\}}[^{{]*")
    own = [r for r in _forks_routes(session) if _CANCELS.match(r) or deletes.fullmatch(r)]
    for route in dict.fromkeys([*own, *usual, routes.DELETE_PROJECT]):
        if all(name in session.ids for name in re.findall(r"\{(\w+)\}", route)):
            ids = {name: value for name, value in session.ids.items() if name.endswith("_id")}
            body = ids if route.startswith("POST") else None
            session.call(route, json=body, seconds=session.timing.notice)


def _forks_routes(session: Session) -> list[str]:
    """The routes that the overlay documents, and the fork's own that its backend lists."""
    paths = session.history.schema_patch.get("paths") or {}
    documented = [f"{method.upper()} {path}" for path in paths for method in paths[path] or ()]
    return [*documented, *(each.name for each in session.stack.served.own)]
