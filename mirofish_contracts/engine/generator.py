"""Draws and shrinks scenarios with Hypothesis, separately from running them.

Scenarios are drawn first so that they can run in parallel. Shrinking repeats the same draws and
runs each scenario only once, so a race never looks flaky to Hypothesis.

This is the only module that uses Hypothesis's internals, for two things that have no setting.
"""

import contextlib
import itertools
import os
import sys
import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import hypothesis
import hypothesis.configuration
from hypothesis.internal import lambda_sources
from hypothesis.internal.conjecture import providers
from hypothesis.stateful import run_state_machine_as_test
from hypothesis.strategies import SearchStrategy

from mirofish_contracts.core.files import cache_folder
from mirofish_contracts.core.planner import Candidate, Planner
from mirofish_contracts.core.scenario import Scenario

# Hypothesis also draws constants from the loaded modules, so one seed would give different
# examples under xdist, or once installed.
providers._get_local_constants = lambda: providers._local_constants


class _SysWithCopiedModules:
    """Gives Hypothesis a copy of `sys.modules`, which it iterates while other threads import."""

    def __getattr__(self, name: str) -> Any:
        return sys.modules.copy() if name == "modules" else getattr(sys, name)


vars(lambda_sources)["sys"] = _SysWithCopiedModules()

# By default its Unicode tables, which take seconds to build, would go into the user's folder.
hypothesis.configuration.set_hypothesis_home_dir(
    os.environ.get("HYPOTHESIS_STORAGE_DIRECTORY") or cache_folder() / "hypothesis"
)

# Consecutive examples are similar, so only every eighth is run.
_DRAWN_PER_EXAMPLE = 8
# Draws must not interleave, or a seed would not reproduce them.
_IN_HYPOTHESIS = threading.Lock()
_SETTINGS = hypothesis.settings(
    hypothesis.settings.get_profile("default"),
    phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
    report_multiple_bugs=False,
    derandomize=False,
    database=None,
    deadline=None,
)


Source = SearchStrategy[Scenario]
T = TypeVar("T")
Condition = Callable[[Scenario], bool]


class _Found(Exception):
    pass


def draw(source: Source, *, seed: int, count: int, skip: Collection[str] = ()) -> list[Scenario]:
    """Up to `count` different scenarios, and none whose key is in `skip`."""
    drawn: dict[str, Scenario] = {}

    def keep(scenario: Scenario) -> bool:
        drawn.setdefault(scenario.key(), scenario)
        return False

    if count:
        smallest(source, keep, seed=seed, count=count)
    scenarios = [each for key, each in drawn.items() if key not in skip]
    stride = max(1, len(scenarios) // (count or 1))
    return scenarios[stride - 1 :: stride][:count]


def smallest(source: Source, condition: Condition, *, seed: int, count: int) -> Scenario | None:
    """Repeats the draws of `draw`, and shrinks the first that meets the condition."""
    found: list[Scenario] = []

    def check(scenario: Scenario) -> None:
        _IN_HYPOTHESIS.release()
        try:
            met = condition(scenario)
        finally:
            _IN_HYPOTHESIS.acquire()
        if met:
            found[:] = [scenario]
            raise _Found

    settings = hypothesis.settings(_SETTINGS, max_examples=count * _DRAWN_PER_EXAMPLE)
    with _IN_HYPOTHESIS, contextlib.suppress(_Found):
        hypothesis.seed(seed)(settings(hypothesis.given(source)(check)))()
    return found[0] if found else None


def plan(planner: type[Planner], *, seed: int, count: int) -> list[Candidate]:
    """Runs a state machine about `count` times, and returns all that it planned."""
    candidates: list[Candidate] = []
    handling = sys.exception()

    def teardown(self: Planner) -> None:
        # Hypothesis also tears down a plan that it has abandoned halfway.
        if sys.exception() is handling:
            candidates.extend(self.candidates())

    machine = hypothesis.seed(seed)(planner.having(teardown=teardown))
    steps = planner.most_rules
    settings = hypothesis.settings(_SETTINGS, max_examples=count, stateful_step_count=steps)
    with _IN_HYPOTHESIS:
        run_state_machine_as_test(machine, settings=settings)
    return candidates


def plan_strata(planner: type[Planner], *, seed: int, count: int) -> list[Candidate]:
    """As `plan`, with an equal share of the runs for each of the machine's strata."""
    strata = planner.strata()
    runs, seeds = max(1, count // len(strata)), itertools.count(seed * len(strata))
    return [each for stratum in strata for each in plan(stratum, seed=next(seeds), count=runs)]


def sample(strategy: SearchStrategy[T], count: int, seed: int) -> Sequence[T]:
    """Up to `count` values of any strategy."""
    values: list[T] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(_SETTINGS, max_examples=count + 1)
    @hypothesis.given(strategy)
    def collect(value: T) -> None:
        values.append(value)

    with _IN_HYPOTHESIS:
        collect()
    # The first is the simplest, and the same for every seed.
    return values[-count:]
