"""Shrinks a generated example with Hypothesis, within a number of tries."""

from collections.abc import Callable
from dataclasses import dataclass

from mirofish_contracts.core.errors import OutOfTime
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.engine.generator import Source, smallest
from mirofish_contracts.engine.judge import Judgement, Key


@dataclass
class Batch:
    """Scenarios drawn with one seed, and their judgements by scenario key."""

    source: Source
    seed: int
    count: int
    judgements: dict[str, Judgement]


def shrink(
    batch: Batch, key: Key, attempt: Callable[[Scenario], Judgement], tries: int
) -> tuple[Judgement, bool]:
    """Returns the smallest example found, and whether shrinking ended before its limits."""
    answers: dict[str, bool] = {}
    tried = 0
    cut_short = False

    def shows(scenario: Scenario) -> bool:
        nonlocal tried, cut_short
        name = scenario.key()
        # Draws before the failing one that were not run the first time are not run now.
        if name not in answers and name not in batch.judgements and any(answers.values()):
            try:
                if cut_short or tried >= tries:
                    raise OutOfTime
                tried += 1
                batch.judgements[name] = attempt(scenario)
            except OutOfTime:
                cut_short = True
        judgement = batch.judgements.get(name)
        return answers.setdefault(name, judgement is not None and key in judgement.violations)

    while True:
        before = tried
        best = smallest(batch.source, shows, seed=batch.seed, count=batch.count)
        # Hypothesis stops after five minutes. Asked again, it soon gets back to where it was.
        if tried == before or cut_short:
            break
    assert best, "the violation was seen in this batch"
    return batch.judgements[best.key()], not cut_short
