"""Makes small changes to a copy of a checkout, and measures `run --changed` and the gate on them.

A whole gate for each change would take hours. So each first meets `run --changed`, and those that
pass meet the whole gate together.

It needs the `benchmark` extra. Other options, such as --settings, go to every run.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.metering import Measurement, cold_start, measure
from benchmarks.mutations import Mutation, applied, harmless_edit, mutations, sample
from mirofish_contracts.core.errors import SuiteError
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.reporting.baseline import Baseline
from mirofish_contracts.reporting.reader import load_report
from mirofish_contracts.stack.checkout import Checkout, find_checkout, git
from mirofish_contracts.tools.impact.coverage_map import CoverageMap

_BY_CHANGED, _BY_THE_GATE = "stopped by --changed", "stopped by the gate"


class Benchmark:
    def __init__(self, settings: Settings, options: argparse.Namespace, more: list[str]) -> None:
        self._root, self._folder = Path(settings.stack or ""), options.output.resolve()
        stack = (f"--stack={settings.stack}", f"--stack-python={settings.stack_python}")
        gate, self._numbers = ("run", "-n2", *stack, *more), itertools.count(1)
        self._base: Path = options.base or self._folder / "base"
        if not options.base:
            measure(self._base, *gate)
        if not (coverage_map := CoverageMap.load(self._base)):
            raise SuiteError(f"The run in {self._base} was no whole gate. See its output.")
        known = Baseline(self._folder / "baseline.json")
        known.record(load_report(self._base))
        known.save()
        self._gate = (*gate, f"--baseline={known.path}")
        self.possible = list(mutations(self._root, coverage_map))
        self.cold = cold_start(settings)
        self.seconds: dict[str, list[float]] = {}

    def _changed(self, *, until_found: bool = False) -> Measurement:
        folder = self._folder / f"changed-{next(self._numbers)}"
        return measure(
            folder, *self._gate, "--changed", f"--base={self._base}", until_found=until_found
        )

    def _note(self, figure: str, seconds: float) -> str:
        self.seconds.setdefault(figure, []).append(seconds)
        return f"{seconds:.0f} s"

    def docs_only(self) -> str:
        notes = self._root / "NOTES.md"
        notes.write_text("A change of docs.\n", encoding="utf-8")
        run = self._changed()
        notes.unlink()
        return f"exit {run.status}, {self._note('docs only (target: 0.5)', run.seconds)}"

    def comparison(self) -> str:
        """Compares the base run with the latest whole gate, or else with itself."""
        later = max(self._folder.glob("gate-*"), default=self._base)
        began = time.monotonic()
        command = [sys.executable, "-m", "mirofish_contracts", "compare", self._base, later]
        subprocess.run(command, capture_output=True, check=False)
        return self._note("compare (target: 0.3)", time.monotonic() - began)

    def harmless(self, at: Mutation) -> str:
        with harmless_edit(self._root, at):
            run = self._changed()
        took = self._note("harmless, to the exit (target: 8)", run.seconds)
        phases = run.report.selection.seconds if run.report.selection else {}
        return f"exit {run.status}, {took}; phases {phases}; CPU {dict(run.cpu_seconds)}"

    def outcomes(
        self, chosen: Sequence[Mutation], *, quick: bool
    ) -> Iterator[tuple[Mutation, str, str]]:
        survivors = []
        for each in chosen:
            with applied(self._root, [each]):
                run = self._changed(until_found=True)
            if run.status == 1:
                figure = "a regression, to its first violation (target: 4)"
                yield each, _BY_CHANGED, self._note(figure, run.found_after or run.seconds)
            elif run.status:
                yield each, "could not tell", f"{run.seconds:.0f} s"
            else:
                self._note("a mutation that passes, to the exit", run.seconds)
                survivors.append(each)
        later = ((each, "not gated") for each in survivors) if quick else self._gated(survivors)
        yield from ((each, outcome, "") for each, outcome in later)

    def _gated(self, group: Sequence[Mutation]) -> Iterator[tuple[Mutation, str]]:
        """Runs the whole gate on all the changes at once, and finds out which ones it stops."""
        if not group:
            return
        with applied(self._root, group):
            run = measure(self._folder / f"gate-{next(self._numbers)}", *self._gate)
        if not run.status or len(group) == 1:
            outcome = ("missed", _BY_THE_GATE, "could not tell")[run.status]
            yield from ((each, outcome) for each in group)
            return
        lines = (each.location for each in run.report.groups)
        blamed = {(each.file, each.line) for each in lines if each and each.kind == "changed"}
        stopped = [each for each in group if each[:2] in blamed]
        yield from ((each, _BY_THE_GATE) for each in stopped)
        rest = [each for each in group if each not in stopped]
        for part in [rest] if stopped else [rest[::2], rest[1::2]]:
            yield from self._gated(part)


def _copy(checkout: Checkout, copy: Path) -> None:
    """With a commit, so that a mutation is an uncommitted change, as a maintainer's would be."""
    checkout.copy_to(copy)
    (copy / ".env").unlink()
    git(copy, "init", "--quiet")
    git(copy, "add", "--all")
    git(copy, "-c", "user.name=benchmark", "-c", "user.email=", "commit", "--quiet", "-m", "base")
    if (modules := checkout.path / "frontend/node_modules").is_dir():
        (copy / "frontend/node_modules").symlink_to(modules)


def run(checkout: Checkout, copy: Path, options: argparse.Namespace, more: list[str]) -> None:
    _copy(checkout, copy)
    benchmark = Benchmark(Settings(stack=str(copy), stack_python=checkout.python), options, more)
    chosen = sample(benchmark.possible, options.count, options.seed)
    print(f"{len(chosen)} of {len(benchmark.possible)} possible changes, with seed {options.seed}")
    print(f"a cold start: {benchmark.cold:.1f} s; docs only: {benchmark.docs_only()}", flush=True)
    for each in chosen[: options.harmless]:
        print(f"harmless at {each.file}:{each.line}: {benchmark.harmless(each)}", flush=True)
    outcomes: Counter[str] = Counter()
    for mutation, outcome, took in benchmark.outcomes(chosen, quick=options.quick):
        outcomes[outcome] += 1
        print(f"{outcome:<22}{mutation} {took}", flush=True)
    print(f"compare: {benchmark.comparison()}")
    for outcome, total in outcomes.most_common():
        print(f"{outcome}: {total} of {len(chosen)} ({total / len(chosen):.0%})")
    if not options.quick and (caught := outcomes[_BY_CHANGED] + outcomes[_BY_THE_GATE]):
        print(f"--changed makes {outcomes[_BY_CHANGED] / caught:.0%} of the catches (target: 95%)")
    for figure, seconds in benchmark.seconds.items():
        median = statistics.median(seconds)
        print(f"{figure}: {median / benchmark.cold:.2f} cold starts, the median of {len(seconds)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regressions", description=__doc__)
    add = parser.add_argument
    add("stack", help="an installed checkout; it is only read")
    add("--count", type=int, default=40, help="how many changes")
    add("--harmless", type=int, default=10, help="how many of them also get a harmless edit")
    add("--seed", type=int, default=0, help="chooses the changes")
    add("--base", type=Path, help="the reports of a whole gate, to save running one")
    add("--quick", action="store_true", help="leave out the whole gates, for a lower bound")
    add("--output", type=Path, default=Path("reports/regressions"))
    options, more = parser.parse_known_args()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            run(find_checkout(Settings(stack=options.stack)), Path(scratch, "copy"), options, more)
    except SuiteError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
