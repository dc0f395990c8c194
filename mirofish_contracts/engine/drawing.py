"""Draws a property's scenarios without playing them."""

import contextlib
import inspect
import itertools
from collections.abc import Iterable, Sequence

import pytest

from mirofish_contracts.core.planner import Planner
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.engine import suite
from mirofish_contracts.engine.campaign import Campaign
from mirofish_contracts.engine.explorer import SEEDS_APART, Explorer, examples_of
from mirofish_contracts.engine.generator import Source, draw, plan
from mirofish_contracts.engine.judge import Origin
from mirofish_contracts.engine.recorder import Recorder

_MORE_EXAMPLES, _MORE_RUNS = 3, 20


class _Drawer(Explorer):
    """Stands in for `explore`, and only collects."""

    def __init__(self, recorder: Recorder, near: Sequence[Scenario] | None) -> None:
        super().__init__(recorder, share=lambda: 0, overtime=lambda: 0)
        self._near = near
        self.drawn: list[tuple[Scenario, Origin]] = []

    def __call__(
        self,
        source: Source | Sequence[Source] | None = None,
        *,
        pinned: Iterable[Scenario] = (),
        alongside: Iterable[Scenario] = (),
        learning: Iterable[Scenario] = (),
        examples: int = 5,
        shrink_tries: int = 10,
        steady: bool = False,
    ) -> None:
        sources = source if isinstance(source, Sequence) else [] if source is None else [source]
        fixed = [*(pinned if self._plan.pinned or not sources else ()), *alongside]
        count = examples_of(self._plan, examples, len(sources), steady=steady)
        seed, skip = self.seed, {each.key() for each in fixed}
        if self._near is not None:
            fixed, count, seed = [], _MORE_EXAMPLES, seed + 1
        self.drawn += [(each, "fixed") for each in fixed]
        for each, own in zip(sources, itertools.count(seed, SEEDS_APART)):
            scenarios = draw(each, seed=own, count=count, skip=skip)
            self.drawn += [(e, "steady" if steady else "generated") for e in scenarios]

    def machine(self, planner: type[Planner], *, examples: int, shrink_tries: int = 10) -> None:
        if self._near is None:
            campaign = Campaign(planner, self._plan, self._recorder.name, self.seed)
            scenarios = campaign.first_batch(examples)
        else:
            mutating = planner.having(parents=self._near)
            scenarios = [e.scenario for e in plan(mutating, seed=self.seed + 1, count=_MORE_RUNS)]
        self.drawn += [(each, "planned") for each in scenarios]


def scenarios_of(
    recorder: Recorder, near: Sequence[Scenario] | None = None
) -> list[tuple[Scenario, Origin]]:
    """Returns those that the gate would play now, or with `near` others that resemble them."""
    stem, _, name = recorder.name.partition("::")
    extension = next((e for e in recorder.plan.settings.extensions if e.stem == stem), None)
    function = getattr(suite.load_properties(extension or suite.TESTS / f"{stem}.py"), name, None)
    drawer = _Drawer(recorder, near)
    # Only pytest can call a test that has parameters or other fixtures.
    if function and list(inspect.signature(function).parameters) == ["explore"]:
        with contextlib.suppress(pytest.skip.Exception):
            function(drawer)
    return drawer.drawn
