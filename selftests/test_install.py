"""The product works away from its checkout, installed from a wheel or from a git URL."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from command import command

from mirofish_contracts.engine import suite


def from_wheel(folder):
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", folder, suite.ROOT]
    subprocess.run(build, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def from_git(folder):
    """A repository of its own, since the checkout may hold uncommitted work, or no history."""
    repository = folder / "repository"
    shutil.copytree(suite.ROOT, repository, ignore=shutil.ignore_patterns(".?*", "__pycache__"))
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]):
        subprocess.run(["git", *arguments], cwd=repository, check=True, capture_output=True)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [from_wheel, pytest.param(from_git, marks=pytest.mark.slow)])
def test_run_works_from_any_folder(source, tmp_path):
    home = tmp_path / "venv"
    venv.create(home)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", source(tmp_path)], check=True)
    # The dependencies are borrowed. A .pth file in a borrowed folder is not read, so the editable
    # checkout stays out of sight.
    [packages] = home.glob("lib/*/site-packages")
    assert {each.name.partition("-")[0] for each in packages.iterdir()} == {"mirofish_contracts"}
    Path(packages, "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    arguments = ("run", "-n2", "--contract=graph.*", "--defect=duplicate-edges")
    run = command(elsewhere, *arguments, program=[home / "bin/mirofish-contracts"])
    assert str(packages) in run.output
    assert run.verdicts == {
        "graph.no-duplicates": "violated",
        "graph.only-text": "held",
        "graph.text-survives": "held",
    }, run.output
