"""Finds causes by playing a scenario again: without one edit, or following a canary."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from mirofish_contracts.behaviour.learning import claims_of
from mirofish_contracts.core.contract import CONTRACTS, is_race
from mirofish_contracts.core.errors import SuiteError
from mirofish_contracts.core.history import History
from mirofish_contracts.core.results import Key, Location, RunReport, Violation
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps.browser import OpenBrowser
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.happy_path import HappyPath
from mirofish_contracts.engine.judge import LEARNING, contract_of, judge
from mirofish_contracts.engine.plays import Plays
from mirofish_contracts.reporting import summary
from mirofish_contracts.reporting.loss_text import is_described_in, is_of_scenario
from mirofish_contracts.reporting.losses import Learned, losses_in
from mirofish_contracts.tools.impact.change import Change
from mirofish_contracts.tools.impact.edits import Edit
from mirofish_contracts.tools.locate.locator import Locator

_SECONDS = 120
_MOST_SCENARIOS, _MOST_EDITS, _STACKS_AT_ONCE = 3, 8, 2
_MOST_WITH_A_CULPRIT = 15
# A run with no baseline and more violations than this has mostly old ones.
_MOST_WITHOUT_A_BASELINE = 5

Symptom = Key | str
"""A violation, or a sentence about a loss."""


@dataclass
class _Case:
    scenario: Scenario
    suspects: dict[Symptom, list[Location]] = field(default_factory=dict)


class Experiments:
    def __init__(self, report: RunReport, plays: Plays, change: Change, learned: Learned) -> None:
        """`report` has been compared with its baseline, if there is one."""
        self._change, self._learned = change, learned
        self.found: dict[Symptom, Location] = {}
        self._cases: dict[str, _Case] = {}
        self._lost: dict[str, list[Violation]] = {}
        new = summary.violations(report, new=True)
        for each in (e for e in new if e.scenario is not None and not is_race(e.id, e.place)):
            scenario = Scenario.model_validate(each.scenario)
            is_open = each.suspects[1:] if report.gate else len(new) <= _MOST_WITHOUT_A_BASELINE
            if each.suspects and is_open and each.hits == each.tries:
                self._add((each.id, each.place), scenario, each.suspects)
            elif each.canary and not (report.gate and each.suspects):
                self._lost.setdefault(scenario.key(), []).append(each)
        for sentence in report.gate.regressions if report.gate and change.edits else ():
            self._add_loss(sentence, plays)

    def __bool__(self) -> bool:
        return bool(self._cases or self._lost)

    def _add(self, symptom: Symptom, scenario: Scenario, suspects: list[Location]) -> None:
        self._cases.setdefault(scenario.key(), _Case(scenario)).suspects[symptom] = suspects

    def _add_loss(self, sentence: str, plays: Plays) -> None:
        titled = ((each.load(), each) for each in plays.plays if each.origin in LEARNING)
        own = (each for each in titled if is_of_scenario(sentence, each[0].title))
        scenario, play = next(own, (None, None))
        ran = plays.ran_in(play) if play else {*plays.blocks, *plays.elsewhere}
        edits = self._change.suspects(
            ran, in_a_browser=bool(scenario and scenario.has(OpenBrowser))
        )
        suspects = [self._change.location(e, ran, "it is the only change that ran") for e in edits]
        if len(suspects) == 1:
            self.found[sentence] = suspects[0]
        elif suspects and scenario:
            self._add(sentence, scenario, suspects)

    def run(self, executor: Executor, happy_path: HappyPath, locator: Locator) -> None:
        """Adds to `found`. An experiment that fails or runs out of time finds nothing."""
        deadline = time.monotonic() + _SECONDS

        def left() -> float:
            return deadline - time.monotonic()

        def without(edit: Edit) -> None:
            first, rest = ([e for e in own if self._open(e, edit)] for own in (cases, others))
            if not first or left() <= 0:
                return
            with (
                contextlib.suppress(SuiteError),
                self._change.undone(executor.settings, edit) as settings,
                contextlib.closing(executor.beside(settings, left)) as copy,
            ):
                # An edit that causes one symptom has likely caused more.
                if self._blame(edit, first, copy, happy_path):
                    self._blame(edit, rest, copy, happy_path)

        def follow(stored: str) -> None:
            own, scenario = self._lost[stored], Scenario.model_validate_json(stored)
            with contextlib.suppress(SuiteError):
                with executor.session(scenario, left, follow={e.canary for e in own}) as session:
                    history = session.history
                for each in own:
                    step = min(each.step or 0, len(history.acts) - 1)
                    if location := locator.last_holder(history, each.canary, step):
                        self.found[each.id, each.place] = location

        ranked = sorted(self._cases.values(), key=lambda each: -len(each.suspects))
        cases, others = ranked[:_MOST_SCENARIOS], ranked[_MOST_SCENARIOS:_MOST_WITH_A_CULPRIT]
        edits = sorted(self._change.edits, key=lambda e: -sum(len(self._open(c, e)) for c in cases))
        with ThreadPoolExecutor(_STACKS_AT_ONCE) as threads:
            list(threads.map(without, edits[:_MOST_EDITS]))
            list(threads.map(follow, [*self._lost][:_MOST_SCENARIOS]))

    def _blame(self, edit: Edit, cases: list[_Case], copy: Executor, happy_path: HappyPath) -> bool:
        """Plays the cases on a copy without the edit. Returns whether any symptom is gone."""
        runs, is_guilty = [copy.submit(each.scenario, copy.run) for each in cases], False
        for case, run in zip(cases, runs, strict=True):
            happy_path.annotate(history := run.result())
            for symptom, location in self._open(case, edit).items():
                if self._is_gone(symptom, history):
                    why, is_guilty = "it was changed, and undoing that ends this", True
                    self.found[symptom] = location.model_copy(update={"why": why})
        return is_guilty

    def _open(self, case: _Case, edit: Edit) -> dict[Symptom, Location]:
        """Returns the symptoms with no cause yet that the edit is a suspect for, with its line."""
        return {
            symptom: each
            for symptom, suspects in case.suspects.items()
            for each in suspects
            if symptom not in self.found and self._change.is_in(edit, each)
        }

    def _is_gone(self, symptom: Symptom, history: History) -> bool:
        """Whether the scenario got as far as the symptom, and did not show it."""
        if isinstance(symptom, str):
            title = history.scenario.title
            losses = losses_in(title, self._learned.get(title, {}), [claims_of(history)])
            is_whole = not history.harness_error and all(
                e.outcome == "done" for e in history.acts if e.step.is_needed_later
            )
            return is_whole and not any(is_described_in(each, symptom) for each in losses)
        contract = contract_of(symptom)
        judgement = judge(history, [CONTRACTS[contract]], {contract}, lambda *_: False)
        result = judgement.evidence.contracts.get(contract)
        is_tested = result and not result.doubts and not result.obstacles
        return bool(is_tested) and symptom not in judgement.violations
