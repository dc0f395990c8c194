"""The lines of a checkout that differ from an earlier commit."""

import codecs
import os
import re
from pathlib import Path

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.stack.checkout import git

_HUNK = re.compile(r"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_PLAIN_DIFF = (
    "--unified=0",
    "--inter-hunk-context=0",
    "--no-color",
    "--no-ext-diff",
    "--no-prefix",
)


def changed_lines(checkout: Path, ref: str, *, with_removals: bool = False) -> dict[str, set[int]]:
    """By file, since the branch left `ref`, committed or not. A removal marks the line above it."""
    arguments = ("--relative", "--merge-base", "--end-of-options", ref, "--")
    if (diff := git(checkout, "diff", *_PLAIN_DIFF, *arguments)) is None:
        raise InputError(
            f"git cannot compare {checkout} with {ref!r}. Give --diff-base a commit that the "
            "checkout has fetched, with the history that leads from it."
        )
    changed: dict[str, set[int]] = {}
    for part in re.split(r"^diff --git ", diff, flags=re.MULTILINE):
        name = re.search(r"^\+\+\+ (?!/dev/null)([^\t\n]+)", part, re.MULTILINE)
        for first, count in _HUNK.findall(part) if name else ():
            assert name
            length = max(int(count or 1), with_removals)
            lines = changed.setdefault(_unquoted(name[1]), set())
            lines.update(range(max(int(first), 1), max(int(first), 1) + length))
    listing = git(checkout, "ls-files", "-z", "--others", "--exclude-standard", "--", "*.py") or ""
    for new in filter(None, listing.split("\0")):
        if "site-packages" not in new and (checkout / new).is_file():
            changed[new] = set(range(1, (checkout / new).read_bytes().count(b"\n") + 2))
    return changed


def _unquoted(name: str) -> str:
    """git quotes an unusual name as C does."""
    if not name.startswith('"'):
        return name
    return os.fsdecode(codecs.decode(os.fsencode(name[1:-1]), "unicode_escape").encode("latin-1"))
