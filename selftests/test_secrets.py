"""No value that the user gave the suite reaches a file or the screen."""

import gzip
import json
import shlex

import pytest
from command import command, make_checkout
from sample_reports import report_of, result

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.redaction import MASK, redact, register
from mirofish_contracts.core.results import Gate
from mirofish_contracts.core.secrets import register_secrets
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.settings_file import load_settings
from mirofish_contracts.reporting.redaction import redact_report, redact_stored

KEY = "sk-Zq7Lm2Xv9Tb4Nc8Rd1Wf6Hj3Kp5Ys0Ga2Ue7Io9Ml4Bn6"
ECHOES_EVERYTHING = """
import os, flask

def echoing(self, serve=flask.Flask.dispatch_request):
    request = flask.request
    if request.path.endswith("/generate") and not request.form["simulation_requirement"].strip():
        given = [os.environ[name] for name in ("DB_PWD", "SENTRY_DSN", "STRIPE_SK")]
        error = f"TypeError: {given} {request.headers['X-Session']}"
        return {"success": False, "error": error}, 500
    return serve(self)

flask.Flask.dispatch_request = echoing
"""


def everything_in(folder):
    files = [each for each in folder.rglob("*") if each.is_file()]
    contents = [(each.suffix, each.read_bytes()) for each in files]
    return b"".join(
        gzip.decompress(raw) if kind == ".gz" else raw for kind, raw in contents
    ).decode()


def test_what_the_stack_echoes_reaches_no_file_whatever_its_name(tmp_path):
    make_checkout(tmp_path / "fork", ECHOES_EVERYTHING)
    run = command(
        tmp_path,
        *("run", "-n1", "fork", "--contract=failure.empty-input", "--stack-env=DB_PWD=swordfish"),
        *("--stack-env=SENTRY_DSN=https://f00dcafe@localhost/42", "--stack-env=STRIPE_SK"),
        "--stack-env=GRAPH_BACKEND=json",
        settings='shrink = false\n[headers]\nX-Session = "opensesame"',
        STRIPE_SK="live_wombat",
    )
    assert run.status == 1, run.output
    text = run.output + everything_in(tmp_path / "reports")
    assert f"TypeError: ['{MASK}', '{MASK}', '{MASK}'] {MASK}" in text
    assert [
        each for each in ("swordfish", "f00dcafe", "wombat", "opensesame") if each in text
    ] == []
    [violation, *_] = run.violations("failure.empty-input").values()
    assert shlex.split(violation["reproduce"])[-4:] == [
        f"--stack-env={each}"
        for each in ("DB_PWD", "SENTRY_DSN", "STRIPE_SK", "GRAPH_BACKEND=json")
    ]


@pytest.mark.parametrize(
    ("settings", "echo"),
    [
        ({"launch": {"env": {"DSN": "https://wombat@localhost/1"}}}, "the user wombat"),
        ({"launch": {"env": {"DB": "pg://me:wom%2Fbat@localhost"}}}, "tried wom/bat"),
        ({"launch": {"env": {"A": 'wom"bat\n1'}}}, json.dumps('wom"bat\n1')),
        ({"launch": {"env": {"URL": "{provider}/v1?sig=wombat"}}}, "wombat"),
        ({"launch": {"command": ["serve", "--sig=wombat"]}}, "wombat"),
        ({"headers": {"Cookie": "a=1; sid=wombat"}}, "{'sid': 'wombat'}"),
        ({"headers": {"X-Id": "Scheme wombat"}}, "wombat"),
        ({"login": {"path": "/in", "body": {"user": {"phrase": "wombat"}}}}, "wombat"),
        ({"neo4j": {"uri": "bolt://localhost", "password": "wombat"}}, "wombat"),
        ({"stack": "http://wombat@localhost:5001"}, "wombat"),
    ],
)
def test_a_secret_is_found_in_any_setting_and_spelling(settings, echo):
    register_secrets(Settings.model_validate(settings))
    assert "wom" not in redact(echo)


def test_the_suites_own_words_stay():
    env = {
        "A": "json",
        "B": "openai",
        "C": "False",
        "D": "{provider}/v1",
        "E": "own-embedding-3-xl",
    }
    register_secrets(Settings.model_validate({"launch": {"env": env}}))
    text = "application/json from openai is False at /v1 for an embedding"
    assert redact(text) == text


@pytest.mark.parametrize("position", range(0, 400, 13))
def test_shortening_leaves_no_part_of_a_key(position):
    text = shorten(f"{'a' * position} {KEY} {'b' * (400 - position)}")
    assert not any(KEY[at : at + 5] in text for at in range(len(KEY) - 4))


@pytest.mark.parametrize("part", [KEY[3:], KEY[-9:], KEY[10:30]])
def test_a_part_that_the_stack_cut_out_is_masked(part):
    register([KEY])
    assert redact(f"was {part}...") == f"was {MASK}..."


def test_a_secret_that_is_echoed_as_a_number():
    register(["48151623"])
    stored = redact_stored({"body": {"pin": 48151623, "rounds": 72}})
    assert stored == {"body": {"pin": MASK, "rounds": 72}}


def test_the_gates_own_findings_are_redacted():
    register(["wombat"])
    gate = Gate(baseline="known", regressions=["build: wombat was refused"])
    assert "wombat" not in redact_report(report_of({"a.b": result()}, gate=gate)).model_dump_json()


@pytest.mark.parametrize(
    "text",
    [
        '[neo4j]\nuri = "bolt://localhost"\npassword = 48151623',
        "[launch.env]\nPIN = 48151623",
        'headers = "X-Pin: 48151623"',
        '[launch]\ncommand = "serve --pin 48151623"',
    ],
)
def test_a_mistake_in_the_settings_quotes_no_value(text, tmp_path):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(InputError) as refusal:
        load_settings(tmp_path / "settings.toml")
    assert "48151623" not in str(refusal.value)
