"""The contracts about providers, limits and restarts, on literal histories."""

import pytest
from histories import READY, act, ended, error, healthy, history, ok, started, uploaded, verdict

from contracts.support.runs import is_undisturbed
from mirofish_contracts.core.history import Call
from mirofish_contracts.core.script import CUT_TO_WINDOW, REPORT_FACT, TOO_LONG, Fault
from mirofish_contracts.core.steps import Report, Upload
from mirofish_contracts.core.steps.disruptions import BuildInChunks, Interrupt, Interrupted, Runaway
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.parts import parts_to_judge

FAILED = act(Upload(), error(routes.UPLOAD, 502, "the provider refused"), outcome="failed")
DEFAULT_TYPES = uploaded("Person", "Organization")


def ontology(*faults, status=400, **fields):
    return [
        Call(stage="ontology", at=1, fault=each, status=status if each else 200, **fields)
        for each in faults
    ]


def report(text, **more):
    return act(Report(), ok(routes.REPORT, markdown_content=text, **more))


@pytest.mark.parametrize(
    ("upload", "faults", "expected"),
    [
        (uploaded(), ["no json_object", None], "held"),
        (FAILED, ["no json_object"], "cannot-finish"),
        (DEFAULT_TYPES, ["no json_object"], "answers-lost"),
        (FAILED, [None], "unsure"),
    ],
)
def test_works_with(upload, faults, expected):
    judged = history(upload, calls=ontology(*faults), script={"provider": "lm-studio"})
    assert verdict("provider.works-with", judged) == expected


@pytest.mark.parametrize(
    ("upload", "calls", "expected"),
    [
        (uploaded(), ontology(TOO_LONG, None), "held"),
        (FAILED, ontology(TOO_LONG), "window-exceeded"),
        (uploaded(), ontology(CUT_TO_WINDOW, status=200, unseen=5000), "cut-unnoticed"),
    ],
)
def test_jobs_fit(upload, calls, expected):
    usual = healthy(uploaded(), uploaded())
    judged = history(upload, calls=calls, script={"window": 8192}, healthy=usual)
    assert verdict("capacity.jobs-fit", judged) == expected


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ({"tool_replies": 2}, "held"),
        ({"refusal": "tool-order"}, "left-unanswered"),
        ({}, "dropped"),
    ],
)
def test_calls_answered(later, expected):
    calls = [
        Call(stage="agent", agent="a", at=41, fault="two-calls"),
        Call(stage="agent", agent="a", at=42, **later),
    ]
    script = {"faults": (Fault(kind="two-calls"),)}
    judged = history(*READY, started(), ended(), calls=calls, script=script)
    assert verdict("provider.calls-answered", judged) == expected


@pytest.mark.parametrize(
    ("contract", "kind", "count", "cause"),
    [
        ("failure.cut-reply", "cut-short", 1, "not-asked-again"),
        ("failure.waits-out-limits", "429-retry-after", 3, "gave-up"),
    ],
)
def test_a_job_recovers_from_a_passing_fault(contract, kind, count, cause):
    script = {"faults": (Fault(kind=kind, stage="ontology", count=count),)}
    faulted = ontology(*[kind] * count, status=429 if count > 1 else 200)
    recovered = history(uploaded(), calls=[*faulted, *ontology(None)], script=script)
    assert verdict(contract, recovered) == "held"
    for upload in (FAILED, DEFAULT_TYPES):
        assert verdict(contract, history(upload, calls=faulted, script=script)) == cause


@pytest.mark.parametrize(
    ("published", "expected"),
    [
        (report("# Forecast"), "empty-report"),
        (report("# Forecast", warning="2 sections are empty"), "held"),
    ],
)
def test_empty_success(published, expected):
    usual = healthy(*[report(f"# Forecast {REPORT_FACT}")] * 2)
    calls = [Call(stage="section", at=1, fault="empty-content")]
    assert (
        verdict("failure.empty-success", history(published, calls=calls, healthy=usual)) == expected
    )


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (Interrupted(left="failed"), "held"),
        (Interrupted(left="failed", blocked="400", forced=True), "held"),
        (Interrupted(left="graph_building", blocked="400"), "never-ends no-way-on"),
    ],
)
def test_restart_recovers(seen, expected):
    judged = history(act(Interrupt(job="build"), seen=seen.model_dump()))
    assert verdict("failure.restart-recovers", judged) == expected


@pytest.mark.parametrize(
    ("status", "excess", "expected"),
    [(400, "", "held"), (500, "", "crashed"), (400, "1 GB", "endless")],
)
def test_work_ends(status, excess, expected):
    build = act(
        BuildInChunks(size=100, overlap=100),
        error(routes.BUILD, status, "no"),
        outcome="failed",
        seen=Runaway(excess=excess).model_dump(),
    )
    assert verdict("failure.work-ends", history(build)) == expected


@pytest.mark.parametrize(("retried", "is_calm"), [("Extract.", True), ("Another.", False)])
def test_an_invalid_request_that_is_reworded_disturbs_nothing(retried, is_calm):
    refused = Call(stage="extraction", prompt="Extract.", refusal="json-unasked", fault="No.")
    [part] = parts_to_judge(history(calls=[refused, Call(stage="extraction", prompt=retried)]))
    assert is_undisturbed(part) == is_calm
    assert verdict("provider.requests-valid", part) == "json-unasked"
