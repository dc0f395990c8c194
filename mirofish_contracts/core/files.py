"""Reads the files that users edit, and writes the ones that must never be left half done."""

import contextlib
import json
import math
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mirofish_contracts.core.errors import InputError

MEGABYTE = 1 << 20
DEEPEST = 100


def read_text(path: Path, *, what: str, megabytes: int) -> str:
    """The file's text with LF line ends, however an editor saved it."""
    try:
        with path.open("rb") as file:
            raw = file.read(megabytes * MEGABYTE + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read the {what} {path}: {error.strerror}. Check the path."
        ) from None
    if len(raw) > megabytes * MEGABYTE:
        raise InputError(
            f"The {what} {path} is over the limit of {megabytes} MB. "
            "Check that it is the right file."
        )
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"The {what} {path} is not UTF-8 or UTF-16 (line {line}). Save it as UTF-8."
        ) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_versioned_json(path: Path, *, what: str, megabytes: int, newest: int) -> dict[str, Any]:
    """A JSON object whose `format` this release can open."""
    text = read_text(path, what=what, megabytes=megabytes)
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        refuse_conflict_markers(text, f"The {what} {path}")
        raise InputError(
            f"The {what} {path} is not valid JSON: {error.msg} at line {error.lineno}, "
            f"column {error.colno}. Fix it there."
        ) from None
    except (RecursionError, ValueError):
        raise InputError(
            f"The {what} {path} is nested too deeply, or holds an enormous number. "
            "Check that it is the right file."
        ) from None
    version = content.get("format") if isinstance(content, dict) else None
    check_format(version, path, what=what, newest=newest)
    check_values(content, f"The {what} {path}")
    return dict(content)


def named_values(content: object) -> Iterator[tuple[str, object]]:
    """Each value in parsed data that holds no others, with its dotted path."""
    return ((".".join(path), value) for path, value in _leaves(content))


def check_values(content: object, subject: str) -> None:
    """Refuses what a parser takes, and the code behind it cannot."""
    for path, value in _leaves(content):
        if len(path) > DEEPEST:
            raise InputError(
                f"{subject} is nested more than {DEEPEST} deep under {'.'.join(path[:3])!r}. "
                "Flatten it there."
            )
        if isinstance(value, float) and math.isnan(value):
            raise InputError(f"{subject} has NaN in {'.'.join(path)!r}. Give a number.")


def _leaves(content: object) -> Iterator[tuple[tuple[str, ...], object]]:
    """Walks parsed data without recursion, to one level below `DEEPEST`."""
    pending: list[tuple[tuple[str, ...], object]] = [((), content)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, dict | list) and value and len(path) <= DEEPEST:
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [((*path, str(key)), each) for key, each in items]
        else:
            yield path, value


def refuse_conflict_markers(text: str, subject: str) -> None:
    """Call it for a text that does not parse."""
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
    """Writes drafts, and replaces the files on exit. A full disk then leaves no mix of both."""
    drafts: dict[Path, Path] = {}
    try:
        try:
            for given, text in texts.items():
                path = given.resolve()
                draft = drafts[path] = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
                path.parent.mkdir(parents=True, exist_ok=True)
                _write(draft, text)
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


def _write(path: Path, text: str) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def require_writable(folder: Path) -> None:
    """Finds out now, and not after a long run, that its results have nowhere to go."""
    probe = folder / f".{uuid.uuid4().hex}"
    write_atomically(probe, "")
    probe.unlink()
