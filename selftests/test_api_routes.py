"""Which routes the backend has, which its frontend calls, and the verdict where they differ."""

import contextlib
import math
import threading
from types import SimpleNamespace

import pytest
from command import make_checkout
from flask import Flask, abort, jsonify
from histories import act, error, history, ok
from test_api_contracts import REFUSAL, rows, success, tried
from test_api_live import API, played, started
from werkzeug.serving import make_server

from contracts import api
from mirofish_contracts.core.contract import Broken, Held, Unsure
from mirofish_contracts.core.history import Act
from mirofish_contracts.core.route_checks import RouteCheck, RouteChecks
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps.api import CheckRoutes, Request, Seed
from mirofish_contracts.drivers.openapi.frontend_calls import frontend_calls
from mirofish_contracts.drivers.openapi.route_probe import Prober
from mirofish_contracts.pipeline import routes
from mirofish_contracts.stack.base import Stack

PAGE = "<script></script>"
SOURCE = "the frontend's source"


def sibling(answer):
    return lambda app: app.get("/api/simulation/<name>", endpoint="sibling")(answer)


def handler(answer):
    return lambda app: app.errorhandler(Exception)(answer)


# What a path that has no route meets.
FALLBACKS = {
    "nothing": lambda app: None,
    "a sibling's 404": sibling(lambda name: (jsonify(error=f"no {name}"), 404)),
    "a sibling's 400": sibling(lambda name: (jsonify(error="not an id"), 400)),
    "a sibling's 500": sibling(lambda name: (jsonify(error=f"no {name}"), 500)),
    "a sibling's success": sibling(lambda name: success(simulation_id=name, status="idle")),
    "a JSON 404": handler(lambda _: (REFUSAL, 404)),
    "a handler's 500": handler(lambda error: ({"error": str(error)}, 500)),
    "a handler's 200": handler(lambda _: REFUSAL),
    "a handler's page": handler(lambda _: PAGE),
    "a catch-all page": lambda app: app.get("/<path:rest>", endpoint="page")(lambda rest: PAGE),
}


@contextlib.contextmanager
def probing(*changes):
    app, writes = Flask("stack"), []
    for path in ("/api/graph/ontology/generate", "/api/simulation/start"):
        app.post(path, endpoint=path)(lambda: writes.append(1) or success())
    app.get("/api/simulation/list", endpoint="list")(lambda: {"success": True, "data": []})
    app.get("/api/simulation/<name>/config", endpoint="config")(lambda name: abort(404))
    for change in changes:
        change(app)
    server = make_server("127.0.0.1", 0, app)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with contextlib.closing(Stack(Settings(), f"http://127.0.0.1:{server.port}")) as stack:
        timing = stack.settings.timing
        prober = Prober(SimpleNamespace(stack=stack, timing=timing, time_left=lambda: math.inf))
        yield lambda route: prober.check(route, route.split()[1].format(simulation_id="none"))
    server.shutdown()
    server.server_close()
    assert writes == []


@pytest.mark.parametrize("fallback", FALLBACKS)
def test_a_missing_route_is_told_from_one_that_finds_nothing(fallback):
    with probing(FALLBACKS[fallback]) as check:
        for route in (routes.START, routes.SIMULATIONS, routes.CONFIG):
            assert check(route).presence == "served", route
        for route in (routes.STOP, routes.HISTORY, routes.RUN_STATUS, "PUT /api/simulation/start"):
            assert check(route).is_lacking, route


@pytest.mark.parametrize("answer", [(REFUSAL, 401), (REFUSAL, 503), ("", 204)])
def test_an_answer_that_every_path_gets_proves_nothing(answer):
    with probing(lambda app: app.before_request(lambda: answer)) as check:
        assert check(routes.START).presence == "unknown"


CLIENT = """\
import service from './index'
export const used = (id) => service.get(`/api/used/${id}?full=1`)
export function viaHelper(data) {
  return service({
    url: '/api/via-helper',
    method: 'post',
  })
}
export const summed = (row) => fetch('/api/summed/' + row.id + '/end')
export const vague = (options) => fetch('/api/vague', options)
export const anyAction = (action) => service.post(`/api/things/${action}`)
export const elsewhere = (host) => fetch(`${host}/api/tags`)
export const onlyImported = () => service.get('/api/dead/imported')
export const ofADeadHandler = () => service.get('/api/dead/handler')
export const ofADeadView = () => service.get('/api/dead/view')
const listed = () => service.get('/api/dead/listed')
export { listed }
export const reports = {
  remove: (id) => service.delete(`/api/reports/${id}`),
  async share() {
    return service.post('/api/dead/method')
  },
}
"""
VIEW = """\
<template>
  <p>POST /api/dead/label</p>
  <!-- <button @click="deadHandler" /> <OldView /> -->
  <run-panel @click="refresh" />
</template>
<script setup>
import { used as read, onlyImported, ofADeadHandler, reports } from '@/api'
import OldView from './OldView.vue'
import RunPanel from './RunPanel.vue'
// fetch('/api/dead/comment')
const refresh = async () => {
  await read(1)
  reports.remove(1)
}
async function deadHandler() {
  await ofADeadHandler()
}
</script>
"""
FRONTEND = {
    "index.html": '<script type="module" src="/src/start.js"></script>',
    "src/start.js": "route({\n  component: () => import('./View.vue'),\n})",
    "src/View.vue": VIEW,
    "src/OldView.vue": "import { ofADeadView } from './api'\nofADeadView()",
    "src/RunPanel.vue": "import * as api from './api/client'\n"
    "api.viaHelper(api.summed(), api.vague(), api.anyAction(), api.elsewhere())",
    "src/api/index.js": "export * from './client'",
    "src/api/client.js": CLIENT,
    "src/orphan.js": "fetch('/api/dead/file')",
}


def write_frontend(root, files):
    for name, text in files.items():
        (root / "frontend" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "frontend" / name).write_text(text)


def test_only_the_calls_of_reachable_code_count(tmp_path):
    write_frontend(tmp_path, FRONTEND)
    assert [(each.method, each.path, each.where[-2:]) for each in frontend_calls(tmp_path)] == [
        ("GET", "/api/used/{id}", ":2"),
        ("POST", "/api/via-helper", ":5"),
        ("GET", "/api/summed/{id}/end", ":9"),
        ("", "/api/vague", "10"),
        ("DELETE", "/api/reports/{id}", "19"),
    ]


def test_a_route_that_is_misspelt_on_either_side_is_a_violation(tmp_path):
    checkout = make_checkout(tmp_path, first="OPTIONAL_ROUTE = '/api/accounts/me'")
    for file in (checkout / "backend/reference/api").glob("*.py"):
        text = file.read_text().replace("simulation/history", "simulation/histroy")
        file.write_text(text.replace("/agent-stats", "/statistics"))
    calls = (
        "fetch('/api/simulation/history')",
        "fetch('/api/simulation/stpo', {method: 'POST'})",
        "fetch('/api/simulation/start', {method: 'POST'})",
        "if (hasAccounts) fetch('/api/accounts/me')",
        "const unused = (id) => fetch(`/api/simulation/${id}/agent-stats`)",
    )
    write_frontend(checkout, {"src/main.js": "\n".join(calls)})
    # Without a simulation to name, the last is not even sent.
    examples = [
        Request(route=routes.HISTORY, input="example"),
        Request(route=routes.SIMULATIONS, input="example"),
        Request(
            route=routes.AGENT_STATS, input="example", path={"simulation_id": "{simulation_id}"}
        ),
    ]
    scenario = Scenario(steps=(CheckRoutes(routes=tuple(API.operations)), *examples))
    with started(Settings(stack=str(checkout))) as (stack, model):
        findings = api.matches_schema(played(scenario, stack, model))
    [broken] = [each for each in findings if isinstance(each, Broken | Unsure)]
    assert (broken.cause, broken.place) == ("route-missing", SOURCE)
    assert set(broken.extent) == {routes.HISTORY, "POST /api/simulation/stpo"}
    assert "frontend/src/main.js:2 calls POST" in broken.seen
    assert broken.smallest.steps == scenario.steps[:1]
    outcomes = [cells["outcome"] for cells in rows(findings, "operations").values()]
    assert outcomes == ["absent", "succeeded", "absent"]


def checked(route, presence):
    checks = RouteChecks(by_route={route: RouteCheck(presence=presence, caller="main.js:1")})
    return Act(step=CheckRoutes(), seen=checks.model_dump())


def judged(route, *acts):
    findings = api.matches_schema(history(*acts))
    verdicts = [type(each) for each in findings if getattr(each, "place", "") == SOURCE]
    return rows(findings, "operations")[route]["outcome"], *verdicts


@pytest.mark.parametrize(
    ("presence", "status", "body", "expected"),
    [
        ("served", 404, REFUSAL, ("never succeeded", Held)),
        ("unknown", 404, REFUSAL, ("absent", Held)),
        ("missing", 500, REFUSAL, ("absent", Broken)),
        ("missing", 200, {"success": True, "data": []}, ("succeeded", Held)),
        ("swallowed", 200, success(status="idle"), ("absent", Broken)),
    ],
)
def test_the_check_outweighs_an_answer_that_misleads(presence, status, body, expected):
    route = routes.HISTORY
    assert (
        judged(route, checked(route, presence), tried(route, "example", status, body)) == expected
    )


def test_a_route_that_seeding_does_not_find_is_absent():
    route = routes.PREPARE_TASK
    seed = act(
        Seed(fixture="report"), ok(routes.PREPARE), error(route, 404, "no"), outcome="failed"
    )
    example = Act(step=Request(route=route, input="example"), outcome="skipped")
    assert judged(route, checked(route, "unknown"), seed, example) == ("absent", Broken)


def test_an_example_skipped_for_a_missing_id_is_inconclusive():
    step = Request(route=routes.ENTITY, input="example")
    skipped = Act(step=step, outcome="skipped", detail="there was no {entity_uuid} to send")
    [doubt] = api.unknown_id(history(skipped))
    assert "no {entity_uuid}" in doubt.reason
    assert "x-needs" in doubt.reason
    seed = Act(step=Seed(fixture="graph"), outcome="failed", detail="build: no")
    [cause] = api.unknown_id(history(seed, skipped))
    assert "build: no" in cause.reason
