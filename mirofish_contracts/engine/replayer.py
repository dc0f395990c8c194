"""Plays a replay file's scenarios again, and tells whether the violation is still there."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from mirofish_contracts.core.contract import CONTRACTS
from mirofish_contracts.core.history import History
from mirofish_contracts.core.results import ContractResult, Violation
from mirofish_contracts.core.steps import Step
from mirofish_contracts.core.text import count
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.happy_path import HappyPath
from mirofish_contracts.engine.judge import judge
from mirofish_contracts.engine.replay_file import Case, Replay

Status = Literal["fixed", "still failing", "could not tell"]
_NEEDS_PROCESSES = "it must control the stack's processes: give --stack a checkout, not a URL"


class Answer(NamedTuple):
    status: Status
    detail: str
    place: str = ""


class Replayer:
    def __init__(self, executor: Executor, on_step: Callable[[str, Step], None] | None) -> None:
        """`on_step` is called with the violation's id and each step as it begins."""
        self._executor, self._happy_path, self._on_step = executor, HappyPath(executor), on_step
        self._histories: dict[tuple[str, int], History] = {}
        self._locks: dict[tuple[str, int], threading.Lock] = {}

    def answer(self, replay: Replay, case: Case) -> Answer:
        return Answer(*self._verdict(replay, case), case.place)

    def _verdict(self, replay: Replay, case: Case) -> tuple[Status, str]:
        if case.scenario.needs_processes and self._executor.settings.stack_url:
            return "could not tell", _NEEDS_PROCESSES
        contract, runs = CONTRACTS[replay.contract], replay.runs_needed(case)
        listed = {each.place for each in replay.cases}
        result, others = ContractResult(), list[Violation]()
        for number in range(runs):
            if obstacle := self._happy_path.known_obstacle(contract.behind):
                return "could not tell", obstacle
            history = self._play(replay, case, number)
            judgement = judge(history, [contract], {contract.id}, lambda *_: False)
            if obstacle := self._happy_path.quick_obstacle(contract.behind):
                return "could not tell", obstacle
            if violation := judgement.violations.get((replay.violation, case.place)):
                return "still failing", violation.message
            # A violation that has only changed its cause or its place is not fixed.
            others += [
                violation
                for (name, place), violation in judgement.violations.items()
                if place == case.place or (name == replay.violation and place not in listed)
            ]
            result.absorb(judgement.evidence.contracts.get(contract.id, ContractResult()))
        if others:
            where = f" at {others[0].place}" if others[0].place not in ("", case.place) else ""
            return "still failing", f"it now fails as {others[0].id}{where}: {others[0].message}"
        if result.doubts:
            return "could not tell", result.doubts[0]
        if not result.checked or (case.place and case.place not in result.checked):
            return "could not tell", history.obstacle()
        return "fixed", f"{contract.id} held there in {count(runs, 'run')} of: {case.scenario}"

    def _play(self, replay: Replay, case: Case, number: int) -> History:
        """Plays a scenario once for all the places that share it."""
        key = case.scenario.key(), number
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._histories:
                on_step = partial(self._on_step, replay.violation) if self._on_step else None
                history = self._executor.run(case.scenario, on_step=on_step)
                self._happy_path.annotate(history)
                self._histories[key] = history
            return self._histories[key]
