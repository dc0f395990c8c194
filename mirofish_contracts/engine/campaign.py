"""Decides which scenarios of a state machine are played, batch by batch."""

import contextlib

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.plan import Plan
from mirofish_contracts.core.planner import Planner
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.engine import generator
from mirofish_contracts.engine.corpus import Corpus, SavedCorpus, corpus_file
from mirofish_contracts.engine.selection import covering

NIGHTLY_BATCH = 6
# Planning is cheap, so a batch is chosen from many runs, and a rare combination is among them.
_FIRST_RUNS, _LATER_RUNS = 300, 24


class Campaign:
    def __init__(self, planner: type[Planner], plan: Plan, name: str, seed: int) -> None:
        """`name` is the property's, and names its corpus files."""
        settings = plan.settings
        self._planner = planner.having(owns_stack=not settings.stack_url)
        self._seed, self._scale, self._nightly = seed, plan.scale, settings.profile == "nightly"
        self._pinned = corpus_file(settings.pins, name)
        self._cached = corpus_file(settings.example_database, name)
        self.corpus = Corpus()

    def first_batch(self, examples: int) -> list[Scenario]:
        """Scenarios with every required feature, at least that many, and the saved ones."""
        runs = _FIRST_RUNS * self._scale
        candidates = generator.plan_strata(self._planner, seed=self._seed, count=runs)
        chosen = covering(candidates, fewest=examples * self._scale)
        # The longest start first, or the gate would end by waiting for them alone.
        scenarios = [each.scenario for each in sorted(chosen, key=lambda each: -each.cost)]
        if self._pinned.exists():
            scenarios += SavedCorpus.load(self._pinned).scenarios
        # The database is a cache, so a file that cannot be read is skipped.
        with contextlib.suppress(InputError):
            scenarios += SavedCorpus.load(self._cached).scenarios if self._nightly else ()
        return scenarios

    def later_batch(self, number: int) -> list[Scenario]:
        """Mutations of the corpus, or in every third batch new scenarios."""
        planner = self._planner.having(parents=self.corpus.scenarios() if number % 3 else ())
        candidates = generator.plan(planner, seed=self._seed + number, count=_LATER_RUNS)
        chosen = covering(candidates, fewest=NIGHTLY_BATCH)[:NIGHTLY_BATCH]
        return [each.scenario for each in chosen]

    def save_corpus(self) -> None:
        if self._nightly and self.corpus.scenarios():
            self.corpus.minimal().save(self._cached)
