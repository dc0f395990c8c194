"""The HTTP API keeps to `openapi.yaml`. A violation is one cause; its places are routes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mirofish_contracts.fuzzing import sending  # noqa: F401  (it registers performers)
from mirofish_contracts.fuzzing.overlay import values_in
from mirofish_contracts.fuzzing.schema import Api, load_api
from mirofish_contracts.fuzzing.steps import UNKNOWN, Request, Seed
from mirofish_contracts.history import Act, Exchange, History
from mirofish_contracts.judging import Broken, Finding, Held, Row, Unsure, contract
from mirofish_contracts.scenario import Scenario
from mirofish_contracts.steps import Step

SCHEMA = Path(__file__).with_name("openapi.yaml")

SERVER_ERROR_CAUSES = {
    "example": "valid-request",
    "valid": "valid-request",
    "doubtful": "bad-field",
    "invalid": "bad-field",
    "malformed": "malformed-body",
    "unknown-id": "unknown-id",
    "deleted-id": "unknown-id",
}
# What a stack says when the provider or the runner, and not the stack, let the request down.
UPSTREAM_STATUSES = (502, 503, 504)
TRACEBACK = re.compile(
    r'Traceback \(most recent call last\)|File "[^"\n]+", line \d+, in |\n +at .+:\d+:\d+'
)


@dataclass(frozen=True)
class Trial:
    """One generated request, and its answer."""

    request: Request
    answer: Exchange
    act: Act
    history: History

    @property
    def status(self) -> int:
        return self.answer.status or 0

    def broken(self, cause: str, outcome: str) -> Broken:
        seen = f"{self.request} {outcome}"
        return Broken(cause, seen, self.request.route, smallest=_smallest(self.history, self.act))


@contract("api.no-server-error", "A client's mistake is a 4xx.", boundary="user -> api")
def no_server_error(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    for trial in _trials(history):
        cause = SERVER_ERROR_CAUSES[trial.request.input]
        if trial.status < 500:
            yield Held(trial.request.route)
        elif cause != "valid-request" or trial.status not in UPSTREAM_STATUSES:
            yield trial.broken(cause, f"got {trial.status}: {_excerpt(trial.answer.reason)}")


@contract(
    "api.rejects-invalid",
    "Input outside the schema is refused and changes nothing.",
    boundary="user -> api",
)
def rejects_invalid(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    for trial in _trials(history, "invalid", "malformed"):
        request = trial.request
        if trial.answer.accepted and request.input == "malformed":
            yield trial.broken("body-accepted", "was accepted")
        elif trial.answer.accepted:
            cause = "query-accepted" if request.field in request.query else "field-accepted"
            yield trial.broken(cause, f"was accepted, though `{request.field}` is not valid")
        elif changed := trial.act.seen.get("changed"):
            outcome = f"got {trial.status}, yet changed the answer of {', '.join(changed)}"
            yield trial.broken("refused-but-changed", outcome)
        elif trial.answer.refused:
            yield Held(request.route)


@contract("api.unknown-id", "An unknown or deleted id is not found.", boundary="user -> api")
def unknown_id(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    for trial in _trials(history, "unknown-id", "deleted-id"):
        if trial.answer.accepted:
            cause = "unknown-found" if trial.request.input == "unknown-id" else "deleted-found"
            yield trial.broken(cause, f"got {trial.status}: {_excerpt(trial.answer.body)}")
        elif trial.answer.refused:
            yield Held(trial.request.route)


@contract(
    "api.matches-schema", "Responses have the shape that the UI reads.", boundary="api -> browser"
)
def matches_schema(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    yield from _operation_rows(history)
    api = load_api(SCHEMA, history.openapi_overlay)
    found: dict[tuple[str, str], Finding] = {}
    for act, answer in _answers(history):
        # A stack that takes wrong input may echo it, which is `api.rejects-invalid`'s to report.
        wrong = isinstance(act.step, Request) and act.step.input in ("invalid", "doubtful")
        if (wrong and answer.accepted) or (faults := _shape_faults(api, answer)) is None:
            continue
        # Only a success can show that a fault in the shape of a success is gone.
        if not faults and answer.accepted:
            found["", answer.route] = Held(answer.route)
        for field, fault in faults.items():
            if (field, answer.route) not in found:
                seen = f"The answer of {answer.route} has the wrong shape: {fault}"
                smallest = _smallest(history, act)
                found[field, answer.route] = Broken(field, seen, answer.route, smallest=smallest)
    yield from found.values()


@contract(
    "api.no-internals", "No response holds a traceback, a path or a key.", boundary="api -> user"
)
def no_internals(history: History) -> Iterator[Finding]:
    yield from _doubts(history)
    found: dict[tuple[str, str], Finding] = {}
    for act, answer in _answers(history):
        # A place of its own: a healthy job's status must not clear what a failed one's gave away.
        failed_job = answer.accepted and answer.data.get("error")
        place = f"{answer.route} after a failure" if failed_job else answer.route
        leaks = _leaks(answer.body, history.secrets)
        if not leaks:
            found["", place] = Held(place)
        for cause, what in leaks.items():
            if (cause, place) not in found:
                seen = f"The {answer.status} answer of {answer.route} holds {what}"
                found[cause, place] = Broken(cause, seen, place, smallest=_smallest(history, act))
    yield from found.values()


def _answers(history: History) -> Iterator[tuple[Act, Exchange]]:
    for act in history.acts:
        for exchange in act.exchanges:
            if exchange.status is not None and not exchange.retried:
                yield act, exchange


def _all_trials(history: History) -> list[Trial]:
    return [
        Trial(act.step, answers[0], act, history)
        for act in history.acts
        if isinstance(act.step, Request) and (answers := act.all(act.step.route))
    ]


def _present(trials: list[Trial]) -> set[str]:
    """The routes that were answered by more than the web framework's own page."""
    return {
        trial.request.route
        for trial in trials
        if trial.status != 405 and (trial.status != 404 or isinstance(trial.answer.body, dict))
    }


def _trials(history: History, *inputs: str) -> Iterator[Trial]:
    trials = _all_trials(history)
    present = _present(trials)
    for trial in trials:
        wanted = not inputs or trial.request.input in inputs
        if wanted and trial.status and trial.request.route in present:
            yield trial


def _doubts(history: History) -> Iterator[Unsure]:
    for act in history.acts:
        if isinstance(act.step, Seed | Request) and act.outcome in ("failed", "timeout"):
            yield Unsure(f"{act.step}: {act.detail}")


def _operation_rows(history: History) -> Iterator[Row]:
    """A row for each operation whose example is in this history."""
    trials = _all_trials(history)
    present = _present(trials)
    for act in history.acts:
        if not isinstance(act.step, Request) or act.step.input != "example":
            continue
        route = act.step.route
        valid = [
            trial.answer
            for trial in trials
            if trial.request.route == route and trial.request.input in ("example", "valid")
        ]
        if any(answer.accepted for answer in valid):
            outcome, why = "succeeded", ""
        elif not valid:
            outcome, why = "never succeeded", act.detail
        elif route not in present:
            outcome, why = "absent", str(valid[0].status)
        else:
            outcome, why = "never succeeded", f"{valid[0].status}: {_excerpt(valid[0].reason)}"
        yield Row("operations", route, {"outcome": outcome, "why": why})


def _smallest(history: History, culprit: Act) -> Scenario | None:
    """The culprit, after the steps that made the things it names."""
    step = culprit.step
    if not isinstance(step, Seed | Request):
        return None
    before: list[Step] = []
    if isinstance(step, Request) and (step.placeholders() - {UNKNOWN} or step.input != "malformed"):
        for act in history.acts:
            if act is culprit:
                break
            if isinstance(act.step, Seed):
                before = [act.step]
            elif isinstance(act.step, Request) and (
                act.step.keeps or (step.input == "deleted-id" and act.step.input == "example")
            ):
                before.append(act.step)
    if isinstance(step, Request) and step.placeholders() == {UNKNOWN}:
        before = []
    return history.scenario.model_copy(update={"steps": (*before, step)})


def _shape_faults(api: Api, answer: Exchange) -> dict[str, str] | None:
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
        for secret in secrets:
            if secret and secret in text:
                if not Path(secret).is_absolute():
                    leaks["key"] = "a key or password that the stack was given"
                elif not traceback:
                    leaks["path"] = "the path of one of the server's folders"
    return leaks


def _excerpt(value: Any) -> str:
    text = " ".join(str(value).split())
    return text if len(text) <= 160 else f"{text[:160]}..."
