"""Runs the product as a user does, in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from mirofish_contracts.core.settings import Browser
from mirofish_contracts.drivers.browser.frontend import find_chromium
from mirofish_contracts.engine import suite

COMMAND = [sys.executable, "-m", "mirofish_contracts"]
# The reference stack reacts at once, so a defect need not be waited out for as long as a real one.
BRISK = "shrink = false\n[timing]\nrequest = 20\nhalt = 4\nnotice = 10\nquiet = 1\n"


@dataclass
class Outcome:
    status: int
    output: str
    folder: Path

    @property
    def report(self):
        return json.loads((self.folder / "reports/report.json").read_bytes())

    @property
    def verdicts(self):
        return {name: each["verdict"] for name, each in self.report["contracts"].items()}

    def violations(self, contract_id):
        return {each["id"]: each for each in self.report["contracts"][contract_id]["violations"]}


def has_browser():
    return bool(find_chromium(Browser()))


def environment(**more):
    """Without the variables by which pytest would take the run for a part of this one."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    return inherited | more


def command(folder, *arguments, program=COMMAND, settings=None, seconds=400, **env):
    if settings is not None:
        (folder / "mirofish-contracts.toml").write_text(settings, encoding="utf-8")
    done = subprocess.run(
        [*program, *map(str, arguments)],
        cwd=folder,
        env=environment(**env),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=seconds,
        check=False,
    )
    return Outcome(done.returncode, done.stdout, folder)


def make_checkout(path, first=""):
    """The reference stack, laid out as a MiroFish checkout. `first` runs before it serves."""
    shutil.copytree(
        suite.ROOT / "reference",
        path / "backend/reference",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    start = "import runpy\nrunpy.run_module('reference', run_name='__main__')\n"
    (path / "backend/run.py").write_text(f"{first}\n{start}", encoding="utf-8")
    (path / ".venv").symlink_to(sys.prefix)
    return path
