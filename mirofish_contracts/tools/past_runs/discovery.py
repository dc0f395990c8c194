"""Finds the folders of simulations and reports, at any depth."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

Kind = Literal["simulations", "reports"]

_SIGNS: dict[Kind, set[str]] = {
    "simulations": {"state.json", "run_state.json", "simulation_config.json"},
    "reports": {"meta.json", "full_report.md"},
}


def stored_folders(root: Path, problems: list[str]) -> Iterator[tuple[Kind, Path]]:
    """In the order of their names. A folder that cannot be listed is added to `problems`."""
    pending = [root]
    trees = [root.resolve()]
    while pending:
        folder = pending.pop()
        try:
            names = sorted(each.name for each in folder.iterdir())
            if kind := _kind_of(folder, names, is_root=folder == root):
                yield kind, folder
                continue
            children = [folder / name for name in names if _is_worth_entering(folder / name, trees)]
        except OSError as error:
            problems.append(f"Cannot list the folder {folder}: {error.strerror}.")
            continue
        pending += reversed(children)


def _kind_of(folder: Path, names: list[str], *, is_root: bool) -> Kind | None:
    for kind, signs in _SIGNS.items():
        # Other programs have a `state.json` too, so below the root the parent's name must fit.
        placed = (
            is_root
            or folder.parent.name.lower() == kind
            or folder.name.startswith(("sim_", "report_"))
        )
        if placed and not signs.isdisjoint(map(str.lower, names)):
            return kind
    return None


def _is_worth_entering(path: Path, trees: list[Path]) -> bool:
    """A link is followed if it leads outside the `trees` that are walked already."""
    if path.name.startswith(".") or path.name == "node_modules" or not path.is_dir():
        return False
    if path.is_symlink():
        target = path.resolve()
        if any(target.is_relative_to(tree) or tree.is_relative_to(target) for tree in trees):
            return False
        trees.append(target)
    return True
