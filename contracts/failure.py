"""Failures surface as failures."""

from collections.abc import Iterator

from contracts.support.disclosure import admits_trouble, unclear
from contracts.support.jobs import BOUNDARIES, job_name, jobs, what_was_lost
from contracts.support.runs import UNKNOWN_STATUS, had_finished, is_plain, work_of
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import Act, Call, Exchange, History
from mirofish_contracts.core.json_values import refusal
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Before
from mirofish_contracts.core.outcomes import KNOWN_STATUSES, LIVE, SUCCEEDED
from mirofish_contracts.core.scenario import Document, Scenario
from mirofish_contracts.core.script import TOO_LONG
from mirofish_contracts.core.steps import (
    AwaitEnd,
    Build,
    Close,
    KillRunner,
    Prepare,
    Report,
    Step,
    Upload,
)
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.transitions import run_state

_VIEWS: dict[type[Step], tuple[str, ...]] = {
    Build: (routes.BUILD_TASK, routes.PROJECT),
    Prepare: (routes.PREPARE_TASK, routes.SIMULATION),
    AwaitEnd: (routes.RUN_STATUS, routes.SIMULATION),
    Report: (routes.REPORT_TASK, routes.REPORT, routes.REPORT_PROGRESS),
}
_IN_PROGRESS = ("graph_building", "preparing")
# Any long run meets a few errors. It is degraded when they come to this share of its turns.
DEGRADED_SHARE = 0.1


@contract(
    "failure.task-status",
    "Failed work is failed in every view of it, with a reason.",
    boundary="prepare -> api",
    behind="prepare",
    causes=(
        "claims-success",
        "never-ends",
        "no-reason",
        "views-disagree",
    ),
    must_reach=("prepare",),
    judges_stored=True,
    help=Help(
        harm="misleads",
        tries="It makes each job fail, and then reads every view of that job.",
        why="A client that believes `completed` goes on to the next stage with nothing.",
        fix="Mark the task failed, with the job's reason.",
        clues=("complete_task", ".COMPLETED", ".FAILED"),
    ),
)
def task_status(history: History) -> Iterator[Finding]:
    for kind, view_routes in _VIEWS.items():
        act = history.act(kind)
        if act is None:
            continue
        place, boundary = job_name(act), f"{BOUNDARIES[kind].partition('-> ')[2]} -> api"
        views = [each for each in act.last_answers() if each.route in view_routes and each.accepted]
        failed = [view for view in views if "failed" in history.job_states(view)]
        if act.outcome == "timeout" and not failed:
            yield Unsure(history.obstacle())
        elif act.outcome == "failed" and not views and (cause := act.cause()) and cause.reason:
            yield Held(place)  # It was turned down outright.
        if not failed:
            continue
        yield Held(place)
        reason = next(filter(None, map(_reason, failed)), "")
        if not reason:
            yield Broken("no-reason", f"the {place} failed, and no view says why", place, boundary)
        for view in views:
            status = history.state(view)
            seen = f"the {place} failed ({shorten(reason)}), yet {view.route} says {status!r}"
            if kind is AwaitEnd:
                if status in ("running", "completed"):
                    yield Broken("views-disagree", seen, place, boundary)
            elif status in SUCCEEDED:
                yield Broken("claims-success", seen, place, boundary, extent={view.route: 1})
            elif status in _IN_PROGRESS:
                yield Broken("never-ends", seen, place, boundary)


def _reason(view: Exchange) -> str:
    return view.reason or str(view.data.get("message") or "")


@contract(
    "failure.empty-input",
    "An empty document or request is refused before any LLM call.",
    boundary="user -> ontology",
    causes=(
        "not-refused",
        "crashed",
    ),
    help=Help(
        harm="spends",
        tries="It uploads empty files, whitespace, a PDF with no text, and a blank request.",
        why="The model is paid to invent a world from nothing, and the result looks real.",
        fix="Refuse blank text before calling the model.",
        steps=("upload",),
        clues=("simulation_requirement", "request.files"),
    ),
)
def empty_input(history: History) -> Iterator[Finding]:
    place, upload = _emptiness(history.scenario), history.act(Upload)
    if not place or not upload:
        return
    if history.calls or upload.outcome == "done":
        outcome = "accepted" if upload.outcome == "done" else "refused too late"
        seen = f"it was {outcome}, after {len(history.calls)} call(s) to the model"
        yield Broken("not-refused", seen, place)
    elif upload.outcome == "failed":
        yield refusal(upload, place)
    else:
        yield Unsure(history.obstacle())


def _emptiness(scenario: Scenario) -> str:
    if all(not each.text.replace("\ufeff", "").strip() for each in scenario.documents):
        return _kind_of_empty(scenario.documents[0]) if scenario.documents else "no file"
    if not scenario.request.strip():
        return "a whitespace request" if scenario.request else "no request"
    return ""


def _kind_of_empty(document: Document) -> str:
    if document.encoding == "pdf":
        return "a PDF with no text"
    if document.text.strip("\ufeff"):
        return "a whitespace file"
    return "only a byte order mark" if document.text.encode(document.encoding) else "a 0-byte file"


@contract(
    "failure.provider-outage",
    "A stage whose LLM calls all failed does not report plain success.",
    boundary="model -> api",
    behind="run",
    causes=(
        "plain-success",
        "degraded-run-completed",
    ),
    must_reach=("prepare", "run", "report"),
    judges_stored=True,
    help=Help(
        harm="misleads",
        tries="The provider refuses every call of one stage, as it does when a key is spent.",
        why="Defaults and empty results pass for the model's work.",
        fix="Fail the job, or state what was lost.",
        clues=(".COMPLETED",),
    ),
)
def provider_outage(history: History) -> Iterator[Finding]:
    for act, calls in jobs(history):
        if isinstance(act.step, AwaitEnd):
            yield from _outage_of_run(history, act)
        elif calls and all(call.status != 200 and call.fault != "stall" for call in calls):
            if _got_through(history, act, calls):
                continue
            loss = f"all {len(calls)} of the {job_name(act)}'s calls failed ({calls[-1].fault})"
            yield _owned_up(history, act, "plain-success", loss, len(calls))


def _got_through(history: History, act: Act, calls: list[Call]) -> bool:
    """A stack that shortens a refused prompt may cut our marker out, and so escape the fault."""
    lost = (what_was_lost(history, act, call.stage) for call in calls if call.fault == TOO_LONG)
    return act.outcome == "done" and set(lost) == {""}


def _outage_of_run(history: History, end: Act) -> Iterator[Finding]:
    work = work_of(history, end)
    lost, answered = work.lost_turns or 0, work.turns or 0
    # A window is filled on purpose, and what follows is for `capacity.*` to judge.
    if history.scenario.script.window or run_state(history, end) == "stopped":
        return
    if work.unreadable:
        yield Unsure(work.unreadable)
    elif lost and work.turns is None:
        yield Unsure(
            f"there were {lost} provider errors, and no file counts the actions. "
            "Include the run's actions.jsonl files"
        )
    elif lost and lost >= DEGRADED_SHARE * (lost + answered):
        cause = "degraded-run-completed" if answered or history.stored else "plain-success"
        loss = f"the run met {lost} provider errors beside {answered} agent actions"
        closes = [each for each in history.acts_of(Close) if run_state(history, each)]
        close = closes[0] if closes and run_state(history, end) in LIVE else None
        yield _owned_up(history, end, cause, loss, lost, close)
    elif history.stored and work.lost_turns is not None:
        yield Held()


def _owned_up(
    history: History, act: Act, cause: str, loss: str, figure: int, close: Act | None = None
) -> Finding:
    """Some stacks give a run its last status only at its `close`."""
    place, state = job_name(act), run_state(history, close or act)
    if act.outcome == "timeout":
        return Unsure(history.obstacle())
    failed = act.outcome == "failed" or state == "failed"
    admitted = failed or admits_trouble(history, *filter(None, (act, close)), figure=figure)
    if admitted:
        return Held(place)
    if admitted is None:
        return unclear(history, loss)
    if isinstance(act.step, AwaitEnd) and state != "completed":
        return Unsure(f"{loss}, and its last status was {state!r}. {UNKNOWN_STATUS}")
    seen = f"{loss}, and it reports success and says nothing of that"
    return Broken(cause, seen, place, BOUNDARIES[type(act.step)])


@contract(
    "failure.runner-death",
    "A dead runner reaches a failed status promptly.",
    boundary="runner -> api",
    behind="run",
    causes=(
        "still-live",
        "not-called-failed",
    ),
    help=Help(
        harm="misleads",
        tries="It kills the runner in mid-run, and watches the status.",
        why="The user waits for a run that no longer exists.",
        fix="Notice the runner's exit, and mark the run failed.",
        steps=("kill-runner", "start"),
        clues=(".poll(", "returncode"),
    ),
)
def runner_death(history: History) -> Iterator[Finding]:
    kill = history.act(KillRunner)
    if kill is None or (kill.outcome == "done" and not is_plain(history, kill)):
        return
    if kill.outcome != "done" or kill.saw(Before).status_before not in LIVE:
        yield Unsure(f"no live runner was killed: {history.obstacle()}")
        return
    if had_finished(history, kill):
        yield Unsure("the run had finished before its runner was killed. Use fewer workers")
        return
    status = run_state(history, kill)
    waited = f"{kill.ended - kill.began:.0f} s after the runner was killed"
    if status == "failed" or kill.runners_after:
        yield Held()  # A stack may also start another runner.
    elif status in LIVE:
        yield Broken("still-live", f"{waited}, the status is still {status!r}")
    elif status in KNOWN_STATUSES:
        yield Broken("not-called-failed", f"{waited}, the status is {status!r}")
    elif status:
        yield Unsure(f"{waited}, the status is {status!r}, with no error. {UNKNOWN_STATUS}")
    else:
        yield Unsure("the run's status could not be read. Fix its api.* violations first")


@contract(
    "failure.stall-ends",
    "A provider that never answers leads to an error in bounded time.",
    boundary="model -> api",
    causes=("never-ends",),
    nightly_only=True,
    help=Help(
        harm="crashes",
        tries="The provider takes a call and never answers. Only a nightly run waits this out.",
        why="The job hangs, and nothing tells the user to try again.",
        fix="Bound the calls' timeouts and retries together.",
        clues=("timeout",),
    ),
)
def stall_ends(history: History) -> Iterator[Finding]:
    if all(fault.kind != "stall" for fault in history.scenario.script.faults):
        return
    for act, calls in jobs(history):
        if isinstance(act.step, AwaitEnd) or all(call.fault != "stall" for call in calls):
            continue
        waited = act.ended - act.began
        if act.outcome != "timeout":
            yield Held(job_name(act))
        elif waited >= history.timing.stall:
            seen = f"the {job_name(act)} was still waiting after {waited:.0f} s"
            yield Broken("never-ends", seen, job_name(act), BOUNDARIES[type(act.step)])
        else:
            yield Unsure(history.obstacle())
