"""A change to a checkout: where it broke something, what never ran, and what else changed."""

import json
import subprocess
import sys
from pathlib import Path

from command import BRISK, command, make_checkout

from mirofish_contracts.stack.environment import python_settings
from mirofish_contracts.stack.tracing import Tracing
from mirofish_contracts.tools import coverage
from mirofish_contracts.tools.locate.sources import Sources

CHEAP = ("--contract=failure.empty-input", "--contract=graph.no-duplicates", "--stack=fork")


def committed(folder):
    checkout = make_checkout(folder / "fork")
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    for words in (("init", "-q"), ("add", "backend"), (*identity, "commit", "-qm", "base")):
        subprocess.run(["git", *words], cwd=checkout, check=True)
    return checkout / "backend/reference"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def test_a_regression_is_located_and_unrun_changes_are_listed(tmp_path):
    source = committed(tmp_path) / "graph.py"
    edit(source, 'active("duplicate-edges")', "bool(1)")
    source.write_text(source.read_text() + "\n\ndef unused():\n    return 1\n")
    run = command(tmp_path, "run", *CHEAP, "--coverage", "--diff-base=HEAD", settings=BRISK)
    [found] = run.violations("graph.no-duplicates").values()
    first, lines = found["locations"][0], source.read_text().splitlines()
    assert first["file"] == "backend/reference/graph.py"
    assert "bool(1)" in lines[first["line"] - 1]
    assert found["evidence"]["request"].startswith("POST /api/graph/build")
    assert f"backend/reference/graph.py: {len(lines)}\n" in run.output
    assert "<coverage" in (tmp_path / "reports/coverage.xml").read_text()
    [replay] = (tmp_path / "reports/replays").iterdir()
    assert "bool(1)" not in replay.read_text()


MEASURED = {
    "main.py": '''"""A docstring."""
from __future__ import annotations
import os, library
assert (__doc__, library.pick.__doc__) == ("A docstring.", "Another.")
try:
    library.pick(1)
    print("after the error")  # missed
except ZeroDivisionError:
    os.kill(os.getpid(), 9)
print("after the kill")  # missed
''',
    "library.py": '''import functools
class Limits:
    most = 3
@functools.cache
def pick(number):
    """Another."""
    match number:
        case 1:
            total = (
                number / 0
            )
            return total  # missed
        case _:  # missed
            return 0  # missed
''',
    "unused.py": "import os  # missed\n",
}


def test_coverage_has_exactly_the_lines_that_a_killed_script_ran(tmp_path):
    root, saved = tmp_path / "stack", tmp_path / "saved"
    for folder in (root, saved):
        folder.mkdir()
    for name, text in MEASURED.items():
        (root / name).write_text(text)
    env = python_settings(Path(sys.executable)) | Tracing(saved).environment(root, root, tmp_path)
    assert subprocess.run([sys.executable, "main.py"], cwd=root, env=env).returncode == -9
    sources = Sources(root, lambda: map(Path, MEASURED))
    files = coverage.measure(saved, sources, {"library.py": {10}}, tmp_path / "coverage.xml")
    for name, text in MEASURED.items():
        missed = [n for n, line in enumerate(text.splitlines(), 1) if line.endswith("# missed")]
        assert files[name].missed == missed
    assert files["library.py"].changed == [9]


def test_behaviour_is_compared(tmp_path):
    source = committed(tmp_path) / "llm.py"
    for name in ("base", "same"):
        assert command(tmp_path, "run", *CHEAP, f"--report-dir={name}", settings=BRISK).status == 0
    same = command(tmp_path, "compare", "base", "same", "--strict", "--format=json")
    assert (same.status, json.loads(same.output)["changed"]) == (0, [])

    edit(source, "Answer with one JSON object.", "Answer with one terse JSON object.")
    edit(source, "    json_mode = ", "    send(messages)\n    json_mode = ")
    head = command(tmp_path, "run", *CHEAP, "--base=base")
    assert head.status == 0, head.output
    assert "ontology calls: 100% more calls" in head.output
    assert "one JSON object.” is now “Answer with one terse JSON object.”" in head.output
    assert command(tmp_path, "compare", "base", "reports").status == 0
    strict = command(tmp_path, "compare", "base", "reports", "--strict", "--format=json")
    assert (strict.status, json.loads(strict.output)["changed"]) == (1, head.report["changed"])


def test_strict_cannot_pass_without_histories(tmp_path):
    held = {"stop.halts": {"verdict": "held", "examples": 1, "violations": []}}
    (tmp_path / "a.json").write_text(json.dumps({"format": 1, "contracts": held}))
    assert command(tmp_path, "compare", "a.json", "a.json").status == 0
    assert command(tmp_path, "compare", "a.json", "a.json", "--strict").status == 2
