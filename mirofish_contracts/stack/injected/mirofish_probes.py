"""Compiles one of the stack's files in memory, with probes that report which lines run.

A trace function would slow every library down too. Every statement keeps its line number.
"""

import ast
import contextlib
import hashlib
import importlib.util
import marshal
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

RAN, CAUGHT, COVERED = "__mirofish_ran__", "__mirofish_caught__", "__mirofish_covered__"
"""The builtins that are called before each block, in each handler, and before each statement.

`COVERED` also gets `+line` or `-line` for the two branches of the decision on that line.
"""
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_VERSION = Path(__file__).read_bytes() + importlib.util.MAGIC_NUMBER + b"%d" % sys.flags.optimize


def compiled(path: str, name: str, cache: str, *, coverage: bool) -> CodeType:
    """Returns the file's code. Its probes report it as `name`, its path in the checkout."""
    source = Path(path).read_bytes()
    key = hashlib.sha256(_VERSION + os.fsencode(f"{coverage} {name}") + source).hexdigest()
    saved = Path(cache, key)
    with contextlib.suppress(OSError, EOFError, ValueError):
        return _with_filename(marshal.loads(saved.read_bytes()), path)
    tree = ast.parse(source, path)
    _add_probes(tree, name, in_function=False, coverage=coverage)
    code = compile(tree, path, "exec", dont_inherit=True)
    with contextlib.suppress(OSError):
        saved.parent.mkdir(parents=True, exist_ok=True)
        draft = saved.with_suffix(f".{os.urandom(8).hex()}")
        draft.write_bytes(marshal.dumps(code))
        draft.replace(saved)
    return code


def _with_filename(code: CodeType, path: str) -> CodeType:
    constants = (_with_filename(c, path) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=path, co_consts=tuple(constants))


def _add_probes(node: Any, name: str, *, in_function: bool, coverage: bool) -> None:
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        in_function = isinstance(node, _FUNCTIONS)
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        body = getattr(node, field, [])
        for child in body:
            _add_probes(child, name, in_function=in_function, coverage=coverage)
        if not (body and isinstance(body[0], ast.stmt)):
            continue
        # A docstring and `from __future__` must stay first.
        start = sum(getattr(each, "module", "") == "__future__" for each in body)
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.Module)):
            start += ast.get_docstring(node) is not None
        first, rest = body[:start], body[start:]
        if in_function:
            rest = _with_block_probes(rest, name)
        if in_function and isinstance(node, ast.ExceptHandler):
            rest.insert(0, _call(CAUGHT, body[0]))
        if coverage:
            # The line of an `except` or a `case` counts once its body is entered.
            clause = getattr(node, "pattern", node)
            passed = [clause] if isinstance(clause, ast.ExceptHandler | ast.pattern) else first
            rest = _with_line_probes(passed, rest, name)
        body[:] = first + rest
    if coverage and is_decision(node):
        for arm, taken in ((node.body, "+"), (node.orelse, "-")):
            arm.insert(0, _call(COVERED, node, f"{name}:{taken}{node.lineno}"))


def is_decision(node: Any) -> bool:
    """Whether a statement has two branches: into its body, and past it."""
    if isinstance(node, (ast.If, ast.While)):
        return not isinstance(node.test, ast.Constant)
    return isinstance(node, (ast.For, ast.AsyncFor))


def _with_block_probes(statements: list[Any], name: str) -> list[ast.stmt]:
    probed: list[ast.stmt] = []
    for block, last in blocks_in(statements):
        probed += [_call(RAN, block[0], f"{name}:{block[0].lineno}:{last}"), *block]
    return probed


def blocks_in(statements: list[Any]) -> Iterator[tuple[list[Any], int]]:
    """Yields each block with its last line. One ends with the header of a compound statement."""
    block = []
    for statement in statements:
        block.append(statement)
        body = getattr(statement, "body", None)
        if body or hasattr(statement, "cases") or statement is statements[-1]:
            yield block, max(statement.lineno, body[0].lineno - 1) if body else statement.end_lineno
            block = []


def _with_line_probes(passed: list[Any], statements: list[Any], name: str) -> list[ast.stmt]:
    """Puts a probe before each statement, since an exception can end a block early."""
    probed = [_call(COVERED, each, f"{name}:{each.lineno}") for each in passed]
    for statement in statements:
        parts = (statement, *getattr(statement, "decorator_list", ()))
        probed += [_call(COVERED, statement, f"{name}:{each.lineno}") for each in parts]
        probed.append(statement)
    return probed


def _call(function: str, before: ast.stmt, *arguments: str) -> ast.stmt:
    call = ast.Call(ast.Name(function, ast.Load()), [ast.Constant(each) for each in arguments], [])
    line = before.lineno
    statement = ast.Expr(call, lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return ast.fix_missing_locations(statement)
