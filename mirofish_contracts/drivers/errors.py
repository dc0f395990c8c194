"""The exceptions that end a step early. They become its act's outcome, and the scenario goes on."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.messages import shorten


class StepFailed(Exception):
    outcome: Literal["failed", "timeout", "skipped"] = "failed"

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause.rstrip('. ')}. {remedy}." if remedy else cause)
        self.cause = cause


class StepTimedOut(StepFailed):
    outcome = "timeout"


class StepSkipped(StepFailed):
    outcome = "skipped"


class Ids(dict[str, str]):
    """The ids that a scenario has. A step that needs a missing one is skipped."""

    def __missing__(self, name: str) -> str:
        raise StepSkipped(f"there was no {name}")


@contextmanager
def recorded_in(act: Act) -> Iterator[None]:
    """Catches a `StepFailed`, and makes it the act's outcome and detail."""
    try:
        yield
    except StepFailed as failure:
        act.outcome, act.detail = failure.outcome, str(failure)


def describe(failure: Exchange) -> str:
    """Returns a failed answer's error, with any reasons that it lists beside it."""
    lists = [each for each in values_in(failure.body) if isinstance(each, list) and each]
    if not failure.reason:
        return shorten(json.dumps(failure.body, ensure_ascii=False), 300)
    items = (each for each in values_in(lists[:3]) if isinstance(each, str))
    details = [each for each in dict.fromkeys(items) if each not in failure.reason]
    error = shorten(failure.reason, 300)
    # The lists of an answer that succeeded are its data.
    if failure.status == 200 or not details:
        return error
    return f"{error} ({shorten('; '.join(details), 300)})"


def require(exchange: Exchange) -> dict[str, Any]:
    """Returns the data of an accepted request. Any other answer ends the step."""
    if exchange.accepted:
        return exchange.data
    reason = describe(exchange)
    if exchange.status is None:
        raise StepTimedOut(f"{exchange.route}: {reason}")
    raise StepFailed(f"{exchange.route} answered {exchange.status}: {reason}")
