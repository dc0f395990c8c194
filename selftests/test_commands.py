"""The commands, from a finding through to a gate."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from command import command, make_checkout

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.engine import suite
from mirofish_contracts.engine.replay_file import load_replay

RANGE = "rounds.within-range"
TEXT = "graph.text-survives"
UNCLAMPED = ("--defect", "unclamped-horizon", "--contract", RANGE)
EMPTY = ("--contract", "failure.empty-input")


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return command(tmp_path_factory.mktemp("fö und"), "run", *UNCLAMPED)


def test_a_horizon_shrinks_to_the_edge_and_replays(found):
    violations = found.violations(RANGE)
    above, below = (violations[f"{RANGE}/hours-{side}-range"] for side in ("above", "below"))
    assert "169 hours" in above["message"]
    assert "23 hours" in below["message"]
    shown = command(found.folder, "show", above["id"]).output
    for field in ("boundary", "input", "promised", "message", "reproduce"):
        assert above[field] in shown
    _, *replay = shlex.split(above["reproduce"])
    again, fixed = command(found.folder, *replay), command(found.folder, *replay[:2])
    assert (again.status, again.output.split(":")[0]) == (1, "still failing")
    assert (fixed.status, fixed.output.split(":")[0]) == (0, "fixed")


def test_a_baseline_passes_the_known_and_fails_the_new(found, tmp_path):
    assert command(tmp_path, "baseline", found.folder / "reports").status == 0
    gate = ("run", "--baseline", "mirofish-baseline.json")
    known = command(tmp_path, *gate, *UNCLAMPED, "-n2")
    assert known.status == 0, known.output
    assert known.violations(RANGE).keys() == found.violations(RANGE).keys()
    assert not any(each["shrunk"] for each in known.violations(RANGE).values())

    changed = command(tmp_path, *gate, "--contract", RANGE, *EMPTY, "--defect=accepts-empty-input")
    assert changed.status == 1
    assert {each for each, _ in changed.report["gate"]["fixed"]} == found.violations(RANGE).keys()
    assert {each for each, _ in changed.report["gate"]["new"]} == {f"{EMPTY[1]}/not-refused"}


def test_the_gate_replays_a_pin(found, tmp_path):
    replay = next((found.folder / "reports/replays").glob("*minutes*"))
    assert command(tmp_path, "pin", replay).status == 0
    run = command(tmp_path, "run", *UNCLAMPED, "-k", "test_pin")
    assert list(run.violations(RANGE)) == [f"{RANGE}/minutes-outside-range"]


def test_list_shows_every_contract(tmp_path):
    lines = command(tmp_path, "list").output.splitlines()
    assert [each for each in lines if not each.startswith(" ")] == sorted(suite.load_contracts())


def test_doctor_passes_a_sound_checkout_and_names_a_missing_import(tmp_path):
    checkout = make_checkout(tmp_path / "fork")
    sound = command(tmp_path, "doctor", checkout)
    assert sound.status == 0, sound.output
    (checkout / "backend/runner.py").write_text("import oasis\n")
    lacking = command(tmp_path, "doctor", checkout)
    assert lacking.status == 2
    assert "No module named 'oasis'" in lacking.output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--stack", "nowhere"], "There is no folder"),
        (["--stack", "~nouser/x"], "There is no folder"),
        (["--shard", "1/1000000000"], "of 1000 at most"),
        (["--stack", "fork", "--stack-python", "nothing"], "interpreter is missing"),
        (["--stack", "fork"], "its last words"),
        (["--stack", "http://192.0.2.1:5001", "--collect-only"], "--allow-remote"),
        (["--contract", "stop.halt"], "Did you mean 'stop.halts'?"),
        (["--defect", "no-retry"], "Did you mean 'no-retries'?"),
        (["--budget", "soon"], "90s, 30m"),
        (["--baseline", "none.json"], "Cannot read the baseline"),
    ],
)
def test_a_run_that_cannot_begin_says_why(arguments, words, tmp_path):
    make_checkout(tmp_path / "fork", "raise SystemExit('its last words')")
    run = command(tmp_path, "run", *arguments)
    assert run.status == 2
    assert words in run.output
    assert words in run.report["errors"][0]


def test_pytest_takes_a_path_with_a_space_or_an_equals_sign(tmp_path):
    checkout = make_checkout(tmp_path / "my förk")
    (checkout / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    reports = []
    for number, stack in enumerate((["--stack", checkout], [f"--stack={checkout}"])):
        folder = tmp_path / str(number)
        pytest_command = [sys.executable, "-m", "pytest"]
        run = command(suite.ROOT, *stack, *EMPTY, "--report-dir", folder, program=pytest_command)
        assert run.status == 0, run.output
        reports.append(json.loads((folder / "report.json").read_bytes()))
    assert reports[0]["stack"]["name"] == "my förk"
    assert reports[0]["contracts"] == reports[1]["contracts"]


def test_an_unknown_stage_stops_the_happy_path_until_a_rule_names_it(tmp_path):
    checkout = make_checkout(tmp_path / "fork")
    source = checkout / "backend/reference/graph.py"
    source.write_text(source.read_text().replace("analysis_summary", "overview"))
    stopped = command(tmp_path, "run", "--stack=fork", "--contract", TEXT)
    assert (stopped.status, stopped.verdicts) == (2, {TEXT: "inconclusive"})
    assert "upload failed" in stopped.report["contracts"][TEXT]["reason"]
    assert "overview" in stopped.report["unrecognised_calls"][0]

    rule = '[[stages]]\nname = "ontology"\ncontains = ["edge_types", "overview"]\n'
    rule += '[replies.ontology]\noverview = "A town."\n'
    taught = command(tmp_path, "run", "--stack=fork", "--contract", TEXT, settings=rule)
    assert taught.verdicts == {TEXT: "held"}, taught.output


def test_the_documented_extension(tmp_path):
    example = suite.ROOT / "docs/examples/fork_contracts.py"
    arguments, settings = (
        ("run", "--contract", "fork.*"),
        f"extensions = [{json.dumps(str(example))}]",
    )
    kept = command(tmp_path, *arguments, "-n1", settings=settings)
    assert (kept.status, kept.verdicts) == (0, {"fork.activity-is-a-chance": "held"}), kept.output
    broken = command(tmp_path, *arguments, "--defect=unenforced-agent-limits")
    assert broken.status == 1
    [violation] = broken.violations("fork.activity-is-a-chance").values()
    assert violation["shrunk"]


@pytest.mark.parametrize("pace", [-1, "NaN", "Infinity"])
def test_a_replay_with_an_impossible_pace_is_refused(tmp_path, pace):
    replay = json.loads((Path(__file__).parent / "format-1/replay.json").read_bytes())
    replay["scenario"]["script"] = {"pace": float(pace)}
    (tmp_path / "replay.json").write_text(json.dumps(replay))
    with pytest.raises(InputError, match=r"scenario\.script\.pace"):
        load_replay(tmp_path / "replay.json")
