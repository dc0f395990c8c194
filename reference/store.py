"""State in files under ./uploads, shared by the backend's threads and the runners."""

import fcntl
import json
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from reference.errors import NotFound

Json = dict[str, Any]

ROOT = Path("uploads").absolute()  # A runner changes its directory.
FORMAT = 1


def now() -> str:
    return datetime.now().isoformat(timespec="microseconds")


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def read(path: Path, default: Any = None) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return default


def write(path: Path, content: Any) -> None:
    """Replaces the file in one step, so that it is never half written."""
    draft = path.with_name(f".{uuid.uuid4().hex}")
    draft.write_text(json.dumps(content))
    draft.replace(path)


def append(path: Path, row: Json) -> None:
    with path.open("ab", buffering=0) as file:
        file.write(json.dumps(row).encode() + b"\n")


def lines(path: Path) -> list[bytes]:
    """The complete lines of a file that may be growing."""
    try:
        return path.read_bytes().split(b"\n")[:-1]
    except FileNotFoundError:
        return []


def rows(path: Path) -> list[Json]:
    return [json.loads(line) for line in lines(path)]


@dataclass(frozen=True)
class Table:
    """Records of one kind, each in a folder of its own."""

    kind: str
    prefix: str
    file_name: str = "state.json"

    def folder(self, key: str) -> Path:
        folder = ROOT / f"{self.kind}s" / key
        if not re.fullmatch(r"[a-z]+_[0-9a-f]{12}", key) or not (folder / self.file_name).exists():
            raise self._missing(key)
        return folder

    def create(self, **fields: Any) -> Json:
        key = new_id(self.prefix)
        folder = ROOT / f"{self.kind}s" / key
        folder.mkdir(parents=True)
        stamps = {"created_at": now(), "updated_at": now()}
        record = {"format": FORMAT, f"{self.kind}_id": key, **stamps, **fields}
        write(folder / self.file_name, record)
        return record

    def get(self, key: str) -> Json:
        record: Json | None = read(self.folder(key) / self.file_name)
        if record is None:
            raise self._missing(key)
        return record

    def all(self, **wanted: Any) -> list[Json]:
        """The records with those field values, newest first. None matches any value."""
        records = (read(path) for path in ROOT.glob(f"{self.kind}s/*/{self.file_name}"))
        matching = [
            record
            for record in records
            if record and all(value in (None, record[field]) for field, value in wanted.items())
        ]
        return sorted(matching, key=lambda record: record["created_at"], reverse=True)

    @contextmanager
    def locked(self, key: str, purpose: str = "edit") -> Iterator[None]:
        """Excludes other threads and processes. It cannot be taken twice for one purpose."""
        self.folder(key)
        (ROOT / "locks").mkdir(exist_ok=True)
        with (ROOT / "locks" / f"{key}.{purpose}").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    @contextmanager
    def editing(self, key: str) -> Iterator[Json]:
        with self.locked(key):
            record = self.get(key)
            yield record
            record["updated_at"] = now()
            write(self.folder(key) / self.file_name, record)

    def update(self, key: str, /, **fields: Any) -> Json:
        with self.editing(key) as record:
            record.update(fields)
        return record

    def update_if_present(self, key: str, /, **fields: Any) -> None:
        with suppress(NotFound):
            self.update(key, **fields)

    def delete(self, key: str) -> None:
        with self.locked(key):
            folder = self.folder(key)
            (folder / self.file_name).unlink()
            shutil.rmtree(folder, ignore_errors=True)

    def _missing(self, key: str) -> NotFound:
        return NotFound(f"There is no {self.kind} {key!r:.80}.")


projects = Table("project", "proj", "project.json")
graphs = Table("graph", "graph")
tasks = Table("task", "task")
simulations = Table("simulation", "sim")
reports = Table("report", "report", "meta.json")
