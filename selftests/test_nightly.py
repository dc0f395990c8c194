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
