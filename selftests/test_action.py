import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from sample_reports import report_of, result, save, violation

ROOT = Path(__file__).parents[1]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOWS = sorted([*ROOT.glob(".github/workflows/*.yml"), *ROOT.glob("docs/examples/*.yml")])


def check(folder, program, **inputs):
    """Runs the action's main step as a runner would, and returns its log, summary and output."""
    (step,) = (each for each in ACTION["runs"]["steps"] if each.get("id") == "check")
    values = {name: each.get("default", "") for name, each in ACTION["inputs"].items()} | inputs
    values["install.outputs.libraries"] = ""
    env = {name: values[text.split()[1].partition(".")[2]] for name, text in step["env"].items()}
    installed = folder / "mirofish-contracts/bin/mirofish-contracts"
    installed.parent.mkdir(parents=True)
    installed.write_text(f"#!{sys.executable}\nimport json, sys\n{program}")
    installed.chmod(0o755)
    env |= {
        "GITHUB_ACTION_PATH": str(ROOT),
        "RUNNER_TEMP": str(folder),
        "GITHUB_STEP_SUMMARY": "summary",
        "GITHUB_OUTPUT": "output",
    }
    done = subprocess.run(
        ["bash", "-ec", step["run"]],
        cwd=folder,
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    assert (folder / "output").read_text() == f"status={done.returncode}\n"
    return done.returncode, done.stdout.splitlines(), (folder / "summary").read_text()


def test_inputs_arrive_as_arguments_and_the_log_is_fenced(tmp_path):
    status, log, summary = check(
        tmp_path,
        "print(json.dumps(sys.argv[1:])); sys.exit(2)",
        stack="my fork/$HOME",
        shard="1/3",
        args="--contract=stop.*\n\n--stack-env=A=b c\n",
    )
    assert json.loads(log[1]) == [
        *("run", "-n", "auto", "--stack=my fork/$HOME", "--shard=1/3"),
        *("--report-dir=mirofish-reports", "--contract=stop.*", "--stack-env=A=b c"),
    ]
    assert log[-1] == f"::{log[0].removeprefix('::stop-commands::')}::"
    assert status == 2
    assert "no report" in summary


def test_an_earlier_or_foreign_summary_is_neither_published_nor_removed(tmp_path):
    (tmp_path / "mirofish-reports").mkdir()
    (tmp_path / "mirofish-reports/report.md").write_text("all is well")
    _, _, summary = check(tmp_path, "sys.exit(2)")
    assert "no report" in summary
    assert (tmp_path / "mirofish-reports/report.md").read_text() == "all is well"


def test_the_browser_is_on_by_default():
    assert ACTION["inputs"]["browser"]["default"] == "true"


def test_merged_shards_reach_the_job_summary(tmp_path):
    for index, found in enumerate(([], [violation("api.unknown-id/found")]), start=1):
        report = report_of({"api.unknown-id": result(*found)}, shard=(index, 2))
        save(report, tmp_path / f"shards/{index}")
    program = "from mirofish_contracts.cli import main\nsys.exit(main())"
    status, log, summary = check(tmp_path, program, merge="shards")
    assert status == 1
    assert log[-1].startswith("::error title=api.unknown-id/found::")
    screen, _, whole = summary.partition("<details>")
    assert (len(screen.splitlines()) <= 26, "`api.unknown-id/found`" in whole) == (True, True)
    assert (tmp_path / "mirofish-summary.md").read_text().strip() == screen.strip()


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_workflow_needs_no_secret_and_names_real_inputs(path):
    workflow = yaml.safe_load(text := path.read_text())
    assert workflow["permissions"].items() <= {("contents", "read"), ("pull-requests", "write")}
    assert "secrets." not in text
    steps = [step for job in workflow["jobs"].values() for step in job["steps"]]
    ours = [each for each in steps if each.get("uses", "").startswith(("./", "OWNER/"))]
    assert ours
    for step in ours:
        assert step["with"].keys() <= ACTION["inputs"].keys()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint():
    done = subprocess.run(["actionlint", *WORKFLOWS], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
