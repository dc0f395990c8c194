"""`--stack URL`: a stack that the user started, with the provider served by its command."""

import contextlib
import subprocess

import pytest
from command import BRISK, COMMAND, command, environment

from mirofish_contracts.core.settings import Launch, Settings
from mirofish_contracts.stack.launcher import LaunchedStack

# It uploads through the form, which names no project.
UI = "ui.failure-visible"


@contextlib.contextmanager
def served_provider():
    arguments = [*COMMAND, "provider", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(
        arguments, env=environment(), stdout=subprocess.PIPE, text=True
    ) as served:
        try:
            printed = {}
            for line in served.stdout:
                if "--provider" in line:
                    break
                printed.update([line.strip().split("=", 1)] if "=" in line else [])
            yield line.split()[-1], printed
        finally:
            served.terminate()


@contextlib.contextmanager
def users_stack(*defects):
    with served_provider() as (address, printed):
        settings = Settings(defects=defects, launch=Launch(env=printed))
        with contextlib.closing(LaunchedStack(settings, f"http://{address}")) as stack:
            yield stack, ("run", f"--stack={stack.url}", f"--provider={address}")


def projects(stack):
    return stack.http.get(f"{stack.url}/api/graph/project/list").json()["data"]


def test_it_is_judged_and_left_as_it_was(tmp_path):
    with users_stack() as (stack, run_on_it):
        stack.http.post(
            f"{stack.url}/api/graph/ontology/generate",
            data={"simulation_requirement": "Mine", "project_name": "mine"},
            files={"files": ("mine.txt", b"My own text.")},
        ).raise_for_status()
        before = projects(stack)
        chosen = [f"--contract={each}" for each in ("stop.halts*", "failure.task-status", UI)]
        run = command(tmp_path, *run_on_it, "-n2", *chosen, settings=BRISK)
        assert projects(stack) == before
    assert run.verdicts == {
        # The run page is judged after a runner is killed, which takes a checkout.
        UI: "skipped",
        "failure.task-status": "held",
        "stop.halts": "held",
        "stop.halts-jobs": "held",
        "stop.halts-after-crash": "skipped",
        "stop.halts-after-restart": "held",
        "stop.halts-on-shutdown": "skipped",
    }, run.output
    assert "processes" in run.report["contracts"]["stop.halts-after-crash"]["reason"]


def test_the_ledger_shows_a_runner_that_outlives_its_stop(tmp_path):
    with users_stack("restart-orphans-runner") as (_, run_on_it):
        settings = f"{BRISK}runner_load = 15\n"
        run = command(
            tmp_path, *run_on_it, "--contract=stop.halts-after-restart", settings=settings
        )
    assert run.status == 1, run.output


def test_a_stack_with_another_provider_gets_one_request(tmp_path):
    with users_stack() as (stack, _), served_provider() as (other, _):
        run = command(tmp_path, "run", "-n2", f"--stack={stack.url}", f"--provider={other}")
        assert projects(stack) == []
    assert run.status == 2
    assert "not using the scripted provider" in run.output


@pytest.mark.parametrize(
    ("address", "words"), [("0.0.0.0:0", "--allow-remote"), ("x", "HOST:PORT")]
)
def test_the_provider_refuses_an_address(address, words, tmp_path):
    run = command(tmp_path, "provider", "--listen", address)
    assert run.status == 2
    assert words in run.output
