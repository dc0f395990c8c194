"""Shrinks each new violation, and confirms it on a cold runner, before it is reported."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import TypeVar

from mirofish_contracts.core.errors import OutOfTime
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps.browser import OpenBrowser
from mirofish_contracts.engine.executor import Clock
from mirofish_contracts.engine.judge import Judgement, Key, contract_of
from mirofish_contracts.engine.recorder import Recorder
from mirofish_contracts.engine.reducer import reduce
from mirofish_contracts.engine.shrinker import Batch, shrink

_TRIES_FOR_A_HIT_RATE = 4
_SHARE_FOR_CONFIRMING = 0.3

T = TypeVar("T")


class FollowUp:
    def __init__(self, recorder: Recorder, *, cheap_only: bool) -> None:
        """With `cheap_only`, it shrinks nothing that needs a runner, a browser or its own stack."""
        self._recorder, self._cheap_only = recorder, cheap_only
        self._nightly = recorder.plan.settings.profile == "nightly"
        # The smallest and the largest example so far of each new violation at each place.
        self._smallest: dict[Key, Judgement] = {}
        self._largest: dict[Key, Judgement] = {}
        self._shrunk: set[Key] = set()
        self._runs: dict[str, Future[Judgement]] = {}
        self._lock = threading.Lock()

    def note(self, judgement: Judgement, keys: Iterable[Key]) -> None:
        """Remembers the judgement as an example of those of its violations that are new."""
        for key in keys:
            if self._recorder.knows(*key):
                continue
            if judgement.violations[key].warm_only is False:
                self._claim_confirmation(key)
            with self._lock:
                for kept, choose in ((self._smallest, min), (self._largest, max)):
                    kept[key] = choose(kept.get(key, judgement), judgement, key=partial(_size, key))

    def shrink(self, batch: Batch | None, tries: int, clock: Clock, *, each_place: bool) -> None:
        """Shrinks the batch's violations, or with no batch all that remain.

        Hypothesis tries one scenario at a time, so those that wait for a runner go to the reducer.
        """
        drawn = list(batch.judgements.values()) if batch else []

        def run_one(scenario: Scenario) -> Judgement:
            return self._submit_once(scenario, clock).result()

        def run_all(scenarios: Sequence[Scenario]) -> list[Judgement | None]:
            return _results([self._submit_once(each, clock) for each in scenarios])

        def improve(key: Key) -> None:
            showing = [each.scenario for each in drawn if key in each.violations]
            if batch and showing and not any(each.meets_a_runner for each in showing):
                best, shrunk = shrink(batch, key, run_one, tries)
            else:
                best, shrunk = reduce(self._smallest[key], key, run_all, tries)
            self.note(best, [key])
            rate = self._hit_rate(best, key, clock) if self._nightly else {}
            self._recorder.amend(best, key, shrunk=shrunk, **rate)

        chosen = []
        for key, example in self._smallest_first():
            is_done = key in self._shrunk if each_place else key[0] in dict(self._shrunk)
            if (
                not (is_done or (self._cheap_only and _is_costly(example.scenario)))
                and contract_of(key) in self._recorder.intended
                and (not batch or any(key in each.violations for each in drawn))
            ):
                self._shrunk.add(key)
                chosen.append(key)
        _for_each(improve, chosen)

    def confirm(self) -> None:
        """Repeats on a cold runner each violation that has shown only on forked ones."""
        by_scenario: dict[str, list[Key]] = {}
        for key, example in self._smallest_first():
            if example.violations[key].warm_only is None and self._claim_confirmation(key):
                # One run can confirm several.
                showing = (
                    name
                    for name, keys in by_scenario.items()
                    if key in self._smallest[keys[0]].violations
                )
                by_scenario.setdefault(next(showing, _scenario(example, key).key()), []).append(key)
        _for_each(self._confirm, list(by_scenario.values()))

    def _claim_confirmation(self, key: Key) -> bool:
        return self._recorder.is_first(f"confirm {key[0]}")

    def _confirm(self, keys: list[Key]) -> None:
        example = self._smallest[keys[0]]
        scenario = _scenario(example, keys[0]) if len(keys) == 1 else example.scenario

        # A cold runner can take many minutes, which a night's other properties need too.
        share = _SHARE_FOR_CONFIRMING if self._nightly else 1
        deadline = time.monotonic() + share * self._recorder.executor.time_left()

        @cache
        def seen_cold(stored: str, _attempt: int) -> set[str]:
            cold = Scenario.model_validate_json(stored).model_copy(update={"cold": True})
            run = self._submit(cold, lambda: deadline - time.monotonic())
            return {name for name, _ in run.result().violations}

        with contextlib.suppress(OutOfTime):
            for key in keys:
                # The smallest may depend on lucky timing, and a race may need a second try.
                smallest, largest = self._smallest[key], self._largest[key]
                if key[0] in seen_cold(scenario.key(), 1):
                    self._recorder.amend(smallest, key, warm_only=False)
                elif key[0] in seen_cold(largest.scenario.key(), 2):
                    tries = 3 if largest is smallest else 2
                    self._recorder.amend(largest, key, warm_only=False, hits=2, tries=tries)
                else:
                    self._recorder.amend(smallest, key, warm_only=True)

    def _smallest_first(self) -> list[tuple[Key, Judgement]]:
        with self._lock:
            return sorted(self._smallest.items(), key=lambda item: (_size(*item), item[0]))

    def _submit(self, scenario: Scenario, clock: Clock | None) -> Future[Judgement]:
        def run(scenario: Scenario) -> Judgement:
            judgement = self._recorder.judge(self._recorder.executor.run(scenario, clock))
            # What a gate reports must not depend on how far shrinking got.
            if self._nightly:
                self._recorder.enter(judgement, doubts=False, without=judgement.tentative)
            return judgement

        return self._recorder.executor.submit(scenario, run)

    def _submit_once(self, scenario: Scenario, clock: Clock) -> Future[Judgement]:
        """Reuses an earlier run, since violations of one scenario try the same smaller ones."""
        with self._lock:
            if scenario.key() not in self._runs:
                self._runs[scenario.key()] = self._submit(scenario, clock)
            return self._runs[scenario.key()]

    def _hit_rate(self, best: Judgement, key: Key, clock: Clock) -> dict[str, int]:
        runs = [self._submit(_scenario(best, key), clock) for _ in range(_TRIES_FOR_A_HIT_RATE - 1)]
        judged = [best, *filter(None, _results(runs))]
        return {"hits": sum(key in each.violations for each in judged), "tries": len(judged)}


def _for_each(action: Callable[[T], None], items: Sequence[T]) -> None:
    """Calls the action on all items at once. The threads only wait for the pool's runs."""
    threads = ThreadPoolExecutor(max(1, len(items)))
    calls = [threads.submit(action, each) for each in items]
    threads.shutdown()
    for each in calls:
        each.result()


def _results(runs: list[Future[Judgement]]) -> list[Judgement | None]:
    """Each run's judgement, or None where the time ran out."""
    return [None if isinstance(each.exception(), OutOfTime) else each.result() for each in runs]


def _is_costly(scenario: Scenario) -> bool:
    return scenario.meets_a_runner or scenario.alone or scenario.has(OpenBrowser)


def _scenario(judgement: Judgement, key: Key) -> Scenario:
    """The scenario that the violation names, which may be a part of the one that ran."""
    return Scenario.model_validate(judgement.violations[key].scenario)


def _size(key: Key, judgement: Judgement) -> tuple[int, str]:
    return judgement.violations[key].size, judgement.violations[key].input
