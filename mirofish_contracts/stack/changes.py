"""The lines of a checkout that differ from an earlier commit."""

import codecs
import os
import re
from pathlib import Path

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.stack.checkout import git

_HUNK = re.compile(r"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_PLAIN_DIFF = ("--unified=0", "--inter-hunk-context=0", "--no-color", "--no-ext-diff")


def changed_lines(checkout: Path, ref: str, *, with_removals: bool = False) -> dict[str, set[int]]:
    """Returns each file's changed lines since the branch left `ref`, committed or not.

    With `with_removals`, a removed line marks the one above it.
    """
    arguments = ("--no-prefix", "--relative", "--merge-base", "--end-of-options", ref, "--")
    if (diff := git(checkout, "diff", *_PLAIN_DIFF, *arguments)) is None:
        raise InputError(
            f"git cannot compare {checkout} with {ref!r}. Give --diff-base a commit that the "
            "checkout has fetched, with the history that leads from it."
        )
    changed: dict[str, set[int]] = {}
    for part in re.split(r"^diff --git ", diff, flags=re.MULTILINE):
        if name := re.search(r"^\+\+\+ (?!/dev/null)([^\t\n]+)", part, re.MULTILINE):
            for start, count in _HUNK.findall(part):
                first, length = max(int(start), 1), max(int(count or 1), with_removals)
                changed.setdefault(_unquoted(name[1]), set()).update(range(first, first + length))
    listing = git(checkout, "ls-files", "-z", "--others", "--exclude-standard", "--", "*.py") or ""
    for new in filter(None, listing.split("\0")):
        if "site-packages" not in new and (checkout / new).is_file():
            changed[new] = set(range(1, (checkout / new).read_bytes().count(b"\n") + 2))
    return changed


def _unquoted(name: str) -> str:
    """Undoes the C-style quoting that git gives an unusual file name."""
    if not name.startswith('"'):
        return name
    return os.fsdecode(codecs.decode(os.fsencode(name[1:-1]), "unicode_escape").encode("latin-1"))
