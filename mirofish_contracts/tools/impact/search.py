"""Draws more scenarios towards the changed lines that no scenario of the gate reaches."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from mirofish_contracts.core.contract import CONTRACTS, is_race
from mirofish_contracts.core.errors import OutOfTime, SuiteError
from mirofish_contracts.core.history import History
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.engine.drawing import scenarios_of
from mirofish_contracts.engine.happy_path import HappyPath
from mirofish_contracts.engine.judge import Key, judge
from mirofish_contracts.engine.recorder import Recorder
from mirofish_contracts.stack.tracing import Line
from mirofish_contracts.tools.impact.change import Change
from mirofish_contracts.tools.impact.ranking import Choice, fixed_cost

_SECONDS, _SECONDS_TO_VERIFY = 20, 90
_MOST_PROPERTIES, _PARENTS, _AT_ONCE, _MOST_SCENARIOS = 6, 4, 6, 24
# A dearer scenario would hardly end in time.
_MOST_COST = 7


class Search:
    def __init__(self, change: Change, unreached: set[Line], happy_path: HappyPath) -> None:
        self._change, self._happy_path = change, happy_path
        self.unreached = {*unreached}
        self.played = 0

    def run(self, nearest: Sequence[Choice], recorder_of: Callable[[str], Recorder]) -> None:
        """`nearest` has the gate's scenarios that come closest to the lines."""
        deadline, targets = time.monotonic() + _SECONDS, {*self.unreached}
        candidates = itertools.islice(_candidates(nearest, recorder_of), _MOST_SCENARIOS)

        def left() -> float:
            return deadline - time.monotonic()

        while (
            self.unreached and left() > 0 and (batch := [*itertools.islice(candidates, _AT_ONCE)])
        ):
            runs = [
                (own, own.executor.submit(each, partial(own.executor.run, time_left=left)))
                for own, each in batch
            ]
            for recorder, run in runs:
                with contextlib.suppress(OutOfTime):
                    history = run.result()
                    self.played += 1
                    if reached := targets & set[Line]().union(*history.ran):
                        self.unreached -= reached
                        self._judge(recorder, history)

    def _judge(self, recorder: Recorder, history: History) -> None:
        """Counts what the change is to blame for. A new scenario may also show old faults."""
        judgement = recorder.judge(history)
        new = {key for key in judgement.violations if not (recorder.knows(*key) or is_race(*key))}
        proven: set[Key] = set()
        with contextlib.suppress(SuiteError):
            if new := new and new - self._shown_before(recorder, history.scenario):
                proven = (
                    new & recorder.judge(recorder.executor.run(history.scenario)).violations.keys()
                )
        recorder.enter(judgement, doubts=False, without=judgement.violations.keys() - proven)

    def _shown_before(self, recorder: Recorder, scenario: Scenario) -> set[Key]:
        executor, deadline = recorder.executor, time.monotonic() + _SECONDS_TO_VERIFY
        with (
            self._change.undone(executor.settings) as settings,
            contextlib.closing(
                executor.beside(settings, lambda: deadline - time.monotonic())
            ) as old,
        ):
            history = old.run(scenario)
        if history.harness_error:
            raise SuiteError(history.harness_error)
        self._happy_path.annotate(history)
        contracts = [CONTRACTS[each] for each in recorder.plan.contracts]
        return {*judge(history, contracts, set(), recorder.knows).violations}


def _candidates(
    nearest: Sequence[Choice], recorder_of: Callable[[str], Recorder]
) -> Iterator[tuple[Recorder, Scenario]]:
    """Yields new scenarios of the nearest ones' properties, in turn."""
    by_property: dict[str, list[Scenario]] = {}
    for each in nearest:
        if (
            each.origin in ("generated", "steady", "planned")
            and fixed_cost(each.scenario) < _MOST_COST
        ):
            by_property.setdefault(each.property, []).append(each.scenario)
    seen = {each.scenario.key() for each in nearest}

    def drawn(name: str) -> Iterator[tuple[Recorder, Scenario]]:
        recorder = recorder_of(name)
        for scenario, _ in scenarios_of(recorder, by_property[name][:_PARENTS]):
            if scenario.key() not in seen and fixed_cost(scenario) < _MOST_COST:
                seen.add(scenario.key())
                yield recorder, scenario

    for group in itertools.zip_longest(*map(drawn, [*by_property][:_MOST_PROPERTIES])):
        yield from filter(None, group)
