"""Finds the numbers in a stack's source that bound something. The source is parsed, never run."""

import ast
import contextlib
import re
from collections.abc import Iterable, Iterator

from mirofish_contracts.core.source_limit import Limit

_BOUND = re.compile(
    r"limit|max|most|batch|size|length|chars|characters|count|cap\b|(?<![a-z])(per|top|len)_", re.I
)
# These bound a time, a reply or the retries, and no input of a user's.
_OTHER_UNIT = re.compile(r"token|second|time(out)?\b|retr|attempt|delay|age\b|bytes", re.I)


def limits_in(sources: Iterable[str]) -> list[Limit]:
    """Returns the limits of all the files, sorted. A file that does not parse has none."""
    found: set[Limit] = set()
    for source in sources:
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            found.update(_limits(ast.parse(source), ""))
    return sorted(found)


def _limits(node: ast.AST, context: str) -> Iterator[Limit]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        context = node.name
    for name, bound in _bounds(node):
        if (value := _whole_number(bound)) > 1 and not _OTHER_UNIT.search(name):
            yield Limit(value, f"{context} {name}".lower())
    for child in ast.iter_child_nodes(node):
        yield from _limits(child, context)


def _bounds(node: ast.AST) -> Iterator[tuple[str, ast.expr | None]]:
    """Yields each expression that the node uses as a bound, with the name of what it bounds."""
    named: list[tuple[str, ast.expr | None]] = []
    match node:
        case ast.Subscript(value, ast.Slice(lower, upper)):
            yield from ((ast.unparse(value), each) for each in (lower, upper))
        case ast.Compare(ast.Call(ast.Name("len"), [measured]), _, [bound]):
            yield ast.unparse(measured), bound
        case ast.Call(ast.Name("min" | "range"), [*others, bound]) if others:
            yield " ".join(map(ast.unparse, others)), bound
        case ast.Call(_, [ast.Constant(str(name)), default, *_]):
            named = [(name, default)]  # As in `args.get("limit", 50)`.
        case ast.Assign([target], value) | ast.AnnAssign(target, _, value):
            named = [(ast.unparse(target), value)]
        case ast.keyword(str(name), value):
            named = [(name, value)]
        case ast.arguments():
            names = [each.arg for each in (*node.posonlyargs, *node.args)]
            named = list(zip(reversed(names), reversed(node.defaults), strict=False))
            named += zip((each.arg for each in node.kwonlyargs), node.kw_defaults, strict=True)
    yield from ((name, value) for name, value in named if _BOUND.search(name))


def _whole_number(node: ast.expr | None) -> int:
    """The size of a literal, also of a negative or quoted one, or of a product. Otherwise 0."""
    match node:
        case ast.Constant(int(value)):
            return value
        case ast.Constant(str(text)) if text.isdecimal() and len(text) < 10:
            return int(text)
        case ast.UnaryOp(ast.USub(), operand):
            return _whole_number(operand)
        case ast.BinOp(left, ast.Mult(), right):
            return _whole_number(left) * _whole_number(right)
    return 0
