"""Makes small changes to a copy of a checkout, and counts those that the gate stops or shows.

It needs the `benchmark` extra. Other options, such as --contract, go to every run.
"""

import argparse
import random
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from cosmic_ray import mutating, plugins
from cosmic_ray.ast import ast_nodes, get_ast

from benchmarks.metering import measure
from mirofish_contracts.core.errors import SuiteError
from mirofish_contracts.core.results import RunReport
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.reporting import summary
from mirofish_contracts.reporting.baseline import Baseline
from mirofish_contracts.reporting.ownership import COVERAGE_FILE
from mirofish_contracts.stack.checkout import Checkout, find_checkout, git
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
    function: str
    operator: str
    occurrence: int


def mutations(root: Path, coverage: Path) -> Iterator[Mutation]:
    """Every one that lies in a function, on a line that the scenarios ran."""
    for measured in ElementTree.parse(coverage).iter("class"):
        name = measured.attrib["filename"]
        ran = {int(e.attrib["number"]) for e in measured.iter("line") if e.get("hits") != "0"}
        file = File(root / name)
        nodes = list(ast_nodes(get_ast(file.text))) if ran else []
        for operator in _OPERATORS:
            find = plugins.get_operator(f"core/{operator}")().mutation_positions
            lines = [start[0] for node in nodes for start, _ in find(node)]
            for occurrence, line in enumerate(lines):
                statement = file.statement_at(line)
                is_logic = not file.line(statement).startswith(_ONLY_LOGS)
                if statement in ran and is_logic and file.heading_of(line) < line:
                    yield Mutation(name, line, file.function_at(line), operator, occurrence)


def outcome_of(report: RunReport) -> str:
    if status := report.exit_status():
        return "stopped" if status == 1 else "could not tell"
    return "shown as changed" if report.changed else "missed"


def is_located(report: RunReport, mutation: Mutation) -> bool:
    """Whether a new violation has the changed function among its first three locations."""
    return any(
        (location.file, location.function) == (mutation.file, mutation.function)
        for violation in summary.violations(report, new=True)
        for location in violation.locations[:3]
    )


def _copy(checkout: Checkout, copy: Path) -> None:
    """With a commit, so that a mutation is an uncommitted change, as a maintainer's would be."""
    checkout.copy_to(copy)
    git(copy, "init", "--quiet")
    git(copy, "add", "--all")
    git(copy, "-c", "user.name=benchmark", "-c", "user.email=", "commit", "--quiet", "-m", "base")
    if (modules := checkout.path / "frontend/node_modules").is_dir():
        (copy / "frontend/node_modules").symlink_to(modules)


def run(checkout: Checkout, copy: Path, options: argparse.Namespace, more: list[str]) -> None:
    _copy(checkout, copy)
    folder: Path = options.output.resolve()
    gate = ("run", "-n2", f"--stack={copy}", f"--stack-python={checkout.python}", *more)
    base, known = measure(folder / "base", *gate, "--coverage"), Baseline(folder / "baseline.json")
    if not base.report.coverage:
        raise SuiteError(f"The unchanged stack gave no result. See {folder / 'base/output.txt'}.")
    known.record(base.report)
    known.save()
    possible = list(mutations(copy, folder / "base" / COVERAGE_FILE))
    chosen = random.Random(options.seed).sample(possible, min(options.count, len(possible)))
    print(f"{len(chosen)} of {len(possible)} possible changes, with seed {options.seed}")
    outcomes: Counter[str] = Counter()
    located = 0
    for number, each in enumerate(chosen, 1):
        operator = plugins.get_operator(f"core/{each.operator}")()
        text = mutating.mutate_code(File(copy / each.file).text, operator, each.occurrence)
        (copy / each.file).write_text(text, encoding="utf-8")
        against = (f"--baseline={known.path}", f"--base={folder / 'base'}")
        report = measure(folder / str(number), *gate, *against).report
        shutil.copyfile(checkout.path / each.file, copy / each.file)
        outcomes[outcome := outcome_of(report)] += 1
        located += is_located(report, each)
        print(f"{number:>3} {outcome:<17}{each.file}:{each.line} {each.operator}", flush=True)
    for outcome, total in outcomes.most_common():
        print(f"{outcome}: {total} of {len(chosen)} ({total / len(chosen):.0%})")
    print(f"located among the first three: {located} of {outcomes['stopped']} stopped")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regressions", description=__doc__)
    parser.add_argument("stack", help="an installed checkout; it is only read")
    parser.add_argument("--count", type=int, default=20, help="changes, each of which costs a run")
    parser.add_argument("--seed", type=int, default=0, help="chooses the changes")
    parser.add_argument("--output", type=Path, default=Path("reports/regressions"))
    options, more = parser.parse_known_args()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            run(find_checkout(Settings(stack=options.stack)), Path(scratch, "copy"), options, more)
    except SuiteError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
