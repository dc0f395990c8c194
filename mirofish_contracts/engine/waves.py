"""Keeps a pool fed with waves of scenarios, so that none waits for an earlier one's slowest."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple

from mirofish_contracts.engine.shrinker import Batch


class Wave(NamedTuple):
    """A batch of each source, drawn with one seed."""

    batches: list[Batch]
    runs: list[Future[None]]


def as_they_end(
    begin: Callable[[int], Wave], may_go_on: Callable[[], bool], in_hand: int
) -> Iterator[Wave]:
    """Begins the first wave, and further ones while fewer than `in_hand` runs are unfinished."""
    numbers = itertools.count()
    waves = [latest := begin(next(numbers))]
    while True:
        unfinished = [run for wave in waves for run in wave.runs if not run.done()]
        if is_short := len(unfinished) < in_hand and bool(latest.runs) and may_go_on():
            waves.append(latest := begin(next(numbers)))
        if not waves:
            return
        ended = [wave for wave in waves if all(run.done() for run in wave.runs)]
        if not (ended or is_short):
            wait(unfinished, return_when=FIRST_COMPLETED)
        for wave in ended:
            waves.remove(wave)
            for run in wave.runs:
                run.result()
            yield wave
