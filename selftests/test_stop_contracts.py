"""The `stop` contracts on literal histories."""

import pytest
from histories import CONTRACTS, READY, act, history, ok, started, status, turns, verdict

from mirofish_contracts.core.history import Exchange, RunnerCount
from mirofish_contracts.core.steps import (
    AwaitAgents,
    CrashBackend,
    Start,
    StartAgain,
    Stop,
    Together,
    Watch,
)
from mirofish_contracts.pipeline import routes

RUNNING = (*READY, started(), act(AwaitAgents()))
BEFORE_STOP = {
    "stop.halts": (),
    "stop.halts-after-restart": (started(step=Start(force=True)),),
    "stop.halts-after-crash": (act(CrashBackend()),),
}


def stopped(*later, before=1, after=0):
    said = ok(routes.STOP, runner_status="stopped")
    return act(Stop(), said, *map(status, later), runners_before=before, runners_after=after)


@pytest.mark.parametrize("contract_id", BEFORE_STOP)
@pytest.mark.parametrize(
    ("left", "calls", "expected"),
    [(0, turns(1), "held"), (1, turns(1), "still-running"), (0, [], "unsure")],
)
def test_halting(contract_id, left, calls, expected):
    judged = history(*RUNNING, *BEFORE_STOP[contract_id], stopped(after=left), calls=calls)
    verdicts = {each: verdict(each, judged) for each in BEFORE_STOP}
    assert verdicts == dict.fromkeys(BEFORE_STOP, "silent") | {contract_id: expected}


@pytest.mark.parametrize(("last_call", "expected"), [(52, "held"), (59, "still-running")])
def test_without_a_process_table_the_ledger_decides(last_call, expected):
    stop = stopped(before=None, after=None)
    judged = history(*RUNNING, stop, calls=turns(1) + turns(1, at=last_call))
    assert verdict("stop.halts", judged) == expected


def test_a_stop_of_a_finished_run_is_not_judged():
    judged = history(*READY, started(2), act(AwaitAgents()), stopped(), calls=turns(2))
    assert verdict("stop.halts", judged) == "silent"


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (("stopping", "stopped"), "held"),
        (("stopped", "completed"), "relabelled"),
        (("stopped", "failed", "stopped"), "relabelled"),
    ],
)
def test_stays_stopped(later, expected):
    judged = history(*RUNNING, stopped(*later), calls=turns(1))
    assert verdict("stop.stays-stopped", judged) == expected


@pytest.mark.parametrize(
    ("fault", "says", "expected"),
    [
        ("500", "failed", "silent"),
        ("500", "stopped", "relabelled"),
        ("stall", "failed", "relabelled"),
        (None, "failed", "relabelled"),
    ],
)
def test_a_run_may_fail_by_itself_just_before_the_stop(fault, says, expected):
    answer = ok(routes.STOP, runner_status=says)
    stop = act(Stop(), answer, status("failed"), runners_before=1, runners_after=0)
    judged = history(*RUNNING, stop, calls=turns(1, fault=fault))
    assert verdict("stop.stays-stopped", judged) == expected


@pytest.mark.parametrize(("says", "expected"), [("paused", "held"), ("running", "relabelled")])
def test_the_simulations_own_view_after_a_stop(says, expected):
    # A wrong label of the run must not hide it.
    stop = stopped("stopped", "completed")
    stop.exchanges.append(ok(routes.SIMULATION, status=says))
    found = CONTRACTS["stop.stays-stopped"](history(*RUNNING, stop, calls=turns(1)))
    assert (found[-1].place, getattr(found[-1], "cause", "held")) == (
        "the simulation's view",
        expected,
    )


def test_a_later_start_may_change_the_status():
    again = act(StartAgain(), status("running"))
    judged = history(*RUNNING, stopped("stopped"), again, calls=turns(1))
    assert verdict("stop.stays-stopped", judged) == "held"


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [("done", "held"), ("failed", "cannot-start-again"), ("timeout", "unsure")],
)
def test_leaves_usable(outcome, expected):
    judged = history(*RUNNING, stopped(), act(StartAgain(), outcome=outcome))
    assert verdict("stop.leaves-usable", judged) == expected


@pytest.mark.parametrize(
    ("says", "runners", "lasted", "left", "expected"),
    [
        ("running", 1, 0, 0, "held"),
        ("failed", 1, 2, 0, "held"),
        ("running", 2, 15, 0, "two-runners"),
        ("failed", 1, 15, 0, "status-mismatch"),
        ("running", 1, 0, 1, "stop-leaves-runner"),
    ],
)
def test_any_sequence(says, runners, lasted, left, expected):
    watch = act(Watch(), status(says), runners_after=runners, seen={"disagreed_for": lasted})
    assert verdict("stop.any-sequence", history(*RUNNING, watch, stopped(after=left))) == expected


@pytest.mark.parametrize(
    ("second", "outcome", "before", "most", "expected"),
    [
        (Start(), "done", 0, 2, "two-runners"),
        (Start(), "done", 0, 1, "held"),
        # The loser's runner may have been started, and be on its way out.
        (Start(), "failed", 0, 2, "held"),
        (Start(force=True), "done", 0, 2, "silent"),
        (Start(), "done", 1, 2, "silent"),
        (Start(), "done", None, 0, "silent"),
    ],
)
def test_concurrent_starts(second, outcome, before, most, expected):
    race = act(Together(steps=(Start(), second)), runners_before=before)
    runner_counts = [RunnerCount(at=45, runners=most), RunnerCount(at=46, runners=1)]
    judged = history(
        *READY, race, started(), act(second, outcome=outcome), runner_counts=runner_counts
    )
    judged.acts[3].ended = judged.acts[-1].ended
    assert verdict("stop.any-sequence", judged) == expected


@pytest.mark.parametrize(("most", "expected"), [(2, "two-runners"), (1, "status-mismatch")])
def test_a_wrong_status_after_two_runners_is_not_reported_too(most, expected):
    race = act(Together(steps=(Start(), Start())), runners_before=0)
    watch = act(Watch(), status("failed"), runners_after=1, seen={"disagreed_for": 15})
    runner_counts = [RunnerCount(at=45, runners=most)]
    judged = history(*READY, race, started(), started(), watch, runner_counts=runner_counts)
    judged.acts[3].ended = judged.acts[-2].ended
    assert verdict("stop.any-sequence", judged) == expected


@pytest.mark.parametrize(("most", "expected"), [(1, "crashed"), (2, "two-runners")])
def test_a_crash_in_a_race_belongs_to_the_race(most, expected):
    race = act(Together(steps=(Start(), Start())), runners_before=0)
    crash = Exchange(route=routes.STOP, status=500, body={"success": False, "error": "'sim_1'"})
    later = act(Stop(), crash, outcome="failed")
    judged = history(
        *READY, race, started(), started(), later, runner_counts=[RunnerCount(at=45, runners=most)]
    )
    judged.acts[3].ended = judged.acts[-2].ended
    assert verdict("stop.any-sequence", judged) == expected
    assert verdict("api.no-server-error", judged) == "silent"
