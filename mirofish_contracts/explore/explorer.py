"""The `explore` fixture: one property's scenarios, and the evidence that they give."""

import contextlib
import itertools
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NoReturn

import pytest

from mirofish_contracts.driver.session import Session
from mirofish_contracts.explore.drawing import Source, draw
from mirofish_contracts.explore.lab import Clock
from mirofish_contracts.explore.record import PropertyRecord
from mirofish_contracts.explore.shrinking import Batch, shrink
from mirofish_contracts.explore.trial import Key, Trial, contract_of
from mirofish_contracts.model.errors import OutOfTime
from mirofish_contracts.model.results import Violation
from mirofish_contracts.model.scenario import Scenario

_SCENARIOS_AT_ONCE = 8
_GATE_SHRINK_SECONDS = 90
_NIGHTLY_SHRINK_TRIES = 100
_TRIES_FOR_A_HIT_RATE = 4
_NEEDS_PROCESSES = "it must own the stack's processes: pass --stack a checkout instead of a URL"


class Explorer:
    def __init__(self, record: PropertyRecord, *, share: Clock, overtime: Clock) -> None:
        """`share` is the property's part of a nightly budget; shrinking may go into `overtime`."""
        self._record = record
        self._lab = record.lab
        self._plan = record.plan
        self._share = share
        self._overtime = overtime
        self._shrunk: set[str] = set()
        self.settings = record.plan.settings
        self.nightly = self.settings.profile == "nightly"
        self.seed = zlib.crc32(f"{record.plan.seed} {record.name}".encode())

    def __call__(
        self,
        source: Source | None = None,
        *,
        pinned: Iterable[Scenario] = (),
        alongside: Iterable[Scenario] = (),
        examples: int = 5,
        shrink_tries: int = 10,
    ) -> None:
        """Runs the pinned scenarios and `examples` generated ones, and shrinks what they find.

        Those in `alongside` run even with --no-pinned. A nightly run goes on generating until its
        share of the budget is spent. The gate tries at most `shrink_tries` smaller scenarios for a
        violation, and none that loads a runner.
        """
        self._record.require_happy_path()
        use_pinned = self._plan.pinned or source is None
        fixed = [*(pinned if use_pinned else ()), *alongside]
        count = max(examples, 4 if self.nightly or not use_pinned else 0) * self._plan.scale
        with self._pool() as pool:
            waiting = [pool.submit(self._enter, each, fixed=True) for each in self._possible(fixed)]
            waiting += [pool.submit(self._enter, each) for each in self._record.saved_examples()]
            for number in itertools.count():
                if source is None:
                    break
                batch = Batch(source, self.seed + number, count, {})
                ran = self._run_batch(pool, batch, skip={each.key() for each in fixed})
                self._shrink_batch(batch, shrink_tries)
                if not (ran and self.nightly and self._may_go_on(waiting)):
                    break
            for each in waiting:
                each.result()

    @contextlib.contextmanager
    def session(self, scenario: Scenario) -> Iterator[Session]:
        """For steps that are chosen on the way. The history is judged on exit."""
        self._record.require_happy_path()
        if not self._possible([scenario]):
            self.skip(_NEEDS_PROCESSES)
        with self._lab.session(scenario) as session:
            yield session
        trial = self._record.judge(session.history)
        self._record.enter(trial, without=trial.tentative)

    def replay(self, scenario: Scenario, times: int) -> None:
        """For a user's own example, which says nothing of a known violation's extent."""
        self._record.require_happy_path()
        with self._pool() as pool:
            list(pool.map(self._enter, self._possible([scenario] * times)))

    def skip(self, reason: str) -> NoReturn:
        self._record.ending.skipped = reason
        pytest.skip(reason)

    def has_time(self) -> bool:
        """Whether a nightly run should go on with this property."""
        return self.nightly and self._share() > 0

    def seconds_left(self) -> float:
        """Of the whole run's budget."""
        return self._lab.time_left()

    @contextlib.contextmanager
    def _pool(self) -> Iterator[ThreadPoolExecutor]:
        with ThreadPoolExecutor(_SCENARIOS_AT_ONCE) as pool:
            try:
                yield pool
            except KeyboardInterrupt:
                self._lab.close()
                raise

    def _possible(self, scenarios: Sequence[Scenario]) -> list[Scenario]:
        possible = [s for s in scenarios if not (s.needs_processes and self.settings.stack_url)]
        if len(possible) < len(scenarios):
            self._record.ending.skipped = _NEEDS_PROCESSES
        return possible

    def _may_go_on(self, waiting: list[Future[Trial]]) -> bool:
        busy = not all(each.done() for each in waiting)
        return self._lab.time_left() > 0 and (busy or self.has_time())

    def _run_batch(self, pool: ThreadPoolExecutor, batch: Batch, skip: set[str]) -> bool:
        """Whether any scenario could be run."""
        drawn = self._possible(draw(batch.source, seed=batch.seed, count=batch.count))
        fresh = [each for each in drawn if each.key() not in skip]

        def run(scenario: Scenario) -> None:
            try:
                clock = self._overtime if self.nightly else None
                batch.trials[scenario.key()] = self._enter(scenario, clock)
            except OutOfTime:
                # A nightly run always ends in the middle of something.
                if not self.nightly:
                    raise

        list(pool.map(run, fresh))
        return bool(drawn) and self._overtime() > 0

    def _enter(
        self, scenario: Scenario, clock: Clock | None = None, *, fixed: bool = False
    ) -> Trial:
        first = trial = self._try(scenario, clock, fixed=fixed)
        if first.worth_repeating or first.tentative:
            trial = self._try(scenario, clock, fixed=fixed)
        if first.tentative:
            self._record.enter(first, doubts=False, without=first.tentative)
        self._record.enter(trial, without=trial.tentative - first.tentative)
        return trial

    def _try(self, scenario: Scenario, clock: Clock | None, *, fixed: bool = False) -> Trial:
        return self._record.judge(self._lab.run(scenario, clock), fixed=fixed)

    def _shrink_batch(self, batch: Batch, tries: int) -> None:
        deadline = time.monotonic() + _GATE_SHRINK_SECONDS
        clock = self._overtime if self.nightly else lambda: deadline - time.monotonic()

        def attempt(scenario: Scenario) -> Trial:
            if scenario.loads_a_runner and not self.nightly:
                raise OutOfTime
            trial = self._try(scenario, clock)
            # In the gate, what is reported must not depend on how far shrinking got.
            if self.nightly:
                self._record.enter(trial, doubts=False, without=trial.tentative)
            return trial

        def improve(key: Key) -> None:
            best, shrunk = shrink(
                batch, key, attempt, _NIGHTLY_SHRINK_TRIES if self.nightly else tries
            )
            rate = self._hit_rate(best.violations[key], key, attempt) if self.nightly else {}
            self._record.amend(best, key, shrunk=shrunk, **rate)

        with self._pool() as pool:
            list(pool.map(improve, self._to_shrink(batch)))

    def _to_shrink(self, batch: Batch) -> list[Key]:
        keys = {
            key
            for trial in batch.trials.values()
            for key in trial.violations.keys() - trial.tentative
        }
        chosen = []
        for key in sorted(keys):
            wanted = contract_of(key) in self._record.intended and not self._record.knows(*key)
            if wanted and key[0] not in self._shrunk:
                self._shrunk.add(key[0])
                chosen.append(key)
        return chosen

    def _hit_rate(
        self, violation: Violation, key: Key, attempt: Callable[[Scenario], Trial]
    ) -> dict[str, int]:
        scenario = Scenario.model_validate(violation.scenario)

        def shows(_: int) -> bool | None:
            with contextlib.suppress(OutOfTime):
                return key in attempt(scenario).violations
            return None

        with self._pool() as pool:
            outcomes = list(pool.map(shows, range(_TRIES_FOR_A_HIT_RATE - 1)))
        return {"hits": 1 + outcomes.count(True), "tries": 1 + len(outcomes) - outcomes.count(None)}
