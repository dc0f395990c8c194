"""What is checked once, before any worker starts."""

from collections.abc import Iterable
from pathlib import Path

from mirofish_contracts.explore.control import TINY, require_our_provider
from mirofish_contracts.explore.lab import Lab
from mirofish_contracts.model.errors import InputError, SetupError
from mirofish_contracts.model.results import StackInfo
from mirofish_contracts.model.settings import Settings
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.checkout import find_checkout, git


def identify_stack(settings: Settings) -> StackInfo:
    if settings.stack_url:
        return StackInfo(kind="running", name=settings.stack_url)
    if not settings.stack:
        return StackInfo(kind="reference", name="reference", defects=sorted(settings.defects))
    checkout = find_checkout(settings)
    if settings.report_dir.resolve() == checkout.path:
        raise InputError("--report-dir is the checkout itself. Name a folder for the reports.")
    commit, modified = checkout.commit()
    return StackInfo(kind="checkout", name=checkout.path.name, commit=commit, modified=modified)


def prove_running_stack(settings: Settings) -> None:
    """Makes sure, with one tiny upload, that someone's own stack will not spend their money."""
    lab = Lab(settings)
    stack = Stack(settings, settings.stack_url or "")
    try:
        if stack.health(settings.timing.request) is None:
            raise SetupError(
                f"Nothing answers at {stack.url}/health. Start the stack, and pass --stack the "
                "backend's address."
            )
        require_our_provider(lab.run(TINY))
    finally:
        stack.close()
        lab.close()


def edits_since(ref: str, files: Iterable[Path]) -> list[str]:
    """A sentence for each of the gate's own files that differs from that commit's."""
    edits = []
    for file in files:
        if git(file.resolve().parent, "rev-parse", "--git-dir") is None:
            continue  # No change can edit a file that lies outside every repository.
        arguments = ("diff", "--numstat", "--end-of-options", ref, "--", file.name)
        if (counts := git(file.resolve().parent, *arguments)) is None:
            raise InputError(
                f"git cannot compare {file} with {ref!r}. Give --diff-base a commit that the "
                "repository of that file has fetched."
            )
        if counts:
            added, removed = counts.split()[:2]
            edits.append(f"The change edits {file}: lines added {added}, removed {removed}.")
    return edits
