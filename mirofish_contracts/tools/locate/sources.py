"""The checkout's files as text and functions. They are only ever read."""

import ast
import contextlib
import re
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from pathlib import Path

from mirofish_contracts import SUITE_ROOT
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.results import Location, LocationKind
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.stack.checkout import find_checkout
from mirofish_contracts.stack.outline import Outline, outline_of
from mirofish_contracts.stack.tracing import Line

_LARGEST_FILE = 1 << 20
_NOT_THE_PRODUCT = {"test", "tests", "docs", "examples", "dist"}
_SCRIPT_FUNCTION = re.compile(
    r"(?:export )?(?:default )?(?:async )?"
    r"(?:function\*? (\w+)|(?:const|let) (\w+) ?=.*(?:=>|function|\($)|(on[A-Z]\w+|watch)\()"
)


@cache
def is_product(name: str) -> bool:
    path = Path(name)
    return not (_NOT_THE_PRODUCT.intersection(path.parts) or path.name.startswith("test_"))


class File:
    def __init__(self, path: Path) -> None:
        self._path, self._is_python = path, path.suffix == ".py"
        self.text = ""
        with (
            contextlib.suppress(OSError),
            path.open(encoding="utf-8-sig", errors="replace") as file,
        ):
            self.text = file.read(_LARGEST_FILE)
        self.lines = ["", *self.text.split("\n")]
        """Indexed by line number."""

    def line(self, number: int) -> str:
        return self.lines[number].strip() if 0 < number < len(self.lines) else ""

    @cached_property
    def outline(self) -> Outline | None:
        """None if the file is missing, or does not parse."""
        return outline_of(self._path.read_bytes()) if self._path.is_file() else None

    def syntax_error(self) -> int | None:
        """Returns the line at which a Python file does not parse."""
        try:
            ast.parse(self.text if self._is_python and not self.outline else "")
        except SyntaxError as error:
            return error.lineno or 1
        return None

    def function_at(self, number: int) -> str:
        return self._functions.get(number, "")

    def statement_at(self, number: int) -> int:
        """Returns the first line of the simple statement that holds the line."""
        return self._statements.get(number, number)

    def _tree(self) -> ast.Module:
        with contextlib.suppress(SyntaxError, ValueError):
            return ast.parse(self.text)
        return ast.Module([], [])

    @cached_property
    def _statements(self) -> dict[int, int]:
        return {
            number: node.lineno
            for node in ast.walk(self._tree())
            if isinstance(node, ast.stmt) and not hasattr(node, "body")
            for number in range(node.lineno, (node.end_lineno or 0) + 1)
        }

    @cached_property
    def _functions(self) -> dict[int, str]:
        """The qualified name of the function or class around each line."""
        names: dict[int, str] = {}
        if self._is_python:
            _name_lines(self._tree(), "", names)
            return names
        name = ""
        for number, text in enumerate(self.lines):
            if found := _SCRIPT_FUNCTION.match(text):
                name = found[found.lastindex or 0]
            elif text[:1].strip() and text[0] not in "})":
                name = ""
            names[number] = name
        return names


def _name_lines(node: ast.AST, prefix: str, names: dict[int, str]) -> None:
    for child in ast.iter_child_nodes(node):
        inner = prefix
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            inner = f"{prefix}.{child.name}".lstrip(".")
            first = min(each.lineno for each in (child, *child.decorator_list))
            names |= dict.fromkeys(range(first, (child.end_lineno or first) + 1), inner)
        if not isinstance(child, ast.expr):
            _name_lines(child, inner, names)


class Sources:
    def __init__(self, root: Path, listing: Callable[[], Iterable[Path]]) -> None:
        self.root, self._listing = root, listing
        self._files: dict[str, File] = {}

    def __getitem__(self, name: str) -> File:
        return self._files.get(name) or self._files.setdefault(name, File(self.root / name))

    @cached_property
    def every_name(self) -> list[str]:
        return sorted(map(str, self._listing()))

    def named(self, *suffixes: str) -> list[str]:
        """Returns the product's files with those endings, without tests and examples."""
        return [name for name in self.every_name if name.endswith(suffixes) and is_product(name)]

    def location(self, line: Line, kind: LocationKind, why: str) -> Location:
        (name, number), file = line, self[line[0]]
        function, code = file.function_at(number), redact(file.line(number))[:200]
        return Location(file=name, line=number, function=function, why=why, code=code, kind=kind)

    def search(self, pattern: str, names: Iterable[str]) -> list[Line]:
        wanted = re.compile(pattern)
        return [
            (name, number)
            for name in names
            if wanted.search(self[name].text)
            for number, text in enumerate(self[name].lines)
            if wanted.search(text)
        ]


def sources_of(settings: Settings) -> Sources:
    if settings.stack_kind == "checkout":
        checkout = find_checkout(settings)
        return Sources(checkout.path, checkout.files)
    files = (SUITE_ROOT / "reference").rglob("*.*") if settings.stack_kind == "reference" else ()
    names = [path.relative_to(SUITE_ROOT) for path in files if path.suffix != ".pyc"]
    return Sources(SUITE_ROOT if names else Path(), lambda: names)
