"""The API scenarios on live stacks, and the benchmark that they are compared with."""

import base64
import contextlib
import math
import os
from functools import partial

import pytest
import schemathesis

from benchmarks import schemathesis_alone
from mirofish_contracts.core.contract import CONTRACTS, Broken, Row, Unsure
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Fault, Script
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import PREPARED, Report
from mirofish_contracts.core.steps.api import Request, Seed
from mirofish_contracts.drivers.openapi.overlay import load_api
from mirofish_contracts.drivers.player import play
from mirofish_contracts.engine.generator import sample
from mirofish_contracts.llm.server import ProviderServer
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.openapi import SCHEMA
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.launcher import LaunchedStack
from mirofish_contracts.stores import scripted_model
from strategies.api import after_a_run, without_a_run

API = load_api(SCHEMA)


@contextlib.contextmanager
def started(settings):
    with contextlib.ExitStack() as cleanup:
        model = scripted_model(settings)
        server = ProviderServer(model)
        cleanup.callback(server.stop)
        stack = LaunchedStack(settings, server.url)
        cleanup.callback(stack.close)
        yield stack, model


def played(scenario, stack, model):
    with play(scenario, stack, model, lambda: math.inf) as session:
        return session.history


def findings(histories, kind):
    checks = [each for name, each in CONTRACTS.items() if name.startswith("api.")]
    return [f for each in histories for check in checks for f in check(each) if isinstance(f, kind)]


def outcomes(histories):
    rows = findings(histories, Row)
    return {row.key: row.cells["outcome"] for row in rows if row.table == "operations"}


def runs_started(histories):
    exchanges = [each for history in histories for each in history.exchanges()]
    return sum(each.route == routes.START and each.accepted for each in exchanges)


@pytest.fixture(scope="module")
def reference():
    with started(Settings()) as (stack, model):
        yield stack, model


@pytest.fixture
def by_url(reference):
    """The reference stack, as the suite sees it through `--stack URL`."""
    with contextlib.closing(Stack(Settings(), reference[0].url)) as stack:
        yield stack, reference[1]


def test_the_gate_tries_everything_and_leaves_a_running_stack_as_it_was(reference, by_url):
    owned, model = reference
    with play(Scenario(steps=(*PREPARED, Report())), owned, model, lambda: math.inf) as user:

        def state():
            lists = ["GET /api/graph/project/list", "GET /api/report/list"]
            return [user.read(route).body for route in (*lists, routes.SIMULATION, routes.GRAPH)]

        before, processes = state(), len(owned.workspace.processes())
        gate = (without_a_run(API, partial(sample, seed=0)), after_a_run(API))
        histories = [played(scenario, *by_url) for scenario in gate]
        assert state() == before
        assert user.until(lambda: len(owned.workspace.processes()) <= processes, 30)
    sent = str([(each.path, each.sent) for history in histories for each in history.exchanges()])
    assert [its_id for its_id in user.ids.values() if its_id in sent] == []
    assert findings(histories, Broken | Unsure) == []
    assert outcomes(histories) == dict.fromkeys(API.operations, "succeeded")
    assert runs_started(histories) == 2


def test_a_write_that_takes_no_id_is_kept_from_a_running_stack(reference, by_url):
    wipe = Scenario(steps=(Request(route="DELETE /api/cache", writes=True, unscoped=True),))
    assert len(played(wipe, *reference).acts[0].exchanges) == 1
    assert played(wipe, *by_url).acts[0].exchanges == []


def test_an_id_is_never_taken_from_an_unfiltered_list(reference):
    listing = Request(route="GET /api/graph/project/list", keeps={"graph_id": "/data/0/project_id"})
    deletion = Request(route=routes.DELETE_GRAPH, path={"graph_id": "{graph_id}"}, writes=True)
    history = played(Scenario(steps=(Seed(fixture="project"), listing, deletion)), *reference)
    assert [act.outcome for act in history.acts] == ["done", "done", "skipped"]


def test_failed_seeding_is_not_retried_and_earlier_fixtures_still_work(reference):
    def read(route, name, needs):
        return Request(route=route, path={name: f"{{{name}}}"}, needs=needs, input="example")

    graph = read(routes.GRAPH, "graph_id", "graph")
    scenario = Scenario(
        script=Script(faults=(Fault(kind="401", stage="extraction"),)),
        steps=(graph, graph, read(routes.PROJECT, "project_id", "project")),
    )
    history = played(scenario, *reference)
    assert [act.outcome for act in history.acts_of(Seed)] == ["failed", "done"]
    assert outcomes([history]) == {routes.GRAPH: "never succeeded", routes.PROJECT: "succeeded"}
    assert findings([history], Unsure)


def cli_event(check, route, body, mode):
    """One failure, as the CLI's NDJSON report holds it."""
    case = {"meta": {"components": {"body": {"mode": mode}}}}
    request = {
        "headers": {"Content-Type": ["application/json"]},
        "body": {"$base64": base64.b64encode(body).decode()},
    }
    failure = {"type": "Kind", "operation": route, "message": ""}
    checks = [{"name": check, "failure_info": {"failure": failure}}, {"name": "one that passed"}]
    recorder = {
        "cases": {"a": {"value": case}},
        "interactions": {"a": {"request": request}},
        "checks": {"a": checks},
    }
    return {"ScenarioFinished": {"recorder": recorder}}


def test_the_benchmark_groups_causes_as_the_contracts_do():
    events = [
        {"Initialize": {}},
        cli_event("not_a_server_error", routes.STOP, b"[1]", "negative"),
        cli_event("not_a_server_error", routes.START, b"{", "negative"),
        cli_event("not_a_server_error", routes.STOP, b'{"simulation_id": 1}', "negative"),
        cli_event("not_a_server_error", routes.STOP, b'{"simulation_id": "s"}', "positive"),
        cli_event("negative_data_rejection", routes.START, b'{"force": 7}', "negative"),
        cli_event("use_after_free", routes.CHAT, b"{}", "positive"),
    ]
    assert schemathesis_alone.causes_in(events) == {
        "not_a_server_error/malformed-body": [routes.START, routes.STOP],
        "not_a_server_error/bad-field": [routes.STOP],
        "not_a_server_error/valid-request": [routes.STOP],
        "negative_data_rejection/field-accepted": [routes.START],
        "use_after_free/Kind": [routes.CHAT],
    }


def test_the_benchmark_keeps_the_cli_inside_the_scratch_copy():
    operation = schemathesis.openapi.from_dict(API.document)["/api/graph/build"]
    case = operation["POST"].Case(body={"project_id": "a/../b", "chunk_size": 1, "force": True})
    schemathesis_alone.before_call(None, case, {})
    assert case.body == {"project_id": "a____b", "force": True}


@pytest.mark.skipif("MIROFISH_STACK" not in os.environ, reason="MIROFISH_STACK names no checkout")
def test_nearly_every_operation_succeeds_on_a_real_stack():
    histories = []
    for scenario in (without_a_run(API, partial(sample, seed=0)), after_a_run(API)):
        with started(Settings(stack=os.environ["MIROFISH_STACK"])) as (stack, model):
            histories.append(played(scenario, stack, model))
    succeeded = [route for route, outcome in outcomes(histories).items() if outcome == "succeeded"]
    assert len(set(succeeded) - {routes.HEALTH}) >= 55
    assert findings(histories, Unsure) == []
    assert runs_started(histories) <= 2
