"""Forks that have routes of their own, or another prefix: whole runs, and literal histories."""

import json

import httpx
import pytest
from command import BRISK, command, has_browser, make_checkout
from histories import act, error, history, verdict

from mirofish_contracts.core.history import Call, Exchange
from mirofish_contracts.core.script import NOT_SERVED
from mirofish_contracts.core.steps.api import Request
from mirofish_contracts.drivers.openapi.overlay import load_api
from mirofish_contracts.pipeline.openapi import SCHEMA, mirofish_api
from mirofish_contracts.stack.served_routes import ask_for_routes

OWN_ROUTES = """
import uuid
from flask import request
from reference.api import app
from reference.store import simulations

notes = {}

def actions_of(key):
    simulations.get(key)
    answer = app.test_client().get(f"/api/simulation/{key}/actions").get_json()
    return answer["data"]["actions"]

@app.get("/api/simulation/<sim_id>/busiest")
def busiest(sim_id):
    platform = request.args.get("platform")
    actions = [a for a in actions_of(sim_id) if platform in (None, a["platform"])]
    return {"success": True, "data": {"round": max([a["round_num"] for a in actions], default=0)}}

@app.route("/api/simulation/<sim_id>/notes", methods=["GET", "POST"])
def note(sim_id):
    simulations.get(sim_id)
    if request.method == "POST":
        if not isinstance(text := request.get_json().get("text"), str):
            return {"success": False, "error": "Give a text."}, 400
        notes.setdefault(sim_id, []).append({"text": text, "id": uuid.uuid4().hex})
    return {"success": True, "data": notes.get(sim_id, [])}

@app.delete("/api/simulation/<sim_id>/notes/<note_id>")
def remove_note(sim_id, note_id):
    kept = [each for each in notes.get(sim_id, []) if each["id"] != note_id]
    if kept == notes.get(sim_id, []):
        return {"success": False, "error": "No such note."}, 404
    notes[sim_id] = kept
    return {"success": True}

@app.post("/api/admin/wipe")
def wipe():
    raise SystemExit
"""
BUSIEST = "GET /api/simulation/{simulation_id}/busiest"
LEARNING = ("--contract=api.no-server-error", "--contract=apart.projects")


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")


def test_a_fork_is_learned_and_its_losses_fail_the_gate(tmp_path):
    checkout = make_checkout(tmp_path / "fork", first=OWN_ROUTES)
    settings = f'skip_routes = ["/api/admin/*"]\n{BRISK}'
    options = ("run", "fork", "-n0", *LEARNING, "-k=test_learned")
    base = command(tmp_path, *options, settings=settings)
    assert not base.violations("api.no-server-error"), base.output
    routes = {f"{r['method']} {r['path']}": r for r in base.report["routes"]}
    assert (routes[BUSIEST]["known"], routes[BUSIEST]["tried"]) == (False, True)
    assert not routes["POST /api/admin/wipe"]["tried"]
    assert {name for name, each in routes.items() if each["known"]} == {*mirofish_api().operations}
    offered = load_api(SCHEMA, tmp_path / "reports/routes-overlay.yaml").operations
    assert {each.name for each in offered[BUSIEST].fields} == {"simulation_id", "platform"}
    assert command(tmp_path, "baseline").status == 0

    edit(checkout / "backend/run.py", ", default=0)", ")")
    edit(checkout / "backend/run.py", "if kept ==", "if not kept or kept ==")
    edit(checkout / "backend/reference/api/reports.py", "[from_line:]", "[from_line + 1 :]")
    head = command(tmp_path, *options, "--baseline=mirofish-baseline.json")
    assert head.status == 1
    crash = head.violations("api.no-server-error")["api.no-server-error/valid-request"]
    assert {"before a run", "empty run"} <= {*crash["extents"][BUSIEST]}
    losses = " ".join(head.report["gate"]["lost_ground"])
    assert "/agent-log" in losses and "/notes/{note_id} again: it fails" in losses, losses


@pytest.mark.skipif(not has_browser(), reason="it needs Chromium")
def test_a_moved_prefix_is_followed_by_the_api_and_the_pages(tmp_path):
    checkout = make_checkout(tmp_path / "fork")
    reference = checkout / "backend/reference"
    edit(
        reference / "api/routing.py",
        "template.replace(",
        'template.replace("/api/", "/api/v1/").replace(',
    )
    edit(reference / "page/parts.js", "`/api/${path}`", "`/api/v1/${path}`")
    run = command(tmp_path, "run", "fork", "-n0", "--contract=ui.matches-api", settings=BRISK)
    assert run.status == 0, run.output
    upload = next(each for each in run.report["routes"] if "ontology" in each["path"])
    assert (upload["path"], upload["known"]) == ("/api/v1/graph/ontology/generate", True)
    [play] = run.report["plays"]["the pages"]
    assert "are shown" in play["the interaction page"]["answers of POST /api/report/chat"]
    assert "all" in play["the report page"]["section lines on opening"]


def serving(answers):
    def answer(request):
        body = answers.get(request.url.path)
        return httpx.Response(200 if body else 404, content=json.dumps(body or {}))

    client = httpx.Client(transport=httpx.MockTransport(answer))
    return ask_for_routes(client, "http://stack.invalid", 1, owned=False)


def test_a_running_stack_is_read_from_its_openapi_file():
    top = {"name": "top", "in": "query", "schema": {"type": "integer", "default": 5}}
    paths = {
        "/api/runs/{simId}/best": {"get": {"parameters": [top]}},
        "/api/broken": {"post": {"parameters": [{"$ref": "#/nowhere"}]}},
    }
    best, broken = reversed(serving({"/openapi.json": {"paths": paths}}).own)
    assert (best.name, broken.name) == ("GET /api/runs/{simulation_id}/best", "POST /api/broken")
    assert [(each.name, each.default) for each in best.parameters][1] == ("top", 5)


@pytest.mark.parametrize(("prefix", "moved"), [("/api", None), ("/api/v2", "/api/v2/report")])
def test_a_running_stack_without_one_is_asked_under_the_usual_prefixes(prefix, moved):
    served = serving({f"{prefix}/graph/project/list": {"success": True}})
    assert (served.routes, served.moved.get("/api/report")) == ([], moved)


def test_a_route_is_not_blamed_for_what_a_stand_in_lacks():
    route = "GET /api/memory/threads"
    crash = act(Request(route=route, guessed=True), error(route, 500, f"404: {NOT_SERVED}"))
    assert verdict("api.no-server-error", history(crash)) == "silent"


@pytest.mark.parametrize(
    ("stage", "expected"), [("chat", "valid-request"), ("unrecognised", "silent")]
)
def test_an_own_route_is_not_blamed_for_a_placeholder_reply(stage, expected):
    route = "POST /api/simulation/{simulation_id}/summary"
    crash = act(Request(route=route, guessed=True), error(route, 500, "Expecting value"))
    judged = history(crash, calls=[Call(stage=stage, at=2)])
    assert verdict("api.no-server-error", judged) == expected


@pytest.mark.parametrize(
    ("marker", "expected"), [("mfc0000000000", "held"), ("mfc00000000ff", "leak")]
)
def test_an_own_route_shows_no_other_project(marker, expected):
    route = "GET /api/simulation/{simulation_id}/export"
    request = Request(route=route, path={"simulation_id": "{simulation_id}"}, guessed=True)
    answer = Exchange(route=route, content_type="text/csv", body=f"post\nOf {marker}")
    assert verdict("apart.projects", history(act(request, answer))) == expected
