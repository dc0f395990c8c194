"""The exceptions that end a step early. They become its act's outcome, and the scenario goes on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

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


def require(exchange: Exchange) -> dict[str, Any]:
    """Returns the data of an accepted request. Any other answer ends the step."""
    if exchange.accepted:
        return exchange.data
    reason = shorten(exchange.reason, 300)
    if exchange.status is None:
        raise StepTimedOut(f"{exchange.route}: {reason}")
    raise StepFailed(f"{exchange.route} answered {exchange.status}: {reason}")
