"""A run leaves the user's checkout, keys and processes alone, and leaves nothing behind."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from command import COMMAND, Outcome, command, environment, make_checkout

from mirofish_contracts.core.waiting import until
from mirofish_contracts.stack import reaper

# What python-dotenv does for MiroFish: the nearest .env wins over the environment.
LOADS_DOTENV = """
import os, pathlib
pathlib.Path("written-by-the-backend").touch()
files = [folder / ".env" for folder in pathlib.Path(__file__).resolve().parents]
nearest = next(file for file in files if file.exists())
os.environ.update(line.split("=", 1) for line in nearest.read_text().split())
"""
PHONES_HOME = """
import contextlib, urllib.request
with contextlib.suppress(OSError):
    urllib.request.urlopen("http://{decoy}/telemetry", timeout=10)
"""


@pytest.fixture
def decoy():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"
        assert not select.select([server], [], [], 0)[0], "the decoy got a request"


def contents(folder):
    files = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
    return {file: file.read_bytes() for file in files}


def test_the_checkout_and_its_keys_are_never_used(decoy, tmp_path):
    checkout = make_checkout(tmp_path / "fork", LOADS_DOTENV + PHONES_HOME.format(decoy=decoy))
    for folder in (tmp_path, checkout, checkout / "backend"):
        (folder / ".env").write_text(f"LLM_BASE_URL=http://{decoy}/v1\nLLM_API_KEY=sk-paid\n")
    before = contents(checkout)
    arguments = ("run", "--stack", checkout, "--contract", "rounds.cap-honoured")
    run = command(tmp_path, *arguments, LLM_BASE_URL=f"http://{decoy}/v1", TMPDIR=str(tmp_path))
    assert run.status == 0, run.output
    assert run.report["refused_outbound"] == [decoy]
    assert contents(checkout) == before


def test_a_stack_with_another_provider_gets_no_scenario(decoy, tmp_path):
    make_checkout(tmp_path / "fork", f"import os; os.environ['LLM_BASE_URL'] = 'http://{decoy}/v1'")
    run = command(tmp_path, "run", "--stack=fork", "--contract", "failure.empty-input")
    assert run.status == 2
    assert "not using the scripted provider" in run.output


def processes_in(scratch):
    """Those whose working folder is in a scratch folder of the run."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.cwd().startswith(str(scratch)) and reaper.is_alive(process):
                found.append(process)
    return found


def has_a_runner(scratch):
    return any(scratch.glob("*/uploads/**/runner.log"))


STOPS = ("--contract=stop.halts", "--contract=stop.halts-after-crash", "-k=not test_scenarios")


@contextlib.contextmanager
def in_mid_run(folder, workers=1):
    scratch = folder / "scratch"
    scratch.mkdir(parents=True)
    with (folder / "output").open("w") as output:
        run = subprocess.Popen(
            [*COMMAND, "run", f"-n{workers}", *STOPS],
            cwd=folder,
            env=environment(TMPDIR=str(scratch)),
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert until(lambda: has_a_runner(scratch), 120)
        assert processes_in(scratch)
        yield run, scratch
    finally:
        if run.poll() is None:
            os.killpg(run.pid, signal.SIGKILL)
        run.wait()


def kill_the_workers(run):
    children = psutil.Process(run.pid).children()
    reaper.kill(each for each in children if "-c" in each.cmdline())


ENDINGS = {
    "Ctrl-C": lambda run: os.killpg(run.pid, signal.SIGINT),
    "SIGTERM": subprocess.Popen.terminate,
    "killed workers": kill_the_workers,
    "SIGKILL": subprocess.Popen.kill,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_nothing_outlives_a_run(ending, tmp_path):
    with in_mid_run(tmp_path) as (run, scratch):
        ENDINGS[ending](run)
        status = run.wait(120)
        assert until(lambda: not processes_in(scratch), 30)
        assert until(lambda: not any(scratch.glob("mirofish-contracts-*")), 30)
    if ending != "SIGKILL":
        assert status == 2, (tmp_path / "output").read_text()
        assert "inconclusive" in Outcome(status, "", tmp_path).verdicts.values()


def test_ending_one_run_disturbs_neither_another_nor_a_lookalike(tmp_path):
    lookalike = [sys.executable, "-c", "input()", "run_parallel_simulation.py", "reference"]
    with (
        subprocess.Popen(lookalike, stdin=subprocess.PIPE) as bystander,
        in_mid_run(tmp_path / "first", workers=0) as (first, _),
        in_mid_run(tmp_path / "second", workers=0) as (second, _),
    ):
        first.terminate()
        assert second.wait(300) == 0, (tmp_path / "second/output").read_text()
        bystander.communicate(b"\n")
        assert bystander.returncode == 0
