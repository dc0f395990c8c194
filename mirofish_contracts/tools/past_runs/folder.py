"""Reads one simulation's or report's folder. A damaged file is noted, and left out."""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from mirofish_contracts.core import files
from mirofish_contracts.core.errors import InputError

MEGABYTES = 50
Content = TypeVar("Content")


@dataclass(frozen=True)
class Folder:
    path: Path
    problems: list[str]

    def read(
        self, name: str, reader: Callable[[Path], Content], *, needed: bool = False
    ) -> Content | None:
        path = self.path / name
        try:
            path = self._find(name)
            if path.is_file():
                return reader(path)
            if needed or path.exists() or path.is_symlink():
                self.problems.append(f"The file {path} is missing, or is no ordinary file.")
        except InputError as error:
            self.problems.append(str(error))
        except OSError as error:
            self.problems.append(f"Cannot read the file {path}: {error.strerror}.")
        return None

    def read_object(self, name: str, *, needed: bool = False) -> dict[str, Any] | None:
        return self.read(name, lambda path: _read_json(path, dict), needed=needed)

    def _find(self, name: str) -> Path:
        """The file's path in any letter case, which another file system may have changed."""
        path = self.path
        for part in name.split("/"):
            others = sorted(path.iterdir()) if path.is_dir() and not (path / part).exists() else []
            path = next((each for each in others if each.name.lower() == part), path / part)
        return path


def read_text(path: Path) -> str:
    return files.read_text(path, what="file", megabytes=MEGABYTES)


def read_list(path: Path) -> list[Any]:
    return _read_json(path, list)


def _read_json(path: Path, kind: type[Content]) -> Content:
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"The file {path} is damaged: it is not JSON ({error}).") from None
    if not isinstance(content, kind):
        shape = "list" if kind is list else "object"
        raise InputError(f"The file {path} is damaged: it holds no JSON {shape}.")
    return content


def count_csv_rows(path: Path) -> int:
    csv.field_size_limit(MEGABYTES * files.MEGABYTE)
    try:
        rows = sum(map(any, csv.reader(io.StringIO(read_text(path)), strict=True)))
    except csv.Error as error:
        raise InputError(f"The file {path} is damaged: it is not CSV ({error}).") from None
    if not rows:
        raise InputError(f"The file {path} is damaged: it is empty.")
    return rows - 1
