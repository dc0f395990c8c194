"""Fresh seeds, the example database, and shards."""

import pytest
from command import command, make_checkout

from mirofish_contracts.model.plan import Property
from mirofish_contracts.plugin.schedule import shard_of

EMPTY = "failure.empty-input"
QUICK = [f"--contract={each}" for each in (EMPTY, "graph.*", "failure.task-status")]


def test_a_night_explores_afresh_and_keeps_what_it_found(tmp_path):
    night = ("run", "--profile=nightly", "--budget=15s", "--no-pinned", f"--contract={EMPTY}")
    first = command(tmp_path, *night, "--defect=accepts-empty-input", CI="true")
    first_report = first.report
    assert first.status == 1, first.output
    saved = tmp_path / ".mirofish-contracts/examples"
    assert list(saved.rglob("*.json"))

    fixed = command(tmp_path, *night, CI="true")
    assert fixed.status == 0, fixed.output
    assert fixed.report["seed"] != first_report["seed"]
    assert not list(saved.rglob("*.json"))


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
    shared = [name for index in range(total) for name in shard_of(properties, index + 1, total)]
    assert sorted(shared) == [each.name for each in properties]


# Like a real runner, it makes no call before a scenario that only starts it is over.
LOADS_SLOWLY = """
import time, reference.runner as runner
play = runner.Runner.play
runner.Runner.play = lambda self: time.sleep(5) or play(self)
"""


def test_a_night_that_loads_no_runner_still_proves_the_happy_path(tmp_path):
    make_checkout(tmp_path / "fork", LOADS_SLOWLY)
    arguments = ("--stack=fork", "--profile=nightly", "--budget=25s", "--no-pinned")
    run = command(tmp_path, "run", *arguments, "--contract=rounds.within-range")
    assert (run.status, run.verdicts) == (0, {"rounds.within-range": "held"}), run.output
