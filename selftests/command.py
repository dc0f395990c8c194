"""Runs the product as a user does, in a process of its own."""

import json
import multiprocessing
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from mirofish_contracts import cli
from mirofish_contracts.core.settings import Browser
from mirofish_contracts.drivers.browser.frontend import find_chromium
from mirofish_contracts.engine import suite

COMMAND = [sys.executable, "-m", "mirofish_contracts"]
# The reference stack reacts at once, so a defect need not be waited out for as long as a real one.
BRISK = "shrink = false\n[timing]\nrequest = 20\nhalt = 4\nnotice = 10\nquiet = 1\n"
# Imports are a third of a short run, so commands are forked from a process that has done them.
_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(
    ["schemathesis", "openai", *(f"mirofish_contracts.commands.{each}" for each in cli.COMMANDS)]
)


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


def command(folder, *arguments, program=None, settings=None, seconds=400, **env):
    """Runs a command of the product, or another `program`, and waits for it."""
    if settings is not None:
        (folder / "mirofish-contracts.toml").write_text(settings, encoding="utf-8")
    arguments = [*map(str, arguments)]
    with tempfile.NamedTemporaryFile("r") as output:
        job = (program, arguments, folder, environment(**env), output.name)
        process = _FORK_SERVER.Process(target=_execute, args=job)
        process.start()
        process.join(seconds)
        status = process.exitcode
        process.kill()
        assert status is not None, f"{arguments} took over {seconds} s:\n{output.read()}"
        return Outcome(status, output.read(), folder)


def _execute(program, arguments, folder, env, output):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    with open(output, "a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if program:
        os.execvp(program[0], [*program, *arguments])
    sys.exit(cli.main(arguments))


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
