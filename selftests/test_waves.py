"""A night's waves of scenarios."""

from concurrent.futures import Future

import pytest

from mirofish_contracts.engine.waves import Wave, as_they_end


def wave(number, *, ended=True):
    run = Future()
    if ended:
        run.set_result(None)
    return Wave([number], [run])


def test_later_waves_pass_one_that_is_slow():
    slow, seen = wave(0, ended=False), []
    for each in as_they_end(lambda n: wave(n) if n else slow, lambda: len(seen) < 3, 2):
        seen.extend(each.batches)
        if len(seen) == 3:
            slow.runs[0].set_result(None)
    assert seen == [1, 2, 3, 0]


def test_a_source_that_gives_nothing_is_not_asked_again():
    assert len(list(as_they_end(lambda number: Wave([number], []), lambda: True, 2))) == 1


def test_a_run_s_error_is_not_lost():
    failed = wave(0, ended=False)
    failed.runs[0].set_exception(KeyError())
    with pytest.raises(KeyError):
        list(as_they_end(lambda _: failed, lambda: False, 2))
