"""Reads files with clear errors for bad input, and writes files atomically."""

import contextlib
import json
import math
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.messages import explain

MEGABYTE = 1 << 20
MAX_DEPTH = 100
_WRONG_FILE = "Check that it is the right file."
Model = TypeVar("Model", bound=BaseModel)


def read_text(path: Path, *, what: str, megabytes: int) -> str:
    """Returns a UTF-8 or UTF-16 file's text, with LF line ends. `what` names it in errors."""
    subject = f"The {what} {path}"
    try:
        with path.open("rb") as file:
            raw = file.read(megabytes * MEGABYTE + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read the {what} {path}: {error.strerror}. Check the path."
        ) from None
    if len(raw) > megabytes * MEGABYTE:
        raise InputError(f"{subject} is over the limit of {megabytes} MB. {_WRONG_FILE}")
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{subject} is not UTF-8 or UTF-16 (line {line}). Save it as UTF-8."
        ) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


@dataclass(frozen=True)
class FileFormat:
    """A kind of JSON file with a `format` number. `version` is the one that this release writes."""

    name: str
    version: int
    megabytes: int

    def read(self, path: Path) -> dict[str, Any]:
        text = read_text(path, what=self.name, megabytes=self.megabytes)
        subject = f"The {self.name} {path}"
        try:
            content = json.loads(text)
        except json.JSONDecodeError as error:
            refuse_conflict_markers(text, subject)
            raise InputError(
                f"{subject} is not valid JSON: {error.msg} at line {error.lineno}, "
                f"column {error.colno}. Fix it there."
            ) from None
        except (RecursionError, ValueError):
            raise InputError(
                f"{subject} is nested too deeply, or holds an enormous number. {_WRONG_FILE}"
            ) from None
        self.check_version(content, path)
        check_values(content, subject)
        return dict(content)

    def read_cache(self, model: type[Model], path: Path) -> Model | None:
        """Reads a file that the suite can do without. None unless it is whole and of our format."""
        with contextlib.suppress(InputError, ValidationError):
            text = read_text(path, what=self.name, megabytes=self.megabytes)
            content = model.model_validate_json(text)
            return content if vars(content)["format"] == self.version else None
        return None

    def check_version(self, content: object, path: Path) -> None:
        version = content.get("format") if isinstance(content, dict) else None
        check_format(version, path, what=self.name, newest=self.version)

    def validate(self, model: type[Model], content: object, path: Path | str) -> Model:
        try:
            return model.model_validate(content)
        except ValidationError as error:
            problems = explain(error, model)
            raise InputError(f"The {self.name} {path} is damaged: {problems}") from None


def check_values(content: object, subject: str) -> None:
    """Refuses NaN and very deep nesting, which parsers accept and later code cannot handle."""
    for path, value in leaves(content):
        if len(path) > MAX_DEPTH:
            raise InputError(
                f"{subject} is nested more than {MAX_DEPTH} deep under {'.'.join(path[:3])!r}. "
                "Flatten it there."
            )
        if isinstance(value, float) and math.isnan(value):
            raise InputError(f"{subject} has NaN in {'.'.join(path)!r}. Give a number.")


def leaves(content: object) -> Iterator[tuple[tuple[str, ...], object]]:
    """Yields each innermost value with its keys. Stops one level below `MAX_DEPTH`."""
    pending: list[tuple[tuple[str, ...], object]] = [((), content)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict | list) and value and len(path) <= MAX_DEPTH:
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [((*path, str(key)), each) for key, each in items]
        else:
            yield path, value


def refuse_conflict_markers(text: str, subject: str) -> None:
    """Raises if a text that failed to parse holds one of git's conflict markers."""
    if marker := re.search(r"^(?:<{7}|={7}|>{7})(?: |$)", text, re.MULTILINE):
        line = text.count("\n", 0, marker.start()) + 1
        raise InputError(
            f"{subject} has a merge conflict marker at line {line}. Resolve the conflict."
        )


def check_format(version: object, path: Path, *, what: str, newest: int) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is not a {what}: it needs a `format` number, such as {newest}.")
    if version > newest:
        raise InputError(
            f"The {what} {path} has format {version}, and this release reads up to {newest}. "
            "Upgrade mirofish-contracts."
        )


def write_atomically(path: Path, text: str) -> None:
    """Replaces the file in one step, so a crash leaves either the old text or the new."""
    with replacing({path: text}):
        pass


@contextlib.contextmanager
def replacing(texts: Mapping[Path, str]) -> Iterator[None]:
    """Writes drafts, and renames them on exit. A full disk then replaces none of the files."""
    drafts: dict[Path, Path] = {}
    try:
        try:
            for given, text in texts.items():
                path = given.resolve()
                draft = drafts[path] = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
                path.parent.mkdir(parents=True, exist_ok=True)
                with draft.open("wb") as file:
                    file.write(text.encode(errors="backslashreplace"))
                    file.flush()
                    os.fsync(file.fileno())
                if path.exists():
                    shutil.copymode(path, draft)
            yield
            for path, draft in drafts.items():
                draft.replace(path)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a writable folder with free space."
        ) from None


def cache_folder() -> Path:
    """The user's folder for what the suite can make again."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return caches.absolute() / "mirofish-contracts"
