"""The HTTP API keeps to `openapi.yaml`. A violation is one cause, and its places are routes."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from contracts.support.api_requests import (
    absent_routes,
    answer_to,
    answers_in,
    requests_in,
    route_checks,
    smallest_scenario,
)
from contracts.support.crashes import follows_a_race, unprovoked_crashes
from contracts.support.missing_routes import ROUTE_MISSING, calls_to_missing_routes
from contracts.support.schema import api_of, shape_errors
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Row, Unsure, contract
from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.history import Act, Exchange, History
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Changes
from mirofish_contracts.core.results import OPERATIONS_TABLE
from mirofish_contracts.core.route_checks import RouteCheck
from mirofish_contracts.core.script import NOT_SERVED, UNRECOGNISED
from mirofish_contracts.core.steps.api import NO_ID, CheckRoutes, Request, Seed

CAUSE_BY_INPUT = {
    **dict.fromkeys(("example", "valid"), "valid-request"),
    **dict.fromkeys(("doubtful", "invalid"), "bad-field"),
    "malformed": "malformed-body",
    **dict.fromkeys(("unknown-id", "deleted-id"), "unknown-id"),
}
TRACEBACK = re.compile(
    r'Traceback \(most recent call last\)|File "[^"\n]+", line \d+, in |\n +at .+:\d+:\d+'
)
# For a running stack, whose folders are not known.
DATA_FOLDER = re.compile(
    r"(?<![\w:/.])/(?!api/)(?:[\w.-]+/)+uploads/(?:projects|simulations|reports)"
)
# Findings that the next run may not repeat go to this table, and do not fail the gate.
UNGATED_TABLE = "faults seen in passing"


@contract(
    "api.no-server-error",
    "A client's mistake is a 4xx.",
    boundary="user -> api",
    causes=dict.fromkeys(CAUSE_BY_INPUT.values()),
    help=Help(
        harm="crashes",
        tries="It sends valid requests, wrong fields, malformed bodies and unknown ids.",
        why="A client cannot tell its own mistake from a broken server, so it keeps retrying.",
        fix="Check the input first, and answer 400 or 404.",
        causes={
            "unknown-id": Help(harm="convention"),
            "malformed-body": Help(harm="convention"),
            "bad-field": Help(harm="convention"),
            "valid-request": Help(fix="Answer the valid request, or refuse it with a 4xx."),
        },
    ),
)
def no_server_error(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    for sent in requests_in(history):
        cause, outcome = CAUSE_BY_INPUT[sent.request.input], sent.answer.outcome
        if outcome in ("accepted", "refused"):
            yield Held(sent.request.route)
        elif _got_a_placeholder(history, sent.act) or NOT_SERVED in str(sent.answer.body):
            continue
        elif outcome == "crashed" or cause != "valid-request":
            yield sent.broken(history, cause, f"got {_summary(sent.answer)}")
    if not (history.act(Request) or history.act(Seed)):
        yield from _once_each(_crashes_in_other_scenarios(history))


@contract(
    "api.rejects-invalid",
    "Input outside the schema is refused and changes nothing.",
    boundary="user -> api",
    causes=("body-accepted", "query-accepted", "field-accepted", "refused-but-changed"),
    help=Help(
        tries="It sends values that the schema forbids, and reads the state before and after.",
        why="A value that is stored unchecked fails later, far from its cause.",
        fix="Refuse the value before anything is stored or started.",
        harm="convention",
        causes={"refused-but-changed": Help(harm="misleads", input="rare")},
    ),
)
def rejects_invalid(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    for sent in requests_in(history, "invalid", "malformed"):
        request, answer, act = sent
        if answer.accepted and request.input == "malformed":
            yield sent.broken(history, "body-accepted", "was accepted")
        elif answer.accepted:
            cause = "query-accepted" if request.field in request.query else "field-accepted"
            yield sent.broken(history, cause, f"was accepted, though `{request.field}` is invalid")
        elif changed := act.saw(Changes).changed:
            outcome = f"got {answer.status}, yet changed the answer of {', '.join(changed)}"
            yield sent.broken(history, "refused-but-changed", outcome)
        elif answer.refused:
            yield Held(request.route)


@contract(
    "api.unknown-id",
    "An unknown or deleted id is not found.",
    boundary="user -> api",
    causes=("unknown-found", "deleted-found"),
    help=Help(
        tries="It asks every route for ids that never existed, and for ids that were deleted.",
        why="A mistyped id looks like an empty or idle resource, and a client waits for it.",
        fix="Look the id up, and answer 404.",
        harm="convention",
    ),
)
def unknown_id(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    for sent in requests_in(history, "unknown-id", "deleted-id"):
        if sent.answer.accepted:
            cause = "unknown-found" if sent.request.input == "unknown-id" else "deleted-found"
            body = shorten(str(sent.answer.body), 160)
            yield sent.broken(history, cause, f"got {sent.answer.status}: {body}")
        elif sent.answer.refused:
            yield Held(sent.request.route)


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
            ROUTE_MISSING: Help(
                harm="crashes",
                tries="It asks the backend for each route that the frontend can call.",
                why="That part of the page cannot work.",
                fix="Use the same route on both sides, or remove the call.",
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
    causes=("traceback", "key", "path"),
    help=Help(
        harm="untidy",
        tries="It searches every answer for tracebacks, server folders and the stack's keys.",
        why="They tell any client about the server, and a key lets it spend your money.",
        fix="Log the details, and answer without them.",
        causes={
            "path": Help(harm="convention"),
            "key": Help(harm="exposes"),
        },
    ),
)
def no_internals(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    yield from _once_each(_leak_findings(history))


def _got_a_placeholder(history: History, act: Act) -> bool:
    """Whether a route of the fork's own asked the model something that no stage rule knows."""
    is_guessed = isinstance(act.step, Request) and act.step.guessed
    return is_guessed and any(
        act.began <= c.at <= act.ended for c in history.calls_at(UNRECOGNISED)
    )


def _crashes_in_other_scenarios(history: History) -> Iterator[Finding]:
    for act, answer in unprovoked_crashes(history):
        # `stop.any-sequence` judges a crash that a race caused.
        if not follows_a_race(history, act):
            seen = f"during {act.step}, {answer.route} got {_summary(answer)}"
            yield Broken("valid-request", seen, answer.route, act=act, tentative=True)


def _frontend_findings(history: History) -> Iterator[Finding]:
    if not (act := history.act(CheckRoutes)):
        return
    lacking = {route for route, check in route_checks(history).items() if check.is_lacking}
    missing = absent_routes(history)
    # Before there is a run and a report, a route may rightly answer 404.
    if Seed(fixture="report") not in (each.step for each in history.acts):
        missing &= lacking
    alone = history.scenario.model_copy(update={"steps": (act.step,)})
    smallest = alone if missing <= lacking else None
    yield from calls_to_missing_routes(act, missing, "the frontend's source", smallest)


def _shape_findings(history: History) -> Iterator[Finding]:
    api = api_of(history)
    # `failure.bad-reply` and `rounds.*` judge what a stack makes of an odd reply.
    odd_replies = history.scenario.script.replies or any(
        call.fault and call.status == 200 for call in history.calls
    )
    for act, answer in answers_in(history):
        # A stack that takes wrong input may echo it. `api.rejects-invalid` reports that.
        wrong = isinstance(act.step, Request) and act.step.input in ("invalid", "doubtful")
        if (wrong and answer.accepted) or (errors := shape_errors(history, api, answer)) is None:
            continue
        repeats = not odd_replies and not _may_be_a_race(act, answer)
        # A refusal does not show that the shape of a success is right.
        if repeats and answer.accepted:
            yield Held(answer.route)
        for field, error in errors.items():
            seen = f"The answer of {answer.route} has the wrong shape: `{field}` {error}"
            if repeats:
                smallest = smallest_scenario(history, act)
                yield Broken(field, seen, answer.route, act=act, smallest=smallest)
            else:
                key = f"api.matches-schema/{field} at {answer.route}"
                yield Row(UNGATED_TABLE, key, {"seen": seen})


def _leak_findings(history: History) -> Iterator[Finding]:
    for act, answer in answers_in(history):
        # A failed job is a place of its own, so that a healthy job's status does not clear it.
        failed_job = answer.accepted and answer.data.get("error")
        place = f"{answer.route} after a failure" if failed_job else answer.route
        # In other scenarios an error often quotes the end of a log, which differs from run to run.
        repeats = isinstance(act.step, Seed | Request) and not _may_be_a_race(act, answer)
        if repeats:
            yield Held(place)
        for cause, what in _leaks(answer.body, history.secrets):
            seen = f"The {answer.status} answer of {answer.route} holds {what}"
            if repeats or cause == "key":
                yield Broken(cause, seen, place, act=act, smallest=smallest_scenario(history, act))
            else:
                yield Row(UNGATED_TABLE, f"api.no-internals/{cause} at {place}", {"seen": seen})


def _leaks(body: Any, secrets: list[str]) -> Iterator[tuple[str, str]]:
    """Yields the cause and a description of each leak. The secret stays out of the report."""
    for text in (each for each in values_in(body) if isinstance(each, str)):
        are_paths = [Path(each).is_absolute() for each in secrets if each and each in text]
        if TRACEBACK.search(text):
            yield "traceback", "a traceback"
        elif any(are_paths) or DATA_FOLDER.search(text):
            yield "path", "the path of one of the server's folders"
        if not all(are_paths):
            yield "key", "a key or password that the stack was given"


def _may_be_a_race(act: Act, answer: Exchange) -> bool:
    """Whether it is a server error, and not the answer to a generated request."""
    return (answer.status or 0) >= 500 and answer is not answer_to(act)


def _once_each(findings: Iterable[Finding]) -> list[Finding]:
    """The first of each finding, without the `Held` of a place that is also broken."""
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
    held -= {place for _, place in broken}
    return [*map(Held, sorted(held)), *broken.values(), *rows.values()]


def _doubts(history: History) -> Iterator[Unsure]:
    # After a failed seeding, missing ids would only hide the cause.
    seeded = all(act.outcome == "done" for act in history.acts_of(Seed))
    for act in history.acts:
        if not isinstance(step := act.step, Seed | Request) or act.outcome == "done":
            continue
        if isinstance(step, Request) and step.guessed:
            continue  # Nothing promises that such a route answers soon.
        cause = f"{step}: {act.detail.rstrip('. ')}"
        if act.outcome == "failed":
            yield Unsure(f"{cause}. Fix that first: later requests need what it makes.")
        elif act.outcome == "timeout":
            yield Unsure(f"{cause}. If it is only slow, raise timing.request and timing.job.")
        elif seeded and act.detail.startswith(NO_ID) and _must_be_sent(history, step):
            yield Unsure(f"{cause}. In an overlay, fix the operation's `x-needs` or remove it.")


def _must_be_sent(history: History, step: Seed | Request) -> bool:
    """Whether it is the example of a route that exists. A walk may rightly find no id to send."""
    if not isinstance(step, Request) or step.input != "example":
        return False
    return step.route not in absent_routes(history)


def _operation_rows(history: History) -> Iterator[Row]:
    """Yields a row for each operation whose example is in this history."""
    absent, checks = absent_routes(history), route_checks(history)
    succeeded = {
        request.route
        for request, answer, _ in requests_in(history)
        if answer.accepted and request.input not in ("unknown-id", "deleted-id")
        if request.names_a_fixture or request.input in ("example", "valid")
    }
    for act in history.acts:
        if not isinstance(act.step, Request) or act.step.input != "example":
            continue
        route, answer = act.step.route, answer_to(act)
        if route in absent:
            evidence = checks.get(route, RouteCheck()).evidence
            outcome, why = "absent", evidence or (str(answer.status) if answer else "")
        elif route in succeeded:
            outcome, why = "succeeded", ""
        else:
            outcome = "never succeeded"
            why = _summary(answer) if answer and answer.status else act.detail
        yield Row(OPERATIONS_TABLE, route, {"outcome": outcome, "why": why})


def _summary(answer: Exchange) -> str:
    if answer.content_type == "text/html":
        return f"{answer.status}, an HTML page"
    return f"{answer.status}: {shorten(answer.reason, 160)}"
