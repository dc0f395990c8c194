"""The gate runs its properties side by side, and an extension's by itself."""

import contextlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import psutil
import pytest
from command import command, make_checkout

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import PREPARED, AwaitAgents, Start
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.loading import LoadingQueue
from mirofish_contracts.pytest_plugin.dealing import Dealer
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder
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


def test_a_later_property_runs_while_an_earlier_one_waits(tmp_path):
    make_checkout(tmp_path / "fork", NEEDS_COMPANY)
    run = command(tmp_path, "run", "--stack=fork", *CONTRACTS)
    assert (run.status, set(run.verdicts.values())) == (0, {"held"}), run.output


def test_an_extension_overlaps_with_nothing(tmp_path):
    (tmp_path / "fork_contracts.py").write_text(EXTENSION)
    (scratch := tmp_path / "scratch").mkdir()
    settings = 'extensions = ["fork_contracts.py"]'
    arguments = ("run", *CONTRACTS, "--contract=fork.alone")
    run = command(tmp_path, *arguments, settings=settings, TMPDIR=str(scratch))
    assert (run.status, set(run.verdicts.values())) == (0, {"held"}), run.output


def test_with_one_core_runners_load_one_after_another(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    events = []

    class Noting(LoadingQueue):
        def wait_for_turn(self, session):
            super().wait_for_turn(session)
            events.append([earlier() for earlier in loaded])
            loaded.append(lambda: ended(session))

    def ended(session):
        with contextlib.suppress(KeyError):  # The provider forgets a scenario that is over.
            return bool(session.calls("agent"))
        return True

    loaded = []
    scenario = Scenario(steps=(*PREPARED, Start(max_rounds=1), AwaitAgents()))
    executor = Executor(Settings(), queue=Noting(tmp_path))
    with contextlib.closing(executor), ThreadPoolExecutor() as pool:
        list(pool.map(executor.run, [scenario] * 3))
    assert events == [[], [True], [True, True]]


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


@pytest.fixture
def dealing(tmp_path, pytestconfig, monkeypatch):
    monkeypatch.setattr(pytestconfig.option, "tx", ["2*popen"])
    monkeypatch.setattr(pytestconfig.option, "maxschedchunk", 1)
    shared = SharedFolder(tmp_path, None)
    dealer = Dealer(pytestconfig, None, shared)
    workers = [mock.Mock(shutting_down=False, **{"gateway.id": name}) for name in ("gw0", "gw1")]
    for worker in workers:
        dealer.add_node(worker)
    for worker in workers:
        dealer.add_node_collection(worker, list("abcdefgh"))
    dealer.schedule()
    return shared, dealer, *workers


def test_what_a_worker_has_taken_is_dealt_to_no_other(dealing):
    shared, dealer, first, second = dealing
    assert [shared.holds(index, "gw0", take=True) for index in (3, 4, 5)] == [False, True, True]
    dealer.mark_test_complete(second, 2)
    dealer.mark_test_complete(first, 0)
    assert dealer.node2pending == {first: [1, 4, 5], second: [3, 6]}
    dealer.mark_test_complete(second, 3)
    assert not second.shutdown.called
    dealer.mark_test_complete(second, 6)
    assert second.shutdown.called


def test_what_a_crashed_worker_had_taken_goes_to_the_others(dealing):
    shared, dealer, first, second = dealing
    assert shared.holds(4, "gw0", take=True)
    assert dealer.remove_node(first) == "a"
    done = []
    while hand := dealer.node2pending[second]:
        done.append(hand[0])
        dealer.mark_test_complete(second, hand[0])
    assert sorted(done) == list(range(1, 8))


def test_a_worker_takes_more_properties_while_its_oldest_waits(tmp_path):
    make_checkout(tmp_path / "fork", NEEDS_COMPANY)
    between = "--contract=failure.transient-fault"
    run = command(tmp_path, "run", "-n1", "--stack=fork", *CONTRACTS, between)
    assert (run.status, set(run.verdicts.values())) == (0, {"held"}), run.output
