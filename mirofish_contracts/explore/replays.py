"""Replay files: a violation and the scenario that shows it. Pins and saved examples too."""

import re
import zlib
from pathlib import Path

from pydantic import ValidationError

from mirofish_contracts.model.data import Value
from mirofish_contracts.model.errors import InputError
from mirofish_contracts.model.judging import CONTRACTS
from mirofish_contracts.model.results import StackKind, Violation, are_comparable
from mirofish_contracts.model.scenario import Scenario
from mirofish_contracts.model.wording import explain, suggestion
from mirofish_contracts.reporting.files import read_versioned_json, write_atomically

FORMAT = 2


class Replay(Value):
    format: int = FORMAT
    stack: StackKind = "unknown"
    """Where it was found. Format 1 does not say."""
    violation: str
    place: str = ""
    hits: int = 1
    tries: int = 1
    scenario: Scenario

    @classmethod
    def of(cls, violation: Violation, stack: StackKind) -> "Replay":
        return cls(
            stack=stack,
            violation=violation.id,
            place=violation.place,
            hits=violation.hits,
            tries=violation.tries,
            scenario=Scenario.model_validate(violation.scenario),
        )

    @property
    def contract(self) -> str:
        return self.violation.partition("/")[0]

    @property
    def runs_needed(self) -> int:
        """How often it must pass before a race is believed gone."""
        return 1 if self.hits >= self.tries else min(12, 3 * self.tries // max(self.hits, 1))

    def is_about(self, kind: StackKind) -> bool:
        return are_comparable(self.stack, kind)

    def save_in(self, folder: Path, *, replace: bool = True) -> Path:
        name = re.sub(r"[^\w.-]+", "-", self.violation)[:100]
        place = f"-{zlib.crc32(self.place.encode()):08x}" if self.place else ""
        path = folder / f"{name}{place}.json"
        # Every field is written, so a later change of defaults cannot alter what is replayed.
        text = f"{self.model_copy(update={'format': FORMAT}).model_dump_json(indent=1)}\n"
        if not replace and path.exists() and path.read_bytes() != text.encode():
            path = path.with_stem(f"{path.stem}-{zlib.crc32(text.encode()):08x}")
        write_atomically(path, text)
        return path


def load_replay(path: Path) -> Replay:
    content = read_versioned_json(path, what="replay file", megabytes=20, newest=FORMAT)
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
