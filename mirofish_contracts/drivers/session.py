"""One scenario in progress: it performs steps, and records everything that happens."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import psutil

from mirofish_contracts.core import waiting
from mirofish_contracts.core.errors import InputError, OutOfTime
from mirofish_contracts.core.history import Act, Call, Exchange, History, RunnerCount
from mirofish_contracts.core.markers import new_marker
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps import Step
from mirofish_contracts.drivers.admission import send_until_admitted
from mirofish_contracts.drivers.errors import Ids, recorded_in, require
from mirofish_contracts.drivers.http import RequestGroup, send
from mirofish_contracts.drivers.openapi.overlay import read_overlay
from mirofish_contracts.llm.model import Provider
from mirofish_contracts.pipeline import routes
from mirofish_contracts.stack.base import Stack

AStep = TypeVar("AStep", bound=Step)
Performer = Callable[["Session", AStep, Act], None]
READ_TRIES = 3


def performs(kind: type[AStep]) -> Callable[[Performer[AStep]], Performer[AStep]]:
    """Tags a function as a step's performer. Its module must be listed in `player.py`.

    The act's outcome is `done` unless the performer raises `StepFailed` or sets another.
    """

    def tag(performer: Performer[AStep]) -> Performer[AStep]:
        vars(performer)["performed_step"] = kind
        return performer

    return tag


def settle(act: Act, exchange: Exchange) -> bool:
    """Returns whether the request was accepted. If not, the act fails, but the step goes on."""
    with recorded_in(act):
        require(exchange)
    return exchange.accepted


class Session:
    def __init__(
        self,
        scenario: Scenario,
        stack: Stack,
        provider: Provider,
        time_left: Callable[[], float],
        performers: Mapping[type[Step], Performer[Any]],
    ) -> None:
        self.scenario, self.stack, self.provider = scenario, stack, provider
        self.time_left, self._performers = time_left, performers
        self.timing = stack.settings.timing
        self.marker = new_marker()
        self.faults = scenario.script.faults
        self.ids = Ids()
        """The ids that fill path templates: project_id, graph_id, simulation_id and so on."""
        self.own_acts: list[Act] = []
        """The acts on the current simulation."""
        self.simulations = {0: (self.ids, self.own_acts)}
        """Both of those, for each simulation that `Switch` has named."""
        self.cancelled_at: float | None = None
        """When the job in progress was told to end, after which it need not reach a status."""
        self._locks: set[str] = set()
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
        self.fork_server = stack.fork_server if scenario.may_be_forked else None
        self.on_step: Callable[[Step], None] = lambda step: None
        self.deferred = ExitStack()
        self._forked_for: set[str] = set()
        self._began = time.monotonic()
        self._current = threading.local()
        provider.open(self.marker, scenario)

    def now(self) -> float:
        return time.monotonic() - self._began

    def check_time(self) -> None:
        if self.time_left() <= 0:
            raise OutOfTime("the time budget ended")

    def defer(self, callback: Callable[[], object]) -> None:
        """Runs the callback at the scenario's end, in its thread. The latest runs first."""
        self.deferred.callback(callback)

    @contextmanager
    def lock(self, name: str, *, reads: bool = False) -> Iterator[None]:
        """Holds one of the stack's locks. Steps inside a step that holds it pass."""
        # "graphs" is always taken before "reports", or two scenarios could wait for each other.
        if self._locks & {name, "reports"}:
            yield
            return
        with self.stack.lock(name, reads=reads):
            self._locks.add(name)
            try:
                yield
            finally:
                self._locks.discard(name)

    def acts_of(self, kind: type[Step]) -> list[Act]:
        """The acts of a kind on the current simulation."""
        return [act for act in self.own_acts if isinstance(act.step, kind)]

    def act_out(self, step: Step) -> Act:
        """Performs a step and records its act. A subclass of a step uses its base's performer."""
        self.check_time()
        kind = next((each for each in type(step).__mro__ if each in self._performers), None)
        if not kind:
            name = type(step).__name__
            raise InputError(f"The step {name} does nothing. Derive it from Get or Post.")
        self._expect_runner()
        self.on_step(step)
        act = Act(step=step, began=self.now(), runners_before=self.runners())
        self.history.acts.append(act)
        self.own_acts.append(act)
        outer, self._current.act = getattr(self._current, "act", None), act
        try:
            with recorded_in(act):
                self._performers[kind](self, step, act)
        finally:
            self._current.act = outer
        act.runners_after, act.ended = self.runners(), self.now()
        return act

    def act_together(self, steps: Sequence[Step]) -> None:
        """Performs the steps in parallel. Their first writes reach the stack at the same moment."""
        group = RequestGroup(len(steps), self.stack)

        def perform(step: Step) -> None:
            self._current.group = group
            try:
                self.act_out(step)
            finally:
                # If this step sent no write, the others must not wait for one.
                if vars(self._current).pop("group", None):
                    group.barrier.abort()

        with ThreadPoolExecutor(len(steps)) as pool:
            list(pool.map(perform, steps))

    def call(
        self, route: str, *, seconds: float | None = None, reads: bool = False, **request: Any
    ) -> Exchange:
        """Sends a request, and records it in the current act. `request` goes to httpx.

        `path` replaces the route's own, and `sent` replaces what is recorded as the request.
        """
        self.check_time()
        ids = Ids({name: quote(value, safe="") for name, value in self.ids.items()})
        path = request.pop("path", None) or route.split(" ")[1].format_map(ids)
        sent = request.pop("sent", request.get("json"))
        if "json" in request and not reads and (group := vars(self._current).pop("group", None)):
            request |= group.arguments(request.pop("json"))
        exchange = Exchange(route=route, path=path, sent=sent, at=self.now())
        seconds = min(seconds or self.timing.request, self.time_left() + 1)
        send_until_admitted(
            self.stack,
            exchange,
            lambda: send(self.stack, exchange, seconds, **request),
            lambda: self._may_repeat(exchange, request),
            self.time_left,
        )
        exchange.ended = self.now()
        if act := getattr(self._current, "act", None):
            act.exchanges.append(exchange)
        self.check_time()
        return exchange

    def _may_repeat(self, refused: Exchange, request: dict[str, Any]) -> bool:
        """False if the refusal may be the provider's own, or the body was a one-time stream."""
        passed_on = any(c.status == refused.status and c.at >= refused.at for c in self.calls())
        return not passed_on and not isinstance(request.get("content"), Iterator)

    def read(self, route: str, **request: Any) -> Exchange:
        """Sends a request that changes nothing.

        It is repeated after an empty 202, and after a 500, which a half-written file can cause.
        """
        tries: list[Exchange] = []

        def answered() -> bool:
            tries.append(answer := self.call(route, reads=True, **request))
            is_pending = answer.status == 202 and not answer.data
            return not is_pending and (answer.status != 500 or len(tries) >= READ_TRIES)

        self.until(answered, self.timing.request)
        for earlier in tries[:-1]:
            earlier.retried = True
        return tries[-1]

    def state(self, route: str = routes.RUN_STATUS, **request: Any) -> str:
        """Reads a view of the run or of a job, and returns its status in MiroFish's words."""
        return self.history.state(self.read(route, **request))

    def answers_interviews(self) -> bool:
        """Whether the runner has finished its rounds, and waits for interviews."""
        return bool(self.read(routes.ENVIRONMENT, json=self.simulation).data.get("env_alive"))

    def keep_id(self, name: str, data: Mapping[str, Any]) -> bool:
        """Copies an id from an answer's data to `ids`. Returns whether the data had it."""
        if data.get(name):
            self.ids[name] = str(data[name])
        return bool(data.get(name))

    @property
    def simulation(self) -> dict[str, str]:
        """The request body that names the simulation."""
        return {"simulation_id": self.ids["simulation_id"]}

    def until(self, condition: Callable[[], object], seconds: float, *, soon: bool = True) -> bool:
        """Like `waiting.until`, but it raises `OutOfTime` when the time budget ends."""

        def met() -> object:
            self.check_time()
            return condition()

        return waiting.until(met, seconds, soon=soon)

    def while_at_work(self, condition: Callable[[], object], seconds: float) -> bool:
        """Like `until`, but work that still calls the provider gets up to three times as long."""
        for _ in range(3):
            if self.until(condition, seconds):
                return True
            if self.silence() > self.timing.notice:
                break
        return False

    def calls(self, stage: str | None = None) -> list[Call]:
        """This scenario's provider calls so far, on its own clock."""
        calls = (call for call in self.provider.calls(self.marker) if stage in (None, call.stage))
        return [call.model_copy(update={"at": call.at - self._began}) for call in calls]

    def last_call_at(self, stage: str | None = None) -> float:
        calls = reversed(self.provider.calls(self.marker))
        return next((call.at - self._began for call in calls if stage in (None, call.stage)), 0.0)

    def silence(self, since: float = 0) -> float:
        """The seconds since the last provider call, or since `since` if that is later."""
        return self.now() - max(self.last_call_at(), since)

    def runner_processes(self) -> list[psutil.Process]:
        simulation_id = self.ids.get("simulation_id")
        return list(self.stack.runners(simulation_id) or []) if simulation_id else []

    def runners(self) -> int | None:
        """Counts the runners, and records any change. None if processes cannot be seen."""
        if not self.stack.owned:
            return None
        count, runner_counts = len(self.runner_processes()), self.history.runner_counts
        if count != (runner_counts[-1].runners if runner_counts else 0):
            runner_counts.append(RunnerCount(at=self.now(), runners=count))
        return count

    def _expect_runner(self) -> None:
        """Tells the fork server of the simulation, because any step may start its runner."""
        server, simulation_id = self.fork_server, self.ids.get("simulation_id")
        if not (server and simulation_id) or simulation_id in self._forked_for:
            return

        def note_whether_forked() -> None:
            self.history.warm |= server.forget(simulation_id)

        self._forked_for.add(simulation_id)
        server.expect(simulation_id)
        self.defer(note_whether_forked)
