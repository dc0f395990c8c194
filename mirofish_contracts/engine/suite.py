"""Finds the suite (contracts, strategies, tests, reference stack), installed or in a checkout."""

import functools
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from mirofish_contracts import SUITE_ROOT
from mirofish_contracts.core.contract import CONTRACTS, Contract
from mirofish_contracts.core.errors import InputError

ROOT = SUITE_ROOT
TESTS = (ROOT / "tests").resolve()


def _import(name: str) -> Any:
    if str(ROOT) not in sys.path:
        sys.path.insert(0, str(ROOT))
    return importlib.import_module(name)


def load_contracts(extensions: Iterable[Path] = ()) -> dict[str, Contract]:
    _import("contracts")
    for path in extensions:
        path = path.resolve()
        # It may import from its own folder, its own package, and the working directory.
        above_package = next(each for each in path.parents if not (each / "__init__.py").exists())
        folders = map(str, (path.parent, above_package, Path.cwd()))
        sys.path += [each for each in dict.fromkeys(folders) if each not in sys.path]
        load_file(path, path.stem)
    return CONTRACTS


def reference_defects() -> dict[str, Any]:
    """Each defect's name, with its `contract` and `description`."""
    return dict(_import("reference.catalogue").DEFECTS)


def load_properties(path: Path) -> ModuleType:
    """Imports an extension, or one of our files under a name that cannot clash with a fork's."""
    path = path.resolve()
    return load_file(path, f"mirofish_suite_{path.stem}" if path.parent == TESTS else path.stem)


def load_file(path: Path, name: str) -> ModuleType:
    """Imports a Python file, unless it is loaded already: its contracts must register once."""
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"The extension {path} is not a Python file. Fix `extensions`.")
    if loaded := sys.modules.get(name):
        if getattr(loaded, "__file__", None) != str(path):
            raise InputError(f"The extension {path} has another module's name. Rename it.")
        return loaded
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"The extension {path} failed to load: {error!r}. Fix it.") from error
    return module


@functools.cache
def version() -> str:
    """Returns a hash of the suite's own code, which changes with any upgrade or edit."""
    package = Path(__file__).parents[1]
    folders = (package, *(ROOT / name for name in ("contracts", "strategies", "tests")))
    # An installed package holds the other folders.
    files = {path.resolve() for folder in folders for path in folder.rglob("*.py")}
    hashes = sorted(hashlib.sha256(path.read_bytes()).digest() for path in files)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:16]
