"""Collects one property's evidence, and keeps it on disk for the process that reports."""

import contextlib
import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Protocol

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
from mirofish_contracts.engine.plays import Plays
from mirofish_contracts.engine.replay_file import Replay, load_replay
from mirofish_contracts.engine.route_use import RouteUse
from mirofish_contracts.engine.tally import Tally
from mirofish_contracts.reporting.loss_text import describe_losses
from mirofish_contracts.reporting.losses import NOT_REACHED, Learned, losses_in, needs_another_play

_SECONDS_BETWEEN_SAVES = 1


class Observer(Protocol):
    """Hears of a property's scenarios while it runs."""

    def queued(self) -> None: ...

    def finished(self) -> None: ...

    def judged(self, history: History) -> None: ...

    def found(self, name: str, message: str) -> None:
        """Something has shown that fails the run."""

    def ended(self, plays: Plays) -> None: ...


class Blocked(Exception):
    """None of the property's contracts can be judged on this stack."""


class Recorder:
    """`intended` has the contracts that the property is meant to test.

    `is_first(task)` is true for only one caller in the whole run, over all workers.
    """

    def __init__(
        self,
        name: str,
        intended: set[str],
        *,
        plan: Plan,
        executor: Executor,
        happy_path: HappyPath,
        knows: Knows,
        learned: Learned,
        save: Callable[[RunReport], None],
        is_first: Callable[[str], bool],
        observer: Observer,
    ) -> None:
        self.name = name
        self.intended = intended
        self.plan = plan
        self.executor = executor
        self.knows = knows
        self._learned = learned
        self._route_use = RouteUse()
        self.is_first = is_first
        self.observer = observer
        self.plays = Plays(intended={name: sorted(intended)})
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
        self._began = time.monotonic()
        self._lock = threading.Lock()
        self._examples: dict[Path, Replay] | None = None

    def answer_only_for(self, contracts: Collection[str]) -> None:
        """Lets the others go unchecked without a doubt, as only some scenarios are played."""
        self.ending.unanswered = sorted(self.intended - {*contracts})

    def require_happy_path(self) -> None:
        """Raises `Blocked` if the happy path fails before every one of the contracts applies."""
        # A nightly run spends its whole budget, so it cannot try the happy path afterwards.
        nightly = self.plan.settings.profile == "nightly"
        obstacle = self._happy_path.obstacle if nightly else self._happy_path.known_obstacle
        obstacles = [obstacle(CONTRACTS[each].behind) for each in sorted(self.intended)]
        if all(obstacles):
            raise Blocked

    def judge(self, history: History, *, origin: Origin = "other") -> Judgement:
        """Stores and judges a history. It counts only once it is entered."""
        self._happy_path.annotate(history)
        judgement = self._tally.judge(history, origin=origin)
        judgement.number = self._journal.store(history, origin=origin)
        self._route_use.note(history)
        self.observer.judged(history)
        return judgement

    def note_play(self, history: History, judgement: Judgement, origin: Origin) -> None:
        with self._lock:
            self.plays.add(self.name, origin, history, judgement)

    def wants_another_play(self, title: str) -> bool:
        """Whether a titled scenario must be played again, to confirm a loss."""
        plays = self.evidence.plays.get(title, [])
        return needs_another_play(title, self._learned.get(title, {}), plays)

    def announce_losses(self, title: str) -> None:
        losses = losses_in(title, self._learned.get(title, {}), self.evidence.plays.get(title, []))
        for each in describe_losses(each for each in losses if each.now != NOT_REACHED)[:1]:
            self.observer.found(*each.split(": ", 1))

    def enter(
        self, judgement: Judgement, *, doubts: bool = True, without: Collection[Key] = ()
    ) -> None:
        with self._lock:
            for key in judgement.violations.keys() - without:
                # Of all properties' examples at a place, only the smallest is reported.
                size = judgement.violations[key].size, judgement.violations[key].input
                if key not in (located := self.executor.located) or size <= located[key]:
                    located[key] = size
                    self._locate(judgement, key)
            self._journal.write(
                Entered(number=judgement.number, doubts=doubts, without=sorted(without))
            )
            self._tally.enter(judgement, doubts=doubts, without=without)
            for key, violation in judgement.violations.items():
                if key not in without and not self.knows(*key):
                    self.observer.found(violation.id, violation.message)
            if judgement.violations or time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
                self._saved_at = time.monotonic()
                self._save(self.evidence)

    def amend(self, judgement: Judgement, key: Key, **changes: object) -> None:
        with self._lock:
            self._locate(judgement, key)
            self._journal.write(Amended(number=judgement.number, key=key, changes=changes))
            self._tally.amend(judgement, key, changes)

    def _locate(self, judgement: Judgement, key: Key) -> None:
        locator, broken = self.executor.locator, judgement.findings.pop(key, None)
        if locator and broken and judgement.history:
            found = locator.explain(judgement.history, broken, help_for(key[0]))
            located = Located(
                number=judgement.number,
                key=key,
                locations=found.locations,
                suspects=found.suspects,
                step=found.step,
                evidence=found.evidence,
            )
            self._journal.write(located)
            located.apply(judgement)

    def doubt(self, reason: str) -> None:
        self.ending.doubts.append(reason)

    def check_against_happy_path(self) -> None:
        for name in self._tally.needing_happy_path(self.ending):
            behind = CONTRACTS[name].behind
            self.ending.obstacles[behind] = self._happy_path.obstacle(behind)

    def conclude(self) -> None:
        """Ends the journal, and saves the final evidence."""
        remarks = self.ending.remarks
        with contextlib.suppress(SuiteError):
            remarks.absorb(RunReport.model_validate(self.executor.provider.anomalies()))
        remarks.property_seconds[self.name] = round(time.monotonic() - self._began, 1)
        remarks.stack.notes = sorted(self.executor.notes)
        remarks.routes = self._route_use.routes(self.executor.served, self.plan.settings)
        remarks.lists_routes = bool(self.executor.served.routes)
        remarks.reached, remarks.refused = (
            sorted(self._happy_path.reached),
            dict(self._happy_path.refused),
        )
        self._journal.write(self.ending)
        ran = (lines for each in self._happy_path.histories for lines in each.ran)
        self.plays.elsewhere = sorted({line for lines in ran for line in lines})
        self.observer.ended(self.plays)
        self._tally.conclude(self.ending)
        if self._examples is not None:
            self._update_database(self._examples)
        self._save(self.evidence)

    def saved_examples(self) -> list[Scenario]:
        """What earlier nightly runs found. Each goes to the first property that asks for it."""
        if self.plan.settings.profile != "nightly" or self._examples is not None:
            return []
        self._examples = {}
        for path in sorted(self.plan.settings.example_database.rglob("*.json")):
            # The database is a cache, so an entry that cannot be read is skipped.
            with contextlib.suppress(InputError):
                replay = load_replay(path)
                if replay.contract in self.intended and self.is_first(f"replay {path}"):
                    self._examples[path] = replay
        scenarios = [each.scenario for each in self._examples.values()]
        return [s for s in scenarios if not (s.needs_processes and self.plan.settings.stack_url)]

    def new_violations(self) -> list[str]:
        violations = [v for each in self.intended for v in self._result(each).violations]
        return sorted(v.id for v in violations if not all(self.knows(v.id, p) for p in v.places))

    def doubts(self) -> list[str]:
        return [doubt for each in sorted(self.intended) for doubt in self._result(each).doubts]

    def _update_database(self, before: dict[Path, Replay]) -> None:
        """Saves the new violations' examples, and deletes those that now pass."""
        kind, database = self.plan.settings.stack_kind, self.plan.settings.example_database
        kept = {
            # One file for each place, since places are fixed one by one.
            Replay.of(violation.model_copy(update={"elsewhere": {}}), kind).save_in(database)
            for each in self.intended
            for violation in self._result(each).violations
            if violation.scenario is not None and not self.knows(violation.id, violation.place)
        }
        for path in kept:
            self.is_first(f"replay {path}")  # So that no later property of this run repeats it.
        for path, replay in before.items():
            result = self.evidence.contracts.get(replay.contract, ContractResult())
            seen = any(
                v.id == replay.violation and replay.place in v.places for v in result.violations
            )
            gone = len(replay.plays()) == 1 and result.clears(replay.place) and not seen
            moved = any(each.name == path.name for each in kept)
            if (gone or moved) and replay.is_about(kind) and path not in kept:
                path.unlink(missing_ok=True)
