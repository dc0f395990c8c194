"""Finds the lines of a frontend's source that can run.

It follows imports from the entry point, and the names of functions from the lines that use them.
It reads text and indentation, and treats code that it cannot follow as dead.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

_SUFFIXES = (".js", ".ts", ".vue", ".jsx", ".tsx", ".mjs", ".svelte")
_LARGEST_FILE = 1 << 20
STRING = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|`(?:\\.|[^`\\\n])*`"""
_NOT_CODE = re.compile(
    rf"({STRING})|//[^\n]*|(?s:/\*.*?\*/|<!--.*?-->|<style\b.*?</style>)"
    # A list of exports, or of a component's components, uses none of its names.
    r"|\bexport\s*(?:default\s*)?\{[\w\s,$]*\}(?!\s*from)|\bcomponents:\s*\{[\w\s,$]*\}"
)
_IMPORT = re.compile(r"""\b(?:import|export)\s+([\w\s,$*{}]+?)\s*from\s*["']([^"'\n]+)["']""")
_BINDING = re.compile(r"([\w$]+|\*)(?:\s+as\s+([\w$]+))?")
_LOAD = re.compile(r"""\bimport\s*\(?\s*["']([^"'\n]+)["']""")
_DECLARATION = re.compile(
    r"\s*(?:export\s+)?(?:async\s+)?(?:"
    r"(?:function\*?|class)\s+([\w$]+)"
    r"|(?:const|let|var)\s+([\w$]+)[^=]*=\s*(?:$|[({]|async\b|function\b|.*=>)"
    r"|(?!(?:if|for|while|switch|catch|function)\b)([\w$]+)\s*"
    r"(?:\([^()]*\)\s*(?::[^={]+)?\{|:\s*(?:async\s*)?(?:function\b|(?:\([^()]*\)|[\w$]+)\s*=>)))"
)
# The framework calls these, so nothing names them.
_HOOKS = {"setup", "data", "created", "beforeMount", "mounted", "component", "constructor"}
_NAME = re.compile(r"(?<![\w$.])(?:this\.)?([\w$]+)")
_DASHED_TAG = re.compile(r"<([a-z]+(?:-[a-z\d]+)+)")


@dataclass
class Module:
    path: Path
    lines: list[str]
    """Its lines, without comments and imports."""
    imports: dict[str, tuple[str, str]]
    """By local name: the file as it is written, and the name there."""
    reexported: list[str]
    """The files of `export * from`."""
    functions: list[tuple[str, range]]
    wanted: set[str] = field(default_factory=set)
    """The names that other modules use."""
    live: set[int] = field(default_factory=set)
    """The indexes of the lines that can run."""


def live_modules(frontend: Path) -> list[Module]:
    frontend = frontend.resolve()
    modules: dict[Path, Module] = {}
    pending = [(frontend / "index.html", target, set[str]()) for target in _entry_points(frontend)]
    while pending:
        importer, target, names = pending.pop()
        if not (path := _resolve(frontend, importer, target)):
            continue
        if path in modules and names <= modules[path].wanted:
            continue
        module = modules[path] = modules.get(path) or _read(path)
        module.wanted |= names
        pending += [(path, file, used) for file, used in _follow(module)]
    return sorted(modules.values(), key=lambda each: each.path)


def _entry_points(frontend: Path) -> list[str]:
    scripts = re.findall(r"""<script[^>]+src=["']/?([^"']+)""", _text(frontend / "index.html"))
    return [f"./{each}" for each in (*scripts, "src/main", "src/index")]


def _resolve(frontend: Path, importer: Path, target: str) -> Path | None:
    if not target.startswith((".", "@/")) or "\0" in target:
        return None
    stem = frontend / "src" / target[2:] if target.startswith("@/") else importer.parent / target
    for ending in ("", *_SUFFIXES, *(f"/index{each}" for each in _SUFFIXES)):
        path = Path(f"{stem}{ending}").resolve()
        is_own = path.is_relative_to(frontend) and "node_modules" not in path.parts
        if is_own and path.suffix in _SUFFIXES and path.is_file():
            return path
    return None


def _text(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
        return ""
    return path.read_text("utf-8-sig", errors="replace")


def _blank(found: re.Match[str]) -> str:
    return "\n" * found[0].count("\n")


def _read(path: Path) -> Module:
    text = _NOT_CODE.sub(lambda found: found[1] or _blank(found), _text(path))
    imports, reexported = {}, []
    for clause, file in _IMPORT.findall(text):
        if clause.strip() == "*":
            reexported.append(file)
        for name, alias in _BINDING.findall(clause):
            imports[alias or name] = (file, name)
    lines = _IMPORT.sub(_blank, text).split("\n")
    functions = [
        (next(filter(None, found.groups())), _block(lines, index))
        for index, line in enumerate(lines)
        if (found := _DECLARATION.match(line))
    ]
    return Module(path, lines, imports, reexported, functions)


def _block(lines: list[str], first: int) -> range:
    """The lines of the block that begins at line `first`, judged by indentation."""
    depth = len(lines[first]) - len(lines[first].lstrip())
    for index in range(first + 1, len(lines)):
        code = lines[index].lstrip()
        indent = len(lines[index]) - len(code)
        if code and (indent < depth or (indent == depth and code[0] not in "{})]")):
            return range(first, index)
    return range(first, len(lines))


def _follow(module: Module) -> Iterator[tuple[str, set[str]]]:
    """Marks the live lines. Yields each file that they use, with the names used from it."""
    names = module.wanted | _HOOKS
    while True:
        dead = {index for name, block in module.functions if name not in names for index in block}
        module.live = set(range(len(module.lines))) - dead
        code = "\n".join(module.lines[index] for index in sorted(module.live))
        tags = {tag.title().replace("-", "") for tag in _DASHED_TAG.findall(code)}
        used = {*_NAME.findall(code), *tags}
        if used <= names:
            break
        names |= used
    for local, (file, name) in module.imports.items():
        if local in names:
            members = re.findall(rf"(?<![\w$.]){re.escape(local)}\.([\w$]+)", code)
            yield file, {name, *members}
    yield from ((file, set(module.wanted)) for file in module.reexported)
    yield from ((file, set()) for file in _LOAD.findall(code))
