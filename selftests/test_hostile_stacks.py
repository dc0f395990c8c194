"""A stack that misbehaves badly gets a verdict, and the other contracts still run."""

import pytest
from command import command, make_checkout

# Runs in the backend, at each request to start a simulation.
AT_START = """
import itertools, os, sys, threading, flask
dispatch = flask.Flask.dispatch_request
def misbehave():
    {}
def dispatch_request(app):
    return (flask.request.path.endswith("/start") and misbehave()) or dispatch(app)
flask.Flask.dispatch_request = dispatch_request
"""
MISBEHAVIOURS = {
    "hangs": ("threading.Event().wait()", "no answer within"),
    "sends an endless body": (
        "return flask.Response(itertools.repeat(b' ' * 65536))",
        "had not ended",
    ),
    "dies": ("os._exit(1)", "the backend died"),
}
CONTRACTS = ("--contract=rounds.cap-honoured", "--contract=graph.text-survives")


@pytest.mark.parametrize("name", MISBEHAVIOURS)
def test_it_is_inconclusive_and_the_rest_is_judged(name, tmp_path):
    code, reason = MISBEHAVIOURS[name]
    make_checkout(tmp_path / "fork", AT_START.format(code))
    run = command(tmp_path, "run", "--stack=fork", *CONTRACTS, settings="timing.request = 5")
    assert run.verdicts == {"rounds.cap-honoured": "inconclusive", "graph.text-survives": "held"}
    assert reason in run.report["contracts"]["rounds.cap-honoured"]["reason"]
    assert run.status == 2


def test_a_flooded_log_changes_nothing(tmp_path):
    flood = "threading.Thread(target=sys.stdout.writelines, args=[itertools.repeat('x' * 9999)])"
    make_checkout(tmp_path / "fork", AT_START.format(f"{flood}.start()"))
    run = command(tmp_path, "run", "--stack=fork", *CONTRACTS)
    assert (run.status, set(run.verdicts.values())) == (0, {"held"}), run.output


def test_a_stack_that_wears_out_is_not_taken_to_refuse(tmp_path):
    # The happy path builds the first graph. No later one can be built.
    worn_out = AT_START.replace("/start", "/build").format(
        "return next(builds) and ({'success': False, 'error': 'the store is full'}, 507)"
    )
    make_checkout(tmp_path / "fork", f"{worn_out}\nbuilds = itertools.count()")
    run = command(tmp_path, "run", "--stack=fork", "--contract=failure.wrapped-reply")
    assert run.status != 0
    assert "the store is full" in run.report["contracts"]["failure.wrapped-reply"]["doubts"][0]


def test_a_stack_that_takes_no_more_uploads_is_not_taken_to_refuse_empty_ones(tmp_path):
    # The happy path is walked twice. The mark outlasts a restart, as a corrupt file would.
    worn_out = AT_START.replace("/start", "/ontology/generate").format(
        "if next(uploads) > 1: open('worn', 'w').close()\n"
        "    return os.path.exists('worn') and ({'success': False, 'error': 'bad index'}, 400)"
    )
    make_checkout(tmp_path / "fork", f"{worn_out}\nuploads = itertools.count()")
    run = command(tmp_path, "run", "--stack=fork", "--contract=failure.empty-input")
    assert (run.status, run.verdicts) == (2, {"failure.empty-input": "inconclusive"}), run.output
    assert "takes no more uploads" in run.output


def test_a_backend_that_never_listens(tmp_path):
    make_checkout(tmp_path / "fork", "print('warming up'); import signal; signal.pause()")
    run = command(tmp_path, "run", "--stack=fork", *CONTRACTS, settings="timing.start = 3")
    assert run.status == 2
    assert "did not answer" in run.output
    assert "warming up" in run.output
