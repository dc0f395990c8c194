"""Collects one property's evidence, and keeps it on disk for the process that reports."""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path

from mirofish_contracts.core.contract import CONTRACTS, help_for
from mirofish_contracts.core.errors import InputError, SuiteError
from mirofish_contracts.core.history import History
from mirofish_contracts.core.plan import Plan
from mirofish_contracts.core.results import ContractResult, RunReport
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.happy_path import HappyPath
from mirofish_contracts.engine.journal import Amended, Begun, Ended, Entered, Journal, Located
from mirofish_contracts.engine.judge import Judgement, Key, Knows, Origin
from mirofish_contracts.engine.replay_file import Replay, load_replay, replay_files
from mirofish_contracts.engine.tally import Tally

_SECONDS_BETWEEN_SAVES = 1


class Blocked(Exception):
    """None of the property's contracts can be judged on this stack."""


class Recorder:
    def __init__(
        self,
        name: str,
        intended: set[str],
        *,
        plan: Plan,
        executor: Executor,
        happy_path: HappyPath,
        knows: Knows,
        save: Callable[[RunReport], None],
        is_first: Callable[[str], bool],
    ) -> None:
        self.name = name
        self.intended = intended
        self.plan = plan
        self.executor = executor
        self.knows = knows
        self.is_first = is_first
        self.ending = Ended()
        self._tally = Tally(name, intended, plan.contracts, knows)
        self.evidence = self._tally.evidence
        self._result = self._tally.result
        self._journal = Journal(
            plan.settings.report_dir,
            Begun(property=name, intended=sorted(intended)),
        )
        self._happy_path = happy_path
        self._save = save
        self._saved_at = 0.0
        self._located: dict[Key, tuple[int, str]] = {}
        self._began = time.monotonic()
        self._lock = threading.Lock()
        self._examples: dict[Path, Replay] | None = None

    def require_happy_path(self) -> None:
        # A nightly run spends its whole budget, so it cannot leave the happy path for afterwards.
        nightly = self.plan.settings.profile == "nightly"
        obstacle = self._happy_path.obstacle if nightly else self._happy_path.known_obstacle
        obstacles = [obstacle(CONTRACTS[each].behind) for each in sorted(self.intended)]
        if all(obstacles):
            raise Blocked

    def judge(self, history: History, *, origin: Origin = "other") -> Judgement:
        self._happy_path.annotate(history)
        trial = self._tally.judge(history, origin=origin)
        trial.number = self._journal.store(history, origin=origin)
        return trial

    def enter(
        self, trial: Judgement, *, doubts: bool = True, without: Collection[Key] = ()
    ) -> None:
        with self._lock:
            for key in trial.violations.keys() - without:
                # Only the smallest example at each place is reported.
                size = trial.violations[key].size, trial.violations[key].input
                if key not in self._located or size < self._located[key]:
                    self._located[key] = size
                    self._locate(trial, key)
            self._journal.write(
                Entered(number=trial.number, doubts=doubts, without=sorted(without))
            )
            self._tally.enter(trial, doubts=doubts, without=without)
            if trial.violations or time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
                self._saved_at = time.monotonic()
                self._save(self.evidence)

    def amend(self, trial: Judgement, key: Key, **changes: object) -> None:
        with self._lock:
            self._locate(trial, key)
            self._journal.write(Amended(number=trial.number, key=key, changes=changes))
            self._tally.amend(trial, key, changes)

    def _locate(self, trial: Judgement, key: Key) -> None:
        locator, broken = self.executor.locator, trial.findings.pop(key, None)
        if locator and broken and trial.history:
            is_new = not self.knows(*key)
            locations, evidence = locator.explain(
                trial.history, broken, help_for(key[0]), is_new=is_new
            )
            located = Located(number=trial.number, key=key, locations=locations, evidence=evidence)
            self._journal.write(located)
            located.apply(trial)

    def doubt(self, reason: str) -> None:
        self.ending.doubts.append(reason)

    def check_against_happy_path(self) -> None:
        for name in self._tally.at_stake(self.ending.skipped):
            behind = CONTRACTS[name].behind
            self.ending.obstacles[behind] = self._happy_path.obstacle(behind)

    def conclude(self) -> None:
        remarks = self.ending.remarks
        with contextlib.suppress(SuiteError):
            remarks.absorb(RunReport.model_validate(self.executor.provider.oddities()))
        remarks.property_seconds[self.name] = round(time.monotonic() - self._began, 1)
        remarks.stack.notes = sorted(self.executor.notes)
        remarks.reached, remarks.refused = (
            sorted(self._happy_path.reached),
            dict(self._happy_path.refused),
        )
        self._journal.write(self.ending)
        self._tally.conclude(self.ending)
        if self._examples is not None:
            self._update_database(self._examples)
        self._save(self.evidence)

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

    def new_violations(self) -> list[str]:
        violations = [v for each in self.intended for v in self._result(each).violations]
        return sorted(v.id for v in violations if not all(self.knows(v.id, p) for p in v.places))

    def doubts(self) -> list[str]:
        return [doubt for each in sorted(self.intended) for doubt in self._result(each).doubts]

    @property
    def _database(self) -> Path:
        return self.plan.settings.example_database / re.sub(r"\W+", "-", self.name)

    def _update_database(self, before: dict[Path, Replay]) -> None:
        kind = self.plan.settings.stack_kind
        kept = {
            # Each place comes and goes by itself.
            Replay.of(violation.model_copy(update={"elsewhere": {}}), kind).save_in(self._database)
            for each in self.intended
            for violation in self._result(each).violations
            if violation.scenario is not None and not self.knows(violation.id, violation.place)
        }
        for path, replay in before.items():
            result = self.evidence.contracts.get(replay.contract, ContractResult())
            seen = any(
                v.id == replay.violation and replay.place in v.places for v in result.violations
            )
            gone = len(replay.plays()) == 1 and result.clears(replay.place) and not seen
            if gone and replay.is_about(kind) and path not in kept:
                path.unlink(missing_ok=True)
