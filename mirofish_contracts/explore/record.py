"""Collects one property's evidence, and keeps it on disk for the process that reports."""

import contextlib
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path

from mirofish_contracts.explore.control import Control
from mirofish_contracts.explore.lab import Lab
from mirofish_contracts.explore.replays import Replay, load_replay, replay_files
from mirofish_contracts.explore.trial import Knows, Trial, judge
from mirofish_contracts.model.errors import InputError
from mirofish_contracts.model.history import History
from mirofish_contracts.model.judging import CONTRACTS
from mirofish_contracts.model.plan import Plan
from mirofish_contracts.model.results import ContractResult, RunReport, Violation
from mirofish_contracts.model.scenario import Scenario

_SECONDS_BETWEEN_SAVES = 1


class Blocked(Exception):
    """None of the property's contracts can be judged on this stack."""


class PropertyRecord:
    def __init__(
        self,
        name: str,
        intended: set[str],
        *,
        plan: Plan,
        lab: Lab,
        control: Control,
        knows: Knows,
        save: Callable[[RunReport], None],
    ) -> None:
        self.name = name
        self.intended = intended
        self.plan = plan
        self.lab = lab
        self.knows = knows
        self.skipped = ""
        self.evidence = RunReport()
        self._control = control
        self._save = save
        self._saved_at = 0.0
        self._began = time.monotonic()
        self._lock = threading.Lock()
        self._examples: dict[Path, Replay] | None = None

    def require_happy_path(self) -> None:
        # A nightly run spends its whole budget, so it cannot leave the happy path for afterwards.
        nightly = self.plan.settings.profile == "nightly"
        obstacle = self._control.obstacle if nightly else self._control.known_obstacle
        obstacles = [obstacle(CONTRACTS[each].behind) for each in sorted(self.intended)]
        if all(obstacles):
            raise Blocked

    def judge(self, history: History) -> Trial:
        self._control.witness(history)
        contracts = [CONTRACTS[each] for each in self.plan.contracts]
        return judge(history, contracts, self.intended, self.knows)

    def enter(self, trial: Trial, *, doubts: bool = True) -> None:
        for result in () if doubts else trial.evidence.contracts.values():
            result.doubts.clear()
        with self._lock:
            self.evidence.absorb(trial.evidence)
            if trial.violations or time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
                self._saved_at = time.monotonic()
                self._save(self.evidence)

    def improve(self, violation: Violation) -> None:
        with self._lock:
            self.evidence.contracts[violation.id.partition("/")[0]].add(violation)

    def doubt(self, reason: str) -> None:
        for each in self.intended:
            self._result(each).doubts.append(reason)

    def saved_examples(self) -> list[Scenario]:
        """What earlier nightly runs found. Given out once, and never in the gate."""
        if self.plan.settings.profile != "nightly" or self._examples is not None:
            return []
        self._examples = {}
        for path in replay_files(self._database):
            # The database is a cache: an entry that cannot be read is passed over.
            with contextlib.suppress(InputError):
                self._examples[path] = load_replay(path)
        usable = [each for each in self._examples.values() if each.contract in self.intended]
        owned = not self.plan.settings.stack_url
        return [each.scenario for each in usable if owned or not each.scenario.needs_processes]

    def check_against_happy_path(self) -> None:
        """Findings behind a stage that fails even on the happy path say nothing of the contract."""
        for each in self.intended | set(self.evidence.contracts):
            result = self._result(each)
            idle = self.skipped and not result.examples
            at_stake = (each in self.intended and not idle) or result.violations
            if at_stake and (obstacle := self._control.obstacle(CONTRACTS[each].behind)):
                self.evidence.contracts[each] = ContractResult(doubts=[obstacle])

    def conclude(self) -> None:
        for each in self.intended:
            result = self._result(each)
            if self.skipped and not result.checked and not result.doubts:
                result.skips, result.properties_left = [self.skipped], [self.name]
            else:
                result.properties_run = [self.name]
            result.settle()
        if self._examples is not None:
            self._update_database(self._examples)
        evidence = self.evidence
        evidence.property_seconds[self.name] = round(time.monotonic() - self._began, 1)
        evidence.stack.notes = sorted(self.lab.notes)
        self._save(evidence)

    def new_violations(self) -> list[str]:
        violations = [v for each in self.intended for v in self._result(each).violations]
        return sorted(v.id for v in violations if not all(self.knows(v.id, p) for p in v.places))

    def doubts(self) -> list[str]:
        return [doubt for each in sorted(self.intended) for doubt in self._result(each).doubts]

    def _result(self, contract_id: str) -> ContractResult:
        return self.evidence.contracts.setdefault(contract_id, ContractResult())

    @property
    def _database(self) -> Path:
        return self.plan.settings.example_database / re.sub(r"\W+", "-", self.name)

    def _update_database(self, before: dict[Path, Replay]) -> None:
        kept = {
            Replay.of(violation).save_in(self._database)
            for each in self.intended
            for violation in self._result(each).violations
            if violation.scenario is not None and not self.knows(violation.id, violation.place)
        }
        for path, replay in before.items():
            result = self.evidence.contracts.get(replay.contract, ContractResult())
            seen = any(
                v.id == replay.violation and replay.place in v.places for v in result.violations
            )
            gone = replay.runs_needed == 1 and result.clears(replay.place) and not seen
            if gone and path not in kept:
                path.unlink(missing_ok=True)
