"""What is done about a new violation before it is reported: it is shrunk, and repeated cold."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, partial

from mirofish_contracts.core.errors import OutOfTime
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps.browser import OpenBrowser
from mirofish_contracts.engine.executor import Clock
from mirofish_contracts.engine.judge import Judgement, Key, contract_of
from mirofish_contracts.engine.recorder import Recorder
from mirofish_contracts.engine.reducer import reduce
from mirofish_contracts.engine.shrinker import Batch, shrink

_TRIES_FOR_A_HIT_RATE = 4

Pool = Callable[[], AbstractContextManager[ThreadPoolExecutor]]


class FollowUp:
    def __init__(self, record: Recorder, pool: Pool, *, thrifty: bool) -> None:
        """If `thrifty`, it shrinks nothing that needs a runner, a browser or a stack of its own."""
        self._record, self._pool, self._thrifty = record, pool, thrifty
        self._nightly = record.plan.settings.profile == "nightly"
        self._examples: dict[Key, Judgement] = {}
        """The smallest so far of each new violation at each place."""
        self._largest: dict[Key, Judgement] = {}
        self._shrunk: set[Key] = set()
        self._attempts: dict[str, Future[Judgement]] = {}
        self._lock = threading.Lock()

    def note(self, trial: Judgement, keys: Iterable[Key]) -> None:
        for key in keys:
            if self._record.knows(*key):
                continue
            if trial.violations[key].warm_only is False:
                self._record.is_first(f"confirm {key[0]}")
            with self._lock:
                for kept, choose in ((self._examples, min), (self._largest, max)):
                    kept[key] = choose(kept.get(key, trial), trial, key=partial(_size, key=key))

    def shrink(self, batch: Batch | None, tries: int, clock: Clock, *, each_place: bool) -> None:
        """Hypothesis shrinks the values that it drew, unless each try waits for a runner."""

        def improve(key: Key) -> None:
            drawn = [t for t in (batch.trials.values() if batch else ()) if key in t.violations]
            if batch and drawn and not any(each.scenario.meets_a_runner for each in drawn):
                best, shrunk = shrink(batch, key, lambda each: self._once(each, clock), tries)
            else:
                best, shrunk = reduce(
                    self._examples[key], key, lambda some: self._all(some, clock), tries
                )
            self.note(best, [key])
            rate = self._hit_rate(best, key, clock) if self._nightly else {}
            self._record.amend(best, key, shrunk=shrunk, **rate)

        drawn_keys = (
            {key for each in batch.trials.values() for key in each.violations} if batch else None
        )
        with self._pool() as pool:
            list(pool.map(improve, self._to_shrink(drawn_keys, each_place=each_place)))

    def confirm(self) -> None:
        """Repeats on an ordinary runner what has shown only on forked ones."""
        scenarios: dict[str, list[Key]] = {}
        for key, trial in self._smallest_first():
            if trial.violations[key].warm_only is None and self._record.is_first(
                f"confirm {key[0]}"
            ):
                # One run can confirm several.
                shows_it = (
                    k for k, keys in scenarios.items() if key in self._examples[keys[0]].violations
                )
                scenarios.setdefault(next(shows_it, _example(trial, key).key()), []).append(key)
        with self._pool() as pool:
            list(pool.map(self._confirm, scenarios.values()))

    def _confirm(self, keys: list[Key]) -> None:
        example = self._examples[keys[0]]
        scenario = _example(example, keys[0]) if len(keys) == 1 else example.scenario

        @cache
        def shown_cold(text: str, _attempt: int) -> set[str]:
            cold = Scenario.model_validate_json(text).model_copy(update={"cold": True})
            return {name for name, _ in self._attempt(cold, None).violations}

        with contextlib.suppress(OutOfTime):
            for key in keys:
                # The smallest may owe it to lucky timing, and a race may need a second chance.
                smallest, largest = self._examples[key], self._largest[key]
                if key[0] in shown_cold(scenario.key(), 1):
                    self._record.amend(smallest, key, warm_only=False)
                elif key[0] in shown_cold(largest.scenario.key(), 2):
                    tries = 3 if largest is smallest else 2
                    self._record.amend(largest, key, warm_only=False, hits=2, tries=tries)
                else:
                    self._record.amend(smallest, key, warm_only=True)

    def _to_shrink(self, among: set[Key] | None, *, each_place: bool) -> list[Key]:
        chosen = []
        for key, trial in self._smallest_first():
            if self._thrifty and _is_costly(trial.scenario):
                continue
            is_done = key in self._shrunk if each_place else key[0] in dict(self._shrunk)
            if (
                not is_done
                and contract_of(key) in self._record.intended
                and (among is None or key in among)
            ):
                self._shrunk.add(key)
                chosen.append(key)
        return chosen

    def _smallest_first(self) -> list[tuple[Key, Judgement]]:
        with self._lock:
            return sorted(
                self._examples.items(), key=lambda item: (_size(item[1], item[0]), item[0])
            )

    def _attempt(self, scenario: Scenario, clock: Clock | None) -> Judgement:
        trial = self._record.judge(self._record.executor.run(scenario, clock))
        # In the gate, what is reported must not depend on how far shrinking got.
        if self._nightly:
            self._record.enter(trial, doubts=False, without=trial.tentative)
        return trial

    def _once(self, scenario: Scenario, clock: Clock) -> Judgement:
        """Violations of one scenario have many smaller ones in common."""
        mine: Future[Judgement] = Future()
        attempt = self._attempts.setdefault(scenario.key(), mine)
        if attempt is mine:
            try:
                mine.set_result(self._attempt(scenario, clock))
            except BaseException as error:
                mine.set_exception(error)
        return attempt.result()

    def _all(
        self, scenarios: Sequence[Scenario], clock: Clock, *, afresh: bool = False
    ) -> list[Judgement | None]:
        def attempt(scenario: Scenario) -> Judgement | None:
            with contextlib.suppress(OutOfTime):
                return (self._attempt if afresh else self._once)(scenario, clock)
            return None

        with self._pool() as pool:
            return list(pool.map(attempt, scenarios))

    def _hit_rate(self, best: Judgement, key: Key, clock: Clock) -> dict[str, int]:
        repeats = [_example(best, key)] * (_TRIES_FOR_A_HIT_RATE - 1)
        trials = [best, *filter(None, self._all(repeats, clock, afresh=True))]
        return {"hits": sum(key in each.violations for each in trials), "tries": len(trials)}


def _is_costly(scenario: Scenario) -> bool:
    return scenario.meets_a_runner or scenario.alone or scenario.has(OpenBrowser)


def _example(trial: Judgement, key: Key) -> Scenario:
    return Scenario.model_validate(trial.violations[key].scenario)


def _size(trial: Judgement, key: Key) -> tuple[int, str]:
    return trial.violations[key].size, trial.violations[key].input
