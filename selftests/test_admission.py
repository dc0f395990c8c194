"""Stacks that want a CSRF token or a key, or that limit a client's rate."""

import sys
import tomllib

import pytest
from command import command, make_checkout

from mirofish_contracts.core.history import Exchange
from mirofish_contracts.drivers.errors import describe

# Runs before each of the backend's handlers.
GUARD = """
import collections, itertools, os, time, flask
uploads, numbers, tokens = collections.Counter(), itertools.count(10**9), {{}}
def guard(request):
    is_upload = request.path.endswith("/ontology/generate")
{}
def dispatch(app, serve=flask.Flask.dispatch_request):
    return guard(flask.request) or serve(app)
flask.Flask.dispatch_request = dispatch
"""
# The token belongs to a session, and is good for three writes.
CSRF = """
    if request.path == "{path}":
        session, token = str(next(numbers)), str(next(numbers))
        tokens[session] = [token] * 3
        answer = flask.make_response({{{field}: token}})
        answer.set_cookie("session", session, secure=True)
        answer.set_cookie({cookie}, token)
        return answer
    left = tokens.get(request.cookies.get("session"))
    if request.method != "GET" and not (left and left.pop() == request.headers.get("{header}")):
        return "<p>The CSRF token is missing.</p>", {status}
"""
LIMIT = """
    uploads[{key}] += is_upload
    if is_upload and {condition}:
        return {{"success": False, "error": "Demasiadas."}}, 429
"""
GUARDS = {
    "a token in a cookie": CSRF.format(
        path="/health", field="'a'", cookie="'XSRF-TOKEN'", header="X-XSRF-TOKEN", status=419
    ),
    "a token from a route": CSRF.format(
        path="/api/csrf-token", field="'token'", cookie="'a'", header="X-CSRFToken", status=400
    ),
    "a limit for each client": LIMIT.format(
        key="request.remote_addr", condition="uploads[request.remote_addr] > 1"
    ),
    "a limit for all": LIMIT.format(key="0", condition="uploads[0] in (2, 3, 4, 5)"),
}


def doctor(tmp_path, guard, **options):
    if not (tmp_path / "fork").exists():
        make_checkout(tmp_path / "fork", GUARD.format(guard))
    return command(tmp_path, "doctor", "fork", **options)


@pytest.mark.parametrize("name", GUARDS)
def test_a_guard_needs_no_settings(tmp_path, name):
    if name == "a limit for each client" and sys.platform != "linux":
        pytest.skip("only Linux has more than one loopback address")
    run = doctor(tmp_path, GUARDS[name])
    assert run.status == 0, run.output
    assert ("had to wait" in run.output) == (name == "a limit for all")


def test_a_limit_that_lasts_is_named_with_its_variable(tmp_path):
    guard = LIMIT.format(key="0", condition="uploads[0] > int(os.getenv('UPLOAD_RATE', '0'))")
    run = doctor(tmp_path, guard, settings="timing.request = 3")
    assert run.status == 2
    assert "429: Demasiadas" in run.output
    assert "UPLOAD_RATE" in run.output


def test_the_hint_about_a_key_works_as_it_stands(tmp_path):
    guard = """
    others = os.getenv("LLM_API_KEY"), os.getenv("MAX_TOKENS")
    if is_upload and request.headers.get("X-Api-Key") != os.getenv("DOOR_TOKEN", 0):
        return {"success": False, "error": "Who are you?"}, 401
    """
    refused = doctor(tmp_path, guard)
    assert "refused an upload before it called any model" in refused.output
    assert "scripted provider" not in refused.output
    settings = refused.output[refused.output.index("[launch.env]") :]
    assert list(tomllib.loads(settings)["launch"]["env"]) == ["DOOR_TOKEN"]
    assert doctor(tmp_path, guard, settings=settings).status == 0


TRACEBACK = """ent call last):
  File "/srv/backend/scripts/run.py", line 12, in main
    load(the_model_that_ranks_the_feed, from_the_folder_that_the_settings_name, or_the_hub)
  File "/suite/mirofish_contracts/stack/injected/hook.py", line 3, in hook
    return original()
  File "/srv/.venv/lib/python3.11/site-packages/hub/get.py", line 7, in load
    raise OSError(message)
    ^^^^^^^^^^^^^^^^^^^^^^
OSError: no model.
Check the cache."""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"error": "Not ready", "data": {"why": ["no graph", "b"]}}, "Not ready (no graph; b)"),
        ({"error": "Not ready", "issues": [{"text": "no graph"}]}, "Not ready (no graph)"),
        ({"error": "Not ready: no graph", "reasons": ["no graph"]}, "Not ready: no graph"),
        ({"detail": ["sin grafo ñ"]}, '{"detail": ["sin grafo ñ"]}'),
        ({"error": TRACEBACK}, "OSError: no model. Check the cache. (at scripts/run.py:12)"),
    ],
)
def test_a_refusal_is_described_with_its_reasons(body, expected):
    assert describe(Exchange(route="POST /api/x", status=409, body=body)) == expected
