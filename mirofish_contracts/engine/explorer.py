"""The `explore` fixture: generates a property's scenarios, runs them and records the findings."""

import contextlib
import itertools
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Any, NoReturn, TypeVar

import pytest

from mirofish_contracts.core.errors import OutOfTime
from mirofish_contracts.core.history import History
from mirofish_contracts.core.migrations import seed_name
from mirofish_contracts.core.plan import Plan
from mirofish_contracts.core.planner import Planner
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.source_limit import Limit
from mirofish_contracts.drivers.openapi.route_calls import is_callable
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.engine.campaign import NIGHTLY_BATCH, Campaign
from mirofish_contracts.engine.executor import Clock
from mirofish_contracts.engine.follow_up import FollowUp
from mirofish_contracts.engine.generator import Source, draw
from mirofish_contracts.engine.judge import LEARNING, Judgement, Key, Origin
from mirofish_contracts.engine.recorder import Recorder
from mirofish_contracts.engine.shrinker import Batch

_GATE_SHRINK_SECONDS = 240
_NIGHTLY_SHRINK_TRIES = 100
SEEDS_APART = 1_000_003
# A longer list has a strategy for each case. It is varied enough, and no case may be cut.
_FEW_SOURCES = 4
_NEEDS_PROCESSES = "it must own the stack's processes: pass --stack a checkout instead of a URL"

T = TypeVar("T")
Observer = Callable[[History], None]


class Explorer:
    def __init__(self, recorder: Recorder, *, share: Clock, overtime: Clock) -> None:
        """`share` is the property's part of a nightly budget; shrinking may go into `overtime`."""
        self._recorder, self._executor, self._plan = recorder, recorder.executor, recorder.plan
        self._share, self._overtime = share, overtime
        self.settings = self._plan.settings
        self.seed = zlib.crc32(f"{self._plan.seed} {seed_name(recorder.name)}".encode())
        self.nightly = self.settings.profile == "nightly"
        narrowed = self.settings.baseline or self.settings.contracts or not self._plan.pinned
        self.is_full_scan = not (self.nightly or narrowed)
        """Whether this is a whole gate with no baseline, which finds dozens of violations."""
        self._follow_up = FollowUp(recorder, cheap_only=self.is_full_scan)
        self._seen_on_own_stack: set[Key] = set()
        self._own_stack_lock = threading.Lock()
        self._unfinished: set[Future[Any]] = set()

    def __call__(
        self,
        source: Source | Sequence[Source] | None = None,
        *,
        pinned: Iterable[Scenario] = (),
        alongside: Iterable[Scenario] = (),
        learning: Iterable[Scenario] = (),
        examples: int = 5,
        shrink_tries: int = 10,
        steady: bool = False,
    ) -> None:
        """Runs the pinned scenarios and `examples` of each source, then shrinks and confirms.

        Those in `alongside` run even with --no-pinned. A nightly run goes on generating until its
        share of the budget is spent. The gate tries at most `shrink_tries` smaller scenarios for a
        violation. `steady` says that its examples vary too little to change a violation's extent.
        Those in `learning` are judged by the property's own contracts alone.
        """
        self._recorder.require_happy_path()
        sources = source if isinstance(source, Sequence) else [] if source is None else [source]
        use_pinned = self._plan.pinned or not sources
        fixed = self._runnable([*(pinned if use_pinned else ()), *alongside])
        is_stratified = len(sources) > _FEW_SOURCES
        count = examples_of(self._plan, examples, len(sources), steady=steady)
        origin: Origin = "steady" if steady and not self.nightly else "generated"
        runs = [self._submit(each, partial(self._run, origin="fixed")) for each in fixed]
        focused = self._runnable([*learning] if use_pinned else [])
        runs += [self._submit(each, partial(self._run, origin="focused")) for each in focused]
        runs += [self._submit(each, self._run) for each in self._recorder.saved_examples()]
        skip, wants_more = {each.key() for each in fixed}, partial(self._wants_more, runs)

        def start(number: int) -> tuple[list[Batch], list[Future[None]]]:
            def run(batch: Batch, scenario: Scenario) -> None:
                if is_stratified and not number:
                    batch.judgements[scenario.key()] = self._run(scenario, origin=origin)
                elif (not number or wants_more()) and (
                    judgement := self._run_drawn(scenario, origin)
                ):
                    batch.judgements[scenario.key()] = judgement

            seeds = itertools.count(self.seed + number, SEEDS_APART)
            batches = [Batch(each, next(seeds), count, {}) for each in sources]
            return batches, [
                self._submit(scenario, partial(run, batch))
                for batch in batches
                for scenario in self._runnable(
                    draw(batch.source, seed=batch.seed, count=count, skip=skip)
                )
            ]

        with self._waiting_for_runs():
            for batches in as_completed(start, wants_more, backlog=self._executor.pool.size):
                if not self.nightly:
                    wait(runs)
                for batch in batches:
                    self._shrink(batch, shrink_tries)
                if wants_more():
                    self._follow_up.confirm()
            _finish(runs)
            self._shrink(None, shrink_tries)
            self._follow_up.confirm()

    def machine(self, planner: type[Planner], *, examples: int, shrink_tries: int = 10) -> None:
        """Plays scenarios of a state machine: all its required features, and at least `examples`.

        A nightly run goes on with new scenarios, and with mutations of those that reached new code.
        """
        self._recorder.require_happy_path()
        campaign = Campaign(planner, self._plan, self._recorder.name, self.seed)
        wants_more = partial(self._wants_more, [])

        def start(number: int) -> tuple[None, list[Future[None]]]:
            def run(scenario: Scenario) -> None:
                if not number:
                    self._run(scenario, origin="planned", seen=campaign.corpus.add)
                elif wants_more():
                    self._run_drawn(scenario, "planned", campaign.corpus.add)

            scenarios = campaign.later_batch(number) if number else campaign.first_batch(examples)
            return None, [self._submit(each, run) for each in self._runnable(scenarios)]

        with self._waiting_for_runs():
            saved = [self._submit(each, self._run) for each in self._recorder.saved_examples()]
            try:
                list(as_completed(start, wants_more, NIGHTLY_BATCH))
            finally:
                campaign.save_corpus()
            _finish(saved)
            self._shrink(None, shrink_tries, each_place=True)
            self._follow_up.confirm()

    @property
    def limits(self) -> list[Limit]:
        """The numbers in the stack's own source that bound something."""
        self._recorder.plays.reading_limits = [self._recorder.name]
        return self._executor.limits

    @property
    def has_own_routes(self) -> bool:
        """Whether the backend lists any route to call beside MiroFish's."""
        self._recorder.require_happy_path()
        return any(is_callable(each, self.settings) for each in self._executor.served.own)

    @contextlib.contextmanager
    def session(self, scenario: Scenario) -> Iterator[Session]:
        """Plays the scenario and yields its session for more steps. It is judged on exit."""
        self._recorder.require_happy_path()
        if not self._runnable([scenario]):
            self.skip(_NEEDS_PROCESSES)
        with self._executor.session(scenario) as session:
            yield session
        judgement = self._recorder.judge(session.history)
        self._recorder.enter(judgement, without=judgement.tentative)

    def replay(self, scenarios: Sequence[Scenario]) -> None:
        """Runs a user's own examples. They do not count towards a known violation's extent."""
        self._recorder.require_happy_path()
        with self._waiting_for_runs():
            _finish([self._submit(each, self._run) for each in self._runnable(scenarios)])
            self._follow_up.confirm()

    def play(self, scenario: Scenario, origin: Origin, clock: Clock) -> Future[Judgement]:
        """Queues one scenario, which is neither shrunk nor confirmed."""
        return self._submit(scenario, partial(self._run, clock=clock, origin=origin))

    def skip(self, reason: str) -> NoReturn:
        self._recorder.ending.skipped = reason
        pytest.skip(reason)

    def has_time(self) -> bool:
        """Whether a nightly run should go on with this property."""
        return self.nightly and self._share() > 0

    def seconds_left(self) -> float:
        """The seconds that are left of the whole run's budget."""
        return self._executor.time_left()

    def _shrink(self, batch: Batch | None, tries: int, *, each_place: bool = False) -> None:
        deadline = time.monotonic() + _GATE_SHRINK_SECONDS
        clock = self._overtime if self.nightly else lambda: deadline - time.monotonic()
        tries = _NIGHTLY_SHRINK_TRIES if self.nightly else tries
        if tries and self.settings.shrink:
            self._follow_up.shrink(batch, tries, clock, each_place=each_place)

    def _runnable(self, scenarios: Sequence[Scenario]) -> list[Scenario]:
        runnable = [s for s in scenarios if not (s.needs_processes and self.settings.stack_url)]
        if len(runnable) < len(scenarios):
            self._recorder.ending.skipped = _NEEDS_PROCESSES
        return runnable

    def _wants_more(self, fixed_runs: list[Future[Judgement]]) -> bool:
        busy = not all(each.done() for each in fixed_runs)
        left = min(self._executor.time_left(), self._overtime())
        return self.nightly and left > 0 and (busy or self.has_time())

    def _submit(self, scenario: Scenario, task: Callable[[Scenario], T]) -> Future[T]:
        run = self._executor.submit(scenario, task)
        self._recorder.observer.queued()
        run.add_done_callback(lambda _: self._recorder.observer.finished())
        self._unfinished.add(run)
        run.add_done_callback(self._unfinished.discard)
        return run

    @contextlib.contextmanager
    def _waiting_for_runs(self) -> Iterator[None]:
        """Lets no scenario outlive its property, even after an error. Ctrl-C ends them early."""
        try:
            yield
        except KeyboardInterrupt:
            self._executor.close()
            raise
        finally:
            wait(self._unfinished.copy())

    def _run_drawn(
        self, scenario: Scenario, origin: Origin, seen: Observer | None = None
    ) -> Judgement | None:
        try:
            clock = self._overtime if self.nightly else None
            return self._run(scenario, clock, origin=origin, seen=seen)
        except OutOfTime:
            # A nightly run always ends in the middle of a scenario.
            if not self.nightly:
                raise
            return None

    def _run(
        self,
        scenario: Scenario,
        clock: Clock | None = None,
        *,
        origin: Origin = "other",
        seen: Observer | None = None,
    ) -> Judgement:
        """Runs and records a scenario. A doubt or a tentative violation gets one retry."""
        history = self._executor.run(scenario, clock)
        if seen:
            seen(history)
        first = last = self._recorder.judge(history, origin=origin)
        unproven = {key for key in first.tentative if not self._recorder.knows(*key)}
        if first.worth_repeating or unproven:
            history = self._executor.run(scenario, clock)
            last = self._recorder.judge(history, origin=origin)
        self._recorder.note_play(history, last, origin)
        if unproven:
            self._record(first, doubts=False, without=unproven)
        due_to_load = self._due_to_load(scenario, unproven & last.tentative, clock)
        self._record(last, doubts=True, without=last.tentative - first.tentative | due_to_load)
        while origin in LEARNING and self._recorder.wants_another_play(scenario.title):
            again = self._recorder.judge(self._executor.run(scenario, clock), origin=origin)
            self._recorder.enter(again, doubts=False, without=again.violations.keys())
            self._recorder.announce_losses(scenario.title)
        return last

    def _due_to_load(self, scenario: Scenario, keys: set[Key], clock: Clock | None) -> set[Key]:
        """The violations among `keys` that do not recur on a stack with no other scenario."""
        if scenario.alone or not keys:
            return set()
        with self._own_stack_lock:
            if keys - self._seen_on_own_stack:
                history = self._executor.run(scenario.model_copy(update={"alone": True}), clock)
                self._seen_on_own_stack |= self._recorder.judge(history).tentative
            return keys - self._seen_on_own_stack

    def _record(self, judgement: Judgement, *, doubts: bool, without: set[Key]) -> None:
        self._recorder.enter(judgement, doubts=doubts, without=without)
        self._follow_up.note(judgement, judgement.violations.keys() - without)


def examples_of(plan: Plan, asked: int, sources: int, *, steady: bool) -> int:
    """Returns how many examples each of a property's strategies gives."""
    needs_more = plan.settings.profile == "nightly" or not (plan.pinned or steady)
    return max(asked, 4 if needs_more and sources <= _FEW_SOURCES else 0) * plan.scale


def as_completed(
    start: Callable[[int], tuple[T, list[Future[None]]]],
    wants_more: Callable[[], bool],
    backlog: int,
) -> Iterator[T]:
    """Starts numbered groups of runs, and yields each group's value when its runs have ended.

    The next group starts whenever fewer than `backlog` runs are unfinished, so that the pool does
    not idle while a group's slowest run ends.
    """
    numbers = itertools.count()
    groups = [latest := start(next(numbers))]
    while True:
        unfinished = [run for _, runs in groups for run in runs if not run.done()]
        if is_short := len(unfinished) < backlog and bool(latest[1]) and wants_more():
            groups.append(latest := start(next(numbers)))
        if not groups:
            return
        ended = [group for group in groups if all(run.done() for run in group[1])]
        if not (ended or is_short):
            wait(unfinished, return_when=FIRST_COMPLETED)
        for group in ended:
            groups.remove(group)
            _finish(group[1])
            yield group[0]


def _finish(runs: Sequence[Future[T]]) -> None:
    """Waits for all the runs, then raises the first error among them."""
    wait(runs)
    for each in runs:
        each.result()
