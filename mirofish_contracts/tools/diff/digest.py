"""A run's behaviour in compact form. It is stored with the histories, so comparing is quick."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mirofish_contracts.core.data import Record
from mirofish_contracts.core.files import FileFormat, write_atomically
from mirofish_contracts.core.history import History
from mirofish_contracts.engine import journal
from mirofish_contracts.reporting.ownership import BEHAVIOUR_FILE, HISTORIES
from mirofish_contracts.reporting.redaction import redact_stored
from mirofish_contracts.tools.diff.traits import Step, Trait, steps_in

_FORMAT = FileFormat("digest of a run's behaviour", 1, megabytes=256)


class Digest(Record):
    format: int = _FORMAT.version
    suite: str = ""
    """The version of the code that made it. Another one's traits may differ."""
    steps: dict[str, list[tuple[int, int, str]]] = {}
    """By the input up to a step: the scenario, the position and the JSON of each outcome."""

    @classmethod
    def of(cls, histories: Iterable[History]) -> "Digest":
        digest = cls()
        for history in histories:
            for name, step in steps_in(history):
                items = ((k, sorted(own.items(), key=str)) for k, own in step.traits.items())
                content = redact_stored([step.numbering, sorted(items)], history.secrets)
                digest._keep(name, (step.scenario, step.position, json.dumps(content)))
        return digest

    def absorb(self, other: "Digest") -> None:
        for name, outcomes in other.steps.items():
            for each in outcomes:
                self._keep(name, each)

    def _keep(self, name: str, outcome: tuple[int, int, str]) -> None:
        kept = self.steps.setdefault(name, [])
        if all(each[2] != outcome[2] for each in kept):
            kept.append(outcome)

    def outcomes(self, name: str) -> list[Step]:
        steps = []
        for scenario, position, text in self.steps[name]:
            numbering, items = json.loads(text)
            traits = {Trait(*k): Counter({_frozen(e): n for e, n in own}) for k, own in items}
            steps.append(Step(scenario, position, _frozen(numbering), defaultdict(Counter, traits)))
        return steps

    def save(self, folder: Path) -> None:
        write_atomically(folder / BEHAVIOUR_FILE, self.model_dump_json())

    @classmethod
    def load(cls, folder: Path) -> "Digest | None":
        return _FORMAT.read_cache(cls, folder / BEHAVIOUR_FILE)


def digests_of(*folders: Path) -> list[Digest]:
    """Returns the stored ones if one version made them all, or else reads the histories."""
    stored = [Digest.load(each / HISTORIES) for each in folders]
    if all(stored) and len({each.suite for each in stored if each}) == 1:
        return [each for each in stored if each]
    return [Digest.of(_histories(each)) for each in folders]


def _histories(folder: Path) -> Iterable[History]:
    for path in journal.journals_in(folder):
        entries = journal.read_journal(path)
        yield from (each.history for each in entries if isinstance(each, journal.Ran))


def _frozen(item: Any) -> Any:
    return tuple(map(_frozen, item)) if isinstance(item, list) else item
