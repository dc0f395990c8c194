"""Plays the scenarios that `--changed` has chosen, in place of pytest's collection and loop."""

import contextlib
import math
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import get_args

import psutil
import pytest

from mirofish_contracts.core.contract import Phase, is_race
from mirofish_contracts.core.errors import OutOfTime, SuiteError
from mirofish_contracts.core.plan import Plan, Property
from mirofish_contracts.core.results import Selection
from mirofish_contracts.core.steps import AwaitEnd, Interview, Report, Step
from mirofish_contracts.engine.drawing import scenarios_of
from mirofish_contracts.engine.judge import Judgement, contract_of
from mirofish_contracts.pytest_plugin.observer import PropertyObserver
from mirofish_contracts.pytest_plugin.property_run import PropertyRun
from mirofish_contracts.pytest_plugin.property_runs import PropertyRuns
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder
from mirofish_contracts.tools.impact.coverage_map import CoverageMap, hash_of
from mirofish_contracts.tools.impact.fixes import retested, witnesses
from mirofish_contracts.tools.impact.impact import Impact
from mirofish_contracts.tools.impact.ranking import Choice, Ranking, fixed_cost, ranked, require
from mirofish_contracts.tools.impact.search import Search

_LEFT_OUT = "scenarios that --changed left out"
_SECONDS_BETWEEN_STARTS, _BUSY_PERCENT = 0.25, 85
# Further ones would only queue for the graph store, ahead of the likelier ones' later steps.
_MOST_A_CORE = 6
_SECONDS_AFTER_A_FAILURE = 45
_COST_OF_A_NEW_ONE = 6
_HAPPY_PATH: dict[Phase, tuple[type[Step], ...]] = {
    "run": (AwaitEnd, Interview),
    "report": (Report,),
}


class ChangedRun:
    def __init__(self, plan: Plan, shared: SharedFolder, base: CoverageMap, impact: Impact) -> None:
        self._plan, self._shared, self._base, self._impact = plan, shared, base, impact
        self.runs = PropertyRuns(plan, shared)
        self._ranking = Ranking(base, impact, self.runs.learned)
        wanted = {
            name for name, own in base.scenarios.intended.items() if {*own} & {*plan.contracts}
        }
        self._every = [each for each in self._ranking.every if each.property in wanted]
        self._require_what_failed()
        self._affected = self._ranking.affected(self._every)
        self._chosen = ranked(self._affected, self._ranking.allowed)
        self._failed_at = math.inf
        self._started: dict[str, PropertyRun] = {}
        self._played: dict[Choice, Future[Judgement]] = {}
        self.selection = Selection(
            edits=[str(each) for each in impact.edits],
            scenarios=len(self._every),
            affected=len(self._affected),
        )
        self.has_work = bool(self._chosen or impact.edits)

    def _require_what_failed(self) -> None:
        """What failed the base run still fails, unless it is shown to be fixed."""
        if not (baseline := self._plan.settings.baseline):
            return
        has_losses = self._base.failed_with == hash_of([baseline])

        def failures(choice: Choice) -> set[str]:
            keys = (key for key in choice.showed if contract_of(key) in self._plan.contracts)
            found = {key[0] for key in keys if not (self.runs.knows(*key) or is_race(*key))}
            return found | ({choice.scenario.title} - {""} if has_losses else set())

        require(self._every, failures)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool:
        try:
            if self.has_work:
                self._play_all()
        except KeyboardInterrupt:
            self.runs.close()
            raise
        finally:
            self._conclude()
        return True

    def _play_all(self) -> None:
        executor, _ = self.runs.stack_side()
        scenarios = [each.scenario for each in self._chosen]
        if any(each.meets_a_runner for each in scenarios):
            executor.warm_up()
        self._shared.expect_scenarios(len(scenarios))
        # Even with no scenario, the stack must start. The error is met again, and recorded, later.
        self._run_of(next(iter(self._chosen or self._every)).property)
        with contextlib.suppress(SuiteError), ThreadPoolExecutor(len(_HAPPY_PATH)) as threads:
            with self._timed("starting the stack"):
                executor.shared_stack()
            with self._timed("the happy path"):
                self._try_happy_path("prepare")
            # Otherwise the first scenario that needs these answers would wait for them.
            for phase, steps in _HAPPY_PATH.items():
                if any(each.has(step) for each in scenarios for step in steps):
                    threads.submit(self._try_happy_path, phase)
            with self._timed("the chosen scenarios"):
                self._play(self._chosen)
            with self._timed("new sizes, and fixes"):
                self._play(() if self._has_failed() else self._sized_anew())
                judged = self._judgements()
                self._play(witnesses(self._every, self._affected, judged, self.runs.knows))
            with self._timed("unreached lines"):
                self._search()

    @contextlib.contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.selection.seconds[phase] = round(time.monotonic() - began, 1)

    def _has_failed(self) -> bool:
        """Whether the happy path is broken, or a violation has shown that the baseline lacks."""
        if self._failed_at == math.inf and self._plan.settings.baseline:
            judged, obstacles = self._judgements().values(), self.runs.stack_side()[1].obstacles
            keys = (key for each in judged for key in each.violations.keys() - each.tentative)
            is_blocked = any(map(obstacles.get, get_args(Phase)))
            if is_blocked or not all(self.runs.knows(*key) for key in keys):
                self._failed_at = time.monotonic()
        return self._failed_at < math.inf

    def _time_left(self) -> float:
        """The verdict is known once the run has failed, and a broken stack can be very slow."""
        return self._failed_at + _SECONDS_AFTER_A_FAILURE - time.monotonic()

    def _try_happy_path(self, phase: Phase) -> None:
        happy_path = self.runs.stack_side()[1]
        happy_path.obstacle(phase)
        refused = [each for each in get_args(Phase) if each in happy_path.refused]
        for first in refused[:1]:
            PropertyObserver("", self._shared).found(first, happy_path.refused[first])

    def _run_of(self, name: str) -> PropertyRun:
        if name not in self._started:
            intended = {*self._base.scenarios.intended[name]} & {*self._plan.contracts}
            current = Property(name, sorted(intended), 0)
            self._started[name] = self.runs.start(current, 0, 0)
        return self._started[name]

    def _play(self, choices: Iterable[Choice]) -> None:
        """Starts them in order, as fast as the CPU allows, so that the likeliest end first."""
        waiting, fewest = deque(choices), os.cpu_count() or 2
        while (running := [e for e in self._played.values() if not e.done()]) or waiting:
            self._has_failed()
            if min(self._time_left(), self._shared.time_left()) <= 0:
                waiting.clear()
            if running[fewest:] or not waiting:
                wait(running, _SECONDS_BETWEEN_STARTS)
            is_idle = psutil.cpu_percent() < _BUSY_PERCENT and len(running) < _MOST_A_CORE * fewest
            if waiting and (is_idle or not running[fewest:]):
                choice = waiting.popleft()
                explorer = self._run_of(choice.property).explorer
                self._played[choice] = explorer.play(
                    choice.scenario, choice.origin, self._time_left
                )

    def _sized_anew(self) -> list[Choice]:
        """Returns the scenarios that the gate would now give other sizes, for a changed limit."""
        known, new = {each.scenario.key() for each in self._every}, []
        names = {each.property for each in self._affected} & {*self._base.scenarios.reading_limits}
        for name in sorted(names) if self._impact.limits else ():
            for scenario, origin in scenarios_of(self._run_of(name).recorder):
                if scenario.key() not in known:
                    cost = _COST_OF_A_NEW_ONE + fixed_cost(scenario)
                    new.append(Choice(name, origin, scenario, cost, features={name: 1}))
        return ranked(new, self._ranking.allowed / 2)

    def _judgements(self) -> dict[Choice, Judgement]:
        ended = {k: run for k, run in self._played.items() if run.done() and not run.exception()}
        return {choice: run.result() for choice, run in ended.items()}

    def _search(self) -> None:
        happy_path = self.runs.stack_side()[1]
        plays = [each.recorder.plays for each in self._started.values()]
        ran = {line for each in plays for line in each.blocks}
        ran |= {line for each in happy_path.histories for lines in each.ran for line in lines}
        search = Search(self.runs.change, self._impact.changed.keys() - ran, happy_path)
        # Without the earlier code, an old fault could not be told from a new one.
        if search.unreached and self.runs.change.edits and not self._has_failed():
            search.run(self._ranking.nearest(self._every), lambda name: self._run_of(name).recorder)
        self.selection.drawn = search.played
        for file, first in sorted(search.unreached):
            lines = range(first, self._impact.changed[file, first] + 1)
            own = [n for n in lines if self.runs.change.has_changed((file, n))] or [first]
            self.selection.unreached.setdefault(file, []).extend(own)

    def _conclude(self) -> None:
        wait(self._played.values())
        judgements = self._judgements()
        is_cut = self._time_left() <= 0
        cut_off = {
            k for k, v in self._played.items() if is_cut and isinstance(v.exception(), OutOfTime)
        }
        for name, run in self._started.items():
            own = (e.play for e in self._played if e.property == name and e not in cut_off)
            run.recorder.answer_only_for({c for play in own if play for c, _ in play.checked})
            with run.recorded():
                self.runs.stack_side()[0].shared_stack()
                for choice, each in self._played.items():
                    if choice.property == name and choice not in cut_off:
                        each.result()
        self.selection.played = sum(bool(each.play) for each in judgements)
        self.selection.drawn += len(judgements) - self.selection.played
        self.selection.retested = retested(self._every, judgements)
        left = (each.play for each in self._every if each.play and each not in judgements)
        partly = {contract for play in left for contract, _ in play.checked}
        checked = {contract for e in judgements if e.play for contract, _ in e.play.checked}
        partial = sorted({*self._plan.contracts} - (checked - partly))
        started = [Property(k, sorted(v.recorder.intended), 0) for k, v in self._started.items()]
        self._shared.post_properties([*started, Property(_LEFT_OUT, partial, 0, selected=False)])
