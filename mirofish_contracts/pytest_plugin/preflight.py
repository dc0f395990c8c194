"""The checks that run once, before any worker starts."""

import argparse
import os.path
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from mirofish_contracts.core.contract import CONTRACTS
from mirofish_contracts.core.errors import InputError, SetupError
from mirofish_contracts.core.plan import Plan
from mirofish_contracts.core.results import RunReport, StackInfo
from mirofish_contracts.core.settings import FILE_NAME, Settings
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.happy_path import TINY, require_our_provider
from mirofish_contracts.engine.run_report import Run
from mirofish_contracts.pytest_plugin.options import stack_arguments
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.checkout import find_checkout, git


def describe_run(plan: Plan, options: argparse.Namespace, root: Path) -> Run:
    """Returns what is known of the run before it begins. `root` is the stack's folder."""
    settings = plan.settings
    settings_file = Path(os.path.expanduser(options.settings or FILE_NAME))
    heading = RunReport(
        stack=identify_stack(settings),
        seed=plan.seed,
        profile=settings.profile,
        shard=plan.shard,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        left_out=sorted(CONTRACTS.keys() - {*plan.contracts, *plan.switched_off}),
    )
    if settings.stack_kind == "checkout":
        prefix = git(root, "rev-parse", "--show-prefix") or ""
        heading.stack.folder = prefix.rstrip("/\n")
    if options.diff_base:
        files = (settings_file, settings.baseline, settings.openapi_overlay, settings.pins)
        own = [each for each in (*files, *settings.extensions) if each]
        heading.flags = edits_since(options.diff_base, own)
    if was_deleted(settings_file, options.diff_base):
        heading.flags = sorted({*heading.flags, f"The change deletes {settings_file}."})
        heading.errors.append(
            f"The change deletes {settings_file}, so the contracts and limits that it named "
            "were not checked. Restore it, or leave an empty one if that is meant."
        )
    return Run(
        heading=heading,
        contracts=list(plan.contracts),
        switched_off=plan.switched_off,
        baseline=settings.baseline,
        command=stack_arguments(options),
    )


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
