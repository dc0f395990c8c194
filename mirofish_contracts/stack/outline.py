"""Reduces a Python file to fingerprints of its parts, so that two versions can be compared.

Comments, docstrings, layout and line numbers are not part of a fingerprint.
"""

import ast
import zlib
from typing import Any, NamedTuple

from mirofish_contracts.core.data import Record
from mirofish_contracts.stack.injected.mirofish_probes import blocks_in

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CLAUSES = ("handlers", "cases")
_BODIES = ("body", *_CLAUSES, "orelse", "finalbody")
# Any other decorator may register its function, as a route does.
_PLAIN_DECORATORS = {"staticmethod", "classmethod", "property", "abstractmethod"}


class Block(NamedTuple):
    """Statements that run together, and that one probe reports."""

    fingerprint: int
    first: int
    last: int
    after: int
    """The index of a block that has run whenever this one runs, or -1."""


class Binding(NamedTuple):
    """An assignment, an import or a class's heading, outside any function."""

    fingerprint: int
    first: int
    last: int
    kind: str
    """`value`, `call`, `field`, `import` or `class`."""


class Outline(Record):
    functions: dict[str, list[Block]] = {}
    """By qualified name. A nested function is a part of the outer one."""
    bindings: dict[str, Binding] = {}
    effects: list[int] = []
    """The other code that runs on import, such as calls and decorators."""


def outline_of(source: bytes) -> Outline | None:
    """Returns None if the source does not parse."""
    outline = Outline()
    try:
        _add_scope(ast.parse(source).body, "", outline)
    except (SyntaxError, ValueError, RecursionError):
        return None
    return outline


def _add_scope(statements: list[ast.stmt], prefix: str, outline: Outline) -> None:
    def bind(name: str, node: ast.stmt, content: object, kind: str) -> None:
        earlier = outline.bindings.get(prefix + name)
        last = node.lineno if kind == "class" else node.end_lineno or node.lineno
        fingerprint = _fingerprint(earlier and earlier.fingerprint, content)
        outline.bindings[prefix + name] = Binding(fingerprint, node.lineno, last, kind)

    for node in statements:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                blocks = outline.functions.setdefault(prefix + node.name, [])
                _add_blocks(node, blocks, -1, "", signature=_heading(node))
                if {*map(ast.unparse, node.decorator_list)} - _PLAIN_DECORATORS:
                    outline.effects.append(_fingerprint(node.name, _dump(node.decorator_list)))
            case ast.ClassDef():
                bind(node.name, node, _heading(node), "class")
                _add_scope(node.body, f"{prefix}{node.name}.", outline)
            case ast.Import(names) | ast.ImportFrom(names=names) if names[0].name != "*":
                for each in names:
                    origin = getattr(node, "module", ""), getattr(node, "level", 0), each.name
                    bind(each.asname or each.name.partition(".")[0], node, origin, "import")
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                calls = any(isinstance(each, ast.Call) for each in ast.walk(node))
                is_field = bool(prefix) and isinstance(node, ast.AnnAssign)
                bind(name, node, _dump(node), "field" if is_field else "call" if calls else "value")
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case _:
                outline.effects.append(_fingerprint(_dump(node)))


def _add_blocks(node: Any, blocks: list[Block], after: int, path: str, signature: str = "") -> None:
    """Appends the blocks in the node's bodies. A signature counts as a part of the first."""
    for field in _BODIES:
        body, nesting, previous = getattr(node, field, []), f"{path} {field}", after
        if field in _CLAUSES:
            for clause in body:
                _add_blocks(clause, blocks, after, nesting)
            continue
        has_docstring = isinstance(node, _FUNCTIONS) and ast.get_docstring(node) is not None
        for statements, last in blocks_in(body[has_docstring:]):
            fingerprint = _fingerprint(signature, nesting, *map(_heading, statements))
            blocks.append(Block(fingerprint, statements[0].lineno, last, previous))
            previous, signature = len(blocks) - 1, ""
            _add_blocks(statements[-1], blocks, previous, nesting)


def _heading(node: Any) -> str:
    """Spells a statement without its bodies, but with the clauses that choose among them."""
    parts = [type(node).__name__]
    for field, value in ast.iter_fields(node):
        if field in _CLAUSES:
            parts += map(_heading, value)
        else:
            parts.append(str(bool(value)) if field in _BODIES else _dump(value))
    return " ".join(parts)


def _dump(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_dump, value))
    return ast.dump(value) if isinstance(value, ast.AST) else repr(value)


def _fingerprint(*parts: object) -> int:
    return zlib.crc32(ascii(parts).encode())
