"""A nightly run starts its next group of scenarios before the last group has ended."""

from concurrent.futures import Future

import pytest

from mirofish_contracts.engine.explorer import as_completed


def group(number, *, ended=True):
    run = Future()
    if ended:
        run.set_result(None)
    return [number], [run]


def test_later_groups_pass_one_that_is_slow():
    slow, seen = group(0, ended=False), []
    for each in as_completed(lambda n: group(n) if n else slow, lambda: len(seen) < 3, 2):
        seen.extend(each)
        if len(seen) == 3:
            slow[1][0].set_result(None)
    assert seen == [1, 2, 3, 0]


def test_a_source_that_gives_nothing_is_not_asked_again():
    assert len(list(as_completed(lambda number: ([number], []), lambda: True, 2))) == 1


def test_a_run_s_error_is_not_lost():
    failed = group(0, ended=False)
    failed[1][0].set_exception(KeyError())
    with pytest.raises(KeyError):
        list(as_completed(lambda _: failed, lambda: False, 2))
