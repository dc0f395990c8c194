"""What each strategy reaches, and what it shrinks to."""

import pytest

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Fault
from mirofish_contracts.core.source_limit import Limit
from mirofish_contracts.core.steps import (
    AwaitAgents,
    SetFaults,
    Stop,
)
from mirofish_contracts.engine.generator import draw, smallest
from mirofish_contracts.pipeline.ranges import HOURS, MINUTES
from strategies import agents, failure, graph, rounds, stop


def shrunk(source, condition):
    return smallest(source, condition, seed=0, count=200)


def answer(scenario, field=HOURS):
    return scenario.script.replies.get("time-config", {}).get(field)


def first(scenario):
    return scenario.documents[0]


def script_faults(scenario):
    return {(fault.kind, fault.stage) for fault in scenario.script.faults}


def later_faults(scenario):
    return {f.kind for step in scenario.steps if isinstance(step, SetFaults) for f in step.faults}


REACHES = {
    rounds.horizons: {
        "years": lambda s: "years" in (s.horizon or ""),
        "Chinese words": lambda s: "三" in s.request,
        "Russian": lambda s: "дн." in s.request,
        "zero": lambda s: answer(s) == 0,
        "enormous": lambda s: answer(s) > 10**6,
        "absent": lambda s: s.horizon is None,
    },
    rounds.mistyped_answers: {
        "a number as text": lambda s: answer(s, MINUTES) == "60",
        "a fraction": lambda s: answer(s) == 72.5,
    },
    graph.blank_files: {
        "whitespace": lambda s: first(s).text.isspace(),
        "with a BOM": lambda s: first(s).encoding == "utf-8-sig",
    },
    graph.saved_documents: {
        "GBK with CRLF": lambda s: (first(s).encoding, first(s).newline) == ("gbk", "\r\n"),
        "Windows-1251": lambda s: first(s).encoding == "cp1251",
        "an upper-case PDF": lambda s: first(s).name.endswith(".PDF"),
        "several files": lambda s: len(s.documents) == 3,
    },
    (
        lambda: agents.populations([Limit(15, "agents_per_batch"), Limit(2000, "nodes")], most=2100)
    ): {
        "nobody": lambda s: s.script.agents == 0,
        "past a batch": lambda s: s.script.agents == 16,
        "past 2,000": lambda s: s.script.agents > 2000,
    },
    stop.stop_moments: {
        "before the runner has loaded": lambda s: not s.has(AwaitAgents),
        "stalled": lambda s: "stall" in later_faults(s),
        "twice": lambda s: s.steps.count(Stop()) == 2,
    },
}


@pytest.mark.parametrize(
    ("source", "condition"),
    [
        pytest.param(source, condition, id=name)
        for source, conditions in REACHES.items()
        for name, condition in conditions.items()
    ],
)
def test_it_reaches(source, condition):
    found = smallest(source(), condition, seed=0, count=1000)
    assert found
    assert Scenario.model_validate_json(found.model_dump_json()).model_dump() == found.model_dump()


def test_horizons_shrink_to_the_edges_of_the_range():
    assert answer(shrunk(rounds.horizons(), lambda s: answer(s) > 168)) == 169
    assert answer(shrunk(rounds.horizons(), lambda s: answer(s) < 24)) == 23
    too_short = shrunk(rounds.round_lengths(), lambda s: answer(s, MINUTES) < 30)
    assert answer(too_short, MINUTES) == 29


def test_days_are_read_as_real_models_read_them():
    assert [answer(rounds.horizon(days, "days")) for days in (7, 14, 90)] == [168, 336, 2160]


def test_populations_shrink_to_the_first_that_fails():
    assert (
        shrunk(agents.populations(most=400), lambda s: s.script.agents > 100).script.agents == 101
    )
    overbooked = shrunk(agents.overbooked_runs(), lambda s: True)
    assert answer(overbooked, "agents_per_hour_min") == overbooked.script.agents + 1


def test_a_blank_file_shrinks_to_one_space():
    found = first(shrunk(graph.blank_files(), lambda s: not first(s).text.strip()))
    assert (found.text, found.encoding) == (" ", "utf-8")


def test_faults_shrink_to_the_one_that_matters():
    found = shrunk(failure.bad_replies(), lambda s: ("cut-short", "profile") in script_faults(s))
    assert found.script.faults == (Fault(kind="cut-short", stage="profile"),)


def test_a_stop_shrinks_to_the_earliest_moment():
    found = shrunk(stop.stop_moments(), lambda s: "stall" in later_faults(s))
    assert found == stop.stop_at(1, fault="stall")


def test_a_seed_repeats_its_draws():
    draws = [draw(rounds.horizons(), seed=seed, count=5) for seed in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]
