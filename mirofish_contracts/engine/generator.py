"""Draws and shrinks scenarios with Hypothesis, apart from running them.

Drawing first lets scenarios run side by side. Shrinking repeats the same draws, and asks about
each scenario only once, so a race never looks flaky to Hypothesis.
"""

import contextlib
import gzip
import sys
import threading
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, TypeVar

import hypothesis
import hypothesis.configuration
from hypothesis.internal import lambda_sources
from hypothesis.internal.charmap import charmap_file
from hypothesis.internal.conjecture import providers
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test
from hypothesis.strategies import SearchStrategy

from mirofish_contracts.core.scenario import Scenario

# Hypothesis mixes in constants from whatever modules are loaded, so one seed would give other
# examples under xdist, or when installed. It has no setting for this.
providers._get_local_constants = lambda: providers._local_constants


class _SysWithCopiedModules:
    """Hypothesis walks `sys.modules` to name a lambda, which fails if another thread imports."""

    def __getattr__(self, name: str) -> Any:
        return sys.modules.copy() if name == "modules" else getattr(sys, name)


vars(lambda_sources)["sys"] = _SysWithCopiedModules()

# Its first examples are the simplest and its neighbours alike, so more are drawn than are run.
_DRAWN_PER_EXAMPLE = 8
# Hypothesis parses source code, which Python 3.11 cannot do in two threads at once.
_IN_HYPOTHESIS = threading.Lock()


def keep_caches_in(folder: Path) -> None:
    hypothesis.configuration.set_hypothesis_home_dir(folder)
    # UTF-8 encodes all but the surrogates. Hypothesis would take 220 MB to find that out.
    encodable = charmap_file("codec-v2-utf-8")
    encodable.parent.mkdir(parents=True, exist_ok=True)
    encodable.write_bytes(gzip.compress(b"[[[0, 55295], [57344, 1114111]], []]"))


Source = SearchStrategy[Scenario] | type[RuleBasedStateMachine]
"""A state machine's rules only plan steps, and its `scenario()` is run when it ends."""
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
    """Goes through the draws of `draw`, and shrinks the first that meets the condition."""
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

    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count * _DRAWN_PER_EXAMPLE,
        stateful_step_count=4,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        report_multiple_bugs=False,
        derandomize=False,
        database=None,
        deadline=None,
    )
    with _IN_HYPOTHESIS, contextlib.suppress(_Found):
        if isinstance(source, SearchStrategy):
            hypothesis.seed(seed)(settings(hypothesis.given(source)(check)))()
        else:
            machine = hypothesis.seed(seed)(_checking(source, check))
            run_state_machine_as_test(machine, settings=settings)
    return found[0] if found else None


def _checking(
    planner: type[RuleBasedStateMachine], check: Callable[[Scenario], None]
) -> type[RuleBasedStateMachine]:
    handling = sys.exception()

    def teardown(self: Any) -> None:
        # Hypothesis also tears down a plan that it has abandoned halfway.
        if sys.exception() is handling:
            check(self.scenario())

    return type(planner.__name__, (planner,), {"teardown": teardown})


def sample(strategy: SearchStrategy[T], count: int, seed: int) -> Sequence[T]:
    """Up to `count` values. They are drawn first, so that one stack can serve them all."""
    values: list[T] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count + 1,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(value: T) -> None:
        values.append(value)

    with _IN_HYPOTHESIS:
        collect()
    # The first is the simplest, and the same for every seed.
    return values[-count:]
