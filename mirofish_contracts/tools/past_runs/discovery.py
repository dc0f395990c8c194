"""Finds the folders of stored simulations and reports, at any depth."""

from collections.abc import Iterator
from pathlib import Path

from mirofish_contracts.core.errors import InputError

_FILES_OF_KIND = {
    "simulations": {"state.json", "run_state.json", "simulation_config.json"},
    "reports": {"meta.json", "full_report.md"},
}


def require_outside(report_dir: Path, root: Path) -> None:
    if report_dir.resolve().is_relative_to(root.resolve()):
        raise InputError(
            f"The report folder {report_dir} is inside {root}, which this command only reads. "
            "Name another with --report-dir."
        )


def stored_folders(root: Path, problems: list[str]) -> Iterator[tuple[str, Path]]:
    """Yields each kind and folder, by name. A folder that cannot be listed goes to `problems`."""
    pending, trees = [root], [root.resolve()]
    while pending:
        folder = pending.pop()
        try:
            names = sorted(each.name for each in folder.iterdir())
            if kind := _kind_of(folder, names, is_root=folder == root):
                yield kind, folder
            else:
                pending += reversed([folder / n for n in names if _may_enter(folder / n, trees)])
        except OSError as error:
            problems.append(f"Cannot list the folder {folder}: {error.strerror}.")


def _kind_of(folder: Path, names: list[str], *, is_root: bool) -> str | None:
    # Other programs have a `state.json` too, so below the root the folder's name must also fit.
    is_named = is_root or folder.name.startswith(("sim_", "report_"))
    for kind, files in _FILES_OF_KIND.items():
        if (is_named or folder.parent.name.lower() == kind) and files & set(map(str.lower, names)):
            return kind
    return None


def _may_enter(path: Path, trees: list[Path]) -> bool:
    """Whether to search the path. A link must lead outside the `trees` searched already."""
    if path.name.startswith(".") or path.name == "node_modules" or not path.is_dir():
        return False
    if path.is_symlink():
        target = path.resolve()
        if any(target.is_relative_to(tree) or tree.is_relative_to(target) for tree in trees):
            return False
        trees.append(target)
    return True
