"""Reads an API scenario: its generated requests, their answers, and the routes that are absent."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from mirofish_contracts.core.contract import Broken
from mirofish_contracts.core.history import Act, Exchange, History
from mirofish_contracts.core.route_checks import RouteCheck, RouteChecks
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps import Step
from mirofish_contracts.core.steps.api import CallRoutes, CheckRoutes, Request, Seed
from mirofish_contracts.pipeline import routes


class Sent(NamedTuple):
    """A generated request that got an answer."""

    request: Request
    answer: Exchange
    act: Act

    def broken(self, history: History, cause: str, outcome: str) -> Broken:
        request, smallest = self.request, smallest_scenario(history, self.act)
        # Whether a start is sent at all depends on how the stack answered the earlier ones.
        always_sent = not request.drawn and request.route != routes.START
        extent = {f"`{request.field}`": 1} if request.field and always_sent else {}
        seen = f"{request} {outcome}"
        for act in history.acts if request.guessed else ():
            if isinstance(act.step, CallRoutes) and act.began <= self.act.began <= act.ended:
                seen = f"In the state {act.step.state!r}, {seen}"
                # A route that is known to crash in one state must not begin to in another.
                extent = {act.step.state: 1} if cause == "valid-request" else extent
        return Broken(cause, seen, request.route, act=self.act, smallest=smallest, extent=extent)


def answer_to(act: Act) -> Exchange | None:
    """The answer to a generated request. The act also holds the reads before and after it."""
    return next(iter(act.all(act.step.route)), None) if isinstance(act.step, Request) else None


def requests_in(history: History, *inputs: str) -> list[Sent]:
    """The requests to routes that the stack has. With `inputs`, only those of these kinds."""
    absent = absent_routes(history)
    present = [each for each in _all_sent(history) if each.request.route not in absent]
    return [each for each in present if not inputs or each.request.input in inputs]


def answers_in(history: History) -> Iterator[tuple[Act, Exchange]]:
    """Yields every answer, except those of a route that the stack lacks or may lack."""
    absent, tried = absent_routes(history), {each.request.route for each in _all_sent(history)}
    for act in history.acts:
        for answer in act.exchanges:
            exists = answer.route not in absent and (answer.route in tried or _finds_route(answer))
            if exists and answer.status is not None and not answer.retried:
                yield act, answer


def route_checks(history: History) -> dict[str, RouteCheck]:
    act = history.act(CheckRoutes)
    return act.saw(RouteChecks).by_route if act else {}


def absent_routes(history: History) -> set[str]:
    """The routes that the backend lacks: by `CheckRoutes`, or where it cannot tell, by answers."""
    worked = {each.route for each in history.exchanges() if each.accepted and _finds_route(each)}
    # The backend itself has listed the routes that get guessed requests.
    worked |= {each.request.route for each in _all_sent(history) if each.request.guessed}
    presence = dict.fromkeys(_never_found(history), "missing")
    presence |= {r: c.presence for r, c in route_checks(history).items() if c.presence != "unknown"}
    return {
        route
        for route, found in presence.items()
        if found == "swallowed" or (found == "missing" and route not in worked)
    }


def smallest_scenario(history: History, act: Act) -> Scenario | None:
    """The act's step, after the steps that made the fixtures that it names."""
    if not isinstance(step := act.step, Seed | Request):
        return None
    if isinstance(step, Request) and step.guessed:
        return None  # Its state comes from the whole scenario.
    before: list[Step] = []
    if isinstance(step, Request) and step.needs is None:
        for earlier in takewhile(lambda each: each is not act, history.acts):
            if isinstance(earlier.step, Seed):
                before = [earlier.step]
            elif isinstance(earlier.step, Request) and _leads_to(earlier.step, step, before):
                before.append(earlier.step)
    return history.scenario.model_copy(update={"steps": (*before, step)})


def _leads_to(earlier: Request, later: Request, before: list[Step]) -> bool:
    if Seed(fixture="nothing") in before[:1]:
        # On a walk, any write may have made the state that the later request met.
        return earlier.writes or bool(earlier.keeps)
    deletes = earlier.route.startswith("DELETE ") and earlier.input == "example"
    return deletes and later.input == "deleted-id"


def _all_sent(history: History) -> Iterator[Sent]:
    for act in history.acts:
        if isinstance(act.step, Request) and (answer := answer_to(act)) and answer.status:
            yield Sent(act.step, answer, act)


def _finds_route(answer: Exchange) -> bool:
    # A stack that serves its own UI answers any unknown path with that page.
    is_a_page = answer.status == 200 and answer.content_type == "text/html"
    return not is_a_page and answer.status not in (404, 405)


def _never_found(history: History) -> set[str]:
    """The routes that were asked for, and that no answer shows to exist."""
    # A 404 with a reason in JSON may be the route's own, unless the request named real fixtures.
    answers = [
        answer
        for request, answer, _ in _all_sent(history)
        if _finds_route(answer)
        or request.input == "example"
        or answer.status == 405
        or not (isinstance(answer.body, dict) and answer.reason)
    ]
    answers += [each for act in history.acts_of(Seed) for each in act.exchanges if each.status]
    return {each.route for each in answers} - {each.route for each in answers if _finds_route(each)}
