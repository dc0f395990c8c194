"""Input that parses, but that the suite cannot use, gets a message and exit status 2."""

import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from mirofish_contracts import cli
from mirofish_contracts.commands import list as list_command
from mirofish_contracts.core import migrations
from mirofish_contracts.core.contract import Broken, Contract
from mirofish_contracts.core.history import History
from mirofish_contracts.engine.judge import judge

EARLIER = Path(__file__).with_name("format-2")


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)

    def run(*arguments):
        assert cli.main([str(each) for each in arguments]) == 2
        said = capsys.readouterr().err
        assert "Traceback" not in said
        return said

    return run


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (r'baseline = "a\u0000b"', "NUL character in 'baseline'"),
        (r'report_dir = "a\u0000b"', "NUL character in 'report_dir'"),
        (r'launch.env."A\u0000" = "b"', "NUL character in 'launch.env.A"),
        ("[timing]\nhalt = nan", "NaN in 'timing.halt'"),
        (f"replies.a = {'{a = ' * 700}1{'}' * 700}", "more than 100 deep"),
        (f"replies.a = {('{' + 'a.' * 69 + 'a = ') * 10}1{'}' * 10}", "more than 100 deep"),
        (f'report_dir = "{"a" * 5000}"', "too long"),
    ],
    ids=lambda each: each[:20],
)
def test_settings(text, words, refusal):
    Path("mirofish-contracts.toml").write_text(text)
    assert words in refusal("merge", EARLIER / "reports")


@pytest.mark.parametrize("size", ["NaN", "Infinity", "1e999", "1" + "0" * 400], ids=lambda e: e[:8])
def test_an_extent_that_is_not_a_number(size, refusal):
    entry = f'{{"id": "failure.empty-input/not-refused", "extent": {{"a": {size}}}}}'
    Path("known.json").write_text(f'{{"format": 2, "violations": [{entry}]}}')
    assert "extent" in refusal("baseline", EARLIER / "reports", "-o", "known.json")


def test_an_extension_s_nan_extent_is_inconclusive():
    def check(history):
        yield Broken("odd", "seen", extent={"a": float("nan")})

    contract = Contract("a.b", "", "", "upload", check)
    judgement = judge(History(), [contract], {"a.b"}, lambda *_: False)
    assert "no finite number" in judgement.evidence.contracts["a.b"].doubts[0]


@pytest.mark.parametrize("field", ["place", "violation"])
def test_a_lone_surrogate_in_a_pin(field, refusal):
    [file] = (EARLIER / "reports/replays").iterdir()
    content = json.loads(file.read_bytes())
    Path("pin.json").write_text(json.dumps(content | {field: content[field] + "\ud800"}))
    assert f"surrogate pair in '{field}'" in refusal("pin", "pin.json")


def test_an_enormous_line_of_a_history(refusal, monkeypatch):
    monkeypatch.setattr(migrations, "HISTORIES", replace(migrations.HISTORIES, megabytes=1))
    stored = shutil.copytree(EARLIER / "reports", "stored")
    with next(Path(stored).glob("histories/*.gz")).open("ab") as file:
        file.write(gzip.compress(b" " * (1 << 20)) * 2048)
    assert "over the limit of 1 MB" in refusal("judge", stored)


def test_a_crash_of_the_suite_is_not_a_regression(monkeypatch, capsys):
    monkeypatch.setattr(cli.signal, "signal", lambda *_: None)
    monkeypatch.setattr(list_command, "run", lambda args: 1 / 0)
    assert cli.main(["list"]) == 2
    assert "ZeroDivisionError" in capsys.readouterr().err
