"""`init`, what `doctor` suggests, and logins."""

import tomllib

from command import command, make_checkout

from mirofish_contracts.core.history import Call, History
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.tools.doctor.suggestions import stage_rules

EMPTY = "--contract=failure.empty-input"
WANTS_A_USER = """
import os, flask

def guarded(self, serve=flask.Flask.dispatch_request):
    request = flask.request
    if request.path == "/api/auth/login":
        admin = {"email": os.environ["ADMIN_EMAIL"], "password": os.environ["ADMIN_PASSWORD"]}
        answer = flask.make_response({}, 200 if request.json == admin else 401)
        answer.set_cookie("session", "let-in")
        return answer
    if request.path.startswith("/api/") and request.cookies.get("session") != "let-in":
        return {"success": False, "error": "Log in."}, 401
    return serve(self)

flask.Flask.dispatch_request = guarded
"""


def test_init_learns_a_login_and_replaces_nothing(tmp_path):
    fork = make_checkout(tmp_path / "fork", WANTS_A_USER)
    (fork / ".gitignore").write_bytes(b"*.log\r\nreports/")
    first = command(fork, "init", EMPTY, "-n0", "--action=us/contracts@v1")
    assert first.status == 0, first.output
    settings = tomllib.loads((fork / "mirofish-contracts.toml").read_text())
    assert settings["login"]["path"] == "/api/auth/login"
    assert settings["baseline"] == "mirofish-baseline.json"
    assert (fork / ".gitignore").read_bytes() == b"*.log\r\nreports/\r\n/.mirofish-contracts/\r\n"
    assert (
        "uses: us/contracts@v1" in (fork / ".github/workflows/mirofish-contracts.yml").read_text()
    )
    again = command(fork, "init")
    assert (again.status, "Wrote" in again.output) == (0, False)


def test_init_leaves_a_wrong_folder_alone(tmp_path):
    run = command(tmp_path, "init")
    assert (run.status, list(tmp_path.iterdir())) == (2, [])
    assert "does not look like a MiroFish checkout" in run.output


def test_a_suggested_rule_matches_the_call():
    prompt = 'Moderate this.\nAnswer {"is_allowed": true, "reasons": ["why"]}'
    [suggestion] = stage_rules([History(calls=[Call(stage="unrecognised", prompt=prompt)] * 2)])
    [rule] = Settings.model_validate(tomllib.loads(suggestion.toml)).stages
    assert rule.contains == ("is_allowed", "reasons")
    assert rule.reply == {"is_allowed": True, "reasons": []}


def test_explain(tmp_path):
    told = command(tmp_path, "explain", "api.no-server-error/valid-request")
    assert (told.status, "Answer the valid request" in told.output) == (0, True)
    assert "Did you mean 'stop.halts'" in command(tmp_path, "explain", "stop.halt").output
