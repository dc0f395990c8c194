"""The `capacity` and `run` contracts on literal histories."""

import pytest
from histories import READY, act, ended, error, history, ok, started, turns, verdict

from contracts.capacity import growths
from mirofish_contracts.core.history import Call, Exchange
from mirofish_contracts.core.script import ANSWER_WORD, POST_FACT
from mirofish_contracts.core.steps import AwaitGraphUpdate, Close, Interview, Start
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.memory_growth import has_stopped_growing

WINDOW = 1000


def growing(tokens, end=None, forgets_from=None):
    calls = [
        Call(stage="agent", at=41, agent="one", turn=turn, tokens=size)
        for turn, size in enumerate(tokens, start=1)
    ]
    for call in calls:
        call.forgot = bool(forgets_from) and call.turn >= forgets_from
        if call.tokens > WINDOW:
            call.fault, call.status = "400-context", 400
    return history(*READY, started(), end or ended(), calls=calls, script={"window": WINDOW})


LINEAR = [100 + 50 * turn for turn in range(1, 25)]


@pytest.mark.parametrize(
    ("judged", "expected"),
    [
        (growing(LINEAR), "window-exceeded"),
        (growing([min(size, 400) for size in LINEAR], forgets_from=6), "held"),
        (growing([min(size, 950) for size in LINEAR], forgets_from=17), "held"),
        (growing([*LINEAR[:12], *LINEAR[:12]], forgets_from=13), "held"),
        (growing([*LINEAR[:19], 300, 350], forgets_from=20), "held"),
        (growing(LINEAR[:16]), "unsure"),
        (growing(LINEAR[:2]), "unsure"),
        (growing([min(size, 1100) for size in LINEAR], forgets_from=20), "window-exceeded"),
    ],
    ids=[
        "grows",
        "trims",
        "stops growing late",
        "summarises",
        "recovers",
        "undecided",
        "too short",
        "trims too little",
    ],
)
def test_context_bounded(judged, expected):
    assert verdict("capacity.context-bounded", judged) == expected


@pytest.mark.parametrize(
    ("tokens", "forgets_from", "expected"),
    [
        ([*LINEAR[:6], *[400] * 5], 7, True),
        ([*LINEAR[:6], *[400] * 4], 7, False),
        (LINEAR[:16], 2, False),
        ([400] * 16, None, True),
        ([WINDOW + 1] * 16, 2, False),
    ],
    ids=["level", "too soon", "forgets yet grows", "keeps its posts and drops the rest", "refused"],
)
def test_when_a_long_run_may_be_cut_short(tokens, forgets_from, expected):
    assert has_stopped_growing(growing(tokens, forgets_from=forgets_from).calls) == expected


def test_a_short_run_projects_the_round_of_the_overflow():
    [short], [whole] = growths(growing(LINEAR[:8])), growths(growing(LINEAR))
    assert (short.projected_round(), whole.overflow_turn) == (18, 19)


@pytest.mark.parametrize(
    ("judged", "expected"),
    [
        (growing(LINEAR), "overflow-completed"),
        (growing(LINEAR, ended("failed", error="the context is too long")), "held"),
        (growing(LINEAR[:10]), "held"),
        (growing([]), "unsure"),
    ],
)
def test_commitment_feasible(judged, expected):
    assert verdict("capacity.commitment-feasible", judged) == expected


def test_a_run_that_ends_only_when_it_is_closed_is_judged_then():
    judged = growing(LINEAR, ended("running"))
    assert verdict("capacity.commitment-feasible", judged) == "unsure"
    judged.acts.append(act(Close(), ok(routes.RUN_STATUS, runner_status="completed")))
    assert verdict("capacity.commitment-feasible", judged) == "overflow-completed"


@pytest.mark.parametrize(
    ("change", "simulation", "expected"),
    [
        ({}, "completed", "held"),
        ({"current_round": 4}, "completed", "held"),
        ({"current_round": 0}, "completed", "round-wrong"),
        ({"simulated_hours": 0}, "completed", "hours-wrong"),
        ({"total_actions_count": 0}, "completed", "actions-wrong"),
        ({}, "running", "status-stale"),
    ],
)
def test_progress(change, simulation, expected):
    claims = {"current_round": 5, "simulated_hours": 5, "total_actions_count": 10} | change
    end = ended("completed", ok(routes.SIMULATION, status=simulation), **claims)
    run = history(*READY, started(5), end, calls=turns(5, agents=2))
    assert verdict("run.progress-truthful", run) == expected


@pytest.mark.parametrize(
    ("promised", "fact", "outcome", "expected"),
    [
        (True, POST_FACT, "done", "held"),
        (False, "", "done", "held"),
        (True, "", "done", "no-effect"),
        (True, "", "timeout", "unsure"),
    ],
)
def test_graph_memory(promised, fact, outcome, expected):
    start = started(step=Start(graph_memory=True), graph_memory_update_enabled=promised)
    update = act(AwaitGraphUpdate(), ok(routes.GRAPH, edges=[{"fact": fact}]), outcome=outcome)
    run = history(*READY, start, ended(), update, calls=turns(1))
    assert verdict("run.options-take-effect", run) == expected


@pytest.mark.parametrize(
    ("platform", "reason", "expected"),
    [
        ("reddit", "ModuleNotFoundError: No module named 'wall'", "run-crashes"),
        ("reddit", "The runner was killed", None),
        ("parallel", "ModuleNotFoundError: No module named 'wall'", None),
    ],
)
def test_an_option_that_crashes_the_run(platform, reason, expected):
    run = history(*READY, started(step=Start(platform=platform)), ended("failed", error=reason))
    assert verdict("run.options-take-effect", run) == (expected or "silent")
    assert verdict("run.progress-truthful", run) == ("silent" if expected else "unsure")


@pytest.mark.parametrize(("acting", "expected"), [(3, "held"), (6, "no-effect")])
def test_one_platform(acting, expected):
    start = started(step=Start(platform="reddit"))
    run = history(*READY, start, ended(), calls=turns(1, agents=acting))
    assert verdict("run.options-take-effect", run) == expected


@pytest.mark.parametrize(
    ("answer", "left", "expected"),
    [
        (ok(routes.INTERVIEW, result=ANSWER_WORD), 0, "held"),
        (error(routes.INTERVIEW, 504, "no answer in time"), 0, "held"),
        (ok(routes.INTERVIEW, result=""), 0, "no-answer"),
        (Exchange(route=routes.INTERVIEW, status=None), 0, "hangs"),
        (ok(routes.INTERVIEW, result=ANSWER_WORD), 1, "runner-stays"),
    ],
)
def test_interview_and_close(answer, left, expected):
    close = act(Close(), seen={"waiting_before": True}, runners_before=1, runners_after=left)
    run = history(*READY, started(), ended(), act(Interview(), answer), close)
    assert verdict("run.interview-answers", run) == expected


def test_a_refusal_that_no_fault_asked_for_is_a_finding():
    judged = growing([min(size, 400) for size in LINEAR], forgets_from=6)
    assert verdict("provider.requests-valid", judged) == "held"
    judged.calls[9].refusal, judged.calls[9].fault = "tool-order", "a tool message must follow"
    assert verdict("provider.requests-valid", judged) == "tool-order"
    assert verdict("capacity.context-bounded", judged) == "unsure"
