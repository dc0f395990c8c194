"""The tutorial's commands work as they are written."""

import json
import re
import sys

from command import command

from mirofish_contracts.engine import suite


def test_the_tutorial(tmp_path):
    page = (suite.ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    run = command(
        suite.ROOT, script, program=["sh", "-ec"], TMPDIR=str(tmp_path), PYTHON=sys.executable
    )
    assert run.status == 0, run.output
    assert ": it reads `total_simulation_hours`" in run.output
    assert "fixed: rounds.within-range/hours-above-range" in run.output
    [baseline] = tmp_path.glob("*/mirofish-baseline.json")
    assert json.loads(baseline.read_bytes())["violations"] == []
    report = json.loads((baseline.parent / "reports/report.json").read_bytes())
    assert report["contracts"]["fork.keeps-request"]["verdict"] == "held"
