"""Reads an API scenario: its generated requests, their answers, and the routes that are absent."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from mirofish_contracts.core.contract import Broken
from mirofish_contracts.core.history import Act, Exchange, History
from mirofish_contracts.core.route_checks import RouteCheck, RouteChecks
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps import Step
from mirofish_contracts.core.steps.api import CheckRoutes, Request, Seed
from mirofish_contracts.pipeline import routes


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
        request = self.request
        # Whether a start is sent at all depends on what the stack made of the earlier ones.
        always_sent = not request.drawn and request.route != routes.START
        return Broken(
            cause,
            f"{request} {outcome}",
            request.route,
            act=self.act,
            smallest=smallest_scenario(self.history, self.act),
            extent={f"`{request.field}`": 1} if request.field and always_sent else {},
        )


def answers_in(history: History) -> Iterator[tuple[Act, Exchange]]:
    """Every answer, but for those of a route that the stack lacks, or may lack."""
    absent = absent_routes(history)
    present = {trial.request.route for trial in all_trials(history)} - absent
    for act in history.acts:
        for answer in act.exchanges:
            counts = answer.route in present or not _finds_no_route(answer)
            if (
                counts
                and answer.route not in absent
                and answer.status is not None
                and not answer.retried
            ):
                yield act, answer


def answer_to(act: Act) -> Exchange | None:
    """The answer to a generated request, among the reads before and after it."""
    return next(iter(act.all(act.step.route)), None) if isinstance(act.step, Request) else None


def all_trials(history: History) -> list[Trial]:
    return [
        Trial(act.step, answer, act, history)
        for act in history.acts
        if isinstance(act.step, Request) and (answer := answer_to(act)) and answer.status
    ]


def _finds_no_route(answer: Exchange) -> bool:
    """A stack that serves its own UI answers any unknown path with that page."""
    is_a_page = answer.status == 200 and answer.content_type == "text/html"
    return is_a_page or answer.status in (404, 405)


def route_checks(history: History) -> dict[str, RouteCheck]:
    act = history.act(CheckRoutes)
    return act.saw(RouteChecks).by_route if act else {}


def absent_routes(history: History) -> set[str]:
    """The routes that the backend lacks: by `CheckRoutes`, or where it cannot tell, by answers."""
    checks = route_checks(history)
    worked = {e.route for e in history.exchanges() if e.accepted and not _finds_no_route(e)}
    absent = {route for route, check in checks.items() if check.presence == "swallowed"}
    absent |= {route for route, check in checks.items() if check.presence == "missing"} - worked
    served = {route for route, check in checks.items() if check.presence == "served"}
    return absent | (_never_found(history) - served - worked)


def _never_found(history: History) -> set[str]:
    """The routes of which no answer shows that they exist."""
    trials = all_trials(history)
    answered = {each.request.route for each in trials if not _finds_no_route(each.answer)}
    # A 404 in JSON may be the route's own, unless it met a thing that exists.
    suspects = {
        each.request.route
        for each in trials
        if each.request.input == "example"
        or each.status == 405
        or not isinstance(each.answer.body, dict)
        or not each.answer.reason
    }
    # Seeding names only things that exist.
    for answer in (each for act in history.acts_of(Seed) for each in act.exchanges):
        if answer.status:
            (suspects if _finds_no_route(answer) else answered).add(answer.route)
    return suspects - answered


def trials_of(history: History, *inputs: str) -> Iterator[Trial]:
    absent = absent_routes(history)
    for trial in all_trials(history):
        if trial.request.route not in absent and (not inputs or trial.request.input in inputs):
            yield trial


def smallest_scenario(history: History, culprit: Act) -> Scenario | None:
    """The culprit, after the steps that made the things it names."""
    step = culprit.step
    if not isinstance(step, Seed | Request):
        return None
    before: list[Step] = []
    if isinstance(step, Request) and step.needs is None:
        for act in takewhile(lambda each: each is not culprit, history.acts):
            if isinstance(act.step, Seed):
                before = [act.step]
            elif isinstance(act.step, Request) and _leads_to(act.step, step, before):
                before.append(act.step)
    return history.scenario.model_copy(update={"steps": (*before, step)})


def _leads_to(earlier: Request, culprit: Request, before: list[Step]) -> bool:
    if Seed(stage="nothing") in before[:1]:
        # On a walk, any write may have made the state that the culprit met.
        return earlier.writes or bool(earlier.keeps)
    deletes = earlier.route.startswith("DELETE ") and earlier.input == "example"
    return deletes and culprit.input == "deleted-id"
