"""Makes a violation's example smaller, within a number of tries."""

from collections.abc import Callable
from dataclasses import dataclass

from mirofish_contracts.core.errors import OutOfTime
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.engine.generator import Source, smallest
from mirofish_contracts.engine.judge import Judgement, Key


@dataclass
class Batch:
    """Scenarios drawn with one seed, and their trials by scenario key."""

    source: Source
    seed: int
    count: int
    trials: dict[str, Judgement]


def shrink(
    batch: Batch, key: Key, attempt: Callable[[Scenario], Judgement], tries: int
) -> tuple[Judgement, bool]:
    """The smallest example found, and whether Hypothesis had run out of ideas."""
    answers: dict[str, bool] = {}
    tried = 0
    cut_short = False

    def shows(scenario: Scenario) -> bool:
        nonlocal tried, cut_short
        name = scenario.key()
        # Until the failing draw comes up, the ones that were passed over stay so.
        if name not in answers and name not in batch.trials and any(answers.values()):
            try:
                if cut_short or tried >= tries:
                    raise OutOfTime
                tried += 1
                batch.trials[name] = attempt(scenario)
            except OutOfTime:
                cut_short = True
        trial = batch.trials.get(name)
        return answers.setdefault(name, trial is not None and key in trial.violations)

    while True:
        before = tried
        best = smallest(batch.source, shows, seed=batch.seed, count=batch.count)
        # Hypothesis stops after five minutes. Asked again, it soon gets back to where it was.
        if tried == before or cut_short:
            break
    assert best, "the violation was seen in this batch"
    return batch.trials[best.key()], not cut_short
