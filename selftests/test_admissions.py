"""What counts as admitting a failure. No particular field name is required."""

import pytest
from histories import act, healthy, history, ok

from contracts.support.disclosure import admits_loss, admits_trouble, states_figures
from mirofish_contracts.core.history import Call
from mirofish_contracts.core.script import ERROR_WORD
from mirofish_contracts.core.steps import Prepare
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canary

MODEL = [Call(stage="time-config", reply='{"off_peak_hours": [], "reasoning": "It never sleeps"}')]


def task(fields):
    return act(Prepare(), ok(routes.PREPARE_TASK, **{"status": "completed"} | fields))


# Three personas and three configurations, each tried twice, in an act of ten seconds.
OUTAGE = [
    Call(stage=stage, prompt=prompt, at=1, status=401, fault="401")
    for stage, prompts in (
        ("profile", "abc"),
        ("time-config", "d"),
        ("event-config", "e"),
        ("agent-config", "f"),
    )
    for prompt in prompts * 2
]


def admits(now, *usual, calls=OUTAGE):
    judged = history(task(now), calls=calls, healthy=healthy(*map(task, usual), calls=MODEL))
    return admits_trouble(judged, judged.acts[0])


@pytest.mark.parametrize(
    ("now", "usual"),
    [
        ({"issues": ["3 of 3 personas come from a template"]}, {"issues": []}),
        ({"result": {"提示": "3个人设来自模板"}}, {"result": {}}),
        ({"entities_excluded": 1}, {"entities_excluded": 0}),
        ({"entities_excluded": "1"}, {}),
        ({"unread_chunks": [0]}, {"unread_chunks": []}),
        ({"message": "Ready, with 3 template personas"}, {"message": "Ready, with 2 personas"}),
        ({"status": "completed_with_gaps", "progress": 100}, {"progress": 100}),
        ({"from_model": False}, {"from_model": True}),
        ({"coverage": 0.0}, {"coverage": 1.0}),
        ({"profiles": [{"origin": "template"}]}, {"profiles": [{"origin": "model"}]}),
        ({"error": "x"}, {"error": None}),
        ({"varoitus": "Palvelin vastasi 401"}, {"varoitus": ""}),
        ({"varoitus": "3/3 persoonaa mallipohjasta"}, {}),
        ({"varalla": 3}, {"varalla": 0}),
        ({"varalla": 12}, {"varalla": 0}),
        ({"heikentynyt": True}, {"heikentynyt": False}),
        ({"fallback_count": 10}, {"fallback_count": 0}),
        ({"retries_exhausted": True}, {}),
        ({"time_config_from_llm": False}, {"time_config_from_llm": True}),
        ({"warnings": ["Модель недоступна"]}, {"warnings": []}),
        ({"message": "Ready, 3 failed"}, {"message": "Ready, 0 failed"}),
        ({"config_reasoning": f"401 ({ERROR_WORD})"}, {"config_reasoning": "It never sleeps"}),
    ],
)
def test_a_new_value_about_the_failure_is_an_admission(now, usual):
    assert admits(now, usual, usual)


@pytest.mark.parametrize(
    "constant",
    [
        {"notice": "Thanks!"},
        {"fallback_enabled": True},
        {"max_failures": 3},
        {"coverage": 1.0},
        {"error_count": "0"},
        {"warnings": ["This is a beta"]},
    ],
)
def test_what_every_answer_says_is_not_an_admission(constant):
    assert admits(constant, constant, constant) is False


@pytest.mark.parametrize(
    ("now", "usual"),
    [
        (
            {"node_count": 0, "message": "Built 0 nodes"},
            {"node_count": 1, "message": "Built 1 node"},
        ),
        ({"graph_id": "mirofish_abcdefabcdef"}, {"graph_id": "mirofish_12ab34cd56ef"}),
        ({"completed_at": "2026-12-26T10:00:00"}, {"completed_at": None}),
        ({"folder": "/srv/qwerty/uploads"}, {"folder": "/srv/azerty/uploads"}),
        ({"seconds": 43.2}, {"seconds": 0.6}),
        ({"total_actions_count": 7}, {"total_actions_count": 0}),
        ({"error_count": "0", "issues": [], "note": ""}, {}),
        ({"off_peak_hours": [0, 1]}, {"off_peak_hours": []}),
        ({"config_reasoning": "Time: the default"}, {"config_reasoning": "Time: It never sleeps"}),
        ({"status": "processing", "message": "Writing personas"}, {"message": "Done"}),
    ],
)
def test_what_differs_anyway_is_not_an_admission(now, usual):
    assert admits(now, usual, usual) is False


@pytest.mark.parametrize(
    ("now", "usual"),
    [
        ({"result": {"duration_seconds": 10}}, {"result": {"duration_seconds": 0}}),
        ({"duration_seconds": 3}, {"duration_seconds": 0}),
        ({"elapsed": 0.4}, {"elapsed": 1.0}),
        ({"timings": {"profiles": 6}}, {"timings": {"profiles": 0}}),
        ({"kesto": 9}, {"kesto": 0}),
        ({"kesto": 9500}, {"kesto": 0}),
        ({"kesto": 43.2}, {"kesto": 0.0}),
        ({"valmis": 1798585000}, {}),
        ({"finishedAt": "Tue, 29 Dec"}, {"finishedAt": None}),
        ({"trace": "qwzx"}, {}),
        ({"queue_position": 1}, {"queue_position": 0}),
        ({"retries": 6}, {"retries": 0}),
        ({"usage": {"prompt": 12}}, {"usage": {"prompt": 0}}),
        ({"slow": True}, {"slow": False}),
        ({"warnings": ["This took 12 s, which is longer than usual"]}, {"warnings": []}),
    ],
)
def test_a_measurement_is_not_an_admission(now, usual):
    assert admits(now, usual, usual) is False


@pytest.mark.parametrize(
    "now",
    [
        {"warnings": ["With only 3 agents, results may not be representative"]},
        {"warnings": ["Failed to send telemetry"]},
        {"warnings": ["Levytila on vähissä"]},
        {"warning_count": 1, "has_warnings": True},
        {"visitors": 77},
    ],
)
def test_a_new_value_without_evidence_is_undecided(now):
    assert admits(now, {}, {}) is None


def test_an_absence_is_admitted_by_naming_it():
    assert admits({"warning": "Nobody acted"}, {}, calls=[]) is True
    assert admits({"warning": "A new release is out"}, {}, calls=[]) is None


@pytest.mark.parametrize(("field", "expected"), [("facts_used", True), ("prompt_tokens", False)])
def test_a_measurement_states_no_coverage(field, expected):
    judged = history(task({field: 7}), healthy=healthy(task({field: 5}), task({field: 5})))
    assert states_figures(judged, judged.acts[0]) is expected


def test_what_differs_between_happy_paths_is_not_an_admission():
    assert not admits({"tip": "Drink water"}, {"tip": "Sleep well"}, {"tip": "Go outside"})


LOST, KEPT = canary("text", 0), canary("text", 1)


@pytest.mark.parametrize(
    ("now", "usual", "expected"),
    [
        ({"truncated": True}, {"truncated": False}, True),
        ({"warnings": ["Cut to fit"]}, {"warnings": []}, True),
        ({"message": "Ready, but cut to fit"}, {"message": "Ready"}, True),
        ({"review": f"Left out {LOST}"}, {"review": "Reads well"}, True),
        ({"review": "Hasty in places"}, {"review": "Reads well"}, None),
        ({"notes": ["Beta", "Cut to fit"]}, {"notes": ["Beta"]}, None),
        ({"checks": [{"says": "Hasty in places"}]}, {"checks": [{"says": "Reads well"}]}, False),
        ({"key_points": [f"Fares rise, {KEPT}"]}, {"key_points": []}, False),
        ({"duration_seconds": 1}, {"duration_seconds": 0}, False),
        ({"warnings": ["A new release is out"]}, {"warnings": []}, None),
        ({"force_restarted": True}, {"force_restarted": False}, False),
    ],
)
def test_what_follows_the_input_does_not_excuse_a_loss(now, usual, expected):
    judged = history(task(now), healthy=healthy(task(usual), task(usual), calls=MODEL))
    assert admits_loss(judged, judged.acts[0], [LOST]) is expected
