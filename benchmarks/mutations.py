"""Small changes to a checkout's Python, made with cosmic-ray's operators."""

import ast
import contextlib
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cosmic_ray import mutating, plugins
from cosmic_ray.ast import ast_nodes, get_ast

from mirofish_contracts.tools.impact.coverage_map import CoverageMap
from mirofish_contracts.tools.locate.sources import File

# Slips that a person makes. Most of the library's other operators only crash.
_OPERATORS = (
    *("AddNot", "ReplaceAndWithOr", "ReplaceOrWithAnd", "ZeroIterationForLoop", "NumberReplacer"),
    *("ReplaceTrueWithFalse", "ReplaceFalseWithTrue", "ReplaceContinueWithBreak"),
    *("ReplaceBinaryOperator_Add_Sub", "ReplaceBinaryOperator_Mul_Div"),
    *("ReplaceComparisonOperator_Eq_NotEq", "ReplaceComparisonOperator_Gt_Lt"),
)
_ONLY_LOGS = ("logger.", "print(", "log_info(")


class Mutation(NamedTuple):
    file: str
    line: int
    operator: str
    occurrence: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line} {self.operator}"


def mutations(root: Path, base: CoverageMap) -> Iterator[Mutation]:
    """Every one that lies in a function, on a line that the scenarios ran."""
    blocks = {*base.scenarios.blocks}
    for name, outline in base.outlines.items():
        own = (each for function in outline.functions.values() for each in function)
        ran = {n for e in own if (name, e.first) in blocks for n in range(e.first, e.last + 1)}
        file = File(root / name)
        nodes = list(ast_nodes(get_ast(file.text))) if ran else []
        for operator in _OPERATORS:
            find = plugins.get_operator(f"core/{operator}")().mutation_positions
            lines = [start[0] for node in nodes for start, _ in find(node)]
            for occurrence, line in enumerate(lines):
                statement = file.statement_at(line)
                is_logic = not file.line(statement).startswith(_ONLY_LOGS)
                if line in ran and is_logic:
                    yield Mutation(name, line, operator, occurrence)


def sample(possible: list[Mutation], count: int, seed: int) -> list[Mutation]:
    """Draws an operator and then one of its changes, or most would be to a default number."""
    chance, chosen = random.Random(seed), list[Mutation]()
    while possible and len(chosen) < count:
        operator = chance.choice(sorted({each.operator for each in possible}))
        chosen.append(last := chance.choice([e for e in possible if e.operator == operator]))
        possible = [each for each in possible if each[:2] != last[:2]]
    return chosen


@contextlib.contextmanager
def applied(root: Path, chosen: Iterable[Mutation]) -> Iterator[None]:
    """Makes the changes, and undoes them on exit. No two may be on one line."""
    originals: dict[Path, bytes] = {}
    try:
        # From the end, since a change may shift the lines and the occurrences after it.
        for each in sorted(chosen, reverse=True):
            originals.setdefault(path := root / each.file, path.read_bytes())
            operator = plugins.get_operator(f"core/{each.operator}")()
            text = mutating.mutate_code(File(path).text, operator, each.occurrence)
            path.write_text(text, encoding="utf-8")
        yield
    finally:
        for path, content in originals.items():
            path.write_bytes(content)


@contextlib.contextmanager
def harmless_edit(root: Path, at: Mutation) -> Iterator[None]:
    """Puts an idle statement before the one that the mutation would change."""
    path = root / at.file
    original = path.read_bytes()
    lines = original.splitlines(keepends=True)
    holding = (
        each.lineno
        for each in ast.walk(ast.parse(original))
        if isinstance(each, ast.stmt) and each.lineno <= at.line <= (each.end_lineno or 0)
        if re.match(rb"\s*(?!elif\b|else\b)\S", lines[each.lineno - 1])
    )
    number = max(holding) - 1
    lines.insert(number, re.split(rb"\S", lines[number])[0] + b"_unused = None\n")
    try:
        path.write_bytes(b"".join(lines))
        yield
    finally:
        path.write_bytes(original)
