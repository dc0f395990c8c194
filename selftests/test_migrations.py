"""The files of every release open whole. Each `format-N` folder is that release's own output."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from command import BRISK, make_checkout
from command import command as run_command
from sample_reports import command

from mirofish_contracts import extend
from mirofish_contracts.core.settings_file import load_settings
from mirofish_contracts.engine.journal import Ran, read_journal
from mirofish_contracts.engine.replay_file import load_replay
from mirofish_contracts.engine.run_report import load_run
from mirofish_contracts.engine.suite import load_contracts
from mirofish_contracts.reporting.baseline import load_baseline
from mirofish_contracts.reporting.comparison import compare
from mirofish_contracts.reporting.gate import violations_in
from mirofish_contracts.reporting.measured import measure
from mirofish_contracts.reporting.ownership import is_ours
from mirofish_contracts.reporting.reader import load_report

HERE = Path(__file__).parent
FIRST, SECOND, THIRD = (HERE / f"format-{number}" for number in (1, 2, 3))
NEW_ID = "stop.stays-stopped/relabelled"
OLD_IDS = (f"{NEW_ID}-failed", f"{NEW_ID}-completed")
NAMES = """PREPARED Act AwaitAgents AwaitEnd Broken Build Call Chat Close Document Exchange Fault
Get Held History Interview Post Prepare Report Scenario Script Start Stop Unsure Upload contract"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_contracts()


def samples(*patterns):
    paths = [path for each in patterns for path in sorted(HERE.glob(f"format-*/{each}"))]
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(HERE)))


def stored(path):
    """The content of a sample, with today's ids."""
    return json.loads(path.read_text(encoding="utf-8").replace(f'"{OLD_IDS[0]}"', f'"{NEW_ID}"'))


def contains(whole, part):
    if isinstance(part, dict):
        return all(key in whole and contains(whole[key], each) for key, each in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


def saved(name, content):
    Path(name).write_text(json.dumps(content))
    return Path(name)


@samples("report.json", "inspection.json", "reports/report.json")
def test_a_report_opens_whole(path):
    assert contains(load_report(path).model_dump(mode="json"), stored(path))


@samples("replay.json", "reports/replays/*")
def test_a_replay_file_opens_whole(path):
    assert contains(load_replay(path).model_dump(mode="json"), stored(path) | {"format": 4})


@samples("baseline.json")
def test_a_baseline_keeps_its_content_when_it_is_saved(path):
    copy = Path(shutil.copy(path, "."))
    load_baseline(copy).save()
    assert contains(stored(copy), stored(path) | {"format": 4})


@samples("reports/histories/*.gz")
def test_histories_open_whole(path):
    lines = [json.loads(each) for each in gzip.decompress(path.read_bytes()).splitlines()]
    entries = list(read_journal(path))
    assert any(isinstance(each, Ran) for each in entries)
    for entry, content in zip(entries, lines, strict=True):
        if isinstance(entry, Ran):
            # `healthy` is stored on a line of its own, and nothing ever set `mishap`.
            del content["history"]["healthy"]
            assert not content["history"].pop("mishap", None)
        assert contains(entry.model_dump(mode="json"), content)


@samples("reports")
def test_a_report_folder_is_recognised_and_judged_the_same(path):
    assert [each for each in path.rglob("*.*") if not is_ours(each)] == []
    assert contains(load_run(path).model_dump(mode="json"), stored(path / "histories/run.json"))
    baseline = Path(shutil.copy(path.parent / "baseline.json", "."))
    assert command("judge", path, "--baseline", baseline) == 0
    assert violations_in(load_report(Path("reports"))) == violations_in(load_report(path))
    command("baseline", "--baseline", baseline)
    assert stored(baseline)["violations"] == stored(path.parent / "baseline.json")["violations"]


def test_the_settings_load():
    settings = load_settings(FIRST / "settings.toml")
    assert (settings.limits.hours, list(settings.disabled)) == ((24, 720), ["ui.*"])


def test_the_first_release_s_files_still_gate_the_same_stack(tmp_path):
    make_checkout(tmp_path / "fork")
    stack = ("--stack=fork", "--stack-env=REFERENCE_DEFECTS=accepts-empty-input")
    files = (f"--baseline={FIRST / 'baseline.json'}", f"--settings={FIRST / 'settings.toml'}")
    run = run_command(tmp_path, "run", "--contract=failure.empty-input", *stack, *files)
    assert (run.status, run.report["gate"]["fixed"], run.report["flags"]) == (0, [], [])
    assert command("compare", FIRST / "report.json", "reports") == 0
    assert run_command(tmp_path, "replay", FIRST / "replay.json", *stack).status == 1
    unnamed = run_command(tmp_path, "replay", FIRST / "replay.json")
    assert (unnamed.status, "--stack" in unnamed.output) == (2, True)


def test_later_releases_replay_every_place(tmp_path):
    folders = (SECOND / "reports", THIRD / "reports")
    run = run_command(tmp_path, "replay", *folders, "--defect=accepts-empty-input", settings=BRISK)
    places = sum(len(violations_in(load_report(each))) for each in folders)
    assert (run.status, run.output.count("still failing at ")) == (1, places)


def test_an_old_replay_file_gets_its_stack_and_other_places_only_from_its_own_report():
    [file] = (SECOND / "reports/replays").iterdir()
    assert len(load_replay(file).cases) == 5
    assert len(load_replay(Path(shutil.copy(file, "."))).cases) == 1
    Path("replays").mkdir()
    shutil.copy(FIRST / "report.json", ".")
    assert load_replay(Path(shutil.copy(FIRST / "replay.json", "replays"))).stack == "checkout"


def test_two_old_ids_in_a_report_become_one_violation():
    found = [
        {"id": name, "message": "m", "place": place, "places": {place: "m"}}
        for name, place in zip(OLD_IDS, "ab", strict=True)
    ]
    contracts = {"stop.stays-stopped": {"verdict": "violated", "violations": found}}
    old = load_report(saved("old.json", {"format": 1, "contracts": contracts}))
    assert [(each.id, [*each.places]) for each in old.violations] == [(NEW_ID, ["a", "b"])]
    assert compare(old, old, name="base").gate.known == [(NEW_ID, "a"), (NEW_ID, "b")]


def test_two_old_ids_in_a_baseline_become_the_entry_that_expires_first():
    entries = [{"id": OLD_IDS[0]}, {"id": OLD_IDS[1], "expires": "2999-01-01"}]
    baseline = load_baseline(saved("known.json", {"format": 1, "violations": entries}))
    assert baseline.entries == {(NEW_ID, ""): {"id": NEW_ID, "expires": "2999-01-01"}}
    assert baseline.knows(NEW_ID, "")


def test_an_old_id_in_a_replay_file_is_renamed():
    content = stored(FIRST / "replay.json") | {"violation": OLD_IDS[1]}
    assert load_replay(saved("replay.json", content)).violation == NEW_ID


@pytest.mark.parametrize(("version", "preset"), [(1, "ollama-small"), (4, "ollama")])
def test_an_old_replay_file_keeps_ollama_s_small_window(version, preset):
    content = stored(FIRST / "replay.json") | {"format": version, "place": "ollama: report"}
    content["scenario"].setdefault("script", {})["provider"] = "ollama"
    replay = load_replay(saved("replay.json", content))
    assert (replay.scenario.script.provider, replay.place) == (preset, f"{preset}: report")


def test_a_user_s_key_that_a_later_format_took_is_kept():
    file = saved("known.json", {"format": 1, "measured": "in May", "violations": []})
    load_baseline(file).save()
    assert load_baseline(file).other_keys == {"own_measured": "in May"}


def test_the_first_release_s_range_of_hours_comes_from_its_horizons():
    tables = {"horizons": {"a week": {"lowest_hours": 24, "highest_hours": 168}}}
    old = load_report(saved("old.json", {"format": 1, "contracts": {}, "tables": tables}))
    assert measure(old).ranges == {"total_simulation_hours": (24, 168)}


def test_extensions_keep_every_name():
    assert set(NAMES.split()) <= set(extend.__all__)
