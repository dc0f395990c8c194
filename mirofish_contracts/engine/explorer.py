"""The `explore` fixture: one property's scenarios, and the evidence that they give."""

import contextlib
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import NoReturn

import pytest

from mirofish_contracts.core.errors import OutOfTime
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.engine.confirmation import FollowUp
from mirofish_contracts.engine.executor import Clock
from mirofish_contracts.engine.generator import Source, draw
from mirofish_contracts.engine.judge import Judgement, Key, Origin
from mirofish_contracts.engine.recorder import Recorder
from mirofish_contracts.engine.shrinker import Batch
from mirofish_contracts.engine.waves import Wave, as_they_end

# Scenarios with a runner mostly wait. The executor bounds those by the machine's memory.
_SCENARIOS_AT_ONCE = 8
_SEQUENCES_AT_ONCE = 32
_GATE_SHRINK_SECONDS = 240
_NIGHTLY_SHRINK_TRIES = 100
_NEEDS_PROCESSES = "it must own the stack's processes: pass --stack a checkout instead of a URL"


class Explorer:
    def __init__(self, record: Recorder, *, share: Clock, overtime: Clock) -> None:
        """`share` is the property's part of a nightly budget; shrinking may go into `overtime`."""
        self._record = record
        self._executor = record.executor
        self._plan = record.plan
        self._share = share
        self._overtime = overtime
        self.settings = record.plan.settings
        self.nightly = self.settings.profile == "nightly"
        narrowed = self.settings.baseline or self.settings.contracts or not self._plan.pinned
        self.surveys = not (self.nightly or narrowed or self.settings.stack_kind == "reference")
        """A first look at a whole fork finds dozens of violations, so it shrinks only the cheap."""
        self._follow_up = FollowUp(record, self._pool, thrifty=self.surveys)
        self._shown_alone: set[Key] = set()
        self._one_alone = threading.Lock()
        self.seed = zlib.crc32(f"{record.plan.seed} {record.name}".encode())

    def __call__(
        self,
        source: Source | Sequence[Source] | None = None,
        *,
        pinned: Iterable[Scenario] = (),
        alongside: Iterable[Scenario] = (),
        examples: int = 5,
        shrink_tries: int = 10,
        steady: bool = False,
    ) -> None:
        """Runs the pinned scenarios and `examples` of each source, and follows up what they find.

        Those in `alongside` run even with --no-pinned. A nightly run goes on generating until its
        share of the budget is spent. The gate tries at most `shrink_tries` smaller scenarios for a
        violation. `steady` says that its examples vary too little to change a violation's extent.
        """
        self._record.require_happy_path()
        sources = (
            list(source) if isinstance(source, Sequence) else [source] if source is not None else []
        )
        use_pinned = self._plan.pinned or not sources
        fixed = self._possible([*(pinned if use_pinned else ()), *alongside])
        fewest = 4 if self.nightly or not (use_pinned or steady) else 0
        count = max(examples, fewest) * self._plan.scale
        origin: Origin = "steady" if steady and not self.nightly else "generated"
        tries = _NIGHTLY_SHRINK_TRIES if self.nightly else shrink_tries
        is_machine = any(isinstance(each, type) for each in sources)

        def shrink(batch: Batch | None) -> None:
            deadline = time.monotonic() + _GATE_SHRINK_SECONDS
            clock = self._overtime if self.nightly else lambda: deadline - time.monotonic()
            if tries and self.settings.shrink:
                self._follow_up.shrink(batch, tries, clock, each_place=is_machine)

        at_once = _SEQUENCES_AT_ONCE if is_machine else _SCENARIOS_AT_ONCE
        with self._pool(at_once) as pool:
            waiting = [pool.submit(self._enter, each, origin="fixed") for each in fixed]
            waiting += [pool.submit(self._enter, each) for each in self._record.saved_examples()]
            skip, may_go_on = {each.key() for each in fixed}, partial(self._may_go_on, waiting)

            def begin(number: int) -> Wave:
                batches = [Batch(each, self.seed + number, count, {}) for each in sources]
                return self._begin(pool, batches, origin, skip, lambda: not number or may_go_on())

            for wave in as_they_end(begin, may_go_on, in_hand=2 * at_once):
                if not self.nightly:
                    wait(waiting)
                for batch in wave.batches:
                    shrink(batch)
                if may_go_on():
                    self._follow_up.confirm()
            for each in waiting:
                each.result()
        shrink(None)
        self._follow_up.confirm()

    @contextlib.contextmanager
    def session(self, scenario: Scenario) -> Iterator[Session]:
        """For steps that are chosen on the way. The history is judged on exit."""
        self._record.require_happy_path()
        if not self._possible([scenario]):
            self.skip(_NEEDS_PROCESSES)
        with self._executor.session(scenario) as session:
            yield session
        trial = self._record.judge(session.history)
        self._record.enter(trial, without=trial.tentative)

    def replay(self, scenarios: Sequence[Scenario]) -> None:
        """For a user's own examples, which say nothing of a known violation's extent."""
        self._record.require_happy_path()
        with self._pool() as pool:
            list(pool.map(self._enter, self._possible(scenarios)))
        self._follow_up.confirm()

    def skip(self, reason: str) -> NoReturn:
        self._record.ending.skipped = reason
        pytest.skip(reason)

    def has_time(self) -> bool:
        """Whether a nightly run should go on with this property."""
        return self.nightly and self._share() > 0

    def seconds_left(self) -> float:
        """Of the whole run's budget."""
        return self._executor.time_left()

    @contextlib.contextmanager
    def _pool(self, size: int = _SCENARIOS_AT_ONCE) -> Iterator[ThreadPoolExecutor]:
        with ThreadPoolExecutor(size) as pool:
            try:
                yield pool
            except KeyboardInterrupt:
                self._executor.close()
                raise

    def _possible(self, scenarios: Sequence[Scenario]) -> list[Scenario]:
        possible = [s for s in scenarios if not (s.needs_processes and self.settings.stack_url)]
        if len(possible) < len(scenarios):
            self._record.ending.skipped = _NEEDS_PROCESSES
        return possible

    def _may_go_on(self, waiting: list[Future[Judgement]]) -> bool:
        busy = not all(each.done() for each in waiting)
        left = min(self._executor.time_left(), self._overtime())
        return self.nightly and left > 0 and (busy or self.has_time())

    def _begin(
        self,
        pool: ThreadPoolExecutor,
        batches: list[Batch],
        origin: Origin,
        skip: set[str],
        is_wanted: Callable[[], bool],
    ) -> Wave:
        """A scenario runs if it `is_wanted` still when its turn comes."""

        def run(batch: Batch, scenario: Scenario) -> None:
            if not is_wanted():
                return
            try:
                clock = self._overtime if self.nightly else None
                batch.trials[scenario.key()] = self._enter(scenario, clock, origin=origin)
            except OutOfTime:
                # A nightly run always ends in the middle of something.
                if not self.nightly:
                    raise

        runs = [
            pool.submit(run, batch, scenario)
            for batch in batches
            for scenario in self._possible(
                draw(batch.source, seed=batch.seed, count=batch.count, skip=skip)
            )
        ]
        return Wave(batches, runs)

    def _enter(
        self, scenario: Scenario, clock: Clock | None = None, *, origin: Origin = "other"
    ) -> Judgement:
        first = trial = self._record.judge(self._executor.run(scenario, clock), origin=origin)
        unproven = {key for key in first.tentative if not self._record.knows(*key)}
        if first.worth_repeating or unproven:
            trial = self._record.judge(self._executor.run(scenario, clock), origin=origin)
        if unproven:
            self._admit(first, doubts=False, without=unproven)
        by_load = self._absent_alone(scenario, unproven & trial.tentative, clock)
        self._admit(trial, doubts=True, without=trial.tentative - first.tentative | by_load)
        return trial

    def _absent_alone(self, scenario: Scenario, keys: set[Key], clock: Clock | None) -> set[Key]:
        """A repeat meets the same load from other scenarios. A stack of its own is dear."""
        if scenario.alone or not keys:
            return set()
        with self._one_alone:
            if keys - self._shown_alone:
                history = self._executor.run(scenario.model_copy(update={"alone": True}), clock)
                self._shown_alone |= self._record.judge(history).tentative
            return keys - self._shown_alone

    def _admit(self, trial: Judgement, *, doubts: bool, without: set[Key]) -> None:
        self._record.enter(trial, doubts=doubts, without=without)
        self._follow_up.note(trial, trial.violations.keys() - without)
