"""Replay files: a violation and the scenario that shows it. Pins and saved examples too."""

import re
import zlib
from pathlib import Path

from pydantic import ValidationError

from mirofish_contracts.core.contract import CONTRACTS, is_race
from mirofish_contracts.core.data import Value
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import named_values, read_versioned_json, write_atomically
from mirofish_contracts.core.messages import explain, suggestion
from mirofish_contracts.core.results import Example, StackKind, Violation, are_comparable
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.reporting.ownership import is_ours

FORMAT = 3
_RUNS_FOR_A_RACE, _MOST_RUNS = 3, 12


class Case(Value):
    """The scenario that shows a violation at one place."""

    place: str = ""
    hits: int = 1
    tries: int = 1
    scenario: Scenario

    @classmethod
    def of(cls, place: str, example: Example) -> "Case":
        try:
            scenario = Scenario.model_validate(example.scenario)
        except ValidationError as error:
            raise InputError(
                f"A report's scenario is damaged: {explain(error, Scenario)}"
            ) from None
        return cls(place=place, hits=example.hits, tries=example.tries, scenario=scenario)


class Replay(Value):
    format: int = FORMAT
    stack: StackKind = "unknown"
    """Where it was found. Format 1 does not say."""
    violation: str
    place: str = ""
    hits: int = 1
    tries: int = 1
    scenario: Scenario
    elsewhere: tuple[Case, ...] = ()
    """The violation's other places. Formats 1 and 2 have only one."""

    @classmethod
    def of(cls, violation: Violation, stack: StackKind) -> "Replay":
        return cls(
            stack=stack,
            violation=violation.id,
            **dict(Case.of(violation.place, violation)),
            elsewhere=tuple(
                Case.of(place, example)
                for place, example in violation.elsewhere.items()
                if example.scenario is not None
            ),
        )

    @property
    def contract(self) -> str:
        return self.violation.partition("/")[0]

    @property
    def cases(self) -> list[Case]:
        first = Case(place=self.place, hits=self.hits, tries=self.tries, scenario=self.scenario)
        return [first, *self.elsewhere]

    def runs_needed(self, case: Case) -> int:
        """How often it must pass before it is believed gone: more than once, for a race."""
        if case.hits < case.tries:
            return max(1, min(_MOST_RUNS, 3 * case.tries // max(case.hits, 1)))
        return _RUNS_FOR_A_RACE if is_race(self.violation, case.place) else 1

    def plays(self) -> list[Scenario]:
        """Each of its scenarios, as often as it must pass."""
        cases = {case.scenario.key(): case for case in sorted(self.cases, key=self.runs_needed)}
        return [case.scenario for case in cases.values() for _ in range(self.runs_needed(case))]

    def is_about(self, kind: StackKind) -> bool:
        return are_comparable(self.stack, kind)

    def save_in(self, folder: Path, *, replace: bool = True) -> Path:
        name = re.sub(r"[^\w.-]+", "-", self.violation)[:100]
        place = f"-{zlib.crc32(self.place.encode()):08x}" if self.place else ""
        path = folder / f"{name}{place}.json"
        # Every field is written, so a later change of defaults cannot alter what is replayed.
        text = f"{self.model_copy(update={'format': FORMAT}).model_dump_json(indent=1)}\n"
        may_replace = replace and is_ours(path)
        if path.exists() and not may_replace and path.read_bytes() != text.encode():
            path = path.with_stem(f"{path.stem}-{zlib.crc32(text.encode()):08x}")
        write_atomically(path, text)
        return path


def load_replay(path: Path) -> Replay:
    content = read_versioned_json(path, what="replay file", megabytes=20, newest=FORMAT)
    for where, value in named_values(content):
        if re.search("[\\ud800-\\udfff]", f"{where}{value}"):
            raise InputError(
                f"The replay file {path} has half of a surrogate pair in {where!r}, which is no "
                "character. Retype the text there."
            )
    try:
        replay = Replay.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path} is not a usable replay file: {explain(error, Replay)}") from None
    if replay.contract not in CONTRACTS:
        raise InputError(
            f"{path} is about the unknown contract {replay.contract!r}. "
            f"{suggestion(replay.contract, CONTRACTS)}"
        )
    return replay


def replay_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.json"))
