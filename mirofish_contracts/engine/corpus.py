"""The corpus: the scenarios that reached code which no earlier one had, and its file."""

import threading
from collections.abc import Hashable
from pathlib import Path

from mirofish_contracts.core.data import Value
from mirofish_contracts.core.files import write_atomically
from mirofish_contracts.core.history import History
from mirofish_contracts.core.migrations import CORPUS
from mirofish_contracts.core.planner import Candidate
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.engine.selection import covering

_FOLDER = "corpus"


def corpus_file(folder: Path, property_name: str) -> Path:
    """Where a property's corpus lies, in the example database or among the pins."""
    return folder / _FOLDER / f"{property_name.rpartition(':')[2]}.json"


def corpus_files(folder: Path) -> list[Path]:
    return sorted((folder / _FOLDER).glob("*.json"))


class SavedCorpus(Value):
    format: int = CORPUS.version
    scenarios: tuple[Scenario, ...]

    @classmethod
    def load(cls, path: Path) -> "SavedCorpus":
        return CORPUS.validate(cls, CORPUS.read(path), path)

    def save(self, path: Path) -> None:
        write_atomically(path, f"{self.model_dump_json(indent=1)}\n")


class Corpus:
    def __init__(self) -> None:
        self._kept: list[Candidate] = []
        self._reached: set[object] = set()
        self._lock = threading.Lock()

    def add(self, history: History) -> None:
        """Keeps the history's scenario if it ran a new block of the stack's code."""
        blocks = frozenset[Hashable]().union(*history.ran)
        is_whole = not history.harness_error and all(a.outcome != "timeout" for a in history.acts)
        with self._lock:
            if is_whole and blocks - self._reached:
                self._reached |= blocks
                cost = len(history.calls) + len(list(history.exchanges()))
                self._kept.append(Candidate(history.scenario, blocks, frozenset(), cost))

    def scenarios(self) -> list[Scenario]:
        with self._lock:
            return [each.scenario for each in self._kept]

    def minimal(self) -> SavedCorpus:
        """A cheap subset that reaches every block."""
        with self._lock:
            return SavedCorpus(scenarios=tuple(each.scenario for each in covering(self._kept)))
