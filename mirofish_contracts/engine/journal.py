"""Stores histories: one redacted, compressed file of JSON lines for each property.

A journal also records how each history counted in the report, so that `judge` can repeat that.
"""

import gzip
import json
import re
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from mirofish_contracts.core import migrations
from mirofish_contracts.core.data import Record
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import MEGABYTE
from mirofish_contracts.core.history import HappyPathAnswers, History
from mirofish_contracts.core.messages import explain
from mirofish_contracts.core.results import Evidence, Location
from mirofish_contracts.engine.judge import Judgement, Key, Origin
from mirofish_contracts.engine.tally import Ending
from mirofish_contracts.reporting.ownership import HISTORIES, JOURNAL_SUFFIX
from mirofish_contracts.reporting.redaction import redact_stored


class Begun(Record):
    event: Literal["begun"] = "begun"
    format: int = migrations.HISTORIES.version
    property: str
    intended: list[str] = []


class Compared(Record):
    """The happy path's answers, which the histories that follow are compared with."""

    event: Literal["compared"] = "compared"
    healthy: HappyPathAnswers


class Ran(Record):
    event: Literal["ran"] = "ran"
    history: History
    origin: Origin = "other"
    place: str = ""
    """The folder of a past run."""


class Entered(Record):
    """Counts the history with that number, from 0, in the report."""

    event: Literal["entered"] = "entered"
    number: int
    doubts: bool = True
    without: list[Key] = []


class Amended(Record):
    """Changes a violation in that history, as after shrinking or a second run."""

    event: Literal["amended"] = "amended"
    number: int
    key: Key
    changes: dict[str, Any]


class Located(Record):
    """The source lines and evidence for a violation in that history. Only a live run has them."""

    event: Literal["located"] = "located"
    number: int
    key: Key
    locations: list[Location] = []
    suspects: list[Location] = []
    step: int | None = None
    evidence: Evidence | None = None

    def apply(self, judgement: Judgement) -> None:
        if violation := judgement.violations.get(self.key):
            violation.locations, violation.evidence = self.locations, self.evidence
            violation.suspects, violation.step = self.suspects, self.step


class Ended(Ending):
    event: Literal["ended"] = "ended"


Entry = Begun | Compared | Ran | Entered | Amended | Located | Ended
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="event")])


class Journal:
    def __init__(self, report_dir: Path, begun: Begun) -> None:
        name = re.sub(r"\W+", "-", begun.property)[:100]
        digest = zlib.crc32(begun.property.encode(errors="replace"))
        self._path = report_dir / HISTORIES / f"{name}-{digest:08x}{JOURNAL_SUFFIX}"
        self._own_secrets = frozenset[str]()
        self._histories = 0
        self._healthy = HappyPathAnswers()
        self._lock = threading.RLock()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_bytes(b"")
        self.write(begun)

    def store(self, history: History, *, origin: Origin = "other", place: str = "") -> int:
        """Appends a history, and returns its number."""
        with self._lock:
            self._own_secrets |= {*history.secrets}
        bare = history.model_copy(update={"healthy": HappyPathAnswers()})
        line = self._compressed(Ran(history=bare, origin=origin, place=place))
        with self._lock:
            if history.healthy != self._healthy:
                self._healthy = history.healthy
                self.write(Compared(healthy=history.healthy))
            self._append(line)
            self._histories += 1
            return self._histories - 1

    def write(self, entry: Entry) -> None:
        self._append(self._compressed(entry))

    def _compressed(self, entry: Entry) -> bytes:
        """Returns one line as a whole gzip member, so that a killed run leaves a readable file."""
        content = entry.model_dump()
        if not isinstance(entry, Begun | Entered | Amended):
            # A violation's key must stay as it is, whatever the secrets are.
            key = {"key": entry.key} if isinstance(entry, Located) else {}
            content = redact_stored(content, self._own_secrets) | key
        return gzip.compress(f"{json.dumps(content, default=str)}\n".encode(), compresslevel=3)

    def _append(self, member: bytes) -> None:
        with self._lock, self._path.open("ab") as file:
            file.write(member)


def journals_in(report_dir: Path) -> list[Path]:
    return sorted((report_dir / HISTORIES).glob(f"*{JOURNAL_SUFFIX}"))


def read_journal(path: Path) -> Iterator[Entry]:
    healthy, megabytes = HappyPathAnswers(), migrations.HISTORIES.megabytes
    longest = megabytes * MEGABYTE
    try:
        with gzip.open(path) as file:
            for number, line in enumerate(iter(lambda: file.readline(longest + 1), b""), start=1):
                if len(line) > longest:
                    raise InputError(
                        f"Line {number} of the histories in {path} is over the limit of "
                        f"{megabytes} MB. Check that it is the right file, or run again."
                    )
                content = json.loads(line)
                if number == 1:
                    migrations.HISTORIES.check_version(content, path)
                entry = _ENTRY.validate_python(content)
                if isinstance(entry, Compared):
                    healthy = entry.healthy
                elif isinstance(entry, Ran):
                    entry.history.healthy = healthy
                yield entry
    except (OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        cause = explain(error, Ran) if isinstance(error, ValidationError) else error
        raise InputError(f"The histories in {path} are damaged: {cause}. Run again.") from None
