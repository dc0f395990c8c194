"""Failures surface as failures, and work survives the faults that it should."""

import re
from collections.abc import Iterator
from dataclasses import replace

from contracts.support.crashes import refusal_of_input
from contracts.support.disclosure import unless_admitted
from contracts.support.faulty_jobs import (
    check_faulty_stages,
    check_no_loss,
    has_only_faults,
    reason_of,
)
from contracts.support.jobs import (
    BOUNDARIES,
    job_name,
    jobs,
    planned_faults,
    published_text,
    what_was_lost,
)
from contracts.support.lost_calls import after_lost_calls
from contracts.support.runs import UNKNOWN_STATUS, is_undisturbed, work_of
from mirofish_contracts.core import script, steps
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import Act, HappyPathAnswers, History
from mirofish_contracts.core.json_values import mapping, number, refusal
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Before, Work
from mirofish_contracts.core.outcomes import KNOWN_STATUSES, LIVE, SUCCEEDED
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps.disruptions import BuildInChunks, Interrupt, Interrupted, Runaway
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.provider_faults import CLIENT_TRIES, EMPTY_REPLIES
from mirofish_contracts.pipeline.transitions import agent_calls, fold, run_state

_STATUS_ROUTES: dict[type[steps.Step], tuple[str, ...]] = {
    steps.Build: (routes.BUILD_TASK, routes.PROJECT),
    steps.Prepare: (routes.PREPARE_TASK, routes.SIMULATION),
    steps.AwaitEnd: (routes.RUN_STATUS, routes.SIMULATION),
    steps.Report: (routes.REPORT_TASK, routes.REPORT, routes.REPORT_PROGRESS),
}
# For each job, the stage whose result is missing if a read of the graph was given up.
_STAGE_THAT_NEEDS_THE_GRAPH = {"build": "extraction", "prepare": "profile", "report": "section"}
# Any long run meets a few errors. It is degraded once they reach this share of its turns.
_DEGRADED_SHARE = 0.1
_NO_ACTION_LOG = "no file counts the run's actions. Include its actions.jsonl files"


@contract(
    "failure.task-status",
    "A failed job is shown as failed in every view of it, with a reason.",
    boundary="prepare -> api",
    behind="prepare",
    causes=("claims-success", "never-ends", "no-reason", "views-disagree"),
    must_reach=("prepare",),
    judges_stored=True,
    help=Help(
        harm="misleads",
        tries="It makes each job fail, and then reads every view of that job.",
        why="A client that believes `completed` goes on to the next phase with nothing.",
        fix="Mark the task failed, with the job's reason.",
    ),
)
def task_status(history: History) -> Iterator[Finding]:
    for kind, view_routes in _STATUS_ROUTES.items():
        if not (act := history.act(kind)):
            continue
        place, boundary = job_name(act), f"{BOUNDARIES[kind].removeprefix('model -> ')} -> api"
        views = [each for each in act.last_answers() if each.route in view_routes and each.accepted]
        failed = [view for view in views if "failed" in history.job_states(view)]
        if not failed:
            if act.outcome == "timeout":
                yield Unsure(history.obstacle())
            elif act.outcome == "failed" and not views and reason_of(act):
                yield Held(place)  # The request itself was refused.
            continue
        yield Held(place)
        reason = next(filter(None, (v.reason or v.data.get("message") for v in failed)), "")
        if not reason:
            yield Broken("no-reason", f"the {place} failed, and no view says why", place, boundary)
        for view in views:
            status = history.state(view)
            seen = f"the {place} failed ({shorten(str(reason))}), yet {view.route} says {status!r}"
            if kind is steps.AwaitEnd:
                if status in ("running", "completed"):
                    yield Broken("views-disagree", seen, place, boundary)
            elif status in SUCCEEDED:
                yield Broken("claims-success", seen, place, boundary, extent={view.route: 1})
            elif status in ("graph_building", "preparing"):
                yield Broken("never-ends", seen, place, boundary)


@contract(
    "failure.empty-input",
    "An empty document or request is refused before any LLM call.",
    boundary="user -> ontology",
    causes=("not-refused", "crashed"),
    help=Help(
        tries="It uploads empty files, whitespace, a PDF with no text, and a blank request.",
        why="The model is paid to invent an ontology from nothing, and the result looks real.",
        fix="Refuse blank text before calling the model.",
        steps=("upload",),
        harm="untidy",
        input="rare",
    ),
)
def empty_input(history: History) -> Iterator[Finding]:
    place, upload = _kind_of_empty_input(history.scenario), history.act(steps.Upload)
    if not place or not upload:
        return
    if history.calls or upload.outcome == "done":
        outcome = "accepted" if upload.outcome == "done" else "refused too late"
        seen = f"it was {outcome}, after {len(history.calls)} call(s) to the model"
        yield Broken("not-refused", seen, place)
    else:
        yield refusal(upload, place) if upload.outcome == "failed" else Unsure(history.obstacle())


def _kind_of_empty_input(scenario: Scenario) -> str:
    if any(each.text.replace("\ufeff", "").strip() for each in scenario.documents):
        if scenario.request.strip():
            return ""
        return "a whitespace request" if scenario.request else "no request"
    if not scenario.documents:
        return "no file"
    document = scenario.documents[0]
    if document.encoding == "pdf":
        return "a PDF with no text"
    if document.text.strip("\ufeff"):
        return "a whitespace file"
    return "only a byte order mark" if document.text.encode(document.encoding) else "a 0-byte file"


@contract(
    "failure.provider-outage",
    "A job whose calls to the model or for embeddings failed does not report plain success.",
    boundary="model -> api",
    behind="run",
    causes=("plain-success", "degraded-run-completed"),
    must_reach=("prepare", "run", "report"),
    judges_stored=True,
    help=Help(
        harm="misleads",
        tries="The provider refuses the calls of a job or a stage, as when a key has no credit.",
        why="Defaults and empty results look like the model's work.",
        fix="Fail the job, or state what was lost.",
    ),
)
def provider_outage(history: History) -> Iterator[Finding]:
    yield from after_lost_calls(history)
    for act, calls in jobs(history):
        if isinstance(act.step, steps.AwaitEnd):
            yield from _check_run_outage(history, act)
        elif calls and all(call.status != 200 and call.fault != "stall" for call in calls):
            # A stack that shortens a refused prompt may cut the marker out, and escape the fault.
            too_long = [call for call in calls if call.fault == script.TOO_LONG]
            losses = {what_was_lost(history, act, call.stage) for call in too_long}
            if act.outcome != "done" or losses != {""}:
                loss = f"all {len(calls)} of the {job_name(act)}'s calls failed ({calls[-1].fault})"
                yield _check_outage_is_reported(history, [act], "plain-success", loss, len(calls))


def _check_run_outage(history: History, end: Act) -> Iterator[Finding]:
    work, status = work_of(history, end), run_state(history, end)
    lost, answered = work.lost_turns or 0, work.turns or 0
    # A window is filled on purpose, and `capacity.*` judges what follows.
    if history.scenario.script.window or status == "stopped":
        return
    if work.unreadable:
        yield Unsure(work.unreadable)
    elif lost and work.turns is None:
        yield Unsure(f"there were {lost} provider errors, and {_NO_ACTION_LOG}")
    elif lost and lost >= _DEGRADED_SHARE * (lost + answered):
        cause = "degraded-run-completed" if answered or history.stored else "plain-success"
        loss = f"the run had {lost} provider errors and {answered} agent actions"
        # Some stacks give a run its last status only once it is closed.
        closes = [each for each in history.acts_of(steps.Close) if run_state(history, each)]
        acts = [end, *closes[:1]] if status in LIVE else [end]
        yield _check_outage_is_reported(history, acts, cause, loss, lost)
    elif history.stored and work.lost_turns is not None:
        yield Held()


def _check_outage_is_reported(
    history: History, acts: list[Act], cause: str, loss: str, lost: int
) -> Finding:
    job, status = acts[0], run_state(history, acts[-1])
    if job.outcome == "timeout":
        return Unsure(history.obstacle())
    if "failed" in (job.outcome, status):
        return Held(job_name(job))
    broken = Broken(cause, loss, job_name(job), BOUNDARIES[type(job.step)])
    finding = unless_admitted(history, broken, *acts, figure=lost)
    if isinstance(finding, Broken) and job_name(job) == "run" and status != "completed":
        return Unsure(f"{loss}, and its last status was {status!r}. {UNKNOWN_STATUS}")
    return finding


@contract(
    "failure.runner-death",
    "A dead runner reaches a failed status promptly.",
    boundary="runner -> api",
    behind="run",
    causes=("still-live", "not-called-failed"),
    help=Help(
        harm="misleads",
        tries="It kills the runner in mid-run, and watches the status.",
        why="The user waits for a run that no longer exists.",
        fix="Notice the runner's exit, and mark the run failed.",
        steps=("kill-runner", "start"),
        input="occasional",
    ),
)
def runner_death(history: History) -> Iterator[Finding]:
    for index, kill in enumerate(fold(history, steps.KillRunner)):
        act, status = kill.act, run_state(history, kill.act)
        was_live = act.outcome == "done" and act.saw(Before).status_before in LIVE
        # A later kill counts only if the stack had replaced the runner.
        if (act.outcome == "done" and not kill.is_plain) or (index > 0 and not was_live):
            continue
        seen = f"{act.ended - act.began:.0f} s after the runner died, the status is {status!r}"
        # A runner that was asked to end may be called stopped.
        place = "" if act.step == steps.KillRunner() else "after SIGTERM"
        if not was_live:
            yield Unsure(f"no live runner was killed: {history.obstacle()}")
        elif kill.state == "completed":
            yield Unsure("the run had finished before its runner was killed. Use fewer workers")
        elif status in LIVE and not act.runners_after:
            yield Broken("still-live", seen, place)
        elif kill.allows("running" if act.runners_after else status) or (
            place and status == "stopped"
        ):
            yield Held(place)
        elif status in KNOWN_STATUSES:
            yield Broken("not-called-failed", seen, place)
        elif status:
            yield Unsure(f"{seen}, with no error. {UNKNOWN_STATUS}")
        else:
            yield Unsure("the run's status could not be read. Fix its api.* violations first")


@contract(
    "failure.restart-recovers",
    "A job that dies with the backend reaches an end state, and can be requested again.",
    boundary="user -> api",
    behind="report",
    causes=("never-ends", "no-way-on"),
    help=Help(
        harm="crashes",
        tries="It kills the backend during a job, starts it again, and requests the job again.",
        why="Users report projects that stay in progress for ever after a restart.",
        fix="Mark interrupted jobs failed at start, and accept them again.",
        steps=("interrupt",),
        input="occasional",
    ),
)
def restart_recovers(history: History) -> Iterator[Finding]:
    yield from _unless_reached(history, Interrupt)
    for move in fold(history, Interrupt):
        assert isinstance(move.act.step, Interrupt)
        job, after = move.act.step.job, move.act.saw(Interrupted)
        if move.act.outcome == "skipped":
            yield Unsure(move.act.detail)
            continue
        yield Held(job)
        if is_stuck := not move.allows(after.left):
            seen = f"{after.waited:.0f} s after a restart, the dead {job} still says {after.left!r}"
            yield Broken("never-ends", seen, job)
        # A stack may require force to repeat a job, once it shows that job as failed.
        if after.blocked and (is_stuck or not after.forced):
            force = "only force helps" if after.forced else "force does not help"
            yield Broken("no-way-on", f"after a restart, {after.blocked}; {force}", job)


def _unless_reached(history: History, kind: type[steps.Step]) -> Iterator[Finding]:
    """Yields a doubt if the scenario has such a step and ended before it."""
    if history.scenario.has(kind) and not history.act(kind):
        yield Unsure(history.obstacle())


@contract(
    "failure.stall-ends",
    "A provider that never answers leads to an error in bounded time.",
    boundary="model -> api",
    causes=("never-ends",),
    nightly_only=True,
    help=Help(
        harm="crashes",
        tries="The provider takes a call and never answers. Only a nightly run waits that long.",
        why="The job hangs, and nothing tells the user to try again.",
        fix="Limit the total time of a call's timeouts and retries.",
        input="occasional",
    ),
)
def stall_ends(history: History) -> Iterator[Finding]:
    if all(fault.kind != "stall" for fault in history.scenario.script.faults):
        return
    for act, calls in jobs(history):
        job, waited = job_name(act), act.ended - act.began
        if job == "run" or all(call.fault != "stall" for call in calls):
            continue
        if act.outcome != "timeout":
            yield Held(job)
        elif waited >= history.timing.stall:
            seen = f"the {job} was still waiting after {waited:.0f} s"
            yield Broken("never-ends", seen, job, BOUNDARIES[type(act.step)])
        else:
            yield Unsure(history.obstacle())


@contract(
    "failure.work-ends",
    "A build with any chunk size and overlap is refused, or comes to an end.",
    boundary="user -> graph",
    behind="build",
    causes=("endless", "crashed"),
    help=Help(
        harm="crashes",
        tries="It builds with an overlap as large as the chunk, on a backend with a memory cap.",
        why="The build loops until the server runs out of memory, and never reports a failure.",
        fix="Refuse such an overlap, or make each chunk advance.",
        steps=("build-in-chunks",),
        input="rare",
    ),
)
def work_ends(history: History) -> Iterator[Finding]:
    yield from _unless_reached(history, BuildInChunks)
    for act in history.acts_of(BuildInChunks):
        assert isinstance(act.step, BuildInChunks)
        size, overlap = act.step.size, act.step.overlap
        place = "overlap below the size" if overlap < size else "overlap not below the size"
        if excess := act.saw(Runaway).excess:
            length = sum(len(each.text) for each in history.scenario.documents)
            seen = f"about {length} characters in chunks of {size}, overlap {overlap}: {excess}"
            yield Broken("endless", f"{seen}, and was killed", place)
        elif act.outcome == "timeout":
            yield Unsure(history.obstacle())
        else:
            yield refusal_of_input(history, act, place) if act.crashed else Held(place)


@contract(
    "failure.empty-success",
    "A report with no text, or a run in which no agent acted, fails or says so.",
    boundary="model -> api",
    behind="report",
    causes=("empty-report", "idle-run", "crashed"),
    judges_stored=True,
    help=Help(
        harm="misleads",
        tries="Every section comes back empty, or every agent sleeps through the run.",
        why="An empty result is a failure, and the user takes it for a finished one.",
        fix="Fail the job, or say that it is empty.",
        steps=("report", "await-end"),
        input="occasional",
    ),
)
def empty_success(history: History) -> Iterator[Finding]:
    if history.stored:
        yield from _check_idle_past_run(history)
        return
    emptied = any(call.fault in EMPTY_REPLIES for call in history.calls_at("section"))
    if emptied and (report := history.act(steps.Report)):
        yield _check_empty_report(history, report)
    config = history.scenario.script.replies.get("agent-config", {})
    may_sleep = "active_hours" in config or "activity_level" in config
    if may_sleep and history.scenario.has(steps.AwaitEnd) and is_undisturbed(history):
        yield _check_idle_run(history)


def _check_empty_report(history: History, report: Act) -> Finding:
    view, text = report.last(routes.REPORT), published_text(report)
    if report.outcome == "failed" or script.REPORT_FACT in text:
        return Held("report")
    usual = history.healthy.answers.get(HappyPathAnswers.key(report, view)) if view else None
    if report.outcome != "done" or not usual:
        return Unsure(history.obstacle())
    if _words(text) - _words(str(mapping(usual[0].get("data")).get("markdown_content"))):
        return Held("report")  # The model wrote none of these words, so they are the stack's note.
    seen = f"every section came back empty, the finished report is only {shorten(text)!r}"
    broken = Broken("empty-report", seen, "report", "model -> report")
    return unless_admitted(history, broken, report)


def _words(text: str) -> set[str]:
    return {word for word in re.findall(r"\w+", text.casefold()) if word.isalpha()}


def _check_idle_run(history: History) -> Finding:
    # Some stacks give a run its last status only once it is closed.
    kinds = (steps.Prepare, steps.Start, steps.AwaitEnd, steps.Close)
    acts = [act for kind in kinds if (act := history.act(kind))]
    if failed := next((act for act in acts[:2] if act.outcome == "failed"), None):
        return refusal_of_input(history, failed, "run", stages=["agent-config", "time-config"])
    statuses, end = {run_state(history, act) for act in acts}, history.act(steps.AwaitEnd)
    if agent_calls(history) or "failed" in statuses:
        return Held("run")
    broken = Broken("idle-run", "no agent was ever asked to act", "run", "runner -> api")
    finding = unless_admitted(history, broken, *acts[:3])
    has_ended = end and end.outcome == "done" and statuses & {"completed", "stopped"}
    return Unsure(history.obstacle()) if isinstance(finding, Broken) and not has_ended else finding


def _check_idle_past_run(history: History) -> Iterator[Finding]:
    end = history.act(steps.AwaitEnd)
    if not end or run_state(history, end) != "completed" or history.scenario.has(steps.Stop):
        return
    work = end.saw(Work)
    rounds = work.rounds or number(end.data(routes.RUN_STATUS).get("current_round"))
    if work.turns:
        yield Held("run")
    elif work.lost_turns:
        return  # Its agents did try, so `failure.provider-outage` judges it.
    elif work.turns is None or (work.rounds is None and not rounds):
        # A run on one platform may log and count nothing, however much its agents do.
        yield Unsure(_NO_ACTION_LOG)
    else:
        seen = f"the run completed {rounds or 0:g} rounds in which no agent acted"
        yield unless_admitted(history, Broken("idle-run", seen, "run", "runner -> api"), end)


@contract(
    "failure.transient-fault",
    "A brief 429, 5xx or dropped connection loses no work.",
    boundary="model -> api",
    behind="prepare",
    causes=("work-lost",),
    help=Help(
        harm="crashes",
        tries="One or two calls get a 429, a 5xx or a dropped connection, and the next succeeds.",
        why="A long job should not be lost to an error that lasts a second.",
        fix="Try the call again, at least twice.",
        input="occasional",
    ),
)
def transient_fault(history: History) -> Iterator[Finding]:
    faults = planned_faults(history)
    stages = [fault.stage for fault in faults]
    overlap = len(set(stages)) < len(stages) or (None in stages and len(stages) > 1)
    are_brief = all(fault.count and fault.count < CLIENT_TRIES for fault in faults)
    if has_only_faults(history, script.TransientError) and are_brief and not overlap:
        yield from check_faulty_stages(history, "work-lost")


@contract(
    "failure.waits-out-limits",
    "A job waits for a rate limit that says when it ends, at the model and at a hosted graph.",
    boundary="model -> api",
    behind="report",
    causes=("gave-up",),
    help=Help(
        harm="crashes",
        tries="A section gets three 429s with `Retry-After`, and a hosted graph's read gets one.",
        why="Users of free plans report jobs that are lost to a limit of a few seconds.",
        fix="Wait for as long as the answer says, and try again.",
        input="occasional",
    ),
)
def waits_out_limits(history: History) -> Iterator[Finding]:
    faults = planned_faults(history)
    counts_fit = (f.count == (1 if f.stage == script.GRAPH_READ else CLIENT_TRIES) for f in faults)
    if {fault.kind for fault in faults} != {"429-retry-after"} or not all(counts_fit):
        return
    for act, calls in jobs(history):
        reads = [c for c in history.calls_at(script.GRAPH_READ) if act.began <= c.at <= act.ended]
        if not (limited := [call for call in (*reads, *calls) if call.fault]):
            continue
        job, stage, boundary = job_name(act), limited[0].stage, ""
        place = f"{job}: {stage}"
        if stage == script.GRAPH_READ:
            stage, boundary = _STAGE_THAT_NEEDS_THE_GRAPH.get(job, ""), "graph -> api"
        finding = check_no_loss(history, act, stage, "gave-up", place, boundary)
        if isinstance(finding, Broken):
            seen = f"after {len(limited)} 429(s) with Retry-After, {finding.seen}"
            finding = replace(finding, seen=seen)
        yield finding
