"""`run --changed` on a checkout, from one base run."""

import json
import shutil
import subprocess

import pytest
from command import command, make_checkout

SETTINGS = """stack = "."
shrink = false
contracts = ["failure.empty-input", "graph.no-duplicates"]
"""


def git(fork, *words):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    subprocess.run(["git", *identity, *words], cwd=fork, check=True, capture_output=True)


def edit(fork, name, old, new):
    file = fork / "backend/reference" / name
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    fork = make_checkout(tmp_path_factory.mktemp("gated") / "fork")
    git(fork, "init", "-q")
    git(fork, "add", "backend")
    git(fork, "commit", "-qm", "base")
    assert command(fork, "run", settings=SETTINGS).status == 0
    assert command(fork, "baseline").status == 0
    (fork / "mirofish-contracts.toml").write_text(f'{SETTINGS}baseline = "mirofish-baseline.json"')
    return fork


@pytest.fixture
def fork(gated, tmp_path):
    return shutil.copytree(gated, tmp_path / "fork", symlinks=True)


def test_docs_play_nothing_and_a_bad_ref_is_named(fork):
    (fork / "README.md").write_text("Hello")
    for _ in range(2):
        run = command(fork, "run", "--changed", "-n", "2")
        assert (run.status, run.report["selection"]["played"]) == (0, 0), run.output
    assert "every scenario was left out" in run.output
    wrong = command(fork, "run", "--changed", "nowhere")
    assert (wrong.status, "Give --changed a commit" in wrong.output) == (2, True)


def test_the_edit_at_fault_is_found_among_several(fork):
    edit(fork, "graph.py", 'active("duplicate-edges")', "bool(1)")
    edit(fork, "llm.py", "    json_mode = ", "    _idle = 0\n    json_mode = ")
    git(fork, "commit", "-qam", "two edits")
    run = command(fork, "run", "--changed")
    assert run.status == 1, run.output
    assert run.report["selection"]["played"] > 0
    assert "] Found graph.no-duplicates/duplicates" in run.output
    [cause] = run.report["groups"]
    assert (cause["location"]["kind"], "bool(1)" in cause["location"]["code"]) == ("changed", True)
    assert command(fork, "judge", "reports").report["groups"] == [cause]


def test_a_fix_is_seen_and_unreached_lines_are_named(fork):
    edit(fork, "graph.py", 'active("duplicate-edges")', "bool(1)")
    assert command(fork, "run").status == 1
    git(fork, "commit", "-qam", "a bug")
    assert command(fork, "run", "--changed").status == 1, "what failed still fails"
    assert command(fork, "baseline").status == 0
    edit(fork, "graph.py", "bool(1)", "bool(0)")
    edit(fork, "llm.py", "    json_mode = ", "    if not messages:\n        pass\n    json_mode = ")
    run = command(fork, "run", "--changed", "HEAD")
    assert run.status == 0, run.output
    assert {each for each, _ in run.report["gate"]["fixed"]} == {"graph.no-duplicates/duplicates"}
    assert run.report["selection"]["drawn"] > 0
    assert "never run: backend/reference/llm.py: " in run.output
    command(fork, "baseline", "--prune")
    assert json.loads((fork / "mirofish-baseline.json").read_bytes())["violations"] == []


def test_a_stack_that_no_longer_starts_is_a_regression(fork):
    edit(fork, "llm.py", "    json_mode = ", "      json_mode = ")
    (fork / "requirements.txt").write_text("flask")
    run = command(fork, "run", "--changed")
    assert run.status == 1, run.output
    assert "Running the whole gate, because" in run.output
    summary = (fork / "reports/report-summary.md").read_text().splitlines()
    assert summary[0].endswith("The stack does not start")
    assert summary[4].startswith("  - `backend/reference/llm.py:")
    assert "IndentationError" in summary[5]
    assert "mirofish_trace" not in run.output
