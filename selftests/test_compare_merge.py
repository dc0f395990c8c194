import json

import pytest
from sample_reports import command, minimal, report_of, result, save, violation

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.results import RunReport, StackInfo
from mirofish_contracts.engine.replay_file import load_replay
from mirofish_contracts.reporting.reader import load_report

SHAPE = "api.matches-schema/wrong-type"
FOUND = "api.unknown-id/found"


@pytest.fixture(autouse=True)
def away_from_any_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def broken_and_fixed(tmp_path):
    unchanged = {"api.unknown-id": result(violation(FOUND))}
    broken = {"api.matches-schema": result(violation(SHAPE, "POST /chat"))}
    fixed = {"api.matches-schema": result(checked=["POST /chat"])}
    return (
        save(report_of(broken | unchanged), tmp_path / "broken"),
        save(report_of(fixed | unchanged), tmp_path / "fixed"),
    )


def test_a_fix_is_announced_and_passes(broken_and_fixed, capsys):
    assert command("compare", *broken_and_fixed) == 0
    out = capsys.readouterr().out
    assert f"Fixed:\n  {SHAPE}\n" in out
    assert "1 known, 1 fixed" in out


def test_a_regression_is_named_and_fails(broken_and_fixed, capsys):
    assert command("compare", *reversed(broken_and_fixed), "--markdown") == 1
    out = capsys.readouterr().out
    assert "1 new violation, 1 known" in out.splitlines()[0]
    assert f"### New violations\n\n#### `{SHAPE}`" in out


@pytest.mark.parametrize(
    ("head", "status", "says"),
    [
        (["a"], 0, "Unchanged:\n  a"),
        (["a", "b"], 1, "New violation b"),
        ("held", 0, "Fixed:\n  a"),
        ("skipped", 2, "not checked in this run:\n  a"),
        ("inconclusive", 2, "not checked in this run:\n  a"),
    ],
)
def test_reports_with_only_the_fixed_fields_compare(tmp_path, capsys, head, status, says):
    base = minimal(tmp_path / "base.json", halts=["a"])
    assert (
        command("compare", "--details", base, minimal(tmp_path / "head.json", halts=head)) == status
    )
    assert says in capsys.readouterr().out


def test_a_comparison_of_unlike_runs_has_caveats(tmp_path, capsys):
    base = save(report_of({"api.unknown-id": result(doubts=["hung"])}), tmp_path / "base")
    head = save(report_of({"api.unknown-id": result(violation(FOUND))}, seed=5), tmp_path / "head")
    assert command("compare", base, head) == 1
    out = capsys.readouterr().out
    assert "tried different inputs" in out
    assert "did not judge api.unknown-id" in out


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"format": 1, "contr', "not valid JSON"),
        ('{"format": 1, "violations": []}', "not a report"),
        ('{"format": 9, "contracts": {}}', "Upgrade"),
        ('{"format": 1, "contracts": {"a": {"verdict": "ok"}}}', "damaged"),
    ],
)
def test_a_file_that_is_not_a_report_is_refused(tmp_path, text, complaint):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=complaint):
        command("compare", "bad.json", "bad.json")


def shard(tmp_path, index, *violations, total=2, **fields):
    names = [f"test_{each}" for each in range(1, total + 1)]
    run = [names.pop(index - 1)]
    part = result(*violations, properties_run=run, properties_left=names)
    report = report_of({"api.unknown-id": part}, shard=(index, total), **fields)
    return save(report, tmp_path / f"shard {index} of {total}")


def merged(tmp_path):
    return load_report(tmp_path / "reports/report.json")


def test_shards_join_and_keep_the_smallest_example(tmp_path):
    first = shard(tmp_path, 1, violation(FOUND, "GET /a", size=9, input="long"))
    second = shard(tmp_path, 2, violation(FOUND, "GET /b", size=2, input="short"))
    assert command("merge", second, first, first / "report.json") == 1
    joined = merged(tmp_path).contracts["api.unknown-id"]
    (one,) = joined.violations
    assert (one.input, list(one.places)) == ("short", ["GET /a", "GET /b"])
    assert (joined.examples, joined.properties_left) == (2, [])


def test_only_all_the_shards_together_show_a_fix(tmp_path):
    (tmp_path / "known.json").write_text(json.dumps({"format": 1, "violations": [{"id": FOUND}]}))
    first, second = shard(tmp_path, 1), shard(tmp_path, 2)
    assert command("merge", first, "--baseline", "known.json") == 2
    assert merged(tmp_path).gate.fixed == []
    assert "shard 2/2" in merged(tmp_path).contracts["api.unknown-id"].reason
    assert command("merge", first, second, "--baseline", "known.json") == 0
    assert merged(tmp_path).gate.fixed == [(FOUND, "")]


def test_a_shard_that_could_not_begin_costs_only_its_own_part(tmp_path):
    refused = save(RunReport(errors=["no interpreter"]), tmp_path / "refused")
    assert command("merge", refused, shard(tmp_path, 2, violation(FOUND))) == 1
    assert merged(tmp_path).stack.name == "fork"
    assert "no interpreter" in merged(tmp_path).errors


def test_the_merged_replay_file_has_every_shard_s_places(tmp_path):
    again = "mirofish-contracts replay 'far away/replays/found.json' --stack=."
    found = [
        violation(FOUND, place, scenario={"request": place}, reproduce=again) for place in "ab"
    ]
    command("merge", shard(tmp_path, 1, found[0]), shard(tmp_path, 2, found[1]))
    (kept,) = merged(tmp_path).contracts["api.unknown-id"].violations
    [file] = (tmp_path / "reports/replays").iterdir()
    assert kept.reproduce == f"mirofish-contracts replay reports/replays/{file.name} --stack=."
    assert [each.scenario.request for each in load_replay(file).cases] == ["a", "b"]


def test_an_interrupted_shard_marks_the_whole(tmp_path):
    assert command("merge", shard(tmp_path, 1), shard(tmp_path, 2, interrupted=True)) == 2
    assert merged(tmp_path).interrupted


def test_reports_of_different_runs_are_not_joined(tmp_path):
    other = StackInfo(kind="checkout", commit="4af4d44")
    with pytest.raises(InputError, match="one stack"):
        command("merge", shard(tmp_path, 1), shard(tmp_path, 2, stack=other))
    with pytest.raises(InputError, match="different runs"):
        command("merge", shard(tmp_path, 1), shard(tmp_path, 2, total=3))


def test_reports_with_only_the_fixed_fields_merge(tmp_path):
    first = minimal(tmp_path / "1.json", a="held", b="held", c="skipped", d="held")
    second = minimal(tmp_path / "2.json", a=["x"], b="inconclusive", c="skipped", d="skipped")
    assert command("merge", first, second) == 1
    verdicts = [each.verdict for each in merged(tmp_path).contracts.values()]
    assert verdicts == ["violated", "inconclusive", "skipped", "held"]


def test_an_enormous_shard_count_is_refused(tmp_path):
    path = minimal(tmp_path / "shard.json", halts="held")
    path.write_text(path.read_text().replace('"seed"', '"shard": [1, 1000000000], "seed"'))
    with pytest.raises(InputError, match="shard"):
        command("merge", path, "--report-dir", tmp_path)
