"""The files through which the controller and the workers of one run communicate."""

import contextlib
import hashlib
import json
import math
import time
import uuid
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter

from mirofish_contracts.core import redaction
from mirofish_contracts.core.plan import Property
from mirofish_contracts.core.results import RunReport

_PROPERTIES = TypeAdapter(list[Property])
Model = TypeVar("Model", bound=BaseModel)


class SharedFolder:
    def __init__(self, folder: Path, deadline: float | None) -> None:
        self.folder = folder
        self._deadline = math.inf if deadline is None else deadline
        # Present while the run goes on. It also goes when a killed controller's folder is removed.
        self._open = folder / "open"
        self.unattributed = folder / "unattributed"

    def open(self) -> None:
        self._open.touch()

    def interrupt(self) -> None:
        self._open.unlink(missing_ok=True)

    @property
    def interrupted(self) -> bool:
        return not self._open.exists()

    def time_left(self) -> float:
        return 0 if self.interrupted else self._deadline - time.monotonic()

    def post_properties(self, properties: list[Property]) -> None:
        self._write("properties", _PROPERTIES.dump_json(properties).decode())

    def properties(self) -> list[Property]:
        path = self.folder / "properties"
        return _PROPERTIES.validate_json(path.read_bytes()) if path.exists() else []

    def claim(self, name: str, until: float) -> None:
        """Records that a property has started, and when it plans to end. Zero means it has."""
        self._write(f"claim-{_digest(name)}", json.dumps([name, until]))

    def claims(self) -> dict[str, float]:
        return dict(self._read("claim-*"))

    def is_first(self, task: str) -> bool:
        """Claims the task. Only the first caller in the whole run gets True."""
        with contextlib.suppress(OSError):
            (self.folder / f"task-{_digest(task)}").touch(exist_ok=False)
            return True
        return False

    def post_evidence(self, name: str, evidence: RunReport) -> None:
        part = [name, evidence.model_dump(exclude_defaults=True), sorted(redaction.registered())]
        self._write(f"part-{_digest(name)}", json.dumps(part, default=str))

    def evidence(self) -> RunReport:
        """Returns all evidence so far, and registers the workers' secrets in this process."""
        whole = RunReport()
        for _, part, secrets in sorted(self._read("part-*")):
            whole.absorb(RunReport.model_validate(part))
            redaction.register(secrets)
        return whole

    def post(self, name: str, record: BaseModel) -> None:
        """Saves a property's record. It has at most one of each type."""
        self._write(f"{type(record).__name__}-{_digest(name)}", record.model_dump_json())

    def posted(self, kind: type[Model], name: str) -> Model | None:
        path = self.folder / f"{kind.__name__}-{_digest(name)}"
        return kind.model_validate_json(path.read_bytes()) if path.exists() else None

    def post_finding(self, text: str) -> None:
        self._write(f"finding-{time.monotonic_ns():020}", json.dumps(text))

    def findings(self) -> list[str]:
        """Returns what has shown that fails the run, in order."""
        return self._read("finding-*")

    def increment(self, counter: str) -> None:
        # Appending a byte is atomic across processes.
        with contextlib.suppress(FileNotFoundError), (self.folder / counter).open("ab") as file:
            file.write(b".")

    def expect_scenarios(self, number: int) -> None:
        """Says in advance how many will be queued."""
        self._write("expected", "." * number)

    def count(self, counter: str) -> int:
        path = self.folder / counter
        return path.stat().st_size if path.exists() else 0

    def _write(self, name: str, text: str) -> None:
        # A killed controller's folder is being removed, and must not be made again.
        with contextlib.suppress(FileNotFoundError):
            draft = self.folder / f".{uuid.uuid4().hex}"
            draft.write_text(text, encoding="utf-8")
            draft.replace(self.folder / name)

    def _read(self, pattern: str) -> list[Any]:
        return [json.loads(path.read_bytes()) for path in sorted(self.folder.glob(pattern))]


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
