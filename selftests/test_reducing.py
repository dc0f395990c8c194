"""Shrinking by leaving steps out, judged by a rule in place of a stack."""

from mirofish_contracts.core.results import Violation
from mirofish_contracts.core.steps import PREPARED, Close, CrashBackend, Interview, Stop, Watch
from mirofish_contracts.engine.judge import Judgement
from mirofish_contracts.engine.reducer import reduce
from strategies.stop import CONCURRENT_STARTS, START, sequence

KEY = ("stop.any-sequence/two-runners", "")


def reduced(scenario, shows, tries):
    played = []

    def trial(each):
        violation = Violation(id=KEY[0], message="", scenario=each.model_dump(mode="json"))
        return Judgement(each, violations={KEY: violation} if shows(each.steps) else {})

    def attempts(scenarios):
        played.extend(scenarios)
        return list(map(trial, scenarios))

    best, is_smallest = reduce(trial(scenario), KEY, attempts, tries)
    assert len(played) <= tries
    return best.scenario, is_smallest


def test_a_long_idle_tail_goes_within_the_gates_tries():
    tail = (Watch(), Close(), Stop(), CrashBackend(), Interview(), Watch(), Watch(), Stop())
    long = sequence(CONCURRENT_STARTS, *tail)
    best = reduced(long, lambda steps: CONCURRENT_STARTS in steps, tries=20)
    assert best == (sequence(CONCURRENT_STARTS), True)


def test_steps_that_stand_in_for_each_other_do_not_both_go():
    def shows(steps):
        return START in steps and (Stop() in steps or Close() in steps)

    best, is_smallest = reduced(sequence(START, Stop(), Close()), shows, tries=20)
    assert is_smallest
    assert shows(best.steps)
    assert len(best.steps) == len(PREPARED) + 2


def test_an_example_is_not_called_smallest_when_the_tries_run_out():
    long = sequence(START, Watch(), Close(), Stop())
    _, is_smallest = reduced(long, lambda steps: START in steps, tries=2)
    assert not is_smallest
