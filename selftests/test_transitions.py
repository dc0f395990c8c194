"""The lifecycle table, and the contracts that read it, on histories that no strategy makes."""

import pytest
from histories import READY, act, ended, history, ok, started, status, turns, verdict

from mirofish_contracts.core import steps
from mirofish_contracts.core.steps.canaries import ShutDownBackend
from mirofish_contracts.core.steps.disruptions import Interrupt
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.transitions import (
    ANY,
    TRANSITIONS,
    fold,
    is_possible,
    transition_for,
)

RUNNING = (*READY, started(), act(steps.AwaitAgents()))
FORCED = started(step=steps.Start(force=True))
CRASH = act(steps.CrashBackend())
UNRELATED = (act(steps.Report()), act(steps.Chat()), act(steps.Get(path="/health")))
HALTS = ("stop.halts", "stop.halts-after-restart", "stop.halts-after-crash")


def stop(*statuses, before=1, after=0):
    answers = ok(routes.STOP, runner_status="stopped"), *map(status, statuses)
    return act(steps.Stop(), *answers, runners_before=before, runners_after=after)


def kill(says, after=0):
    seen = {"status_before": "running"}
    return act(steps.KillRunner(), status(says), seen=seen, runners_before=1, runners_after=after)


def judged(contract_id, *acts):
    return verdict(contract_id, history(*RUNNING, *acts, calls=turns(1)))


def test_no_row_is_hidden_by_an_earlier_one():
    examples = [row.action.model_construct() for row in TRANSITIONS]
    assert {transition_for(state, step) for state in ANY for step in examples} >= {*TRANSITIONS}


def test_only_a_started_run_can_be_killed_or_awaited():
    tried = (steps.Start(), steps.Stop(), steps.Report(), steps.KillRunner(), steps.AwaitEnd())
    assert [is_possible("idle", step) for step in tried] == [True, True, True, False, False]
    assert all(is_possible("running", step) for step in tried)


@pytest.mark.parametrize(
    ("acts", "runners", "expected"),
    [
        ((), None, "idle"),
        ((act(steps.Start(), outcome="failed"),), None, "idle"),
        ((started(), *UNRELATED), None, "running"),
        ((started(),), 0, "failed"),
        ((started(), stop()), 0, "stopped"),
        ((started(), act(steps.Stop(), outcome="failed")), None, "stopped"),
        ((started(), stop(after=1)), 1, "running"),
        ((started(), stop(), started()), None, "running"),
        ((started(), ended(), stop(), CRASH), 1, "completed"),
        ((started(), ended(), FORCED), 1, "running"),
    ],
)
def test_the_state_after(acts, runners, expected):
    moves = fold(history(*acts, act(steps.Watch(), runners_before=runners)))
    assert moves[-1].state == expected


@pytest.mark.parametrize(("left", "expected"), [(0, "held"), (1, "still-running")])
@pytest.mark.parametrize(
    ("contract_id", "before", "after"),
    [
        ("stop.halts", UNRELATED, UNRELATED),
        ("stop.halts", (stop(), *UNRELATED), ()),
        ("stop.halts-after-restart", (FORCED, *UNRELATED, FORCED), ()),
        ("stop.halts-after-restart", (FORCED,), (CRASH,)),
        ("stop.halts-after-crash", (CRASH, *UNRELATED, CRASH), ()),
        ("stop.halts-after-crash", (CRASH,), (started(),)),
    ],
    ids=[
        "among other steps",
        "second",
        "two restarts",
        "crash later",
        "two crashes",
        "start later",
    ],
)
def test_a_stop_is_judged_by_what_came_before_it(contract_id, before, after, left, expected):
    verdicts = {each: judged(each, *before, stop(after=left), *after) for each in HALTS}
    assert verdicts == dict.fromkeys(HALTS, "silent") | {contract_id: expected}


def test_each_of_two_stops_is_judged_by_its_own_contract():
    acts = (stop(), FORCED, *UNRELATED, stop(after=1))
    assert [judged(each, *acts) for each in HALTS] == ["held", "still-running", "silent"]


@pytest.mark.parametrize(
    ("says", "expected"),
    [("stopped", "held"), ("paused", "held"), ("completed", "relabelled")],
)
def test_a_status_that_is_read_many_steps_after_the_stop(says, expected):
    later = (*UNRELATED, stop(before=0), act(steps.Watch(), status(says)))
    assert judged("stop.stays-stopped", stop("stopped"), *later) == expected


@pytest.mark.parametrize(("says", "expected"), [("failed", "held"), ("running", "still-live")])
def test_the_death_of_a_replaced_runner(says, expected):
    acts = (kill("running", after=1), *UNRELATED, kill(says))
    assert judged("failure.runner-death", *acts) == expected


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ({"left": "failed"}, "held"),
        ({"left": "failed", "blocked": "400", "forced": True}, "held"),
        ({"left": "failed", "blocked": "400"}, "no-way-on"),
        ({"left": "generating"}, "never-ends"),
        ({"left": "stopping", "blocked": "400", "forced": True}, "never-ends no-way-on"),
    ],
)
def test_a_job_that_is_interrupted_after_a_run(seen, expected):
    interrupt = act(Interrupt(job="report"), seen=seen)
    assert judged("failure.restart-recovers", stop(), *UNRELATED, interrupt) == expected


@pytest.mark.parametrize(
    ("exited", "left", "expected"),
    [(True, 0, "held"), (True, 1, "still-running"), (False, 1, "backend-stays")],
)
@pytest.mark.parametrize("before", [(FORCED, CRASH), (ended(),)], ids=["restarted", "finished"])
def test_a_shutdown(before, exited, left, expected):
    seen = {"exited": exited, "runners_left": left}
    shutdown = act(ShutDownBackend(), seen=seen, runners_before=1)
    assert judged("stop.halts-on-shutdown", *before, shutdown) == expected
