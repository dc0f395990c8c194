"""What happened in one scenario. Times are seconds since it began, on one clock."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field

from mirofish_contracts.core.data import Record, stored_as
from mirofish_contracts.core.outcomes import Outcome, is_python_error, outcome_of, state_of
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import GRAPH_READ, GRAPH_WRITE
from mirofish_contracts.core.served import Parameter
from mirofish_contracts.core.settings import Limits, Timing
from mirofish_contracts.core.steps import AnyStep, AwaitAgents, Prepare, PrepareAgain, Step

Observation = TypeVar("Observation", bound=Record)

# What a history keeps, in characters. `History.dropped` tells when it has left something out.
LONGEST_PROMPT = 200_000
LONGEST_TEXT = 100_000
PROMPTS_ALWAYS_KEPT = 100
"""Of each stage. Later ones are kept until the stage's come to `PROMPT_BUDGET`."""
PROMPT_BUDGET = 4_000_000
STAGES_WITHOUT_PROMPTS = ("agent", "embedding")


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
    asked: list[Parameter] = []
    """What the handler looked up in the request, where the driver asked for that."""

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.status, self.body, self.reason)

    @property
    def accepted(self) -> bool:
        """Whether the stack says that the request succeeded."""
        # Without the reason, which only tells failures apart.
        return outcome_of(self.status, self.body, "") == "accepted"

    @property
    def refused(self) -> bool:
        """Whether the stack turned the request down on purpose."""
        return self.outcome == "refused"

    @property
    def way_of_asking(self) -> str:
        """The route and the names of the ids sent to it, which together decide the view."""
        fields = sorted(self.sent) if isinstance(self.sent, dict) else []
        return " ".join([self.route, *(name for name in fields if name.endswith("_id"))])

    @property
    def data(self) -> dict[str, Any]:
        """The object under `data` in the body, or an empty one."""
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
    """The fault that changed the answer, or the rule that the request broke."""
    refusal: str | None = None
    """The name of the preset's rule that refused the request."""
    status: int | None = 200
    """None when the connection was dropped, cut or left unanswered."""
    tokens: int = 0
    reserved: int = 0
    """The request's cap on the reply."""
    unseen: int = 0
    """The tokens that the provider cut from the request before it answered."""
    unseen_text: str = ""
    """How the part that was cut begins and ends."""
    tool_replies: int = 0
    """How many results of tool calls an agent's request holds."""
    prompt: str = ""
    """Left empty for agent calls and embeddings, and once a stage's budget is spent."""
    reply: str = ""
    """What the model answered, wherever the prompt is kept."""
    facts: list[str] = []
    """The fact canaries that the request holds."""
    agent: str | None = None
    """Tells apart each agent on each platform."""
    platform: str | None = None
    """Where the agent's own description says that it acts."""
    turn: int = 0
    """Which of that agent's turns this is, from 1. A retry keeps its number."""
    forgot: bool = False
    """Whether something that the agent wrote earlier is missing from the request."""
    words: list[str] = []
    """The canaries in the whole request, in order."""
    description: str = ""
    """An agent's system prompt, in a scenario with canaries."""
    action: str | None = None
    """The tool that an agent was told to use, with canaries. `reply` has the arguments."""
    extra_posts: int = 0
    """How many further posts it was told to make. No contract follows them one by one."""
    other_markers: list[str] = stored_as("strangers", default=[])
    """The markers of other scenarios in the request."""
    options: dict[str, Any] = {}
    """What the request sets beside its messages, in a scenario with canaries."""
    held: bool = False
    """Whether a `During` step held its answer back."""
    batched: bool = False
    """Whether it is a hosted graph's work on a request that had already led to a call."""


class RunnerCount(Record):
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
    """Anything else that the step observed: the fields of one of the observations."""
    screenshot: str | None = None
    """A PNG in base64."""

    @property
    def crashed(self) -> bool:
        """Whether it failed with a server error or Python's own, which is no refusal."""
        cause = self.cause()
        if self.outcome != "failed" or not cause:
            return False
        return is_python_error(cause.reason) if cause.accepted else cause.outcome == "crashed"

    def note(self, observation: Record) -> None:
        self.seen |= observation.model_dump()

    def saw(self, kind: type[Observation]) -> Observation:
        return kind.model_validate(self.seen)

    def last_answers(self) -> list[Exchange]:
        """The last answer for each `way_of_asking`."""
        answers = {each.way_of_asking: each for each in self.exchanges if not each.retried}
        return list(answers.values())

    def cause(self) -> Exchange | None:
        """The first of the last answers that reports a failure."""
        return next((e for e in self.last_answers() if e.reason or not e.accepted), None)

    def all(self, route: str) -> list[Exchange]:
        """The exchanges on a route, without those that were retried."""
        return [each for each in self.exchanges if each.route == route and not each.retried]

    def last(self, route: str) -> Exchange | None:
        """The last exchange on a route."""
        return next(reversed(self.all(route)), None)

    def data(self, route: str) -> dict[str, Any]:
        """The `data` of the last answer on a route, or nothing."""
        exchange = self.last(route)
        return exchange.data if exchange else {}


class HappyPathAnswers(Record):
    """What the same stack answers on the happy path, to compare answers under a fault with."""

    answers: dict[str, list[Any]] = {}
    """The last body of each try, by step and `way_of_asking`."""
    replies: list[str] = []
    """What the model said there."""

    def learn(self, act: Act, calls: Iterable[Call] = ()) -> None:
        for answer in act.last_answers():
            self.answers.setdefault(self.key(act, answer), []).append(answer.body)
        self.replies = sorted({*self.replies, *(call.reply for call in calls)})

    @staticmethod
    def key(act: Act, answer: Exchange) -> str:
        name = Prepare.name if isinstance(act.step, PrepareAgain) else act.step.name
        return f"{name}: {answer.way_of_asking}"


class History(Record):
    """What happened in one scenario. Times are seconds since it began."""

    scenario: Scenario = Scenario()
    marker: str = "mfc0000000000"
    """The word in this scenario's input that tells its calls from others'."""
    acts: list[Act] = []
    """The steps as they were performed."""
    calls: list[Call] = []
    """The provider's ledger."""
    runner_counts: list[RunnerCount] = stored_as("census", default=[])
    limits: Limits = Limits()
    timing: Timing = Timing()
    openapi_overlay: Path | None = None
    schema_patch: dict[str, Any] = {}
    """The content of that overlay."""
    secrets: list[str] = []
    """Keys and folders that the stack was given, and must keep to itself."""
    failed_statuses: tuple[str, ...] = ()
    healthy: HappyPathAnswers = HappyPathAnswers()
    warm: bool = False
    """Whether a runner was forked, and so did not start in the ordinary way."""
    stored: bool = False
    """Whether it was built from a past run's files. It then has no ledger."""
    ran: list[set[tuple[str, int]]] = Field(default=[], exclude=True)
    """For each act, the file and first line of each block of code that ran. It is not stored."""
    harness_error: str = ""
    """Why an error of the suite, or a backend that hung or died, cut the scenario short."""

    def state(self, view: Exchange | None) -> str:
        """The status that an answer gives, in MiroFish's words."""
        return state_of(view.data, self.failed_statuses) if view else ""

    def job_states(self, view: Exchange) -> tuple[str, str]:
        """The status of a task, and the status in its result."""
        result = view.data.get("result")
        inner = state_of(result, self.failed_statuses) if isinstance(result, dict) else ""
        return self.state(view), inner

    def acts_of(self, kind: type[Step]) -> list[Act]:
        """The acts of a kind."""
        return [act for act in self.acts if isinstance(act.step, kind)]

    def act(self, kind: type[Step]) -> Act | None:
        """The first act of a kind."""
        return next(iter(self.acts_of(kind)), None)

    def inside(self, outer: Act) -> list[Act]:
        """The acts that were performed as a part of another, in the order in which they began."""
        acts = (act for act in self.acts if act is not outer)
        return [act for act in acts if outer.began <= act.began and act.ended <= outer.ended]

    def calls_at(self, *stages: str) -> list[Call]:
        """The calls of those stages."""
        return [call for call in self.calls if call.stage in stages]

    def dropped(self, *stages: str) -> str:
        """Says what the history truncated: those stages' prompts, or by default any text."""
        counts: Counter[str] = Counter()
        for call in self.calls_at(*stages) if stages else self.calls:
            if call.stage in (*STAGES_WITHOUT_PROMPTS, GRAPH_READ, GRAPH_WRITE):
                continue
            counts[call.stage] += 1
            if len(call.prompt) >= LONGEST_PROMPT:
                return f"the suite kept {LONGEST_PROMPT:,} characters of a {call.stage} prompt"
            if not call.prompt and counts[call.stage] > PROMPTS_ALWAYS_KEPT:
                return (
                    f"the suite kept only the first {counts[call.stage] - 1} {call.stage} prompts"
                )
        for each in () if stages else self.exchanges():
            if isinstance(each.body, str) and len(each.body) == LONGEST_TEXT:
                return f"the suite kept {LONGEST_TEXT:,} characters of the answer to {each.route}"
        return ""

    def exchanges(self) -> Iterator[Exchange]:
        """Every act's exchanges."""
        for act in self.acts:
            yield from act.exchanges

    def obstacle(self) -> str:
        """What stopped the scenario, for the reason of an inconclusive verdict."""
        for act in self.acts:
            if act.outcome != "done":
                ending = "timed out" if act.outcome == "timeout" else act.outcome
                return f"{act.step.name} {ending}: {act.detail}"
        return self.harness_error or "the scenario did not reach the point in question"

    def remedy(self) -> str:
        """What the user can do about the obstacle."""
        if self.stored:
            return "Check that the run's files are all there"
        act = next((each for each in self.acts if each.outcome != "done"), None)
        if act and act.outcome == "timeout" and not self.harness_error:
            is_unanswered = any(each.status is None for each in act.exchanges)
            waits_for_runner = isinstance(act.step, AwaitAgents)
            key = "request" if is_unanswered else "runner_load" if waits_for_runner else "job"
            return f"If it is only slow, raise timing.{key} or use fewer workers"
        if act or self.harness_error:
            return "Fix that first. `mirofish-contracts doctor` checks the stack"
        return "Run this contract alone with --contract, and check the stack with `doctor`"
