"""Fresh seeds, the example database, and shards."""

import pytest
from command import command, make_checkout

from mirofish_contracts.core.plan import Property
from mirofish_contracts.pytest_plugin.schedule import partition

EMPTY = "failure.empty-input"
QUICK = [f"--contract={each}" for each in (EMPTY, "graph.*", "failure.task-status")]

# How much fits into a budget depends on the machine, so this one ends after the first batch.
SPENDS_THE_BUDGET = """
from mirofish_contracts.engine.explorer import Explorer
from mirofish_contracts.engine.recorder import Recorder

check = Recorder.check_against_happy_path
Explorer.has_time = lambda self: False
Recorder.check_against_happy_path = lambda self: self.executor.close() or check(self)
"""


def short_night(folder, *arguments):
    (folder / "budget.py").write_text(SPENDS_THE_BUDGET, encoding="utf-8")
    night = ("run", "--profile=nightly", "--no-pinned", *arguments)
    return command(folder, *night, settings='extensions = ["budget.py"]', CI="true")


def test_a_night_that_ends_before_it_has_checked_anything_is_not_green(tmp_path):
    run = command(tmp_path, "run", "--profile=nightly", "--budget=1s", "--contract=stop.halts")
    assert (run.status, run.verdicts) == (2, {"stop.halts": "inconclusive"}), run.output
    assert "raise --budget" in run.output


def test_a_night_explores_afresh_and_keeps_what_it_found(tmp_path):
    first = short_night(tmp_path, f"--contract={EMPTY}", "--defect=accepts-empty-input")
    first_report = first.report
    assert first.status == 1, first.output
    saved = tmp_path / ".mirofish-contracts/examples"
    examples = list(saved.rglob("*.json"))
    assert examples
    # Earlier releases kept a folder for each property.
    (saved / "a-property-that-was-renamed").mkdir()
    examples[0].rename(saved / "a-property-that-was-renamed" / examples[0].name)

    fixed = short_night(tmp_path, f"--contract={EMPTY}")
    assert fixed.status == 0, fixed.output
    assert fixed.report["seed"] != first_report["seed"]
    assert not list(saved.rglob("*.json"))


@pytest.mark.slow
def test_the_shards_together_cover_what_one_run_covers(tmp_path):
    run = ("run", *QUICK, "--defect=duplicate-edges", "--defect=accepts-empty-input")
    whole = command(tmp_path, *run).report["contracts"]
    for number in (1, 2):
        command(tmp_path, *run, f"--shard={number}/2", f"--report-dir=shard{number}")
    merged = command(tmp_path, "merge", "shard1", "shard2")

    def coverage(contracts):
        return {
            name: (r["verdict"], r["examples"], r["checked"], [v["id"] for v in r["violations"]])
            for name, r in contracts.items()
        }

    assert coverage(merged.report["contracts"]) == coverage(whole)
    assert merged.status == 1


@pytest.mark.parametrize("total", [1, 3, 12])
def test_each_property_is_in_exactly_one_shard(total):
    properties = [Property(str(number), [], number % 4) for number in range(10)]
    shards = partition(properties, total)
    assert sorted(shards) == [each.name for each in properties]
    assert set(range(1, min(total, 7) + 1)) <= set(shards.values()) <= set(range(1, total + 1))


# Like a real runner, it makes no call before a scenario that only starts it is over.
LOADS_SLOWLY = """
import time, reference.runner as runner
play = runner.Runner.play
runner.Runner.play = lambda self: time.sleep(5) or play(self)
"""


def test_a_night_that_loads_no_runner_still_proves_the_happy_path(tmp_path):
    make_checkout(tmp_path / "fork", LOADS_SLOWLY)
    run = short_night(tmp_path, "--stack=fork", "--contract=rounds.within-range", "-k=horizons")
    assert (run.status, run.verdicts) == (0, {"rounds.within-range": "held"}), run.output


# The suite's own machines plan dozens of scenarios, so this one plans two.
SMALL_MACHINE = """
import pytest
from hypothesis.stateful import rule
from mirofish_contracts.core.planner import Candidate, Planner
from mirofish_contracts.extend import *

MEANWHILE = During(job=Build(), steps=(Get(path="/api/graph/project/{project_id}"),))

class Small(Planner):
    @rule()
    def wait(self):
        pass

    def candidates(self):
        plans = [(Upload(),), (Upload(), MEANWHILE)]
        return [Candidate(Scenario(steps=p), frozenset([p]), frozenset(), 1) for p in plans]

@contract("fork.says-building", "A project says that it is being built.", boundary="api -> user")
def says_building(history):
    if read := history.act(Get):
        status = read.exchanges[-1].data["status"]
        yield Held() if status == "graph_building" else Broken("wrong", status)

@pytest.mark.contracts("fork.says-building")
def test_small(explore):
    explore.machine(Small, examples=0)
"""


def test_a_night_saves_a_minimal_corpus_that_the_gate_can_replay(tmp_path):
    assert "holds no corpus" in command(tmp_path, "pin", "--corpus").output
    (tmp_path / "budget.py").write_text(SPENDS_THE_BUDGET + SMALL_MACHINE, encoding="utf-8")
    run = ("run", "--contract=fork.*")
    night = command(tmp_path, *run, "--profile=nightly", settings='extensions = ["budget.py"]')
    assert night.verdicts == {"fork.says-building": "held"}, night.output
    assert command(tmp_path, "pin", "--corpus").output.endswith("with 1 scenario\n")

    (tmp_path / "budget.py").write_text(SMALL_MACHINE, encoding="utf-8")
    assert command(tmp_path, *run).report["contracts"]["fork.says-building"]["examples"] == 2
    (tmp_path / "mirofish-pins/corpus/test_small.json").write_text('{"format": 1}')
    damaged = command(tmp_path, *run)
    assert (damaged.status, "test_small.json is damaged" in damaged.output) == (2, True)
