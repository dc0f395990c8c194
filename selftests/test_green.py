"""Whole runs: green for a stack that is only different, and never for one that was not checked."""

import signal
import subprocess
import sys

import pytest
from command import BRISK, COMMAND, command, environment, make_checkout

from mirofish_contracts.core.waiting import until
from reference.defects import VARIANTS

EMPTY = "--contract=failure.empty-input"
RANGE = "--contract=rounds.within-range"
KNOWN = "--baseline=mirofish-baseline.json"


# These families read the answers that the variants change.
VARIED = [f"--contract={each}.*" for each in ("failure", "agents", "report", "conserved", "run")]
VARIED += ["--contract=rounds.stated-limits", "-k=not test_scenarios"]


@pytest.mark.parametrize(
    "selection", [VARIED, pytest.param([], marks=pytest.mark.slow)], ids=["varied", "all"]
)
def test_no_benign_variant_raises_an_alarm(selection, tmp_path):
    variants = ",".join(sorted(VARIANTS.keys() - {"wider-range"}))
    # The reference stack's page does not know the other status names.
    settings = f'{BRISK}[disabled]\n"ui.*" = "not varied"\n'
    options = (f"--stack-env=REFERENCE_VARIANTS={variants}", *selection)
    run = command(tmp_path, "run", *options, settings=settings)
    assert run.status == 0, run.output
    assert run.report["ambiguous_calls"] == [
        "a call that was answered as time-config also fits event-config"
    ]


@pytest.mark.slow
def test_a_baseline_passes_no_removed_clamp_and_no_wider_prompt(tmp_path):
    late = command(tmp_path, "run", RANGE, "--defect=clamps-an-hour-late", settings=BRISK)
    assert (late.status, command(tmp_path, "baseline").status) == (1, 0)
    unclamped = command(tmp_path, "run", RANGE, KNOWN, "--defect=unclamped-horizon")
    above = unclamped.violations("rounds.within-range")["rounds.within-range/hours-above-range"]
    assert (unclamped.status, above["worse"]) == (
        1,
        ["now 1992 above the range, and was 1 above the range"],
    )
    wider = command(tmp_path, "run", RANGE, KNOWN, "--stack-env=REFERENCE_VARIANTS=wider-range")
    assert wider.verdicts == {"rounds.within-range": "held"}
    assert (wider.status, wider.report["gate"]["fixed"]) == (1, [])


def test_a_fork_s_files_are_about_the_fork(tmp_path):
    checkout = make_checkout(tmp_path / "fork")
    broken = "--stack-env=REFERENCE_DEFECTS=accepts-empty-input"
    found = command(tmp_path, "run", "-n0", "fork", EMPTY, broken)
    assert (found.status, found.report["stack"]["name"]) == (1, "fork")
    assert command(tmp_path, "baseline").status == 0
    [replay] = (tmp_path / "reports/replays").iterdir()
    for arguments in (("replay", replay), ("run", EMPTY, KNOWN)):
        refused = command(tmp_path, *arguments)
        assert refused.status == 2
        assert "is about a checkout, not the reference stack" in refused.output
    fixed = command(tmp_path, "replay", replay, "--stack=fork")
    assert (fixed.status, fixed.output.splitlines()[-1].strip()) == (0, "Stack: fork")

    source = checkout / "backend/reference/api/graphs.py"
    source.write_text(source.read_text().replace("if not files:", "if files:"))
    lost = command(tmp_path, "run", "fork", EMPTY, KNOWN)
    assert lost.status == 1, lost.output
    assert "fails now (wrong result)\n    upload: " in lost.output


@pytest.mark.parametrize(
    "arguments", [("-k", "test_no_such"), ("--contract=failure.stall-ends",)], ids=str
)
def test_a_run_that_checks_nothing_is_not_green(arguments, tmp_path):
    run = command(tmp_path, "run", *arguments)
    assert run.status == 2
    assert "Nothing was checked" in run.output


def test_an_extension_among_a_fork_s_tests(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/__init__.py").touch()
    (tmp_path / "tests/helpers.py").write_text("ANSWER = 41\n")
    (tmp_path / "tests/test_api.py").write_text(
        "from tests.helpers import ANSWER\ndef test_plain():\n    assert ANSWER == 42\n"
    )
    run = command(tmp_path, "run", "-n2", EMPTY, settings='extensions = ["tests/test_api.py"]')
    assert (run.status, run.verdicts) == (1, {"failure.empty-input": "held"}), run.output
    assert "test_plain" in run.report["failed_tests"][0]


def test_a_killed_run_leaves_no_green_report(tmp_path):
    assert command(tmp_path, "run", EMPTY).status == 0
    report = tmp_path / "reports/report.json"
    with subprocess.Popen(
        [*COMMAND, "run"], cwd=tmp_path, env=environment(), stdout=subprocess.DEVNULL
    ) as run:
        until(lambda: report.with_suffix(".json.previous").exists() and report.exists(), 60)
        run.send_signal(signal.SIGKILL)
    assert command(tmp_path, "compare", report, report).status == 2


def test_another_project_keeps_its_own_options(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "def pytest_addoption(parser):\n"
        "    for flag in ('--seed', '--profile', '--baseline'):\n        parser.addoption(flag)\n"
    )
    (tmp_path / "test_own.py").write_text(
        "def test_seed(pytestconfig):\n    assert pytestconfig.getoption('seed') == '7'\n"
    )
    run = command(tmp_path, "--seed", "7", program=[sys.executable, "-m", "pytest"])
    assert run.status == 0, run.output
