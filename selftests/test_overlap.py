"""The gate runs its properties side by side, and an extension's by itself."""

import subprocess
import sys
import threading
from concurrent.futures import wait

import psutil
import pytest
from command import command, make_checkout

from mirofish_contracts.core.waiting import until
from mirofish_contracts.engine.pool import Pool
from mirofish_contracts.stack.workspace import lower_priority

# Holds each start back until a document has come that only `graph.text-survives` sends.
NEEDS_COMPANY = """
import threading, flask
dispatch, company = flask.Flask.dispatch_request, threading.Event()
def dispatch_request(app):
    if any(each.filename.endswith(".pdf") for each in flask.request.files.getlist("files")):
        company.set()
    if flask.request.path.endswith("/start"):
        company.wait()
    return dispatch(app)
flask.Flask.dispatch_request = dispatch_request
"""
EXTENSION = """
import pathlib, threading, pytest
from mirofish_contracts.extend import Held, Scenario, contract

@contract("fork.alone", "It has the stack to itself.", boundary="user -> api")
def alone(history):
    yield Held()

@pytest.mark.contracts("fork.alone", seconds=20)
def test_alone(explore):
    explore(pinned=[Scenario()])
    assert threading.current_thread() is threading.main_thread()
    claims = pathlib.Path("scratch").glob("*/claim-*")
    assert sum(not each.read_text().endswith(", 0]") for each in claims) == 1
"""
CONTRACTS = ("--contract=rounds.cap-honoured", "--contract=graph.text-survives")


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_later_property_runs_while_an_earlier_one_waits(workers, tmp_path):
    make_checkout(tmp_path / "fork", NEEDS_COMPANY)
    run = command(tmp_path, "run", workers, "--stack=fork", *CONTRACTS)
    assert (run.status, set(run.verdicts.values())) == (0, {"held"}), run.output


def test_an_extension_overlaps_with_nothing(tmp_path):
    (tmp_path / "fork_contracts.py").write_text(EXTENSION)
    (scratch := tmp_path / "scratch").mkdir()
    settings = 'extensions = ["fork_contracts.py"]'
    arguments = ("run", *CONTRACTS, "--contract=fork.alone")
    run = command(tmp_path, *arguments, settings=settings, TMPDIR=str(scratch))
    assert (run.status, set(run.verdicts.values())) == (0, {"held"}), run.output


def test_a_heavy_task_takes_several_slots():
    pool, release, started = Pool(4, heavy_at_once=2), threading.Event(), []

    def task(name):
        return lambda: started.append(name) or release.wait(30)

    runs = [pool.submit(task("light"), heavy=False), pool.submit(task("heavy"), heavy=True)]
    assert until(lambda: len(started) == 2, 30)
    runs.append(pool.submit(task("waiting"), heavy=True))
    assert not wait(runs[2:], timeout=0.2).done
    assert sorted(started) == ["heavy", "light"]
    release.set()
    assert [each.result(30) for each in runs] == [True] * 3


def test_a_failed_task_gives_its_slots_back():
    pool = Pool(2, heavy_at_once=1)
    assert isinstance(pool.submit(lambda: 1 / 0, heavy=True).exception(30), ZeroDivisionError)
    assert pool.submit(lambda: "ran", heavy=True).result(30) == "ran"


def test_a_lower_priority_reaches_the_process_alone():
    before = psutil.Process().nice()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        lower_priority([psutil.Process(child.pid)])
        assert psutil.Process(child.pid).nice() >= 10
        child.communicate(b"\n")
    assert psutil.Process().nice() == before


UNDER_LOAD = """
import pytest
from mirofish_contracts.extend import Broken, Held, Scenario, Upload, contract

@contract("fork.steady", "It answers.", boundary="user -> api", causes=("crashes",))
def steady(history):
    yield Held()
    yield Broken("crashes", "a 500", "always", tentative=True)
    if not history.scenario.alone:
        yield Broken("crashes", "a 500", "among others", tentative=True)

@pytest.mark.contracts("fork.steady")
def test_steady(explore):
    explore(pinned=[Scenario(steps=(Upload(),))], shrink_tries=0)
"""


def test_a_crash_that_needs_the_load_of_other_scenarios_does_not_count(tmp_path):
    (tmp_path / "load.py").write_text(UNDER_LOAD)
    run = command(tmp_path, "run", "--contract=fork.steady", settings='extensions = ["load.py"]')
    assert list(run.violations("fork.steady")["fork.steady/crashes"]["places"]) == ["always"]
