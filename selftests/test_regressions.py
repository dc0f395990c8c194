"""What fails a gate although no violation is new, and what may never pass one."""

import json
import subprocess
from pathlib import Path

import pytest
from sample_reports import command, report_of, result, save, violation

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.results import StackInfo
from mirofish_contracts.pytest_plugin.preflight import edits_since
from mirofish_contracts.reporting.baseline import load_baseline

ABOVE = "rounds.within-range/hours-above-range"
FILE = Path("mirofish-baseline.json")
REFERENCE = StackInfo(kind="reference", name="reference")


@pytest.fixture(autouse=True)
def away_from_any_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ranged(excess=None, highest=168, **fields):
    found = [violation(ABOVE, extents={"": excess})] if excess else []
    row = {"lowest": 24, "highest": highest, "contracts": "rounds.*"}
    tables = {"ranges": {"hours": row | {"wider_than_documented": highest > 168}}}
    return report_of({"rounds.within-range": result(*found)}, tables=tables, **fields)


def gated(base, head, capsys):
    """The exit status and the text, which a baseline and `compare` must agree on."""
    command("baseline", save(base, Path("base")))
    capsys.readouterr()
    status = command("compare", "base", save(head, Path("head")))
    load_baseline(FILE).apply(head)
    assert head.exit_status() == status
    return status, capsys.readouterr().out


@pytest.mark.parametrize(
    ("now", "status", "words"),
    [
        ({"above": 4}, 0, "No new violation"),
        ({"above": 1}, 0, "No new violation"),
        ({"above": 1992}, 1, "now above: 1992, and was above: 4"),
        ({"above": 4, "below": 1}, 1, "now also below: 1"),
    ],
)
def test_a_known_violation_that_grows_is_new(now, status, words, capsys):
    got, text = gated(ranged({"above": 4}), ranged(now), capsys)
    assert got == status
    assert words in text


def test_recording_accepts_growth_and_pruning_takes_it_back():
    def recorded():
        return json.loads(FILE.read_text())["violations"][0]["extent"]

    command("baseline", save(ranged({"above": 1}), Path("small")))
    command("baseline", save(ranged({"above": 9}), Path("large")), "--prune")
    assert recorded() == {"above": 1}
    command("baseline", "large")
    assert recorded() == {"above": 9}
    command("baseline", "small", "--prune")
    assert recorded() == {"above": 1}


def test_a_wider_range_fails_and_fixes_nothing(capsys):
    head = ranged(highest=99999)
    status, text = gated(ranged({"above": 4}), head, capsys)
    assert (status, head.gate.fixed) == (1, [])
    assert "hours: 24 to 99999, and was 24 to 168" in text


def test_a_narrower_range_passes(capsys):
    assert gated(ranged(), ranged(highest=96), capsys)[0] == 0


@pytest.mark.parametrize(("reached", "status"), [(["chat"], 1), ([], 2)])
def test_a_step_that_no_longer_works_comes_first(reached, status, capsys):
    head = report_of({"stop.halts": result(doubts=["x"])}, refused={"chat": "answered 400"})
    got, text = gated(ranged(reached=reached), head, capsys)
    assert got == status
    assert ("New causes:\n  Worked before, and fails now" in text) == (status == 1)


def test_a_partial_head_says_so(capsys):
    base = report_of({"stop.halts": result(), "stop.stays-stopped": result()})
    _, text = gated(base, report_of({"stop.halts": result()}), capsys)
    assert "No new violation (partial: 1 of 2 contracts" in text


def test_a_change_that_disables_a_contract_is_flagged(capsys):
    off = result(properties_run=[], skips=["switched off in the settings: slow"])
    base = report_of({"stop.halts": result(), "stop.stays-stopped": result()})
    head = report_of({"stop.halts": result(), "stop.stays-stopped": off})
    status, text = gated(base, head, capsys)
    assert (status, head.flags) == (0, ["The settings now disable stop.stays-stopped."])
    assert head.flags[0] in text


def test_a_change_that_adds_to_its_baseline_is_flagged(capsys):
    base, head = ranged(), ranged({"above": 4})
    for report in (base, head):
        command("baseline", save(report, Path("latest")))
        load_baseline(FILE).apply(report)
    command("compare", save(base, Path("base")), save(head, Path("head")))
    assert f"adds to its own baseline: {ABOVE}" in capsys.readouterr().out


def test_an_edit_since_a_commit_is_flagged():
    FILE.write_text("one\n")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]):
        subprocess.run(["git", *arguments], check=True, capture_output=True)
    assert edits_since("HEAD", [FILE]) == []
    FILE.write_text("one\ntwo\n")
    assert edits_since("HEAD", [FILE]) == [f"The change edits {FILE}: lines added 1, removed 0."]
    with pytest.raises(InputError, match="--diff-base"):
        edits_since("no-such-branch", [FILE])


@pytest.mark.parametrize("arguments", [("baseline", "--prune"), ("baseline",), ("compare", "fork")])
@pytest.mark.parametrize("file_format", [1, 2])
def test_the_reference_stack_does_not_answer_for_a_fork(arguments, file_format):
    command("baseline", save(ranged({"above": 4}), Path("fork")))
    if file_format == 1:
        FILE.write_text(json.dumps({"format": 1, "violations": [{"id": ABOVE}]}))
    before = FILE.read_text()
    with pytest.raises(InputError, match="--stack"):
        command(*arguments, save(ranged(stack=REFERENCE), Path("reference")))
    assert FILE.read_text() == before


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, "inconclusive"),
        ({"skips": ["it needs a checkout"]}, "skipped"),
        ({"checked": ["run"]}, "held"),
    ],
)
def test_a_contract_is_held_only_where_it_must_reach(fields, verdict):
    assert result(must_reach=["run"], **fields).verdict == verdict
