"""One scenario in progress: it performs steps and writes down everything that happens."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar
from urllib.parse import quote

from mirofish_contracts.core import waiting
from mirofish_contracts.core.errors import InputError, OutOfTime
from mirofish_contracts.core.history import Act, Call, Exchange, History, RunnerCount
from mirofish_contracts.core.markers import new_marker
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps import Step
from mirofish_contracts.drivers.concurrent import Group
from mirofish_contracts.drivers.http import send
from mirofish_contracts.drivers.openapi.overlay import read_overlay
from mirofish_contracts.llm.model import Provider
from mirofish_contracts.pipeline import routes
from mirofish_contracts.stack.base import Stack

AStep = TypeVar("AStep", bound=Step)
Performer = Callable[["Session", AStep, Act], None]
_PERFORMERS: dict[type[Step], Performer[Any]] = {}
_READ_TRIES = 3


def performs(kind: type[AStep]) -> Callable[[Performer[AStep]], Performer[AStep]]:
    """Registers how a step is done. The performer sets the act's outcome if it is not `done`."""

    def register(performer: Performer[AStep]) -> Performer[AStep]:
        _PERFORMERS[kind] = performer
        return performer

    return register


def _performer_of(step: Step) -> Performer[Any]:
    """A fork's own step is done as the built-in one that it derives from."""
    for kind in type(step).__mro__:
        if kind in _PERFORMERS:
            return _PERFORMERS[kind]
    raise InputError(f"The step {type(step).__name__} does nothing. Derive it from Get or Post.")


class Session:
    def __init__(
        self, scenario: Scenario, stack: Stack, provider: Provider, time_left: Callable[[], float]
    ) -> None:
        self.scenario = scenario
        self.stack = stack
        self.provider = provider
        self.timing = stack.settings.timing
        self.marker = new_marker()
        self.faults = scenario.script.faults
        self.ids: dict[str, str] = {}
        """The ids that fill path templates: project_id, graph_id, simulation_id and so on."""
        overlay = stack.settings.openapi_overlay
        self.history = History(
            scenario=scenario,
            marker=self.marker,
            limits=stack.settings.limits,
            timing=self.timing,
            secrets=stack.secrets,
            failed_statuses=stack.settings.failed_statuses,
            openapi_overlay=overlay,
            schema_patch=read_overlay(overlay) if overlay else {},
        )
        self.time_left = time_left
        self.fork_server = stack.fork_server if scenario.may_be_forked else None
        self.on_step: Callable[[Step], None] = lambda step: None
        self._forked_for: set[str] = set()
        self.deferred = ExitStack()
        self._began = time.monotonic()
        self._current = threading.local()
        provider.open(self.marker, scenario)

    def now(self) -> float:
        return time.monotonic() - self._began

    def defer(self, callback: Callable[[], object]) -> None:
        """Runs at the scenario's end, in its thread, latest first."""
        self.deferred.callback(callback)

    def act_out(self, step: Step) -> Act:
        """Performs a step that the scenario already has, or a part of one."""
        self._check_time()
        self._expect_runner()
        self.on_step(step)
        act = Act(step=step, began=self.now(), runners_before=self.runners())
        self.history.acts.append(act)
        outer, self._current.act = getattr(self._current, "act", None), act
        try:
            _performer_of(step)(self, step, act)
        finally:
            self._current.act = outer
        act.runners_after = self.runners()
        act.ended = self.now()
        return act

    def act_together(self, steps: Sequence[Step]) -> None:
        """Each step's first request that is no mere read arrives at one moment with the others'."""
        group = Group(len(steps), self.stack)

        def act(step: Step) -> None:
            self._current.group = group
            try:
                self.act_out(step)
            finally:
                # It may have had nothing to send.
                if vars(self._current).pop("group", None):
                    group.disband()

        with ThreadPoolExecutor(len(steps)) as pool:
            list(pool.map(act, steps))

    def call(
        self, route: str, *, seconds: float | None = None, reads: bool = False, **request: Any
    ) -> Exchange:
        """Sends a request and records it in the current act. `request` goes to httpx.

        `path` replaces the route's own, and `sent` what is recorded as the request.
        """
        self._check_time()
        method, template = route.split(" ")
        ids = {name: quote(value, safe="") for name, value in self.ids.items()}
        path = request.pop("path", None) or template.format_map(ids)
        sent = request.pop("sent", request.get("json"))
        if "json" in request and not reads and (group := vars(self._current).pop("group", None)):
            request |= group.held_back(request.pop("json"))
        exchange = Exchange(route=route, path=path, sent=sent, at=self.now())
        seconds = min(seconds or self.timing.request, self.time_left() + 1)
        credentials, url = self.stack.credentials, self.stack.url + path
        send(self.stack.http, exchange, method, url, seconds, **request)
        if credentials and exchange.status == 401 and self._may_repeat(exchange, request):
            # A login ends with time, and on some stacks with a restart.
            self.stack.log_in(stale=credentials)
            send(self.stack.http, exchange, method, url, seconds, **request)
        exchange.ended = self.now()
        if act := getattr(self._current, "act", None):
            act.exchanges.append(exchange)
        self._check_time()
        return exchange

    def _may_repeat(self, refused: Exchange, request: dict[str, Any]) -> bool:
        """Not if the stack may be passing the provider's refusal on, or the body is spent."""
        passed_on = any(call.status == 401 and call.at >= refused.at for call in self.calls())
        return not passed_on and not isinstance(request.get("content"), Iterator)

    def read(self, route: str, **request: Any) -> Exchange:
        """A call that changes nothing. It is repeated if it meets a file being rewritten, or is
        told to come back."""
        tries: list[Exchange] = []

        def answered() -> bool:
            tries.append(self.call(route, reads=True, **request))
            if tries[-1].status == 202 and not tries[-1].data:
                return False
            return tries[-1].status != 500 or len(tries) >= _READ_TRIES

        self.until(answered, self.timing.request)
        for earlier in tries[:-1]:
            earlier.retried = True
        return tries[-1]

    def until(self, condition: Callable[[], object], seconds: float, *, soon: bool = True) -> bool:
        def met() -> object:
            self._check_time()
            return condition()

        return waiting.until(met, seconds, soon=soon)

    def while_at_work(self, condition: Callable[[], object], seconds: float) -> bool:
        """As `until`, but work that still calls the provider gets up to three times as long."""
        for _ in range(3):
            if self.until(condition, seconds):
                return True
            if self.now() - self.last_call_at() > self.timing.notice:
                break
        return False

    def calls(self, stage: str | None = None) -> list[Call]:
        """This scenario's provider calls so far, on its own clock."""
        return [
            call.model_copy(update={"at": call.at - self._began})
            for call in self.provider.calls(self.marker)
            if stage in (None, call.stage)
        ]

    def last_call_at(self, stage: str | None = None) -> float:
        calls = reversed(self.provider.calls(self.marker))
        return next((call.at - self._began for call in calls if stage in (None, call.stage)), 0.0)

    def runners(self) -> int | None:
        """How many runners the simulation has now, or None where processes cannot be seen."""
        if not self.stack.owned:
            return None
        simulation_id = self.ids.get("simulation_id")
        count = len(self.stack.runners(simulation_id) or []) if simulation_id else 0
        census = self.history.census
        if count != (census[-1].runners if census else 0):
            census.append(RunnerCount(at=self.now(), runners=count))
        return count

    def state(self, route: str = routes.RUN_STATUS, **request: Any) -> str:
        """Reads a view of the run or of a job, and gives its status in MiroFish's words."""
        return self.history.state(self.read(route, **request))

    def answers_interviews(self) -> bool:
        """Whether the runner has done its rounds, and waits for interviews."""
        return bool(self.read(routes.ENVIRONMENT, json=self.simulation).data.get("env_alive"))

    @property
    def simulation(self) -> dict[str, str]:
        """The body of most lifecycle calls."""
        return {"simulation_id": self.ids["simulation_id"]}

    def _expect_runner(self) -> None:
        """Any step may start one: a page, a report, a generated request."""
        server, simulation_id = self.fork_server, self.ids.get("simulation_id")
        if not (server and simulation_id) or simulation_id in self._forked_for:
            return

        def note_whether_forked() -> None:
            self.history.warm |= server.forget(simulation_id)

        self._forked_for.add(simulation_id)
        server.expect(simulation_id)
        self.defer(note_whether_forked)

    def _check_time(self) -> None:
        if self.time_left() <= 0:
            raise OutOfTime("the time budget ended")


def settle(act: Act, exchange: Exchange) -> bool:
    """Whether the request was accepted. If not, the act takes its failure."""
    if not exchange.accepted:
        act.outcome = "timeout" if exchange.status is None else "failed"
        answer = f" answered {exchange.status}" if exchange.status else ""
        act.detail = f"{exchange.route}{answer}: {shorten(exchange.reason, 300)}"
    return exchange.accepted
