"""Adds up one property's judgements. Both a live run and `judge` use it."""

from collections.abc import Collection, Mapping
from typing import Any

from mirofish_contracts.core.contract import CONTRACTS
from mirofish_contracts.core.data import Record
from mirofish_contracts.core.history import History
from mirofish_contracts.core.results import ContractResult, RunReport
from mirofish_contracts.engine.judge import Judgement, Key, Knows, Origin, contract_of, judge


class Ending(Record):
    """How a property ended: what its histories do not tell."""

    skipped: str = ""
    doubts: list[str] = []
    obstacles: dict[str, str] = {}
    """Where the happy path stops, by phase."""
    unanswered: list[str] = []
    """The contracts for which none of the property's scenarios was chosen."""
    remarks: RunReport = RunReport()
    """Its time, its errors, and the notes on the stack."""


class Tally:
    def __init__(
        self, name: str, intended: set[str], contracts: Collection[str], knows: Knows
    ) -> None:
        self.name, self.intended, self.knows = name, intended, knows
        self.evidence = RunReport()
        self._contracts = [CONTRACTS[each] for each in contracts]

    def judge(self, history: History, *, origin: Origin) -> Judgement:
        return judge(history, self._contracts, self.intended, self.knows, origin=origin)

    def enter(self, judgement: Judgement, *, doubts: bool, without: Collection[Key]) -> None:
        """Counts the judgement, except for the violations in `without`."""
        evidence = judgement.evidence.model_copy(deep=True)
        for result in () if doubts else evidence.contracts.values():
            result.doubts.clear()
        for key, violation in judgement.violations.items():
            if key not in without:
                evidence.contracts[contract_of(key)].add(violation)
        self.evidence.absorb(evidence)

    def amend(self, judgement: Judgement, key: Key, changes: Mapping[str, Any]) -> None:
        """Adds the judgement's example of a violation again, with some fields changed."""
        if violation := judgement.violations.get(key):
            inputs = {key[1]: violation.input} if "shrunk" in changes and key[1] else {}
            amended = violation.model_copy(update={**changes, "inputs": inputs})
            self.result(contract_of(key)).add(amended)

    def needing_happy_path(self, ending: Ending) -> list[str]:
        """The contracts whose verdict needs the happy path."""

        def is_due(name: str) -> bool:
            return not ending.skipped and name not in ending.unanswered

        return [
            name
            for name in sorted(self.intended | set(self.evidence.contracts))
            if self.result(name).violations
            or (name in self.intended and (self.result(name).examples or is_due(name)))
        ]

    def conclude(self, ending: Ending) -> None:
        for name in self.intended:
            self.result(name).doubts += ending.doubts
        # Findings behind a phase that fails even on the happy path say nothing of the contract.
        for name in self.needing_happy_path(ending):
            if obstacle := ending.obstacles.get(CONTRACTS[name].behind):
                self.evidence.contracts[name] = ContractResult(doubts=[obstacle])
        for name in self.intended:
            result = self.result(name)
            result.skips = [ending.skipped] if ending.skipped else []
            if (
                (ending.skipped or name in ending.unanswered)
                and not result.checked
                and not result.doubts
            ):
                result.properties_left = [self.name]
            else:
                result.properties_run = [self.name]
            result.settle()
        self.evidence.absorb(ending.remarks)

    def result(self, contract_id: str) -> ContractResult:
        return self.evidence.contracts.setdefault(contract_id, ContractResult())
