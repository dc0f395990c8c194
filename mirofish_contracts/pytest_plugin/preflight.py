"""The checks that run once, before any worker starts."""

import re
from collections.abc import Iterable
from pathlib import Path

from mirofish_contracts.core.errors import InputError, SetupError
from mirofish_contracts.core.results import StackInfo
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.happy_path import TINY, require_our_provider
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.checkout import find_checkout, git


def identify_stack(settings: Settings) -> StackInfo:
    if settings.stack_url:
        return StackInfo(kind="running", name=settings.stack_url)
    if not settings.stack:
        return StackInfo(kind="reference", name="reference", defects=sorted(settings.defects))
    checkout = find_checkout(settings)
    commit, modified = checkout.commit()
    return StackInfo(kind="checkout", name=checkout.path.name, commit=commit, modified=modified)


def prove_running_stack(settings: Settings) -> None:
    """Checks with one tiny upload that a running stack calls our provider, and no paid one."""
    executor = Executor(settings)
    stack = Stack(settings, settings.stack_url or "")
    try:
        if stack.health(settings.timing.request) is None:
            raise SetupError(
                f"Nothing answers at {stack.url}/health. Start the stack, and pass --stack the "
                "backend's address."
            )
        require_our_provider(executor.run(TINY))
    finally:
        stack.close()
        executor.close()


def edits_since(ref: str, paths: Iterable[Path]) -> list[str]:
    """A sentence for each of the gate's own files and folders that differs from that commit's."""
    edits = []
    for path in paths:
        folder = path.resolve().parent
        if git(folder, "rev-parse", "--git-dir") is None:
            continue  # No change can edit a file that lies outside every repository.
        arguments = ("diff", "--numstat", "--end-of-options", ref, "--", path.resolve().name)
        if (listing := git(folder, *arguments)) is None:
            raise InputError(
                f"git cannot compare {path} with {ref!r}. Give --diff-base a commit that the "
                "repository of that file has fetched."
            )
        if listing and not path.exists():
            edits.append(f"The change deletes {path}.")
        elif listing:
            # git gives no counts for a file that it takes for binary, as it does UTF-16.
            counts = re.findall(r"(?m)^(\d+)\t(\d+)\t", listing)
            added, removed = (sum(int(each[side]) for each in counts) for side in (0, 1))
            lines = f": lines added {added}, removed {removed}" if counts else ""
            edits.append(f"The change edits {path}{lines}.")
    return edits


def was_deleted(file: Path, ref: str | None) -> bool:
    """Whether a file is missing, and is in that commit, or else in the last one."""
    if file.exists():
        return False
    entry = f"{ref or 'HEAD'}:./{file.name}"
    return git(file.resolve().parent, "cat-file", "-e", "--end-of-options", entry) is not None
