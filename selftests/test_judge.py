"""Stored histories, and `judge`."""

import gzip
import json
import shutil

import pytest
from command import command

SECRET = "hunter2-of-the-fork"
LATER_CONTRACT = """
from mirofish_contracts.extend import Broken, Row, Upload, contract, routes

@contract("fork.names-its-version", "An upload names the version.", boundary="api -> user")
def names_its_version(history):
    if (upload := history.act(Upload)) and upload.outcome == "done":
        yield Row("fork", "upload", {"route": routes.UPLOAD})
        yield Broken("missing", "it does not")
"""


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    defects = [
        f"--defect={each}" for each in ("accepts-empty-input", "leaks-traceback", "no-unwrapping")
    ]
    selected = [
        f"--contract={each}" for each in ("failure.empty-input", "api.no-internals", "report.*")
    ]
    selected += ["-k", "not test_every_operation"]
    key = f"--stack-env=LLM_API_KEY={SECRET}"
    return command(tmp_path_factory.mktemp("live"), "run", "-n2", *selected, *defects, key)


@pytest.fixture
def stored(live, tmp_path):
    return shutil.copytree(live.folder / "reports", tmp_path / "stored")


def test_judge_gives_the_same_report(live, stored, tmp_path):
    again = command(tmp_path, "judge", stored)
    assert (again.status, again.report) == (1, live.report)
    assert again.violations("failure.empty-input")["failure.empty-input/not-refused"]["shrunk"]


def test_histories_hold_no_secret(stored):
    text = b"".join(gzip.decompress(each.read_bytes()) for each in stored.glob("histories/*.gz"))
    text += (stored / "histories/run.json").read_bytes()
    assert b"Traceback" in text
    assert SECRET.encode() not in text
    assert b"sk-scripted" not in text


def test_a_contract_that_was_written_later_needs_no_run(stored, tmp_path):
    (tmp_path / "later.py").write_text(LATER_CONTRACT)
    again = command(tmp_path, "judge", stored, settings='extensions = ["later.py"]')
    assert again.verdicts["fork.names-its-version"] == "violated"
    assert "fork" in again.report["tables"]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda content: content[:-20], "are damaged"),
        (lambda _: gzip.compress(json.dumps({"format": 2}).encode()), "Upgrade"),
        (lambda _: b"version https://git-lfs", "are damaged"),
    ],
)
def test_damage_is_named(stored, tmp_path, damage, words):
    path = next(stored.glob("histories/*.gz"))
    path.write_bytes(damage(path.read_bytes()))
    again = command(tmp_path, "judge", stored)
    assert again.status == 2
    assert words in again.output
    assert path.name in again.output


def test_a_missing_file_of_histories_is_no_pass(stored, tmp_path):
    next(stored.glob("histories/*protocol_slips*")).unlink()
    assert command(tmp_path, "judge", stored).verdicts["report.no-markup"] == "inconclusive"
