"""The `failure` contracts by which work goes on, or ends: limits, restarts, and empty results."""

import re
from collections.abc import Iterator

from contracts.support.crashes import refusal_of_input
from contracts.support.disclosure import admits_trouble, silence, unclear
from contracts.support.jobs import BOUNDARIES, job_name, jobs, published_text, what_was_lost
from contracts.support.runs import agent_calls, is_undisturbed
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import Act, HappyPathAnswers, History
from mirofish_contracts.core.json_values import mapping, number
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Work
from mirofish_contracts.core.outcomes import WORKING
from mirofish_contracts.core.script import GRAPH_READ, REPORT_FACT
from mirofish_contracts.core.steps import (
    AwaitEnd,
    Build,
    Close,
    Prepare,
    Report,
    SetFaults,
    Start,
    Stop,
)
from mirofish_contracts.core.steps.disruptions import BuildInChunks, Interrupt, Interrupted, Runaway
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.transitions import run_state

# The official client gives up after three tries, so this many need the stack's own patience.
LASTING_LIMIT = 3
EMPTY_REPLIES = ("empty-content", "empty-answer")
# Where the loss of a graph's reads would show.
_NEEDS_THE_GRAPH = {Build: "extraction", Prepare: "profile", Report: "section"}


@contract(
    "failure.waits-out-limits",
    "A rate limit that says when it ends is waited out, at the model and at a hosted graph.",
    boundary="model -> api",
    behind="report",
    causes=("gave-up",),
    help=Help(
        harm="crashes",
        tries="A section meets three 429s with `Retry-After`, and a read of a hosted graph meets "
        "one.",
        why="Users of free plans report jobs that are lost to a limit of a few seconds.",
        fix="Wait for as long as the answer says, and try again.",
        clues=("retries",),
    ),
)
def waits_out_limits(history: History) -> Iterator[Finding]:
    later = [f for s in history.scenario.steps if isinstance(s, SetFaults) for f in s.faults]
    faults = [*history.scenario.script.faults, *later]
    if not faults or any(
        fault.kind != "429-retry-after"
        or fault.count != (1 if fault.stage == GRAPH_READ else LASTING_LIMIT)
        for fault in faults
    ):
        return
    for act, calls in jobs(history):
        reads = [c for c in history.calls_at(GRAPH_READ) if act.began <= c.at <= act.ended]
        limited = next((call for call in (*reads, *calls) if call.fault), None)
        if not limited:
            continue
        job, is_read = job_name(act), limited.stage == GRAPH_READ
        place = f"{job}: {limited.stage}"
        boundary = "graph -> api" if is_read else BOUNDARIES[type(act.step)]
        stage = _NEEDS_THE_GRAPH.get(type(act.step), "") if is_read else limited.stage
        met = f"after {sum(bool(c.fault) for c in (*reads, *calls))} 429(s) with Retry-After"
        if act.outcome == "timeout":
            yield Unsure(history.obstacle())
        elif act.outcome == "failed":
            seen = f"{met}, the {job} failed: {shorten(act.detail)}"
            yield Broken("gave-up", seen, place, boundary, extent=silence(history, act))
        elif lost := what_was_lost(history, act, stage):
            yield Broken("gave-up", f"{met}, {lost}", place, boundary, extent=silence(history, act))
        else:
            yield Held(place)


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
        why="Failures must surface as failures, and an empty result is one.",
        fix="Fail the job, or say that it is empty.",
        steps=("report", "await-end"),
        clues=(".COMPLETED",),
    ),
)
def empty_success(history: History) -> Iterator[Finding]:
    if history.stored:
        yield from _idle_past_run(history)
        return
    script = history.scenario.script
    emptied = any(call.fault in EMPTY_REPLIES for call in history.calls_at("section"))
    if emptied and (report := history.act(Report)):
        yield _empty_report(history, report)
    sleepy = {"active_hours", "activity_level"} & script.replies.get("agent-config", {}).keys()
    if sleepy and history.scenario.has(AwaitEnd) and is_undisturbed(history):
        yield _idle_run(history)


def _empty_report(history: History, report: Act) -> Finding:
    view, text = report.last(routes.REPORT), published_text(report)
    if report.outcome == "failed" or REPORT_FACT in text:
        return Held("report")
    usual = history.healthy.answers.get(HappyPathAnswers.key(report, view)) if view else None
    if report.outcome != "done" or not usual:
        return Unsure(history.obstacle())
    said = _words(text) - _words(str(mapping(usual[0].get("data")).get("markdown_content")))
    admitted = bool(said) or admits_trouble(history, report)
    if admitted is not False:
        return Held("report") if admitted else unclear(history, "every section came back empty")
    seen = f"every section came back empty, and the finished report is only: {shorten(text)}"
    return Broken("empty-report", seen, "report", "model -> report")


def _words(text: str) -> set[str]:
    return {word for word in re.findall(r"\w+", text.casefold()) if word.isalpha()}


def _idle_run(history: History) -> Finding:
    acts = [act for kind in (Prepare, Start, AwaitEnd, Close) if (act := history.act(kind))]
    if failed := next((act for act in acts[:2] if act.outcome == "failed"), None):
        return refusal_of_input(history, failed, "run", stages=["agent-config", "time-config"])
    # Some stacks give a run its last status only once it is closed.
    states = [run_state(history, act) for act in acts]
    admitted = agent_calls(history) or "failed" in states or admits_trouble(history, *acts[:3])
    if admitted is not False:
        return Held("run") if admitted else unclear(history, "no agent was asked to act")
    end = history.act(AwaitEnd)
    if not end or end.outcome != "done" or not {"completed", "stopped"} & {*states}:
        return Unsure(history.obstacle())
    seen = "the run ended with no error or warning, and no agent had been asked to act"
    return Broken("idle-run", seen, "run", "runner -> api")


def _idle_past_run(history: History) -> Iterator[Finding]:
    end = history.act(AwaitEnd)
    if not end or run_state(history, end) != "completed" or history.scenario.has(Stop):
        return
    work = end.saw(Work)
    rounds = work.rounds or number(end.data(routes.RUN_STATUS).get("current_round"))
    if work.turns:
        yield Held("run")
    elif work.lost_turns:
        return  # Its agents did try, which is for `failure.provider-outage`.
    elif work.turns is None or (work.rounds is None and not rounds):
        # A run on one platform may log and count nothing, however much its agents do.
        yield Unsure("no file counts the run's actions. Include its actions.jsonl files")
    elif (admitted := admits_trouble(history, end)) is False:
        seen = f"the run completed {rounds or 0:g} rounds with no warning, and no agent had acted"
        yield Broken("idle-run", seen, "run", "runner -> api")
    else:
        yield Held("run") if admitted else unclear(history, "no agent acted")


@contract(
    "failure.restart-recovers",
    "A job that dies with the backend reaches an end state, and can be asked for again.",
    boundary="user -> api",
    behind="report",
    causes=("never-ends", "no-way-on"),
    help=Help(
        harm="crashes",
        tries="It kills the backend during a job, starts it again, and asks for the job again.",
        why="Users report projects that stay in progress for ever after a restart.",
        fix="Mark interrupted jobs failed at start, and accept them again.",
        steps=("interrupt",),
        clues=("_BUILDING", ".PREPARING", ".GENERATING"),
    ),
)
def restart_recovers(history: History) -> Iterator[Finding]:
    for act in history.acts_of(Interrupt):
        assert isinstance(act.step, Interrupt)
        job, seen = act.step.job, act.saw(Interrupted)
        if act.outcome == "skipped":
            yield Unsure(act.detail)
            continue
        yield Held(job)
        if stuck := seen.left in (*WORKING, "stopping"):
            said = f"{seen.waited:.0f} s after a restart, the dead {job} still says {seen.left!r}"
            yield Broken("never-ends", said, job)
        # Force is a fair way on from a job that is known to have failed.
        if seen.blocked and (stuck or not seen.forced):
            force = "only force helps" if seen.forced else "force does not help"
            yield Broken("no-way-on", f"after a restart, {seen.blocked}; {force}", job)
    if history.scenario.has(Interrupt) and not history.act(Interrupt):
        yield Unsure(history.obstacle())


@contract(
    "failure.work-ends",
    "A build with any chunk size and overlap is refused, or comes to an end.",
    boundary="user -> graph",
    behind="build",
    causes=("endless", "crashed"),
    help=Help(
        harm="crashes",
        tries="It builds with an overlap as large as the chunk, on a backend of its own and under"
        " a memory cap.",
        why="Failures must surface as failures, and this one takes the server down instead.",
        fix="Refuse such an overlap, or make each chunk advance.",
        steps=("build-in-chunks",),
        clues=("overlap",),
    ),
)
def work_ends(history: History) -> Iterator[Finding]:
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
    if history.scenario.has(BuildInChunks) and not history.act(BuildInChunks):
        yield Unsure(history.obstacle())
