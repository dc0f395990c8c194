"""The HTTP API keeps to `openapi.yaml`. A violation is one cause; its places are routes."""

import functools
import operator
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from contracts.support.api_requests import (
    absent_routes,
    all_trials,
    answer_to,
    answers_in,
    route_checks,
    smallest_scenario,
    trials_of,
)
from contracts.support.crashes import follows_a_race, unprovoked_crashes
from contracts.support.missing_routes import calls_to_missing_routes
from contracts.support.schema import api_of
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Row, Unsure, contract
from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.history import Act, Exchange, History
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Changes
from mirofish_contracts.core.outcomes import KNOWN_STATUSES, state_of
from mirofish_contracts.core.results import OPERATIONS_TABLE
from mirofish_contracts.core.route_checks import RouteCheck
from mirofish_contracts.core.steps.api import NO_ID, CheckRoutes, Request, Seed
from mirofish_contracts.pipeline.openapi import Api

SERVER_ERROR_CAUSES = {
    "example": "valid-request",
    "valid": "valid-request",
    "doubtful": "bad-field",
    "invalid": "bad-field",
    "malformed": "malformed-body",
    "unknown-id": "unknown-id",
    "deleted-id": "unknown-id",
}
TRACEBACK = re.compile(
    r'Traceback \(most recent call last\)|File "[^"\n]+", line \d+, in |\n +at .+:\d+:\d+'
)
# For a running stack, whose folders are not known.
DATA_FOLDER = re.compile(
    r"(?<![\w:/.])/(?!api/)(?:[\w.-]+/)+uploads/(?:projects|simulations|reports)"
)


@contract(
    "api.no-server-error",
    "A client's mistake is a 4xx.",
    boundary="user -> api",
    causes=(
        "valid-request",
        "bad-field",
        "malformed-body",
        "unknown-id",
    ),
    help=Help(
        harm="crashes",
        tries="It sends each operation valid requests, wrong fields, malformed bodies and unknown"
        " ids.",
        why="A client cannot tell its own mistake from a broken server, so it tries again in vain.",
        fix="Check the input first, and answer 400 or 404.",
        causes={"valid-request": Help(fix="Answer the valid request, or refuse it with a 4xx.")},
    ),
)
def no_server_error(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    for trial in trials_of(history):
        cause, outcome = SERVER_ERROR_CAUSES[trial.request.input], trial.answer.outcome
        if outcome in ("accepted", "refused"):
            yield Held(trial.request.route)
        elif outcome == "crashed" or cause != "valid-request":
            yield trial.broken(cause, f"got {_outcome(trial.answer)}")
    yield from _once_each(_crashes_on_the_way(history))


def _crashes_on_the_way(history: History) -> Iterator[Finding]:
    """In the other families' scenarios. What a race provokes is for `stop.any-sequence`."""
    if history.act(Request) or history.act(Seed):
        return
    for act, answer in unprovoked_crashes(history):
        if not follows_a_race(history, act):
            seen = f"during {act.step}, {answer.route} got {_outcome(answer)}"
            yield Broken("valid-request", seen, answer.route, act=act, tentative=True)


@contract(
    "api.rejects-invalid",
    "Input outside the schema is refused and changes nothing.",
    boundary="user -> api",
    causes=(
        "body-accepted",
        "query-accepted",
        "field-accepted",
        "refused-but-changed",
    ),
    help=Help(
        harm="untidy",
        tries="It sends values that the schema forbids, and reads the state before and after.",
        why="A value that is stored unchecked fails later, far from its cause.",
        fix="Refuse the value before anything is stored or started.",
    ),
)
def rejects_invalid(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    for trial in trials_of(history, "invalid", "malformed"):
        request = trial.request
        if trial.answer.accepted and request.input == "malformed":
            yield trial.broken("body-accepted", "was accepted")
        elif trial.answer.accepted:
            cause = "query-accepted" if request.field in request.query else "field-accepted"
            yield trial.broken(cause, f"was accepted, though `{request.field}` is not valid")
        elif changed := trial.act.saw(Changes).changed:
            outcome = f"got {trial.status}, yet changed the answer of {', '.join(changed)}"
            yield trial.broken("refused-but-changed", outcome)
        elif trial.answer.refused:
            yield Held(request.route)


@contract(
    "api.unknown-id",
    "An unknown or deleted id is not found.",
    boundary="user -> api",
    causes=(
        "unknown-found",
        "deleted-found",
    ),
    help=Help(
        harm="untidy",
        tries="It asks every route for ids that never existed, and for ids that were deleted.",
        why="A mistyped id looks like an empty or idle thing, and a client waits for it.",
        fix="Look the id up, and answer 404.",
    ),
)
def unknown_id(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    for trial in trials_of(history, "unknown-id", "deleted-id"):
        if trial.answer.accepted:
            cause = "unknown-found" if trial.request.input == "unknown-id" else "deleted-found"
            yield trial.broken(cause, f"got {trial.status}: {_excerpt(trial.answer.body)}")
        elif trial.answer.refused:
            yield Held(trial.request.route)


# Its causes are `route-missing`, and the fields that have the wrong shape.
@contract(
    "api.matches-schema",
    "Responses have the shape that the UI reads.",
    boundary="api -> browser",
    help=Help(
        harm="untidy",
        tries="It checks every answer of every scenario against the OpenAPI description.",
        why="The page reads these fields, and shows nothing when one has another type.",
        fix="Send that shape, or describe yours in an overlay.",
        causes={
            "route-missing": Help(
                harm="crashes",
                tries="It asks the backend for each route that the frontend's live code calls.",
                why="That part of the page cannot work.",
                fix="Spell the route alike on both sides, or remove the call.",
            )
        },
    ),
)
def matches_schema(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    yield from _operation_rows(history)
    yield from _frontend_findings(history)
    yield from _once_each(_shape_findings(history))


@contract(
    "api.no-internals",
    "No response holds a traceback, a path or a key.",
    boundary="api -> user",
    causes=(
        "traceback",
        "key",
        "path",
    ),
    help=Help(
        harm="untidy",
        tries="It searches every answer for tracebacks, server folders and the keys that the "
        "stack was given.",
        why="They tell any client about the server, and a key lets it spend.",
        fix="Log the details, and answer without them.",
        causes={
            "traceback": Help(clues=("format_exc",)),
            "path": Help(clues=("abspath", "_dir")),
            "key": Help(harm="spends"),
        },
    ),
)
def no_internals(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    yield from _once_each(_leak_findings(history))


def _frontend_findings(history: History) -> Iterator[Finding]:
    if not (act := history.act(CheckRoutes)):
        return
    lacking = {route for route, check in route_checks(history).items() if check.is_lacking}
    absent = absent_routes(history)
    # Before the run and the report are there, a route may rightly find nothing to answer with.
    is_complete = any(each.step == Seed(stage="report") for each in history.acts)
    missing = absent if is_complete else absent & lacking
    alone = history.scenario.model_copy(update={"steps": (act.step,)})
    smallest = alone if missing <= lacking else None
    yield from calls_to_missing_routes(act, missing, "the frontend's source", smallest)


def _shape_findings(history: History) -> Iterator[Finding]:
    api = api_of(history)
    # What a stack makes of an odd reply is for `failure.bad-reply` and `rounds.*` to judge.
    odd_replies = history.scenario.script.replies or any(
        call.fault and call.status == 200 for call in history.calls
    )
    for act, answer in answers_in(history):
        # A stack that takes wrong input may echo it, which is `api.rejects-invalid`'s to report.
        wrong = isinstance(act.step, Request) and act.step.input in ("invalid", "doubtful")
        if (wrong and answer.accepted) or (faults := _shape_faults(history, api, answer)) is None:
            continue
        repeats = not odd_replies and not _may_be_a_race(act, answer)
        # Only a success can show that a fault in the shape of a success is gone.
        if repeats and answer.accepted:
            yield Held(answer.route)
        for field, fault in faults.items():
            seen = f"The answer of {answer.route} has the wrong shape: {fault}"
            if repeats:
                yield Broken(
                    field, seen, answer.route, act=act, smallest=smallest_scenario(history, act)
                )
            else:
                yield _aside(f"api.matches-schema/{field}", answer.route, seen)


def _leak_findings(history: History) -> Iterator[Finding]:
    for act, answer in answers_in(history):
        # A place of its own: a healthy job's status must not clear what a failed one's gave away.
        failed_job = answer.accepted and answer.data.get("error")
        place = f"{answer.route} after a failure" if failed_job else answer.route
        # In other scenarios an error often quotes the end of a log, which differs from run to run.
        repeats = isinstance(act.step, Seed | Request) and not _may_be_a_race(act, answer)
        if repeats:
            yield Held(place)
        for cause, what in _leaks(answer.body, history.secrets).items():
            seen = f"The {answer.status} answer of {answer.route} holds {what}"
            if repeats or cause == "key":
                yield Broken(cause, seen, place, act=act, smallest=smallest_scenario(history, act))
            else:
                yield _aside(f"api.no-internals/{cause}", place, seen)


def _may_be_a_race(act: Act, answer: Exchange) -> bool:
    """Whether it is a server error that nothing set out to provoke."""
    provoked = isinstance(act.step, Request) and answer is answer_to(act)
    return (answer.status or 0) >= 500 and not provoked


def _aside(violation_id: str, place: str, seen: str) -> Row:
    """A fault that the next run may not meet is shown, and kept out of the gate."""
    return Row("faults seen in passing", f"{violation_id} at {place}", {"seen": seen})


def _once_each(findings: Iterable[Finding]) -> Iterator[Finding]:
    """The first of each, and no `Held` for a place that is broken."""
    held: set[str] = set()
    broken: dict[tuple[str, str], Broken] = {}
    rows: dict[str, Row] = {}
    for each in findings:
        if isinstance(each, Held):
            held.add(each.place)
        elif isinstance(each, Broken):
            broken.setdefault((each.cause, each.place), each)
        elif isinstance(each, Row):
            rows.setdefault(each.key, each)
    yield from map(Held, sorted(held - {place for _, place in broken}))
    yield from broken.values()
    yield from rows.values()


def _doubts(history: History) -> Iterator[Unsure]:
    absent = absent_routes(history)
    # After a failed seeding ids are missing too, and would only hide the cause.
    seeded = all(act.outcome == "done" for act in history.acts_of(Seed))
    for act in history.acts:
        if not isinstance(step := act.step, Seed | Request):
            continue
        cause = f"{step}: {act.detail.rstrip('. ')}"
        if act.outcome == "failed":
            yield Unsure(f"{cause}. Fix that first: later requests need what it makes.")
        elif act.outcome == "timeout":
            yield Unsure(f"{cause}. If it is only slow, raise timing.request and timing.job.")
        elif seeded and _lacked_an_id(act, absent):
            yield Unsure(f"{cause}. In an overlay, fix the operation's `x-needs` or remove it.")


def _lacked_an_id(act: Act, absent: set[str]) -> bool:
    """Whether an operation went untried. Only a walk may rightly come upon no id."""
    step = act.step
    is_due = isinstance(step, Request) and step.input == "example" and step.route not in absent
    return is_due and act.detail.startswith(NO_ID)


def _operation_rows(history: History) -> Iterator[Row]:
    """A row for each operation whose example is in this history."""
    trials = all_trials(history)
    absent, checks = absent_routes(history), route_checks(history)
    for act in history.acts:
        if not isinstance(act.step, Request) or act.step.input != "example":
            continue
        route, answer = act.step.route, answer_to(act)
        on_real_things = [
            trial.answer
            for trial in trials
            if trial.request.route == route
            and (trial.request.names_a_thing or trial.request.input in ("example", "valid"))
            and trial.request.input not in ("unknown-id", "deleted-id")
        ]
        if route in absent:
            evidence = checks.get(route, RouteCheck()).evidence
            outcome, why = "absent", evidence or (str(answer.status) if answer else "")
        elif any(each.accepted for each in on_real_things):
            outcome, why = "succeeded", ""
        elif answer and answer.status:
            outcome, why = "never succeeded", _outcome(answer)
        else:
            outcome, why = "never succeeded", act.detail
        yield Row(OPERATIONS_TABLE, route, {"outcome": outcome, "why": why})


def _shape_faults(history: History, api: Api, answer: Exchange) -> dict[str, str] | None:
    """What is wrong, by field. None where the schema says nothing about the answer."""
    operation, status = api.operations.get(answer.route), answer.status or 0
    # The UI shows only the status of an error page that is not JSON.
    if operation is None or (status >= 300 and not isinstance(answer.body, dict)):
        return None
    schema = operation.answer_schema(status, declined=not answer.accepted)
    if schema is None:
        return None
    faults: dict[str, str] = {}
    for error in api.validator(schema).iter_errors(answer.body):
        if _is_own_status(history, answer.body, error.instance_path):
            continue
        missing = getattr(error.kind, "property", None)
        parts = [*error.instance_path, *([missing] if missing else [])]
        # Positions and agent numbers differ between runs.
        field = ".".join(re.sub(r"\d+", "N", part) for part in parts if isinstance(part, str))
        fault = "is missing" if missing else f"is {_described(error.instance)}"
        if not missing and (types := getattr(error.kind, "types", None)):
            fault += f", and should be of type {' or '.join(types)}"
        elif not missing:
            fault += ", which the schema does not allow"
        faults.setdefault(field or "body", f"`{field or 'body'}` {fault}")
    return faults


def _is_own_status(history: History, body: Any, path: list[Any]) -> bool:
    """Whether it is a fork's own word for a state that the schema has."""
    if path[-1:] not in (["status"], ["runner_status"]):
        return False
    view = functools.reduce(operator.getitem, path[:-1], body)
    said = view[path[-1]]
    if not isinstance(said, str) or said in KNOWN_STATUSES:
        return False
    return state_of(view | {"runner_status": said}, history.failed_statuses) in KNOWN_STATUSES


def _described(value: Any) -> str:
    if isinstance(value, dict):
        return f"an object with the keys {_excerpt(', '.join(value))}"
    return "a list" if isinstance(value, list) else _excerpt(repr(value))


def _leaks(body: Any, secrets: list[str]) -> dict[str, str]:
    """What the body gives away, by cause. The secret itself stays out of the report."""
    leaks = {}
    for text in values_in(body):
        if not isinstance(text, str):
            continue
        traceback = TRACEBACK.search(text)
        if traceback:
            leaks["traceback"] = "a traceback"
        are_paths = {Path(each).is_absolute() for each in secrets if each and each in text}
        if False in are_paths:
            leaks["key"] = "a key or password that the stack was given"
        if not traceback and (True in are_paths or DATA_FOLDER.search(text)):
            leaks["path"] = "the path of one of the server's folders"
    return leaks


def _outcome(answer: Exchange) -> str:
    if answer.content_type == "text/html":
        return f"{answer.status}, an HTML page"
    return f"{answer.status}: {_excerpt(answer.reason)}"


def _excerpt(value: Any) -> str:
    return shorten(str(value), 160)
