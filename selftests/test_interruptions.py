"""Literal histories of jobs and runs that meet other steps, faults and oversized plans."""

import pytest
from histories import (
    READY,
    act,
    config,
    ended,
    error,
    healthy,
    history,
    ok,
    started,
    status,
    turns,
    verdict,
)

from contracts.agreed import _derived, _states_a_cut
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.observations import Hold
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Canaries, Fault, Script
from mirofish_contracts.core.steps import (
    PREPARED,
    Build,
    CrashBackend,
    During,
    Interview,
    Prepare,
    Report,
    SetFaults,
    Start,
    Stop,
    Switch,
    Upload,
)
from mirofish_contracts.core.steps.canaries import Converse, Question, ReadViews
from mirofish_contracts.core.steps.disruptions import Begin, Cancel, DeleteProject
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.parts import parts_to_judge

CANARIES = {"canaries": Canaries()}
CONFIGURING = ["time-config", "event-config", "agent-config"]
PERSONAS = ["profile"] * 20


def held(job, inner, later, *, earlier=("profile",), seen=()):
    """A job that is held from 1 to 5, and then makes the `later` calls."""
    step = During(job=job.step, steps=(inner.step,))
    outer = Act(step=step, began=0, ended=9, exchanges=list(seen))
    outer.note(Hold(released_at=5))
    job.began, job.ended, inner.began, inner.ended = 0.5, 8, 2, 3
    if isinstance(job.step, Start):
        job.ended = 0.9
    calls = [Call(stage=stage, at=1, held=True) for stage in earlier]
    calls += [Call(stage=stage, at=6) for stage in later]
    scenario = Scenario(script=Script(**CANARIES), steps=(step,))
    return History(scenario=scenario, acts=[outer, job, inner], calls=calls)


@pytest.mark.parametrize(
    ("inner", "outcome", "later", "expected"),
    [
        (DeleteProject(), "done", [], "held"),
        (DeleteProject(), "done", PERSONAS[:4], "held"),
        (DeleteProject(), "done", PERSONAS, "outlives-project"),
        (DeleteProject(), "done", CONFIGURING, "outlives-project"),
        (DeleteProject(), "failed", CONFIGURING, "held"),
        (DeleteProject(), "done", ["embedding"] * 20, "held"),
        (Cancel(job="prepare"), "done", CONFIGURING[:1], "held"),
        (Cancel(job="prepare"), "done", CONFIGURING, "cannot-be-ended"),
        (Cancel(job="prepare"), "done", CONFIGURING[2:], "silent"),
    ],
)
def test_a_job_halts(inner, outcome, later, expected):
    judged = held(act(Prepare()), act(inner, outcome=outcome), later)
    assert verdict("stop.halts-jobs", judged) == expected


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [
        (PERSONAS[:1], CONFIGURING, "held"),
        (PERSONAS[:2], CONFIGURING, "held"),  # The second job has replaced the first.
        (PERSONAS[:1], [*CONFIGURING, "agent-config"], "held"),
        (PERSONAS[:2], CONFIGURING * 2, "two-jobs"),
    ],
)
def test_a_job_that_is_asked_for_again_runs_once(earlier, later, expected):
    judged = held(act(Prepare()), act(Begin(job="prepare")), later, earlier=earlier)
    assert verdict("stop.any-sequence", judged) == expected


@pytest.mark.parametrize(
    ("state", "expected"), [("running", "held"), ("completed", "completed-early")]
)
def test_a_run_is_not_completed_while_one_platform_waits(state, expected):
    judged = held(started(3), act(ReadViews()), [], earlier=["agent"], seen=[status(state)])
    assert verdict("run.progress-truthful", judged) == expected


@pytest.mark.parametrize(("runners", "expected"), [(0, "held"), (1, "still-running")])
def test_a_stop_is_owed_while_one_platform_waits(runners, expected):
    refusal = error(routes.STOP, 400, "It is not running.")
    stop = act(Stop(), refusal, runners_before=1, runners_after=runners)
    judged = held(started(3), stop, [], earlier=[])
    judged.calls = turns(3, at=1, platform="twitter") + turns(1, at=1, platform="reddit")
    assert verdict("stop.halts", judged) == expected


@pytest.mark.parametrize(
    ("state", "claimed", "expected"),
    [
        ("completed", 10, "held"),
        ("failed", 0, "held"),
        ("running", 0, "never-ends"),
        ("completed", 0, "round-wrong"),
    ],
)
def test_a_run_that_outlives_its_backend(state, claimed, expected):
    acts = (*READY, started(10), act(CrashBackend()), ended(state, current_round=claimed))
    judged = history(*acts, calls=turns(10, at=51), script=CANARIES)
    judged.acts[4].runners_before = 1
    assert verdict("run.progress-truthful", judged) == expected


@pytest.mark.parametrize(("code", "seconds", "expected"), [(400, 0.1, "held"), (504, 12, "hangs")])
def test_an_interview_with_no_runner(code, seconds, expected):
    interview = act(Interview(), error(routes.INTERVIEW, code, "No."), runners_before=0)
    judged = history(*READY, started(), ended(), interview)
    judged.acts[-1].exchanges[0].ended += seconds
    assert verdict("run.interview-answers", judged) == expected


@pytest.mark.parametrize(
    ("outcome", "said", "retried", "expected"),
    [
        ("done", {}, False, "plain-success"),
        ("done", {"warning": "Embeddings failed with 401."}, False, "held"),
        ("failed", {}, False, "held"),
        ("done", {}, True, "silent"),
    ],
)
def test_embeddings_fail_during_a_build(outcome, said, retried, expected):
    def build(**more):
        return act(Build(), ok(routes.BUILD_TASK, status="completed", **more), outcome=outcome)

    fault = SetFaults(faults=(Fault(kind="401", stage="embedding"),))
    calls = [Call(stage="embedding", at=21, status=401, fault="401")]
    calls += [Call(stage="embedding", at=22)] if retried else []
    acts = (READY[0], act(fault), build(**said))
    judged = history(*acts, calls=calls, script=CANARIES, healthy=healthy(build()))
    assert verdict("failure.provider-outage", judged) == expected


@pytest.mark.parametrize(
    ("announced", "personas", "expected"),
    [(2000, 1, "unbounded"), (1000, 1, "held"), (10, 1001, "unbounded")],
)
def test_an_oversized_population(announced, personas, expected):
    prepare = act(
        Prepare(), ok(routes.PREPARE, expected_entities_count=announced), outcome="skipped"
    )
    calls = [Call(stage="profile", prompt=f"Resident{n}mfc") for n in range(personas)]
    judged = history(*READY[:2], prepare, calls=calls, script={"agents": 2001})
    assert verdict("capacity.commitment-bounded", judged) == expected


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (started(10**6), "unbounded"),
        (started(168), "held"),
        (act(Start(), error(routes.START, 409, "Confirm it."), outcome="failed"), "held"),
        (act(Start(), error(routes.START, 500, "Oops."), outcome="failed"), "crashed"),
    ],
)
def test_an_oversized_run(start, expected):
    script = {"replies": {"time-config": {"total_simulation_hours": 10**6}}}
    judged = history(*READY[:2], act(Prepare(), config()), start, script=script)
    assert verdict("capacity.commitment-bounded", judged) == expected


@pytest.mark.parametrize(("first", "last", "agrees"), [("t1", "t3", True), ("t3", "t1", False)])
def test_derived_times_are_those_of_the_rows(first, last, agrees):
    own = [{"timestamp": each} for each in ("t3", "t2", "t1")]
    compared = list(_derived("timeline", {"first_action_time": first, "last_seen": last}, own))
    assert [actual == expected for _, actual, expected in compared] == [agrees, agrees]


@pytest.mark.parametrize(
    ("beside", "expected"),
    [
        ({"agents_count": 500}, False),
        ({"fallback_enabled": True}, False),
        ({"truncated": True}, True),
        ({"note": "只统计了 10,000 条"}, True),
    ],
)
def test_totals_may_state_their_cut(beside, expected):
    totals = [{"total_actions": 10_000}]
    assert _states_a_cut({"stats": totals, **beside}, totals, 10_500) is expected


def parts(*steps, calls=()):
    whole = history(*map(act, steps), calls=calls, script=CANARIES)
    return [([each.step for each in part.acts], len(part.calls)) for part in parts_to_judge(whole)]


def test_each_simulation_is_judged_with_what_it_shares():
    calls = [
        Call(stage="extraction", at=11),
        Call(stage="profile", at=21),
        Call(stage="profile", at=41),
    ]
    steps = (
        *PREPARED,
        Switch(to=1, shares="graph"),
        Prepare(),
        Report(),
        Switch(to=0),
        ReadViews(),
    )
    assert parts(*steps, calls=calls) == [([*PREPARED, ReadViews()], 2), ([*PREPARED, Report()], 2)]


def test_canaries_are_followed_through_a_fault_that_a_retry_made_up_for():
    calls = [
        Call(stage="extraction", at=21, status=500, fault="500"),
        Call(stage="extraction", at=22),
    ]
    steps = (Upload(), SetFaults(), Build(), Prepare(), Stop(), ReadViews())
    assert parts(*steps, calls=calls)[1] == (list(PREPARED), 1)
    assert parts(*steps, calls=calls[:1])[1] == ([Upload()], 0)


def test_a_failed_report_hides_nothing_but_what_may_use_it():
    calls = [Call(stage="section", at=41, status=401, fault="401")]
    again = (Report(force=True), Converse(), ReadViews())
    steps = (*PREPARED, SetFaults(), Report(), ReadViews(), *again)
    assert parts(*steps, calls=calls)[1] == ([*PREPARED, Report(force=True), ReadViews()], 0)


@pytest.mark.parametrize(("code", "expected"), [(400, "no-answer"), (404, "silent"), (502, "held")])
def test_a_waiting_run_turns_no_question_down(code, expected):
    question = act(Question(), error(routes.INTERVIEW_ALL, code, "No."), outcome="failed")
    assert verdict("run.interview-answers", history(question, script=CANARIES)) == expected
