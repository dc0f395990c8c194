"""A command replaces only what the suite wrote, and no earlier report passes for its own."""

import errno
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from command import command, make_checkout
from sample_reports import report_of, result, save

from mirofish_contracts import cli
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.results import FileCoverage
from mirofish_contracts.engine import suite
from mirofish_contracts.engine.replay_file import load_replay
from mirofish_contracts.reporting.folder import ReportFolder
from mirofish_contracts.reporting.ownership import REPORT_FILES, is_ours
from mirofish_contracts.reporting.reader import load_report

EARLIER = Path(__file__).with_name("format-2") / "reports"
EMPTY = "--contract=failure.empty-input"
FORKS_OWN = {"report.md": "# Sales", "report.json": '{"format": 1}', "coverage.xml": "<coverage/>"}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)


@pytest.fixture
def reports(tmp_path):
    """As an earlier release left them."""
    return shutil.copytree(EARLIER, tmp_path / "reports")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return contents(folder)


def contents(folder):
    files = (each for each in folder.rglob("*") if each.is_file())
    return {str(each.relative_to(folder)): each.read_bytes() for each in files}


def assert_set_aside(folder, words=""):
    now = contents(folder)
    for name, content in contents(EARLIER).items():
        assert now[f"{name}.previous" if name in REPORT_FILES else name] == content
    report = load_report(folder / "report.json")
    assert (report.exit_status(), report.contracts) == (2, {})
    assert words in report.errors[0]


def stored_run(uploads):
    state = {"simulation_id": "sim_1", "status": "failed", "error": "no entities"}
    write(uploads, {"simulations/sim_1/state.json": json.dumps(state)})
    return uploads / "simulations/sim_1"


def test_init_and_run_leave_a_forks_own_reports_alone(tmp_path):
    fork = make_checkout(tmp_path / "fork")
    before = write(fork / "reports", FORKS_OWN)
    assert cli.main(["run", EMPTY, f"--report-dir={fork / 'reports'}", "--no-such"]) == 2
    refused = command(fork, "run", EMPTY)
    assert (refused.status, "report.json, report.md" in refused.output) == (2, True)
    assert command(fork, "init", EMPTY, "-n0").status == 0
    assert contents(fork / "reports") == before
    assert (fork / "mirofish-reports/report.json").is_file()
    assert "/reports/" not in (fork / ".gitignore").read_text()


@pytest.mark.parametrize(
    "name", [*REPORT_FILES, "histories/run.json", "histories/a.jsonl.gz", "junit.xml.previous"]
)
def test_any_foreign_file_in_the_way_is_refused(name, reports):
    (reports / name).write_text("someone else's")
    with pytest.raises(InputError, match=name), ReportFolder(reports).claimed():
        pass


def test_an_earlier_release_s_folder_is_replaced_and_other_files_stay(reports, tmp_path):
    assert all(is_ours(reports / name) for name in contents(reports))
    others = {"coverage.xml": "<coverage/>", "notes.txt": "mine", "histories/notes.txt": "mine"}
    write(reports, others)
    assert command(tmp_path, "run", "--contract=graph.no-duplicates").status == 0
    now = contents(reports)
    assert {name: now[name].decode() for name in others} == others
    assert [name for name in now if "previous" in name or "empty_inputs" in name] == []


def test_an_earlier_release_s_coverage_is_known_by_its_figures(tmp_path):
    files = {"a.py": FileCoverage(statements=2, missed=[2])}
    save(report_of({"a.b": result()}, coverage=files), tmp_path)
    text = '<coverage><class filename="a.py"><line hits="1"/><line hits="0"/></class></coverage>'
    for name, expected in (("a.py", True), ("b.py", False)):
        (tmp_path / "coverage.xml").write_text(text.replace("a.py", name))
        assert is_ours(tmp_path / "coverage.xml") == expected


def test_a_foreign_file_under_a_replay_s_name_stays(tmp_path):
    suite.load_contracts()
    [file] = (EARLIER / "replays").iterdir()
    write(tmp_path, {file.name: "{}"})
    assert load_replay(file).save_in(tmp_path).name != file.name
    assert (tmp_path / file.name).read_text() == "{}"


@pytest.mark.parametrize("more", [[], ["--contract=no.such"]], ids=str)
def test_the_checkout_is_refused_as_a_report_folder(more, tmp_path):
    fork = make_checkout(tmp_path / "fork")
    before = sorted(os.listdir(fork))
    assert command(fork, "run", "--stack", ".", "--report-dir", ".", *more).status == 2
    assert sorted(os.listdir(fork)) == before


@pytest.mark.parametrize(
    ("arguments", "env", "words"),
    [
        (["--base", "reports"], {}, "own report folder"),
        (["--contract=stop.halt"], {}, "Did you mean"),
        (["--no-such-option"], {}, "did not begin"),
        (["--seed"], {}, "did not begin"),
        ([], {"PYTEST_ADDOPTS": "--co"}, "PYTEST_ADDOPTS holds --co"),
        ([], {"PYTEST_ADDOPTS": "-q -k empty"}, "PYTEST_ADDOPTS holds -k"),
    ],
    ids=str,
)
def test_a_refused_run_loses_nothing_and_is_not_green(arguments, env, words, reports, tmp_path):
    assert command(tmp_path, "run", *arguments, **env).status == 2
    assert_set_aside(reports, words)


@pytest.mark.parametrize(
    ("option", "env", "status"), [("--no-such", "", 4), ("-q", "--collect-only", 2)]
)
def test_plain_pytest_marks_its_refusals_too(option, env, status, reports):
    program = [sys.executable, "-m", "pytest"]
    folder = f"--report-dir={reports}"
    run = command(suite.ROOT, option, folder, program=program, PYTEST_ADDOPTS=env)
    assert run.status == status
    assert_set_aside(reports)


@pytest.mark.parametrize(
    "settings",
    ['report_dir = "out"\nseed = ', 'reprot_dir = "out"', 'report_dir = "out"\nsede = 1'],
)
def test_broken_settings_still_tell_which_folder_to_mark(settings, tmp_path):
    out = shutil.copytree(EARLIER, tmp_path / "out")
    (tmp_path / "mirofish-contracts.toml").write_text(settings)
    for _ in range(2):
        assert cli.main(["merge", "shard"]) == 2
    assert_set_aside(out, "mirofish-contracts.toml")


def test_a_full_disk_leaves_no_report_that_looks_current(reports, tmp_path, monkeypatch, capsys):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    shard = save(report_of({"a.b": result()}), tmp_path / "shard")
    monkeypatch.setattr(os, "fsync", full)
    assert cli.main(["merge", str(shard)]) == 2
    assert "No space left" in capsys.readouterr().err
    assert [name for name in REPORT_FILES if (reports / name).exists()] == []
    assert sorted(contents(reports).values()) == sorted(contents(EARLIER).values())


def test_a_second_run_in_one_folder_is_refused_and_touches_nothing(reports, tmp_path):
    with ReportFolder(reports).claimed():
        second = command(tmp_path, "run", EMPTY)
    assert (second.status, "Another run is writing" in second.output) == (2, True)
    assert contents(reports) == contents(EARLIER)


@pytest.mark.parametrize("has_reports", [True, False])
def test_inspect_writes_nothing_among_the_stacks_data(has_reports, tmp_path, capsys):
    stored_run(tmp_path)
    before = write(tmp_path, {"reports/report_1/meta.json": "{}"} if has_reports else {})
    assert cli.main(["inspect", "simulations/sim_1"]) == 2
    assert "the stack's own data" in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["inspect", "judge"])
def test_other_commands_keep_the_gates_report(name, reports, tmp_path):
    source = stored_run(tmp_path / "uploads") if name == "inspect" else EARLIER
    for _ in range(2):
        assert cli.main([name, str(source)]) in (0, 1)
    now = contents(reports)
    assert {each: now[each] for each in contents(EARLIER)} == contents(EARLIER)
    assert load_report(reports / name / "report.json").judged
