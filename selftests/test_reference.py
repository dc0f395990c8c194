"""What the suite's contracts do not already show about the reference stack."""

import ast
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import yaml

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import ANSWER_WORD, POST_FACT, REPORT_FACT, Fault, Script
from mirofish_contracts.core.settings import Launch, Settings
from mirofish_contracts.core.steps import PREPARED, AwaitAgents, AwaitEnd, Report, Start, Upload
from mirofish_contracts.core.waiting import until
from mirofish_contracts.drivers.player import play
from mirofish_contracts.engine import suite
from mirofish_contracts.llm.server import ProviderServer
from mirofish_contracts.stack.launcher import LaunchedStack
from mirofish_contracts.stores import scripted_model
from reference.catalogue import DEFECTS
from reference.defects import VARIANTS
from reference.documents import text_of
from reference.errors import Refused
from strategies.graph import ENCODINGS, article

SOURCES = sorted((suite.ROOT / "reference").rglob("*.py"))
MEMORY_TURNS = 3
ROUNDS = 6


@pytest.fixture(scope="module")
def provider():
    server = ProviderServer(scripted_model(Settings()))
    yield server
    server.stop()


@contextmanager
def started(provider, **env):
    stack = LaunchedStack(Settings(launch=Launch(env=env)), provider.url)
    try:
        yield stack
    finally:
        stack.close()


def playing(stack, provider, *steps, **script):
    scenario = Scenario(steps=steps, script=Script(**script))
    return play(scenario, stack, provider.model, lambda: 60)


@pytest.fixture(scope="module")
def stack(provider):
    with started(provider, REFERENCE_MEMORY_TURNS=str(MEMORY_TURNS)) as stack:
        yield stack


@pytest.fixture(scope="module")
def finished(stack, provider):
    """A session with a report, whose runner waits for interviews."""
    steps = (*PREPARED, Start(max_rounds=ROUNDS), AwaitEnd(), Report())
    with playing(stack, provider, *steps) as session:
        assert [act.outcome for act in session.history.acts] == ["done"] * len(steps)
        yield session


def get(session, path, **params):
    return session.call(f"GET /api/{path}", params=params).data


def post(session, path, **body):
    return session.call(f"POST /api/{path}", json=session.simulation | body)


def test_it_has_exactly_the_routes_of_the_schema():
    from reference.api import app

    paths = yaml.safe_load((suite.ROOT / "contracts/openapi.yaml").read_text())["paths"]
    described = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    served = {
        f"{method} {rule.rule.replace('<', '{').replace('>', '}')}"
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
        if rule.rule.startswith(("/api/", "/health"))
    }
    assert served == described


def test_it_imports_nothing_from_the_suite():
    imported = set()
    for node in (node for path in SOURCES for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add(node.module.partition(".")[0])
    assert "openai" in imported
    assert not imported & {"mirofish_contracts", "contracts", "strategies", "tests"}


def test_every_defect_has_a_switch_and_every_switch_a_defect():
    paths = [*SOURCES, *(suite.ROOT / "reference/page").glob("*.js")]
    code = "".join(path.read_text() for path in paths if path.name != "defects.py")
    arguments = " ".join(re.findall(r"\b(?:active|defect)\((.*?)\)", code))
    own = {name for name, defect in DEFECTS.items() if not defect.includes}
    assert set(re.findall(r'"(.*?)"', arguments)) == own | set(VARIANTS)


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ({"REFERENCE_DEFECTS": "no-retries, no-unwraping"}, "Did you mean 'no-unwrapping'?"),
        ({"REFERENCE_MEMORY_TURNS": "-1"}, "REFERENCE_MEMORY_TURNS is '-1'"),
        ({"REFERENCE_MEMORY_TOKENS": "8k"}, "REFERENCE_MEMORY_TOKENS is '8k'"),
        ({"FLASK_PORT": "70000"}, "FLASK_PORT is 70000"),
        ({"LLM_BASE_URL": ""}, "LLM_BASE_URL is not set"),
        ({"LLM_BASE_URL": "127.0.0.1:1/v1"}, "Begin it with http://"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, provider, setting, advice):
    env = {"PYTHONPATH": str(suite.ROOT), "LLM_BASE_URL": provider.url, "FLASK_PORT": "0"} | setting
    command = [sys.executable, "-m", "reference"]
    ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, timeout=60)
    assert ended.returncode == 1
    assert advice in ended.stderr.decode()
    assert b"Traceback" not in ended.stderr


def test_the_provider_knows_every_prompt(finished, provider):
    assert not any(provider.model.anomalies().values())
    assert {call.stage for call in finished.calls()} == {
        *("ontology", "extraction", "profile", "time-config", "event-config", "agent-config"),
        *("agent", "outline", "section"),
    }


def test_a_prompt_states_its_ranges(finished):
    (call,) = finished.calls("time-config")
    assert "\n- total_simulation_hours: 24-168\n- minutes_per_round: 30-120\n" in call.prompt


def test_memory_keeps_as_many_turns_as_asked(finished):
    turns_that_forgot = {call.turn for call in finished.calls("agent") if call.forgot}
    assert turns_that_forgot == set(range(MEMORY_TURNS + 2, ROUNDS + 1))


def test_the_views_of_a_run_count_the_same_actions(finished):
    run = "simulation/{simulation_id}"
    # Each platform also has the opening post.
    total = len(finished.calls("agent")) + 2
    assert get(finished, f"{run}/run-status")["total_actions_count"] == total
    assert len(get(finished, f"{run}/run-status/detail")["all_actions"]) == total
    stats = get(finished, f"{run}/agent-stats")["stats"]
    assert sum(row["total_actions"] for row in stats) == total
    timeline = get(finished, f"{run}/timeline", start_round=2, end_round=3)["timeline"]
    assert [row["round_num"] for row in timeline] == [2, 3]
    one_turn = {"platform": "reddit", "agent_id": 1, "round_num": 2}
    (action,) = get(finished, f"{run}/actions", **one_turn)["actions"]
    assert POST_FACT in action["action_args"]["content"]
    posts = get(finished, f"{run}/posts", platform="reddit", offset=1, limit=2)
    assert (posts["count"], posts["total"]) == (2, total // 2)


def test_a_survey_is_answered_and_remembered(finished):
    survey = post(finished, "simulation/interview/all", prompt="Why?", platform="reddit")
    answers = survey.data["result"]["results"]
    assert sorted(answers) == ["reddit_0", "reddit_1", "reddit_2"]
    assert all(ANSWER_WORD in answer["response"] for answer in answers.values())
    past = post(finished, "simulation/interview/history", agent_id=1).data["history"]
    assert past == [answers["reddit_1"]]
    assert post(finished, "simulation/interview", agent_id=3, prompt="Why?").status == 404


def test_the_views_of_a_report_hold_the_same_text(finished):
    text = get(finished, "report/{report_id}")["markdown_content"]
    assert finished.call("GET /api/report/{report_id}/download").body == text
    section = get(finished, "report/{report_id}/section/2")["content"]
    assert REPORT_FACT in section
    assert text.endswith(section)
    assert finished.call("GET /api/report/{report_id}/section/3").status == 404


@pytest.mark.parametrize(
    ("language", "encoding"),
    [(language, each) for language in ENCODINGS for each in ENCODINGS[language] if each != "pdf"],
)
def test_a_document_is_read_as_unicode_or_refused(language, encoding):
    text = article(language, encoding).text
    if encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert text_of("a.txt", text.encode(encoding)) == text
    else:
        with pytest.raises(Refused, match="UTF-8"):
            text_of("a.txt", text.encode(encoding))


def test_a_refusal_names_the_field(finished):
    refusal = post(finished, "simulation/interview/batch", interviews=[{"agent_id": "0"}])
    assert refusal.status == 400
    assert refusal.reason.startswith("interviews.0.agent_id: ")


@pytest.mark.parametrize(
    "path",
    ["/", "/process/x", "/simulation/x", "/simulation/x/start", "/report/x", "/interaction/x"],
)
def test_the_page_is_served_at(stack, path):
    assert "/page/views.js" in stack.http.get(stack.url + path).text


def test_a_backend_leaves_nothing_unfinished(provider):
    """A crash fails the jobs that it interrupts, and SIGTERM ends every process."""
    with started(provider, REFERENCE_DEFECTS="ui-raw-html") as stack:
        assert stack.http.get(f"{stack.url}/page/defects.json").json() == ["ui-raw-html"]
        stall = (Fault(kind="stall", stage="extraction"),)
        with playing(stack, provider, Upload(), faults=stall) as session:
            session.call("POST /api/graph/build", json=session.ids)
            assert session.until(lambda: session.calls("extraction"), 30)
            stack.restart()
            project = get(session, "graph/project/{project_id}")
            assert (project["status"], "restarted" in project["error"]) == ("failed", True)
        with playing(stack, provider, *PREPARED, Start(), AwaitAgents(), pace=0.5) as session:
            (runner,) = stack.runners(session.ids["simulation_id"])
            fork_server = runner.parent()
            processes = [runner, fork_server, fork_server.parent()]
            assert processes[-1].ppid() == os.getpid()
            processes[-1].send_signal(signal.SIGTERM)
            assert until(lambda: not set(processes) & set(stack.workspace.processes()), 30)
