"""The `failure` contracts on literal histories."""

import pytest
from histories import (
    READY,
    act,
    built,
    ended,
    error,
    healthy,
    history,
    ok,
    prepared,
    started,
    status,
    turns,
    uploaded,
    verdict,
)

from mirofish_contracts.core.contract import CONTRACTS
from mirofish_contracts.core.history import Call
from mirofish_contracts.core.scenario import Document
from mirofish_contracts.core.script import Fault
from mirofish_contracts.core.settings import Timing
from mirofish_contracts.core.steps import AwaitEnd, Build, Close, KillRunner, Prepare, Upload
from mirofish_contracts.pipeline import routes


def faulty(kind, stage, count=None):
    return {"faults": (Fault(kind=kind, stage=stage, count=count),)}


def refused_upload(reason, code=400):
    return act(Upload(), error(routes.UPLOAD, code, reason), outcome="failed")


@pytest.mark.parametrize(
    ("task", "simulation", "expected"),
    [
        ({"status": "failed", "error": "沒有實體"}, "failed", "held"),
        ({"status": "failed"}, "failed", "no-reason"),
        ({"status": "completed", "result": {"status": "failed", "error": "x"}}, "failed",
         "claims-success"),
        ({"status": "failed", "error": "x"}, "ready", "claims-success"),
        ({"status": "failed", "error": "x"}, "preparing", "never-ends"),
        ({"status": "completed"}, "ready", "silent"),
    ],
)  # fmt: skip
def test_task_status(task, simulation, expected):
    views = ok(routes.PREPARE_TASK, **task), ok(routes.SIMULATION, status=simulation)
    assert verdict("failure.task-status", history(act(Prepare(), *views))) == expected


def test_a_job_that_is_refused_outright_or_never_ends():
    refused = act(Prepare(), error(routes.PREPARE, 400, "no entities"), outcome="failed")
    assert verdict("failure.task-status", history(refused)) == "held"
    waiting = act(Prepare(), ok(routes.PREPARE_TASK, status="processing"), outcome="timeout")
    assert verdict("failure.task-status", history(waiting)) == "unsure"


@pytest.mark.parametrize("empty", [{"documents": (Document(text="\ufeff \n"),)}, {"request": " "}])
@pytest.mark.parametrize(
    ("upload", "calls", "expected"),
    [
        (refused_upload("empty"), [], "held"),
        (refused_upload("empty"), [Call(stage="ontology")], "not-refused"),
        (refused_upload("Internal error", 500), [], "crashed"),
        (refused_upload("list index out of range"), [], "crashed"),
        (refused_upload("Unsupported file: 'empty'"), [], "held"),
        (uploaded(), [], "not-refused"),
        (act(Upload(), outcome="timeout"), [], "unsure"),
    ],
)
def test_empty_input(empty, upload, calls, expected):
    assert verdict("failure.empty-input", history(upload, calls=calls, scenario=empty)) == expected


def test_a_crash_in_place_of_a_refusal_must_repeat():
    crashed = history(refused_upload("Internal error", 500), scenario={"request": " "})
    [finding] = CONTRACTS["failure.empty-input"](crashed)
    assert (finding.cause, finding.tentative) == ("crashed", True)


@pytest.mark.parametrize(
    ("build", "statuses", "expected"),
    [
        (built(0), [401, 401], "plain-success"),
        (built(0, warnings=["2 chunks failed"]), [401, 401], "held"),
        (built(0, result={"duration_seconds": 2}), [401, 401], "plain-success"),
        (built(0, warnings=["A new release is out"]), [401, 401], "unsure"),
        (act(Build(), outcome="failed"), [401], "held"),
        (act(Build(), outcome="timeout"), [401], "unsure"),
        (built(), [401, 200], "silent"),
    ],
)
def test_outage_in_a_job(build, statuses, expected):
    calls = [Call(stage="extraction", at=11, status=each) for each in statuses]
    judged = history(uploaded(), build, calls=calls, healthy=healthy(built()))
    assert verdict("failure.provider-outage", judged) == expected


@pytest.mark.parametrize(("end", "expected"), [("completed", "plain-success"), ("failed", "held")])
def test_outage_in_a_run(end, expected):
    run = history(*READY, started(), ended(end), calls=turns(2, status=401))
    assert verdict("failure.provider-outage", run) == expected


@pytest.mark.parametrize(
    ("before", "after", "runners", "expected"),
    [
        ("running", "failed", 0, "held"),
        ("running", "running", 1, "held"),
        ("running", "running", 0, "still-live"),
        ("running", "completed", 0, "not-called-failed"),
        ("completed", "completed", 0, "unsure"),
    ],
)
def test_runner_death(before, after, runners, expected):
    kill = act(KillRunner(), status(after), seen={"status_before": before}, runners_after=runners)
    assert verdict("failure.runner-death", history(*READY, started(), kill)) == expected


@pytest.mark.parametrize(
    ("outcome", "deadline", "expected"),
    [("failed", 10, "held"), ("timeout", 10, "never-ends"), ("timeout", 11, "unsure")],
)
def test_stall(outcome, deadline, expected):
    stalled = history(
        act(Upload(), outcome=outcome),
        calls=[Call(stage="ontology", at=1, fault="stall", status=None)],
        script=faulty("stall", "ontology"),
        timing=Timing(stall=deadline),
    )
    assert verdict("failure.stall-ends", stalled) == expected


def after_faulty_ontology(upload, kind, count=None):
    calls = [Call(stage="ontology", at=1, fault=kind)]
    return history(upload, calls=calls, script=faulty(kind, "ontology", count))


@pytest.mark.parametrize(
    ("upload", "expected"),
    [
        (uploaded(), "held"),
        (refused_upload("Модель вернула пустой ответ", 502), "held"),
        (refused_upload("'list' object has no attribute 'get'", 500), "python-error"),
        (act(Upload(), ok(routes.UPLOAD, ontology={})), "unusable-result"),
        (act(Upload(), outcome="timeout"), "unsure"),
    ],
)
def test_bad_reply(upload, expected):
    assert verdict("failure.bad-reply", after_faulty_ontology(upload, "empty-list")) == expected


@pytest.mark.parametrize(
    ("contract_id", "kind", "cause"),
    [
        ("failure.wrapped-reply", "fence", "result-changed"),
        ("failure.transient-fault", "429", "work-lost"),
    ],
)
def test_nothing_is_lost(contract_id, kind, cause):
    def after(upload):
        return verdict(contract_id, after_faulty_ontology(upload, kind, count=1))

    assert after(uploaded()) == "held"
    assert after(refused_upload("bad reply", 502)) == cause
    assert after(uploaded("Person", "Organization")) == cause


def test_a_long_outage_is_not_a_transient_fault():
    judged = after_faulty_ontology(refused_upload("429"), "429", count=3)
    assert verdict("failure.transient-fault", judged) == "silent"


def test_a_silent_fallback_changes_the_result():
    script = faulty("think", "time-config") | {
        "replies": {"time-config": {"total_simulation_hours": 96}}
    }
    calls = [Call(stage="time-config", at=21, fault="think")]
    judged = history(uploaded(), built(), prepared(), calls=calls, script=script)
    assert verdict("failure.wrapped-reply", judged) == "result-changed"


@pytest.mark.parametrize(
    ("said", "named", "expected"),
    [
        ({"error": "signal 9"}, (), "held"),
        ({}, ("crashed",), "held"),
        ({}, (), "unsure"),
    ],
)
def test_a_forks_own_status_for_failed(said, named, expected):
    seen = {"status_before": "running"}
    kill = act(KillRunner(), status("crashed", **said), seen=seen, runners_after=0)
    judged = history(*READY, started(), kill, failed_statuses=named)
    assert verdict("failure.runner-death", judged) == expected


@pytest.mark.parametrize(("lost", "expected"), [(1, "silent"), (3, "degraded-run-completed")])
def test_a_run_that_lost_part_of_its_turns(lost, expected):
    calls = turns(20)
    for call in calls[:lost]:
        call.status, call.fault = 401, "401"
    judged = history(*READY, started(), ended(), calls=calls)
    assert verdict("failure.provider-outage", judged) == expected


@pytest.mark.parametrize(("view", "expected"), [("failed", "held"), ("running", "views-disagree")])
def test_a_failed_run_is_failed_in_the_simulation_too(view, expected):
    end = act(AwaitEnd(), status("failed", error="x"), ok(routes.SIMULATION, status=view))
    assert verdict("failure.task-status", history(end)) == expected


@pytest.mark.parametrize(
    ("stage", "index"),
    [("extraction", 1), ("profile", 2), ("event-config", 2), ("agent-config", 2)],
)
def test_defaults_are_not_taken_for_the_models_answer(stage, index):
    calls = [Call(stage=stage, at=index * 10 + 1, fault="fence")]
    judged = history(*READY, calls=calls, script=faulty("fence", stage))
    assert verdict("failure.wrapped-reply", judged) == "result-changed"


@pytest.mark.parametrize(
    ("last", "expected"),
    [("completed", "plain-success"), ("failed", "held"), ("running", "unsure")],
)
def test_a_run_that_gets_its_last_status_when_it_is_closed(last, expected):
    acts = (*READY, started(), ended("running"), act(Close(), status(last)))
    usual = healthy(ended(), ended())
    judged = history(*acts, calls=turns(4, status=401, fault="401"), healthy=usual)
    assert verdict("failure.provider-outage", judged) == expected
