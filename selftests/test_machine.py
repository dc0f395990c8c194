"""What the state machine plans, how the gate chooses among that, and how it shrinks."""

import functools

import pytest

from mirofish_contracts.core.planner import Candidate
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import LARGE_WINDOW
from mirofish_contracts.core.source_limit import Limit
from mirofish_contracts.core.steps import (
    PREPARED,
    AwaitEnd,
    CrashBackend,
    During,
    Interview,
    KillRunner,
    Report,
    SetFaults,
    Start,
    Stop,
    Switch,
    Together,
)
from mirofish_contracts.core.steps.canaries import Question, ReadViews
from mirofish_contracts.core.steps.disruptions import Begin, Cancel, DeleteProject
from mirofish_contracts.engine.generator import plan, plan_strata
from mirofish_contracts.engine.reducer import smaller_than
from mirofish_contracts.engine.selection import covering
from mirofish_contracts.pipeline.halting import job_of
from mirofish_contracts.pipeline.model import is_playable
from mirofish_contracts.stack.limits import limits_in
from strategies.conserved import with_canaries
from strategies.machine import product
from strategies.machine.sizes import Size, Sizes

LIMITS = (Limit(7000, "ontology text"), Limit(300, "get_actions limit"), Limit(9, "agent batch"))


@functools.cache
def chosen(focus, limits=LIMITS, seed=1):
    candidates = plan_strata(product(focus, limits), seed=seed, count=300)
    return [each.scenario for each in covering(candidates)]


def during(scenario, job, kind):
    held = (step for step in scenario.steps if isinstance(step, During))
    return any(job_of(step) == job and step.has(kind) for step in held)


def follows(scenario, *kinds):
    steps = iter(scenario.every_step())
    return all(any(kind in (step, type(step)) for step in steps) for kind in kinds)


def lasting(scenario, stage):
    faults = (f for step in scenario.steps if isinstance(step, SetFaults) for f in step.faults)
    return any(fault.stage == stage and not fault.count for fault in faults)


def length(scenario):
    return sum(len(each.text) for each in scenario.documents)


def test_the_gate_meets_every_job_in_every_way():
    scenarios = chosen("jobs")
    for job in ("build", "prepare", "report"):
        for kind in (Begin, Together, Cancel, DeleteProject, ReadViews):
            assert any(during(each, job, kind) for each in scenarios), (job, kind)
    assert any(follows(each, Report(), Report(force=True), ReadViews) for each in scenarios)
    assert any(lasting(each, "embedding") for each in scenarios)
    assert any(each.has(Switch) for each in scenarios)
    assert any(7000 < length(each) < 7500 for each in scenarios)
    assert any(length(each) > 4 * (each.script.window or 10**9) for each in scenarios)


def test_the_gate_meets_a_run_in_every_way():
    scenarios = chosen("runs")
    steps = [step for each in scenarios for step in each.steps]
    assert any(isinstance(step, During) and step.platform and step.has(Stop) for step in steps)
    assert any(follows(each, During, CrashBackend, AwaitEnd) for each in scenarios)
    assert any(follows(each, AwaitEnd, KillRunner, Interview) for each in scenarios)
    assert any(each.script.canaries.extra_posts for each in scenarios)
    assert all(each.alone == each.has(CrashBackend) for each in scenarios)


@pytest.mark.parametrize("focus", ["jobs", "runs"])
def test_every_scenario_has_canaries_and_can_be_stored_and_played(focus):
    for each in chosen(focus):
        assert each.script.canaries
        assert is_playable(each.steps)
        assert Scenario.model_validate_json(each.model_dump_json()) == each


def test_a_changed_limit_changes_sizes_and_no_steps():
    def names(scenarios):
        return [[step.name for step in each.every_step()] for each in scenarios]

    changed = chosen("jobs", (Limit(3000, "ontology text"), Limit(11, "agent batch")))
    assert names(changed) == names(chosen("jobs"))
    assert any(3000 < length(each) < 3500 for each in changed)


def test_sizes_lie_on_both_sides_of_a_limit():
    limits = [Limit(20, "entities"), Limit(9, "agent batch"), Limit(8, "something else")]

    def agents(rank, offset):
        return Sizes([Size("agents", rank, offset)], limits, nightly=False)["agents"]

    assert [agents(0, 1), agents(1, -1), agents(1, 0), agents(1, 1), agents(2, 1)] == [
        21,
        8,
        9,
        10,
        10,
    ]


def test_a_text_outgrows_the_window_even_if_no_limit_is_left():
    scenario = Sizes([Size("documents", -1, 1)], [], nightly=False).scenario((), None, paced=False)
    assert length(scenario) > 4 * scenario.script.window == 4 * LARGE_WINDOW


def test_a_stack_given_by_url_keeps_its_processes():
    machine = product("runs", LIMITS).having(owns_stack=False)
    assert not any(each.scenario.needs_processes for each in plan_strata(machine, seed=0, count=40))


def test_a_mutation_begins_as_its_parent_does():
    parent = with_canaries(range(5), *PREPARED, Report(), ReadViews())
    machine = product("jobs", LIMITS).having(parents=[parent])
    mutations = [each.scenario for each in plan(machine, seed=0, count=20)]
    assert len({each.key() for each in mutations}) > 10
    assert all((each.script, each.steps[:3]) == (parent.script, PREPARED) for each in mutations)


def test_shrinking_keeps_to_the_model():
    second = (Switch(to=1, shares="graph"), PREPARED[2], Start(), AwaitEnd(), Question())
    held = During(job=Report(), steps=(ReadViews(),))
    smaller = [
        each.steps for each in smaller_than(with_canaries(range(3), *PREPARED, held, *second))
    ]
    assert (*PREPARED, held) in smaller
    assert (*PREPARED, *second[2:]) in smaller
    assert (*PREPARED, Report(), *second) in smaller
    assert all(AwaitEnd() in steps for steps in smaller if Question() in steps)


def test_the_cheapest_cover_is_chosen_and_filled_up():
    def candidate(name, required, cost, optional=""):
        return Candidate(Scenario(request=name), frozenset(required), frozenset(optional), cost)

    candidates = [candidate("all", "abc", 9), candidate("ab", "ab", 1), candidate("c", "c", 1)]
    candidates.append(candidate("other", "", 1, "x"))
    assert [each.scenario.request for each in covering(candidates)] == ["ab", "c"]
    assert [each.scenario.request for each in covering(candidates, fewest=5)] == [
        "ab",
        "c",
        "other",
    ]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("text[:4000]", [4000]),
        ("turns[-10:]", [10]),
        ("if len(text) > 15_000: pass", [15000]),
        ("class A:\n    MAX_LENGTH = 50 * 1000", [50000]),
        ("def f(a, limit=2000, *, batch_size: int = 32): pass", [32, 2000]),
        ("get_actions(key, limit=10000)", [10000]),
        ("os.environ.get('AGENTS_PER_BATCH', '15')", [15]),
        ("range(0, len(rows), 25), min(count, 70)", [25, 70]),
        ("port = 5001; max_tokens = 4096; max_retries = 3; rows[:1]", []),
        ("def broken(:", []),
    ],
)
def test_limits_are_found_in_the_source(source, expected):
    assert [each.value for each in limits_in([source])] == expected
