"""Failures surface as failures."""

from collections.abc import Iterator

from contracts.reading.jobs import BOUNDARIES, job_name, jobs
from contracts.reading.runs import had_finished, is_plain
from contracts.reading.values import admits_trouble, last_answers, mapping
from mirofish_contracts.model import routes
from mirofish_contracts.model.history import Act, Exchange, History
from mirofish_contracts.model.judging import Broken, Finding, Held, Unsure, contract
from mirofish_contracts.model.scenario import Document, Scenario
from mirofish_contracts.model.steps import AwaitEnd, Build, KillRunner, Prepare, Report, Upload
from mirofish_contracts.model.wording import brief

_VIEWS = {
    Build: (routes.BUILD_TASK, routes.PROJECT),
    Prepare: (routes.PREPARE_TASK, routes.SIMULATION),
    Report: (routes.REPORT_TASK, routes.REPORT, routes.REPORT_PROGRESS),
}
_IN_PROGRESS = ("graph_building", "preparing")


@contract(
    "failure.task-status",
    "Failed work is failed in every view of it, with a reason.",
    boundary="prepare -> api",
    behind="prepare",
)
def task_status(history: History) -> Iterator[Finding]:
    for kind, view_routes in _VIEWS.items():
        act = history.act(kind)
        if act is None:
            continue
        place, boundary = act.step.name, f"{'graph' if kind is Build else kind.name} -> api"
        views = _views(act, view_routes)
        failed = [view for view in views if "failed" in _statuses(view)]
        if act.outcome == "timeout" and not failed:
            yield Unsure(history.obstacle())
        elif act.outcome == "failed" and not views and last_answers(act)[-1].reason:
            yield Held(place)  # It was refused outright.
        if not failed:
            continue
        yield Held(place)
        reason = next(filter(None, map(_reason, failed)), "")
        if not reason:
            yield Broken("no-reason", f"the {place} failed, and no view says why", place, boundary)
        for view in views:
            status = view.data.get("status")
            seen = f"the {place} failed ({brief(reason)}), yet {view.route} says {status!r}"
            if status in routes.SUCCEEDED:
                yield Broken("claims-success", seen, place, boundary)
            elif status in _IN_PROGRESS:
                yield Broken("never-ends", seen, place, boundary)


def _views(act: Act, view_routes: tuple[str, ...]) -> list[Exchange]:
    """The last answer to each way of asking."""
    answers = [each for route in view_routes for each in act.all(route) if each.accepted]
    return list({(each.route, str(each.sent)): each for each in answers}.values())


def _statuses(view: Exchange) -> tuple[object, object]:
    return view.data.get("status"), mapping(view.data.get("result")).get("status")


def _reason(view: Exchange) -> str:
    return view.reason or str(view.data.get("message") or "")


@contract(
    "failure.empty-input",
    "An empty document or request is refused before any LLM call.",
    boundary="user -> ontology",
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
        yield Held(place)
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
)
def provider_outage(history: History) -> Iterator[Finding]:
    for act, calls in jobs(history):
        if not calls or any(call.status == 200 or call.fault == "stall" for call in calls):
            continue
        place = job_name(act)
        status = act.data(routes.RUN_STATUS).get("runner_status")
        if act.outcome == "timeout":
            yield Unsure(history.obstacle())
        elif (
            act.outcome == "failed"
            or admits_trouble(act)
            or (isinstance(act.step, AwaitEnd) and status != "completed")
        ):
            yield Held(place)
        else:
            seen = (
                f"all {len(calls)} of the {place}'s calls failed ({calls[-1].fault}), "
                "and it reports success with no error or warning"
            )
            yield Broken("plain-success", seen, place, BOUNDARIES[type(act.step)])


@contract(
    "failure.runner-death",
    "A dead runner reaches a failed status promptly.",
    boundary="runner -> api",
    behind="run",
)
def runner_death(history: History) -> Iterator[Finding]:
    kill = history.act(KillRunner)
    if kill is None or (kill.outcome == "done" and not is_plain(history, kill)):
        return
    if kill.outcome != "done" or kill.seen.get("status_before") not in routes.LIVE:
        yield Unsure(f"no live runner was killed: {history.obstacle()}")
        return
    if had_finished(history, kill):
        yield Unsure("the run had finished before its runner was killed")
        return
    status = kill.data(routes.RUN_STATUS).get("runner_status")
    waited = f"{kill.ended - kill.began:.0f} s after the runner was killed"
    if status == "failed" or kill.runners_after:
        yield Held()  # A stack may also start another runner.
    elif status in routes.LIVE:
        yield Broken("still-live", f"{waited}, the status is still {status!r}")
    elif status:
        yield Broken("not-called-failed", f"{waited}, the status is {status!r}")
    else:
        yield Unsure("the run's status could not be read")


@contract(
    "failure.stall-ends",
    "A provider that never answers leads to an error in bounded time.",
    boundary="model -> api",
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
