"""Tells what a changed file that is not Python can mean for the running stack."""

import re
from pathlib import Path

from mirofish_contracts.tools.locate.sources import Sources, is_product

_DEPENDENCIES = re.compile(
    r"(requirements|constraints).*\.(txt|in)|pyproject\.toml|setup\.(py|cfg)|Pipfile|package\.json"
    r"|.*[.-]lock(\.json|\.yaml)?|\.python-version"
)
# The suite uses no container, and runs no CI or editor of the fork's.
_NEVER_READ = re.compile(
    r"(LICEN[CS]E|NOTICE|COPYING|AUTHORS|CODEOWNERS|CITATION|Dockerfile|(docker-)?compose)\b.*"
    r"|\.(git\w+|dockerignore|editorconfig|pre-commit-config\.yaml|env\.\w+)"
)
_TOOL_FOLDERS = {".github", ".vscode", ".idea", ".devcontainer"}
_DOCUMENTS = {".md", ".mdx", ".rst", ".adoc", ".txt", ".pdf", ".png", ".jpg", ".jpeg", ".gif"}
_DOCUMENTS |= {".svg", ".webp", ".mp4"}


def lists_dependencies(name: str) -> bool:
    return bool(_DEPENDENCIES.fullmatch(Path(name).name)) and is_product(name)


def is_frontend(name: str) -> bool:
    is_prose = name.endswith(".md") and not {"src", "public"}.intersection(Path(name).parts)
    return name.startswith("frontend/") and is_product(name) and not is_prose


def is_never_read(name: str, sources: Sources) -> bool:
    """Whether it is a document, a test or a tool's file, and the stack's code does not name it."""
    path = Path(name)
    if _NEVER_READ.fullmatch(path.name) or _TOOL_FOLDERS.intersection(path.parts):
        return True
    if is_product(name) and (path.suffix.lower() not in _DOCUMENTS or is_frontend(name)):
        return False
    # A prompt may be a Markdown file that is found by its name, its folder or its ending.
    is_prose = path.name.upper().startswith(("README", "CHANGELOG")) or not is_product(name)
    folder = {*path.parts[-2:-1]} - {"backend", "frontend"}
    words = [path.name] if is_prose else [path.name, f"*{path.suffix}", *folder]
    quoted = rf"""["'](?:[\w./-]*/)?(?:{"|".join(map(re.escape, words))})(?:/[^"'\s]*)?["']"""
    is_package_data = not is_prose and (sources.root / path.parent / "__init__.py").exists()
    return not (is_package_data or sources.search(quoted, sources.named(".py")))
