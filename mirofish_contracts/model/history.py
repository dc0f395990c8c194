"""What happened in one scenario. Times are seconds since it began, on one clock."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from mirofish_contracts.model.data import Record
from mirofish_contracts.model.scenario import Scenario
from mirofish_contracts.model.settings import Limits, Timing
from mirofish_contracts.model.steps import AnyStep, Step


class Exchange(Record):
    """One HTTP request to the stack, and its answer."""

    route: str
    """Method and path template, such as `GET /api/simulation/{simulation_id}/run-status`."""
    at: float = 0.0
    ended: float = 0.0
    path: str = ""
    sent: Any = None
    status: int | None = 200
    """None when no complete answer came; `problem` then says why."""
    content_type: str = "application/json"
    body: Any = None
    """Parsed JSON, or else text."""
    problem: str = ""
    retried: bool = False
    """A read that met a server error, and succeeded when the driver repeated it."""

    @property
    def accepted(self) -> bool:
        declined = isinstance(self.body, dict) and self.body.get("success") is False
        return self.status is not None and 200 <= self.status < 300 and not declined

    @property
    def refused(self) -> bool:
        return self.status is not None and self.status < 500 and not self.accepted

    @property
    def data(self) -> dict[str, Any]:
        data = self.body.get("data") if isinstance(self.body, dict) else None
        return data if isinstance(data, dict) else {}

    @property
    def reason(self) -> str:
        """The error that the answer gives, wherever it puts it."""
        envelope = self.body if isinstance(self.body, dict) else {"error": self.body}
        for holder in (envelope, self.data, self.data.get("result")):
            if isinstance(holder, dict) and holder.get("error"):
                return str(holder["error"])
        return self.problem or ("" if self.accepted else str(envelope.get("message") or ""))


class Call(Record):
    """One request to the provider, recorded when it arrived."""

    stage: str
    at: float = 0.0
    fault: str | None = None
    """The fault that spoiled the answer, or the rule that the request broke."""
    status: int | None = 200
    """None when the connection was dropped, cut or left unanswered."""
    tokens: int = 0
    prompt: str = ""
    """Left empty for agent calls and embeddings, and after a stage's first hundred calls."""
    facts: list[str] = []
    """The planted facts that the request holds."""
    agent: str | None = None
    """Tells apart each agent on each platform."""
    turn: int = 0
    """Which of that agent's turns this is, from 1. A retry keeps its number."""
    forgot: bool = False
    """Whether something that the agent wrote earlier is missing from the request."""


class Census(Record):
    """A change in the number of live runner processes of the scenario's simulation."""

    at: float
    runners: int


class Act(Record):
    """One step as it was performed."""

    step: AnyStep
    outcome: Literal["done", "failed", "timeout", "skipped"] = "done"
    detail: str = ""
    began: float = 0.0
    ended: float = 0.0
    exchanges: list[Exchange] = []
    runners_before: int | None = None
    runners_after: int | None = None
    """Both counts are None when the suite does not own the stack's processes."""
    seen: dict[str, Any] = {}
    """Anything else that the step observed."""
    screenshot: str | None = None
    """A PNG in base64."""

    def all(self, route: str) -> list[Exchange]:
        return [each for each in self.exchanges if each.route == route and not each.retried]

    def last(self, route: str) -> Exchange | None:
        return next(reversed(self.all(route)), None)

    def data(self, route: str) -> dict[str, Any]:
        """The `data` of the last answer on a route, or nothing."""
        exchange = self.last(route)
        return exchange.data if exchange else {}


class History(Record):
    scenario: Scenario = Scenario()
    marker: str = "mfc0000000000"
    acts: list[Act] = []
    calls: list[Call] = []
    census: list[Census] = []
    limits: Limits = Limits()
    timing: Timing = Timing()
    openapi_overlay: Path | None = None
    schema_patch: dict[str, Any] = {}
    """The content of that overlay."""
    secrets: list[str] = []
    """Keys and folders that the stack was given, and must keep to itself."""
    harness_error: str = ""
    """Why our own machinery, or a backend that hung or died, cut the scenario short."""

    def acts_of(self, kind: type[Step]) -> list[Act]:
        return [act for act in self.acts if isinstance(act.step, kind)]

    def act(self, kind: type[Step]) -> Act | None:
        """The first act of a kind."""
        return next(iter(self.acts_of(kind)), None)

    def calls_at(self, *stages: str) -> list[Call]:
        return [call for call in self.calls if call.stage in stages]

    def exchanges(self) -> Iterator[Exchange]:
        for act in self.acts:
            yield from act.exchanges

    def obstacle(self) -> str:
        """What stopped the scenario, for the reason of an inconclusive verdict."""
        for act in self.acts:
            if act.outcome != "done":
                ending = "timed out" if act.outcome == "timeout" else act.outcome
                return f"{act.step.name} {ending}: {act.detail}"
        return self.harness_error or "the scenario did not reach the point in question"
