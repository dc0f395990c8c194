"""Compiles one of the stack's files with a probe before each run of statements, in memory.

A trace function would slow every library down too. A probe only takes a note, and every statement
keeps its line. It runs in the stack's Python, and imports only the standard library.
"""

import ast
import contextlib
import hashlib
import importlib.util
import marshal
import os
import sys
from pathlib import Path
from types import CodeType
from typing import Any

RAN, CAUGHT = "__mirofish_ran__", "__mirofish_caught__"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_VERSION = Path(__file__).read_bytes() + importlib.util.MAGIC_NUMBER + b"%d" % sys.flags.optimize


def compiled(path: str, name: str, cache: str) -> CodeType:
    """`name` is the file's path in the checkout, by which the probes tell of it."""
    source = Path(path).read_bytes()
    saved = Path(cache, hashlib.sha256(_VERSION + os.fsencode(name) + source).hexdigest())
    with contextlib.suppress(OSError, EOFError, ValueError):
        return _moved(marshal.loads(saved.read_bytes()), path)
    tree = ast.parse(source, path)
    _add_probes(tree, name, in_function=False)
    code = compile(tree, path, "exec", dont_inherit=True)
    with contextlib.suppress(OSError):
        saved.parent.mkdir(parents=True, exist_ok=True)
        draft = saved.with_suffix(f".{os.urandom(8).hex()}")
        draft.write_bytes(marshal.dumps(code))
        draft.replace(saved)
    return code


def _moved(code: CodeType, path: str) -> CodeType:
    inner = (_moved(each, path) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=path, co_consts=tuple(inner))


def _add_probes(node: Any, name: str, *, in_function: bool) -> None:
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        in_function = isinstance(node, _FUNCTIONS)
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        children = getattr(node, field, [])
        for child in children:
            _add_probes(child, name, in_function=in_function)
        if in_function and children and isinstance(children[0], ast.stmt):
            documented = isinstance(node, _FUNCTIONS) and ast.get_docstring(node) is not None
            children[documented:] = _with_probes(children[documented:], name)
            if isinstance(node, ast.ExceptHandler):
                children.insert(0, _call(CAUGHT, children[0]))


def _with_probes(statements: list[Any], name: str) -> list[ast.stmt]:
    """A run ends with the heading of a compound statement, which may not come back."""
    probed: list[ast.stmt] = []
    run = []
    for statement in statements:
        run.append(statement)
        body = getattr(statement, "body", None)
        if body or hasattr(statement, "cases") or statement is statements[-1]:
            last = max(statement.lineno, body[0].lineno - 1) if body else statement.end_lineno
            probed += [_call(RAN, run[0], f"{name}:{run[0].lineno}:{last}"), *run]
            run = []
    return probed


def _call(function: str, before: ast.stmt, *arguments: str) -> ast.stmt:
    call = ast.Call(ast.Name(function, ast.Load()), [ast.Constant(each) for each in arguments], [])
    statement = ast.Expr(call)
    parts: list[ast.stmt | ast.expr] = [statement, call, call.func, *call.args]
    for part in parts:
        part.lineno = part.end_lineno = before.lineno
        part.col_offset = part.end_col_offset = 0
    return statement
