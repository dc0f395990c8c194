"""What the first release wrote opens whole. The samples are its own output."""

import json
import shutil
from pathlib import Path

import pytest
from command import command, make_checkout

from mirofish_contracts import extend
from mirofish_contracts.core.settings_file import load_settings
from mirofish_contracts.engine.replay_file import load_replay
from mirofish_contracts.engine.suite import load_contracts
from mirofish_contracts.reporting.baseline import load_baseline
from mirofish_contracts.reporting.comparison import compare
from mirofish_contracts.reporting.reader import load_report

SAMPLES = Path(__file__).with_name("format-1")
NAMES = """PREPARED Act AwaitAgents AwaitEnd Broken Build Call Chat Close Document Exchange Fault
Get Held History Interview Post Prepare Report Scenario Script Start Stop Unsure Upload contract"""


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], each) for key, each in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize(
    ("name", "load"),
    [("report.json", load_report), ("inspection.json", load_report), ("replay.json", load_replay)],
)
def test_nothing_is_lost(name, load):
    load_contracts()
    opened = load(SAMPLES / name).model_dump(mode="json")
    assert holds(opened, json.loads((SAMPLES / name).read_bytes()))


def test_the_baseline_keeps_its_entries_when_it_is_saved(tmp_path):
    copy = Path(shutil.copy(SAMPLES / "baseline.json", tmp_path))
    before = json.loads(copy.read_bytes())
    load_baseline(copy).save()
    assert holds(json.loads(copy.read_bytes()), before | {"format": 3})


def test_the_settings_load():
    settings = load_settings(SAMPLES / "settings.toml")
    assert (settings.limits.hours, list(settings.disabled)) == ((24, 720), ["ui.*"])


def test_the_files_still_gate_the_same_stack(tmp_path):
    make_checkout(tmp_path / "fork")
    stack = ("--stack=fork", "--stack-env=REFERENCE_DEFECTS=accepts-empty-input")
    files = (f"--baseline={SAMPLES / 'baseline.json'}", f"--settings={SAMPLES / 'settings.toml'}")
    run = command(tmp_path, "run", "--contract=failure.empty-input", *stack, *files)
    assert (run.status, run.report["gate"]["fixed"], run.report["flags"]) == (0, [], [])
    assert command(tmp_path, "compare", SAMPLES / "report.json", "reports").status == 0
    assert command(tmp_path, "replay", SAMPLES / "replay.json", *stack).status == 1
    unnamed = command(tmp_path, "replay", SAMPLES / "replay.json")
    assert (unnamed.status, "--stack" in unnamed.output) == (2, True)


def test_an_id_that_was_renamed_still_matches():
    load_contracts()
    base = load_report(SAMPLES / "inspection.json")
    head = base.model_copy(deep=True)
    [violation] = head.contracts["stop.stays-stopped"].violations
    assert violation.id == "stop.stays-stopped/relabelled-failed"
    violation.id = "stop.stays-stopped/relabelled"
    gate = compare(base, head, name="base").gate
    assert (gate.new, gate.fixed, len(gate.known)) == ([], [], 1)


def test_extensions_keep_every_name():
    assert set(NAMES.split()) <= set(extend.__all__)
