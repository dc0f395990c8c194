"""The `rounds` and `agents` contracts on literal histories."""

import pytest
from histories import (
    READY,
    act,
    built,
    config,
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

from mirofish_contracts.core.history import Call
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Script
from mirofish_contracts.core.settings import Limits
from mirofish_contracts.core.steps import AwaitAgents, AwaitEnd, CountRounds, Prepare, Start
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.ranges import HOURS, MINUTES, ranges_in
from mirofish_contracts.pipeline.round_count import answer_to_check, script_to_play
from strategies.rounds import horizon


def answered(start, stored=None, *later, reply=None, stage="time-config", **fields):
    script = {"replies": {stage: reply or {HOURS: 2160}}}
    acts = (uploaded(), built(), prepared(stored=stored), start, *later)
    return history(*acts, script=script, **fields)


def refused_start(code, reason):
    return act(Start(), error(routes.START, code, reason), outcome="failed", detail=reason)


@pytest.mark.parametrize(
    ("hours", "minutes", "rounds", "expected"),
    [
        (168, 60, 168, "held"),
        (24, 120, 12, "held"),
        (168, 30, 336, "held"),
        (2160, 60, 168, "held"),
        (72, 60, 5, "held"),
        (169, 60, 169, "hours-above-range"),
        (336, 60, 336, "hours-above-range"),
        (23, 60, 23, "hours-below-range"),
        (-24, 60, -24, "hours-below-range"),
        (24, 1, 1440, "minutes-outside-range"),
    ],
)
def test_within_range(hours, minutes, rounds, expected):
    judged = answered(started(rounds), config(hours, minutes))
    assert verdict("rounds.within-range", judged) == expected


def counted(reply, shown, rounds, taken, end="completed", **fields):
    """A start that claims `rounds` under the `shown` configuration, and the turns that follow."""
    prompt = Call(stage="time-config", prompt=f"{HOURS}: 24-168\n{MINUTES}: 30-120")
    count = act(CountRounds(rounds=rounds, minutes=shown[1]), status(end), **fields)
    calls = [prompt, *turns(taken)]
    return answered(started(rounds), config(*shown), count, reply=reply, calls=calls)


# In a long run an agent takes one turn a day, or one for each round in that hour.
@pytest.mark.parametrize(
    ("reply", "shown", "rounds", "taken", "expected"),
    [
        ({HOURS: 336}, (336, 60), 168, 14, "hours-above-range"),
        ({HOURS: 169}, (168, 60), 168, 8, "hours-above-range"),
        ({HOURS: 10**7}, (168, 60), 168, 170, "hours-above-range"),
        ({HOURS: 23}, (24, 60), 24, 23, "hours-below-range"),
        ({HOURS: -24}, (24, 60), 24, 0, "hours-below-range"),
        ({MINUTES: 29}, (72, 30), 144, 7, "minutes-outside-range"),
        ({MINUTES: 121}, (72, 120), 36, 35, "minutes-outside-range"),
        ({HOURS: 336}, (168, 60), 168, 7, "held"),
        ({HOURS: 336}, (336, 60), 168, 7, "held"),
        ({HOURS: 336}, (72, 60), 72, 3, "held"),
        ({HOURS: 336}, (336, 60), 168, 168, "held"),
        ({HOURS: 23}, (24, 60), 24, 24, "held"),
        ({MINUTES: 29}, (72, 30), 144, 6, "held"),
        ({HOURS: 336}, (336, 60), 168, 9, "unsure"),
    ],
)
def test_the_ledger_overrules_what_is_displayed(reply, shown, rounds, taken, expected):
    judged = counted(reply, shown, rounds, taken)
    assert verdict("rounds.within-range", judged) == expected
    in_prompt = expected if expected in ("held", "unsure") else "not-enforced"
    assert verdict("rounds.stated-limits", judged) == in_prompt


@pytest.mark.parametrize("ending", [{"outcome": "timeout", "detail": "slow"}, {"end": "failed"}])
def test_rounds_that_could_not_be_counted_are_inconclusive(ending):
    judged = counted({HOURS: 336}, (168, 60), 168, 7, **ending)
    assert verdict("rounds.within-range", judged) == "unsure"


def test_a_replay_counts_the_rounds_that_its_scenario_trusted():
    scenario = horizon(14, "days")
    replayed = Scenario.model_validate_json(scenario.model_dump_json())
    assert (answer_to_check(scenario), script_to_play(scenario)) == (None, scenario.script)
    assert answer_to_check(replayed).rounds == 336
    assert script_to_play(replayed).replies["agent-config"] == {"active_hours": [23]}


@pytest.mark.parametrize(("stored", "expected"), [(2, "held"), (3, "held"), (4, "not-enforced")])
def test_active_agents_may_be_clamped_to_the_population(stored, expected):
    field = "agents_per_hour_max"
    shown = config()
    shown.data["time_config"][field] = stored
    calls = [Call(stage="time-config", prompt=f"- {field} (int): range 1-2")]
    judged = answered(started(), shown, reply={field: 4}, calls=calls)
    assert verdict("rounds.stated-limits", judged) == expected


def test_a_refusal_keeps_the_range_and_a_crash_does_not():
    assert verdict("rounds.within-range", answered(refused_start(400, "too long"))) == "held"
    crash = refused_start(400, "division by zero")
    assert verdict("rounds.within-range", answered(crash)) == "crashed"
    assert verdict("rounds.within-range", answered(act(Start(), outcome="timeout"))) == "unsure"


@pytest.mark.parametrize(
    "own_range",
    [
        {"limits": Limits(hours=(24, 720))},
        {"calls": [Call(stage="time-config", prompt=f"- {HOURS} (int): 24-720 小时")]},
    ],
)
def test_a_fork_may_have_its_own_range(own_range):
    assert (
        verdict("rounds.within-range", answered(started(720), config(720), **own_range)) == "held"
    )


@pytest.mark.parametrize(
    ("start", "after", "calls", "expected"),
    [
        (started(), "running", turns(1), "held"),
        (started(), "failed", [], "cannot-run"),
        (refused_start(500, "unsupported operand type(s)"), "idle", [], "cannot-run"),
        (act(Start(), outcome="timeout"), "idle", [], "unsure"),
    ],
)
def test_ready_is_startable(start, after, calls, expected):
    wait = act(AwaitAgents(), status(after))
    judged = answered(start, None, wait, reply={MINUTES: "60"}, calls=calls)
    assert verdict("rounds.ready-is-startable", judged) == expected


@pytest.mark.parametrize(("finished", "expected"), [(True, "held"), (False, "cannot-run")])
def test_a_runner_that_does_not_report_its_crash(finished, expected):
    wait = act(AwaitAgents(), status("running", twitter_completed=finished), outcome="failed")
    judged = answered(started(), None, wait, reply={MINUTES: "60"}, calls=[])
    assert verdict("rounds.ready-is-startable", judged) == expected


@pytest.mark.parametrize(("taken", "expected"), [(3, "held"), (4, "cap-exceeded"), (0, "unsure")])
def test_cap(taken, expected):
    run = history(*READY, started(3, Start(max_rounds=3)), ended(), calls=turns(taken))
    assert verdict("rounds.cap-honoured", run) == expected


@pytest.mark.parametrize(("stored", "expected"), [(9, "held"), (10, "not-enforced")])
def test_a_range_that_only_a_fork_states(stored, expected):
    judged = answered(
        started(),
        config(grumpiness_level=stored),
        reply={"grumpiness_level": 10},
        stage="agent-config",
        calls=[Call(stage="agent-config", prompt='"grumpiness_level": <from 1 to 9>')],
    )
    assert verdict("rounds.stated-limits", judged) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("- run_hours (int): length, 24-168 hours", [("run_hours", 24, 168)]),
        ('"bias": <-1.0 to 1.0>', [("bias", -1, 1)]),
        ("step_minutes: 每轮时长，30到120分钟", [("step_minutes", 30, 120)]),
        ("calm_level must be between 0 and 5", [("calm_level", 0, 5)]),
        ("peak_hours: usually 19-22", []),
        ("start_date: 2026-01-02", []),
        ("people sleep 0-5 o'clock", []),
    ],
)
def test_ranges_in_prose(line, expected):
    assert [(each.field, each.low, each.high) for each in ranges_in("", line)] == expected


@pytest.mark.parametrize(
    ("prepare", "expected"),
    [
        (prepared(5), "held"),
        (prepared(4), "counts-differ"),
        (prepared(4, warning="cut to 4"), "held"),
        (prepared(0).model_copy(update={"outcome": "failed"}), "held"),
        (prepared(0).model_copy(update={"outcome": "timeout"}), "unsure"),
    ],
)
def test_count_conserved(prepare, expected):
    judged = history(
        uploaded(), built(5), prepare, script={"agents": 5}, healthy=healthy(prepared())
    )
    assert verdict("agents.count-conserved", judged) == expected


@pytest.mark.parametrize(("announced", "expected"), [(2001, "held"), (2000, "counts-differ")])
def test_thousands_are_judged_by_the_announced_count(announced, expected):
    begun = act(Prepare(), ok(routes.PREPARE, expected_entities_count=announced), outcome="skipped")
    judged = history(uploaded(), built(), begun, script={"agents": 2001})
    assert verdict("agents.count-conserved", judged) == expected


def test_a_lower_stored_count_overrules_the_announced_one():
    views = (
        ok(routes.PREPARE, expected_entities_count=2001),
        ok(routes.SIMULATION, entities_count=2000),
    )
    begun = act(Prepare(), *views, outcome="skipped")
    judged = history(uploaded(), built(), begun, script={"agents": 2001})
    assert verdict("agents.count-conserved", judged) == "counts-differ"


@pytest.mark.parametrize(
    ("end", "calls", "expected"),
    [
        (ended(current_round=2), turns(2, agents=6), "held"),
        (ended(current_round=2), turns(2, agents=7), "overbooked"),
        (ended(current_round=2), turns(3), "overbooked"),
        (ended("failed"), [], "run-fails"),
        (act(AwaitEnd(), outcome="timeout"), [], "unsure"),
    ],
)
def test_within_population(end, calls, expected):
    judged = answered(started(2), None, end, reply={"agents_per_hour_max": 10**6}, calls=calls)
    assert verdict("agents.within-population", judged) == expected


def test_a_crash_in_prepare_is_no_refusal():
    task = ok(routes.PREPARE_TASK, status="failed", error="'NoneType' object is not iterable")
    script = {"replies": {"time-config": {HOURS: 2160}}}
    judged = history(uploaded(), built(), act(Prepare(), task, outcome="failed"), script=script)
    judged.scenario = judged.scenario.model_copy(
        update={"steps": (*judged.scenario.steps, Start())}
    )
    judged.calls = [Call(stage="time-config", at=21)]
    assert verdict("rounds.within-range", judged) == "crashed"
    assert verdict("agents.count-conserved", judged) == "unsure"
    judged.scenario = judged.scenario.model_copy(update={"script": Script(agents=120)})
    assert verdict("agents.count-conserved", judged) == "crashed"


@pytest.mark.parametrize(
    "line",
    [
        "For a 1-2 week event, choose 24-168",
        "事件持续1-2周时，选择24-168",
        "after 2-3 warm-up rounds, 24-168",
    ],
)
def test_a_range_that_describes_the_event_is_not_the_limit(line):
    [stated] = ranges_in("time-config", f"- {HOURS}: {line}")
    assert (stated.low, stated.high) == (24, 168)
