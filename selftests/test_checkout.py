"""The scratch copy has all of a checkout's source, and none of its user's data."""

import subprocess
import sys
from pathlib import Path

import pytest

from mirofish_contracts.stack.checkout import Checkout

SOURCE = {
    "backend/run.py",
    "backend/app/uploads/__init__.py",
    "backend/app/uploads/limits.json",
    "backend/app/uploads/reports/render.py",
    "backend/app/logs/handlers.py",
    "backend/app/venv/__init__.py",
    "backend/uploads/__init__.py",
    "frontend/src/views/logs/LogView.vue",
    "frontend/src/views/logs/icon.svg",
}
DATA = {
    "backend/app/uploads/contract.pdf",
    "backend/app/logs/today.log",
    "backend/logs/calls.json",
    "backend/uploads/notes.txt",
    "uploads/plan.md",
}
NEVER = {
    ".env",
    "backend/app/uploads/.env.local",
    "backend/uploads/projects/proj_1/project.json",
    "backend/uploads/simulations/sim_1/run_parallel_simulation.py",
    "venv/bin/activate",
    "venv/lib/site.py",
    "backend/env311/pyvenv.cfg",
    "backend/env311/lib/site.py",
    "frontend/node_modules/vue/index.js",
}


def copied(folder, files, tracked=None):
    checkout, copy = folder / "fork", folder / "copy"
    for name in files:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_text(name)
    if tracked is not None:
        for words in (["init", "-q"], ["add", "--force", "--", *tracked]):
            subprocess.run(["git", *words], cwd=checkout, check=True, capture_output=True)
    Checkout(checkout, Path(sys.executable), Path("backend"), ()).copy_to(copy)
    files = (file for file in copy.rglob("*") if file.is_file() and file.stat().st_size)
    return {str(file.relative_to(copy)) for file in files}


@pytest.mark.parametrize("tracked", [None, (), SOURCE], ids=["no git", "untracked", "tracked"])
def test_source_is_copied_whatever_its_folder_is_called(tmp_path, tracked):
    assert copied(tmp_path, SOURCE | DATA | NEVER, tracked) == SOURCE


def test_a_tracked_file_is_copied_unless_it_is_a_secret_a_record_or_a_dependency(tmp_path):
    tracked = {"backend/logs/.gitkeep", "backend/app/uploads/prompt.txt"}
    assert copied(tmp_path, tracked | DATA | NEVER, tracked | NEVER) == tracked


def test_a_tracked_link_to_a_data_folder_brings_no_data(tmp_path):
    (tmp_path / "fork").mkdir()
    (tmp_path / "fork/uploads").symlink_to(tmp_path / "volume")
    files = {"run.py", "../volume/plan.md"}
    assert copied(tmp_path, files, ["run.py", "uploads"]) == {"run.py"}
