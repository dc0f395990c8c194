"""Replay files, pins and saved examples: a violation and the scenarios that show it."""

import re
import zlib
from pathlib import Path

from mirofish_contracts.core.contract import CONTRACTS, is_race
from mirofish_contracts.core.data import Value
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import leaves, write_atomically
from mirofish_contracts.core.messages import suggestion
from mirofish_contracts.core.migrations import REPLAY, read_replay
from mirofish_contracts.core.results import StackKind, Violation, are_comparable
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.reporting.ownership import is_ours

_RUNS_FOR_A_RACE, _MAX_RUNS = 3, 12


class Case(Value):
    """The scenario that shows a violation at one place."""

    place: str = ""
    hits: int = 1
    tries: int = 1
    scenario: Scenario


class Replay(Value):
    format: int = REPLAY.version
    stack: StackKind = "unknown"
    violation: str
    place: str = ""
    hits: int = 1
    tries: int = 1
    scenario: Scenario
    elsewhere: tuple[Case, ...] = ()
    """The violation's other places."""

    @classmethod
    def of(cls, violation: Violation, stack: StackKind) -> "Replay":
        examples = [(violation.place, violation), *violation.elsewhere.items()]
        first, *others = (
            {"place": place, **example.model_dump(include={"hits", "tries", "scenario"})}
            for place, example in examples
            if example is violation or example.scenario is not None
        )
        content = {"stack": stack, "violation": violation.id, **first, "elsewhere": others}
        return REPLAY.validate(cls, content, f"for {violation.id}")

    @property
    def contract(self) -> str:
        return self.violation.partition("/")[0]

    @property
    def cases(self) -> list[Case]:
        first = Case(place=self.place, hits=self.hits, tries=self.tries, scenario=self.scenario)
        return [first, *self.elsewhere]

    def runs_needed(self, case: Case) -> int:
        """Returns how often a case must pass to count as fixed. A race needs several runs."""
        if case.hits < case.tries:
            return max(1, min(_MAX_RUNS, 3 * case.tries // max(case.hits, 1)))
        return _RUNS_FOR_A_RACE if is_race(self.violation, case.place) else 1

    def plays(self) -> list[Scenario]:
        """Returns each of its scenarios, as often as it must pass."""
        cases = {case.scenario.key(): case for case in sorted(self.cases, key=self.runs_needed)}
        return [case.scenario for case in cases.values() for _ in range(self.runs_needed(case))]

    def is_about(self, kind: StackKind) -> bool:
        return are_comparable(self.stack, kind)

    def save_in(self, folder: Path, *, replace: bool = True) -> Path:
        name = re.sub(r"[^\w.-]+", "-", self.violation)[:100]
        place = f"-{zlib.crc32(self.place.encode()):08x}" if self.place else ""
        path = folder / f"{name}{place}.json"
        # Every field is written, so a later change of defaults cannot alter what is replayed.
        text = f"{self.model_dump_json(indent=1)}\n"
        may_replace = replace and is_ours(path)
        if path.exists() and not may_replace and path.read_bytes() != text.encode():
            path = path.with_stem(f"{path.stem}-{zlib.crc32(text.encode()):08x}")
        write_atomically(path, text)
        return path


def load_replay(path: Path) -> Replay:
    content = read_replay(path)
    for keys, value in leaves(content):
        where = ".".join(keys)
        if re.search("[\\ud800-\\udfff]", f"{where}{value}"):
            raise InputError(
                f"The replay file {path} has half of a surrogate pair in {where!r}, which is not a "
                "character. Retype the text there."
            )
    replay = REPLAY.validate(Replay, content, path)
    if replay.contract not in CONTRACTS:
        raise InputError(
            f"{path} is about the unknown contract {replay.contract!r}. "
            f"{suggestion(replay.contract, CONTRACTS)}"
        )
    return replay


def replay_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.json"))
