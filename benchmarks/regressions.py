"""Makes small changes to a copy of a checkout, and counts those that the gate stops.

A whole gate for each change would take hours. So each first meets a few of the gate's own
scenarios that run its line, and those that pass meet the whole gate together.

It needs the `benchmark` extra. Other options, such as --contract, go to every whole gate.
"""

import argparse
import contextlib
import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from pathlib import Path
from typing import NamedTuple

from benchmarks.metering import measure
from benchmarks.mutations import Mutation, applied, mutations, sample
from mirofish_contracts.core.contract import is_race
from mirofish_contracts.core.errors import OutOfTime, SetupError, SuiteError
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps.browser import OpenBrowser
from mirofish_contracts.engine import journal, suite
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.happy_path import HappyPath
from mirofish_contracts.engine.judge import judge
from mirofish_contracts.reporting import summary
from mirofish_contracts.reporting.baseline import Baseline, load_baseline
from mirofish_contracts.reporting.ownership import COVERAGE_FILE
from mirofish_contracts.reporting.reader import load_report
from mirofish_contracts.stack.checkout import Checkout, find_checkout, git
from mirofish_contracts.stack.services.oasis import fork_server
from mirofish_contracts.stack.tracing import Tracing
from mirofish_contracts.stack.workspace import Workspace
from mirofish_contracts.stores.base import StoreServers

_FIRST_SCENARIOS, _SECONDS = 4, 45
_MOST_CALLS = 300


class Played(NamedTuple):
    """One of the unchanged gate's scenarios."""

    property: str
    scenario: Scenario
    blocks: dict[str, list[tuple[int, int]]]
    calls: int

    def runs(self, mutation: Mutation) -> bool:
        own = self.blocks.get(mutation.file, ())
        return any(first <= mutation.line <= last for first, last in own)


def _played(folder: Path) -> Iterator[Played]:
    for path in journal.journals_in(folder):
        for entry in journal.read_journal(path):
            if isinstance(entry, journal.Ran) and entry.origin != "other":
                history = entry.history
                yield Played(path.name, history.scenario, history.blocks, len(history.calls))


def likeliest(played: Sequence[Played], mutation: Mutation) -> list[Scenario]:
    """Quick scenarios that run the line and most of its file, each of another property."""
    quick = (each for each in played if each.calls < _MOST_CALLS and each.runs(mutation))
    own = [each for each in quick if not (each.scenario.has(OpenBrowser) or each.scenario.cold)]
    own.sort(key=lambda each: (not each.scenario.script.canaries, -len(each.blocks[mutation.file])))
    by_property = {each.property: each for each in reversed(own)}
    return [each.scenario for each in own if by_property[each.property] is each][:_FIRST_SCENARIOS]


class Benchmark:
    def __init__(self, settings: Settings, options: argparse.Namespace, more: list[str]) -> None:
        self._settings, self._root = settings, Path(settings.stack or "")
        self._folder: Path = options.output.resolve()
        stack = (f"--stack={settings.stack}", f"--stack-python={settings.stack_python}")
        self._gate = ("run", "-n2", *stack, *more)
        self._numbers = itertools.count(1)
        base: Path = options.base or self._folder / "base"
        if not options.base:
            measure(base, *self._gate, "--coverage")
        report, known = load_report(base / "report.json"), Baseline(self._folder / "baseline.json")
        if not report.coverage:
            raise SuiteError(f"The run in {base} measured no coverage. See its output.")
        known.record(report)
        known.save()
        self._known, self._played = load_baseline(known.path), list(_played(base))
        self._contracts = [c for name, c in suite.load_contracts().items() if name in report.judged]
        self.possible = list(mutations(self._root, base / COVERAGE_FILE))

    def outcomes(
        self, chosen: Sequence[Mutation], *, quick: bool
    ) -> Iterator[tuple[Mutation, str]]:
        with fork_server(self._settings) as self._server, contextlib.closing(Workspace()) as folder:
            self._stores = StoreServers(folder, self._settings.timing.start)
            survivors = []
            for each in chosen:
                if self._is_stopped(each, likeliest(self._played, each)):
                    yield each, "stopped"
                else:
                    survivors.append(each)
            yield from (
                ((each, "not gated") for each in survivors) if quick else self._gated(survivors)
            )

    def _gated(self, group: Sequence[Mutation]) -> Iterator[tuple[Mutation, str]]:
        """Runs the whole gate on all the changes at once, and finds out which ones it stops."""
        if not group:
            return
        folder = self._folder / f"gate-{next(self._numbers)}"
        with applied(self._root, group):
            run = measure(folder, *self._gate, f"--baseline={self._known.path}")
        if not run.status or len(group) == 1:
            yield from (
                (each, ("missed", "stopped", "could not tell")[run.status]) for each in group
            )
            return
        showing = {
            Scenario.model_validate(example.scenario).key(): Scenario.model_validate(
                example.scenario
            )
            for violation in summary.violations(run.report, new=True)
            for place, example in violation.examples().items()
            if place in (violation.new_places or ()) and example.scenario
        }
        stopped = [each for each in group if self._is_stopped(each, self._running(each, showing))]
        yield from ((each, "stopped") for each in stopped)
        rest = [each for each in group if each not in stopped]
        for part in [rest] if stopped else [rest[::2], rest[1::2]]:
            yield from self._gated(part)

    def _running(self, mutation: Mutation, showing: dict[str, Scenario]) -> list[Scenario]:
        """Those of the scenarios that may run the line."""
        others = {each.scenario.key() for each in self._played if not each.runs(mutation)}
        return [scenario for key, scenario in showing.items() if key not in others][
            :_FIRST_SCENARIOS
        ]

    def _is_stopped(self, mutation: Mutation, scenarios: Sequence[Scenario]) -> bool:
        """Whether the change alone breaks the happy path, or gives a new violation in these."""
        if not scenarios:
            return False
        deadline = time.monotonic() + _SECONDS
        executor = Executor(
            self._settings,
            lambda: deadline - time.monotonic(),
            fork_server=self._server,
            database=self._stores,
            tracing=Tracing(),
        )
        happy_path = HappyPath(executor)

        def shows_news(scenario: Scenario) -> bool:
            happy_path.annotate(history := executor.run(scenario))
            judgement = judge(history, self._contracts, set(), self._known.knows)
            found = (key for key in judgement.violations if not is_race(*key))
            return any(not self._known.knows(*key) for key in found)

        with applied(self._root, [mutation]), contextlib.closing(executor):
            try:
                runs = [executor.submit(each, shows_news) for each in scenarios]
                ended = (
                    run for run in as_completed(runs) if not isinstance(run.exception(), OutOfTime)
                )
                return any(run.result() or happy_path.refused for run in ended)
            except SetupError:
                return bool(happy_path.refused)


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
    benchmark = Benchmark(Settings(stack=str(copy), stack_python=checkout.python), options, more)
    chosen = sample(benchmark.possible, options.count, options.seed)
    print(f"{len(chosen)} of {len(benchmark.possible)} possible changes, with seed {options.seed}")
    outcomes: Counter[str] = Counter()
    for mutation, outcome in benchmark.outcomes(chosen, quick=options.quick):
        outcomes[outcome] += 1
        print(f"{outcome:<15}{mutation}", flush=True)
    for outcome, total in outcomes.most_common():
        print(f"{outcome}: {total} of {len(chosen)} ({total / len(chosen):.0%})")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regressions", description=__doc__)
    add = parser.add_argument
    add("stack", help="an installed checkout; it is only read")
    add("--count", type=int, default=40, help="how many changes")
    add("--seed", type=int, default=0, help="chooses the changes")
    add("--base", type=Path, help="the reports of a gate with --coverage, to save running one")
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
