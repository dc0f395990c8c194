"""Performs the steps that change the provider, end the backend, or risk work without end."""

import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil

from mirofish_contracts.core import steps
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.history import Act
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Shutdown
from mirofish_contracts.core.outcomes import SUCCEEDED, WORKING
from mirofish_contracts.core.script import GRAPH_READ, GRAPH_WRITE, Fault
from mirofish_contracts.core.steps import disruptions
from mirofish_contracts.core.steps.canaries import ShutDownBackend
from mirofish_contracts.drivers.errors import StepFailed, StepSkipped
from mirofish_contracts.drivers.jobs import BUILD, PREPARE, REPORT, RUN, Job
from mirofish_contracts.drivers.session import Session, performs, settle
from mirofish_contracts.llm import presets
from mirofish_contracts.llm.model import ADDRESS_PREFIX
from mirofish_contracts.llm.wire.chat_completions import MODEL
from mirofish_contracts.pipeline import routes
from mirofish_contracts.stack import reaper
from mirofish_contracts.stack.launcher import LaunchedStack

_STOP = steps.Post(path=routes.STOP.split()[1], body={"simulation_id": "{simulation_id}"})
# For each `Interrupt.job`: the step to interrupt, the stage that stalls it, and the job to repeat.
_INTERRUPTIONS: dict[str, tuple[steps.Step, str, Job]] = {
    "build": (steps.Build(), "extraction", BUILD),
    "prepare": (steps.Prepare(), "profile", PREPARE),
    "report": (steps.Report(), "section", REPORT),
    "stop": (_STOP, "agent", RUN),
}
# A short document's build, on a backend that has already built one, takes a hundredth of these.
_MAX_MEGABYTES, _MAX_CPU_SECONDS = 150, 10
# The kernel enforces this many bytes, in case this process is too busy to check.
_MEMORY_RLIMIT = 2 << 30


def _own_stack(session: Session, step: steps.Step) -> LaunchedStack:
    if not (session.scenario.alone and isinstance(session.stack, LaunchedStack)):
        raise InputError(f"The step {step.name} ends the backend. Give its scenario alone=True.")
    return session.stack


@performs(steps.SetFaults)
def _set_faults(session: Session, step: steps.SetFaults, act: Act) -> None:
    session.faults = step.faults
    session.provider.set_faults(session.marker, step.faults)
    if any(fault.stage in (GRAPH_READ, GRAPH_WRITE) for fault in step.faults):
        marks = (session.marker, session.ids.get("graph_id", ""))
        session.defer(session.stack.watch_store(session.marker, marks))


@performs(steps.CrashBackend)
def _crash_backend(session: Session, _: steps.CrashBackend, act: Act) -> None:
    session.stack.restart()


@performs(ShutDownBackend)
def _shut_down_backend(session: Session, step: ShutDownBackend, act: Act) -> None:
    exited = session.stack.shut_down()
    calls = len(session.calls("agent"))
    session.until(lambda: not session.runners(), session.timing.halt)
    later = len(session.calls("agent")) - calls
    act.note(Shutdown(exited=exited, runners_left=session.runners() or 0, calls_after=later))
    if session.scenario.steps[-1] is not step:
        session.stack.restart()


@performs(disruptions.NameProvider)
def _name_provider(session: Session, step: disruptions.NameProvider, _: Act) -> None:
    stack = _own_stack(session, step)
    preset, proxy = presets.named(session.scenario.script.provider or ""), stack.env["http_proxy"]
    # Variables are matched by value, because a fork may have its own names for them.
    changes = {MODEL: preset.model}
    if preset.address:
        changes[f"{proxy}/v1"] = f"{proxy}{ADDRESS_PREFIX}{preset.address}/v1"
    stack.env = {name: changes.get(value, value) for name, value in stack.env.items()}
    stack.restart()


@performs(disruptions.PrepareJobByJob)
def _prepare_job_by_job(session: Session, _: disruptions.PrepareJobByJob, act: Act) -> None:
    for step in steps.PREPARED:
        last = session.act_out(step)
        if any(call.fault and call.at >= last.began for call in session.calls()):
            session.provider.set_preset(session.marker, None)
            # A project can be built only once, so a second build needs a new upload.
            for again in (steps.Upload(), step) if step == steps.Build() else (step,):
                if (last := session.act_out(again)).outcome != "done":
                    break
            session.provider.set_preset(session.marker, session.scenario.script.provider)
        if last.outcome != "done":
            act.outcome, act.detail = last.outcome, last.detail
            return


@performs(disruptions.Interrupt)
def _interrupt(session: Session, step: disruptions.Interrupt, act: Act) -> None:
    _own_stack(session, step)
    interrupted, stage, job = _INTERRUPTIONS[step.job]
    if not _crash_during(session, interrupted, Fault(kind="stall", stage=stage, first=step.call)):
        raise StepSkipped(f"the {step.job} never made call {step.call}")
    timing, restarted = session.timing, session.now()

    def is_over() -> bool:
        return session.state(job.view) not in (*WORKING, "stopping")

    # A stack may also resume the job.
    if not session.until(is_over, timing.halt) and session.last_call_at() > restarted:
        session.until(is_over, timing.notice if job is RUN else timing.job)
    seen = disruptions.Interrupted(left=session.state(job.view), waited=session.now() - restarted)
    if job is RUN:
        session.call(routes.STOP, json=session.simulation)
    if seen.left not in SUCCEEDED:
        # The first request may only make the stack notice the interruption.
        seen.blocked = _repeat(session, job) and _repeat(session, job)
    if seen.blocked:
        act.detail = _repeat(session, job, **{job.force: True})
        seen.forced, act.outcome = not act.detail, "failed" if act.detail else "done"
    act.note(seen)


def _crash_during(session: Session, step: steps.Step, stall: Fault) -> bool:
    """Kills the backend while the stall holds the step up. Returns False if it never does."""
    began = session.now()

    def is_stalled() -> bool:
        return any(call.fault == "stall" and call.at > began for call in session.calls(stall.stage))

    def is_under_way() -> bool:
        return session.state() == "stopping" if step is _STOP else is_stalled()

    session.provider.set_faults(session.marker, (stall,))
    with ThreadPoolExecutor(1) as pool:
        try:
            # A stop is slow enough to interrupt only if the runner waits for the provider.
            if step is _STOP and not session.until(is_stalled, session.timing.runner_load):
                return False
            performing = pool.submit(session.act_out, step)
            session.until(lambda: performing.done() or is_under_way(), session.timing.job)
            if stalled := is_stalled():
                session.act_out(steps.CrashBackend())
        finally:
            session.provider.set_faults(session.marker, ())
    performing.result()
    return stalled


def _repeat(session: Session, job: Job, **options: Any) -> str:
    """Asks for the job again. Returns why it did not succeed, or "" if it did."""
    timing, wanted = session.timing, ("starting", "running") if job is RUN else SUCCEEDED
    with session.lock("graphs"):
        if not (answer := job.start(session, **options)).accepted:
            return f"{job.route} answered {answer.status}: {shorten(answer.reason)}"
        session.keep_id("report_id", answer.data)

        def is_decided() -> bool:
            state = session.state(job.view)
            # The earlier attempt's failure may still show for a moment.
            has_failed = state == "failed" and session.now() - answer.ended > timing.quiet
            return state in wanted or has_failed or session.silence(answer.ended) > timing.notice

        session.until(is_decided, timing.job)
    view = session.read(job.view)
    session.keep_id("graph_id", view.data)
    state = session.history.state(view)
    return "" if state in wanted else f"it was accepted, and then {job.view} said {state!r}"


@performs(disruptions.BuildInChunks)
def _build_in_chunks(session: Session, step: disruptions.BuildInChunks, act: Act) -> None:
    backend = _own_stack(session, step).workspace.processes()
    for process in backend:
        if sys.platform == "linux":
            with contextlib.suppress(psutil.Error):
                limit = process.memory_info().data + _MEMORY_RLIMIT
                process.rlimit(psutil.RLIMIT_DATA, (limit, limit))
    megabytes_before, seconds_before = _usage(backend)
    max_calls = len(session.calls()) + 10 * sum(len(d.text) for d in session.scenario.documents)

    def exceeded_cap() -> str:
        megabytes, seconds = _usage(backend)
        if megabytes - megabytes_before > _MAX_MEGABYTES:
            return f"the backend had taken {_MAX_MEGABYTES} MB more memory"
        if len(session.calls()) > max_calls:
            return "the provider had received ten calls for each character"
        # CPU time counts only before the first call, because many small chunks are real work.
        if session.last_call_at() < act.began and seconds - seconds_before > _MAX_CPU_SECONDS:
            return f"the backend had computed for {_MAX_CPU_SECONDS} s with no call to the provider"
        return ""

    def build() -> None:
        answer = BUILD.start(session, chunk_size=step.size, chunk_overlap=step.overlap)
        act.exchanges.append(answer)  # This thread has no current act, so nothing else is recorded.
        if settle(act, answer) and not session.until(is_over, session.timing.job):
            act.outcome, act.detail = "timeout", "the build had not ended"

    def is_over() -> bool:
        return session.state(BUILD.view) not in WORKING

    # The build gets a thread, because the request itself may be what never ends.
    with session.lock("graphs"), ThreadPoolExecutor(1) as pool:
        building = pool.submit(build)
        session.until(lambda: building.done() or exceeded_cap(), 2 * session.timing.job)
        if excess := exceeded_cap():
            reaper.kill(backend)
    building.result()
    act.note(disruptions.Runaway(excess=excess))
    if excess:
        if any(each.status is None for each in act.exchanges):
            session.stack.restart()
        raise StepFailed(excess)


def _usage(processes: list[psutil.Process]) -> tuple[float, float]:
    """Returns the processes' total megabytes and CPU seconds."""
    megabytes = seconds = 0.0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            megabytes += process.memory_info().rss / 2**20
            seconds += sum(process.cpu_times()[:2])
    return megabytes, seconds
