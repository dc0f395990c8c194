"""Finds a checkout's OASIS: the installed library, or a copy in its tree, under any name."""

import ast
import contextlib
import re
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from mirofish_contracts.stack.source import Source

# Forks rename the package, and keep its layout and its functions.
_SUBPACKAGES = {"social_agent", "social_platform"}
_IMPORTS_ITS_API = re.compile(
    r"^[ \t]*from (\w+)[\w.]* import (?:\([^)]*?|.*)\b(?:generate_\w+_agent_graph|LLMAction)\b",
    re.MULTILINE,
)


class Oasis(NamedTuple):
    name: str
    folder: Path | None = None
    """Where the checkout has its own copy."""
    libraries: tuple[str, ...] = ()
    """The installed modules that are slow to import: OASIS itself, or those that a copy needs."""


def find_oasis(source: Source) -> Oasis | None:
    parents = Counter(
        file.parent.parent
        for file in source.files
        if file.name == "__init__.py" and file.parent.name in _SUBPACKAGES
    )
    for folder, count in parents.items():
        if count == len(_SUBPACKAGES) and source.imports(rf"(\w+\.)*{re.escape(folder.name)}"):
            return Oasis(folder.name, folder, _libraries_of(folder, source))
    names = ["oasis"] if source.imports("oasis") else []
    names += (name for text in source.texts() for name in _IMPORTS_ITS_API.findall(text))
    return Oasis(names[0], libraries=(names[0],)) if names else None


def _libraries_of(folder: Path, source: Source) -> tuple[str, ...]:
    """Returns what the folder's modules import as they load, from outside the checkout."""
    modules: set[str] = set()
    for file, text in source.files.items():
        if file.is_relative_to(folder) and "testing" not in file.parts:
            with contextlib.suppress(SyntaxError, ValueError, RecursionError):
                for node in ast.parse(text).body:
                    if isinstance(node, ast.Import):
                        modules.update(each.name for each in node.names)
                    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                        modules.add(node.module)
    others = {part for file in source.files for part in file.with_suffix("").parts}
    others |= sys.stdlib_module_names
    return tuple(sorted(each for each in modules if each.partition(".")[0] not in others))
