import codecs
import json
import os
from datetime import date

import pytest
from sample_reports import command, report_of, result, save, violation

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.migrations import BASELINE
from mirofish_contracts.engine.suite import load_contracts
from mirofish_contracts.reporting.baseline import Baseline, load_baseline

ID = "api.unknown-id/found"
OTHER = "api.unknown-id/server-error"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    folder = tmp_path / "мой форк 1"
    folder.mkdir()
    monkeypatch.chdir(folder)
    load_contracts()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "мой форк 1" / "mirofish-baseline.json"


def write(file, *entries, **others):
    content = {"format": 1, "violations": entries} | others
    file.write_text(json.dumps(content, indent=1, ensure_ascii=False), encoding="utf-8")
    return file


def entries(file):
    return json.loads(file.read_bytes())["violations"]


def found(*violations, **fields):
    return report_of({"api.unknown-id": result(*violations, **fields)})


def gated(file, report):
    load_baseline(file).apply(report)
    return report


def test_a_run_passes_against_its_own_baseline(file):
    report = found(violation(ID, "GET /b", "GET /a"))
    save(report, file.parent / "reports")
    assert report.exit_status() == 1
    assert command("baseline") == 0
    assert gated(file, report).exit_status() == 0
    assert report.gate.known == [(ID, "GET /a"), (ID, "GET /b")]


def test_the_file_is_sorted_with_one_entry_a_line(file, tmp_path):
    report = found(violation(OTHER), violation(ID, "GET /b", "GET /a"))
    command("baseline", save(report, tmp_path / "run"))
    assert file.read_text().splitlines() == [
        "{",
        '  "format": 4,',
        '  "measured": {',
        '    "stack": "checkout",',
        '    "reaches": ["upload"],',
        '    "routes": [],',
        '    "checked": {"api.unknown-id": []},',
        '    "ranges": {},',
        '    "disabled": [],',
        '    "claims_version": 1,',
        '    "learned": {}',
        "  },",
        '  "violations": [',
        '    {"id": "api.unknown-id/found", "place": "GET /a"},',
        '    {"id": "api.unknown-id/found", "place": "GET /b"},',
        '    {"id": "api.unknown-id/server-error"}',
        "  ]",
        "}",
    ]


@pytest.mark.parametrize("new", [(OTHER, "GET /a"), (ID, "GET /b")], ids=["cause", "place"])
def test_a_new_violation_fails_inside_a_violated_contract(file, new):
    write(file, {"id": ID, "place": "GET /a"})
    report = found(violation(ID, "GET /a"))
    report.contracts["api.unknown-id"].add(violation(*new))
    assert gated(file, report).exit_status() == 1
    assert report.gate.new == [new]


def test_a_known_violation_does_not_hide_a_doubt(file):
    report = found(violation(ID), doubts=["the backend hung"])
    assert gated(write(file, {"id": ID}), report).exit_status() == 2


def test_a_fixed_entry_is_announced_and_removed_only_by_prune(file, tmp_path, capsys):
    write(file, {"id": ID})
    run = save(found(violation(OTHER)), tmp_path / "run")
    command("baseline", run, "--prune")
    assert entries(file) == []
    assert f"Removed as fixed:\n  {ID}" in capsys.readouterr().out
    write(file, {"id": ID})
    command("baseline", run)
    assert entries(file) == [{"id": ID}, {"id": OTHER}]
    assert f"--prune):\n  {ID}" in capsys.readouterr().out


@pytest.mark.parametrize(
    "report",
    [
        report_of({}),
        found(properties_run=[]),
        found(doubts=["the backend hung"]),
        found(violation(OTHER), doubts=["the backend hung"]),
        found(checked=["elsewhere"]),
        found(properties_left=["test_in_another_shard"]),
        report_of({"api.unknown-id": result()}, interrupted=True),
    ],
    ids=["absent", "skipped", "inconclusive", "doubted", "other place", "shard", "interrupted"],
)
def test_what_was_not_checked_is_never_called_fixed(file, report):
    gate = gated(write(file, {"id": ID}), report).gate
    assert (gate.fixed, gate.not_checked) == ([], [(ID, "")])


def test_users_edits_survive_an_update(file, tmp_path):
    mine = {"id": ID, "reason": "ждём upstream", "expires": "2999-01-01", "ticket": [7]}
    write(file, mine, team="core")
    run = save(found(violation(ID), violation(OTHER)), tmp_path / "run")
    command("baseline", run, "--reason", "later", "--expires", "2998-01-01")
    assert entries(file) == [mine, {"id": OTHER, "reason": "later", "expires": "2998-01-01"}]
    assert json.loads(file.read_bytes())["team"] == "core"


def test_an_entry_passes_through_its_last_day(file):
    baseline = load_baseline(write(file, {"id": ID, "expires": "2030-05-01"}))
    baseline.today = date(2030, 5, 1)
    assert baseline.knows(ID, "")
    baseline.today = date(2030, 5, 2)
    assert not baseline.knows(ID, "")
    baseline.apply(report := found(violation(ID)))
    assert (report.exit_status(), report.gate.expired) == (1, [(ID, "")])


def test_only_a_new_date_renews_an_expired_entry(file, tmp_path):
    write(file, old := {"id": ID, "reason": "mine", "expires": "2001-01-01"})
    run = save(found(violation(ID)), tmp_path / "run")
    command("baseline", run)
    assert entries(file) == [old]
    command("baseline", run, "--expires", "2999-01-01")
    assert entries(file) == [old | {"expires": "2999-01-01"}]


def test_the_settings_name_the_report_and_the_file(file, tmp_path):
    (tmp_path / "my.toml").write_text('baseline = "known.json"\nreport_dir = "out"')
    save(found(violation(ID)), tmp_path / "out")
    command("baseline", "--settings", tmp_path / "my.toml")
    assert entries(tmp_path / "known.json") == [{"id": ID}]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-le"),
    ],
)
def test_it_opens_however_an_editor_saved_it(file, mark, encoding, line_end):
    text = write(file, entry := {"id": ID, "reason": "已知 é"}).read_text(encoding="utf-8")
    file.write_bytes(mark + text.replace("\n", line_end).encode(encoding))
    assert load_baseline(file).entries == {(ID, ""): entry}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ([{"id": "api.unknwon-id/found"}], "entry 1.*Did you mean 'api.unknown-id'"),
        ([{"id": ID}, {"id": OTHER, "expiry": "2030-01-01"}], "entry 2.*Did you mean 'expires'"),
        ([{"id": ID, "expires": "01/02/2030"}], "YYYY-MM-DD"),
        ([{"id": ID, "expires": "2030-02-30"}], "YYYY-MM-DD"),
        ([{"id": 3}], "must be text"),
        ([{"reason": "why"}], "no `id`"),
        ([ID], "must be an object"),
        ([{"id": ID}, {"id": ID, "reason": "twice"}], "already listed"),
        ('{"format": 1, "violation": []}', "Did you mean 'violations'"),
        ('{"format": 5, "violations": []}', "Upgrade"),
        ('{"format": 1,\n<<<<<<< HEAD', "line 2"),
        ('{"format": 1, "contracts": {}}', "needs a list of `violations`"),
        ("", "not valid JSON"),
    ],
)
def test_a_mistake_is_named_and_the_file_is_kept(file, tmp_path, content, complaint):
    file.write_text(content) if isinstance(content, str) else write(file, *content)
    before = file.read_bytes()
    with pytest.raises(InputError, match=complaint):
        command("baseline", save(found(violation(ID)), tmp_path / "run"))
    assert file.read_bytes() == before


def test_a_file_past_the_limit_is_refused_unread(file):
    with file.open("wb") as sparse:
        sparse.truncate(1 << 36)
    with pytest.raises(InputError, match=f"limit of {BASELINE.megabytes} MB"):
        load_baseline(file)


def test_it_never_writes_a_file_that_it_would_refuse(file):
    baseline = Baseline(file)
    baseline.record(found(violation(ID)), reason="x" * (BASELINE.megabytes << 20))
    with pytest.raises(InputError, match="over the limit"):
        baseline.save()
    assert not file.exists()


def test_a_run_that_judged_nothing_makes_no_baseline(file, tmp_path):
    with pytest.raises(InputError, match="judged no contract"):
        command("baseline", save(found(doubts=["no backend"]), tmp_path / "run"))
    assert not file.exists()


def test_a_crash_while_saving_leaves_the_old_file(file, tmp_path, monkeypatch):
    before = write(file, {"id": ID}).read_bytes()

    def crash(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", crash)
    with pytest.raises(KeyboardInterrupt):
        command("baseline", save(found(violation(OTHER)), tmp_path / "run"))
    assert file.read_bytes() == before
    assert list(file.parent.iterdir()) == [file]


def test_a_merge_conflict_is_named(tmp_path):
    (tmp_path / "known.json").write_text('{"violations": [\n<<<<<<< HEAD\n=======\n>>>>>>> a\n]}')
    with pytest.raises(InputError, match="merge conflict marker at line 2"):
        load_baseline(tmp_path / "known.json")
