"""An answer must hold what MiroFish's web UI reads from that route, and nothing more."""

import pytest
from histories import act, history, ok, verdict

from mirofish_contracts.core.history import Exchange
from mirofish_contracts.core.steps import Chat
from mirofish_contracts.drivers.openapi.overlay import load_api
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.openapi import SCHEMA, merged

API = load_api(SCHEMA)
CLOCK = {"total_simulation_hours": 72, "minutes_per_round": 60}
ACTION = {"round_num": 1, "platform": "reddit", "agent_id": 0, "action_type": "CREATE_POST"}
# The least `data` that the UI can use, by route. None where it reads only `success`.
READ = {
    routes.UPLOAD: {"project_id": "p", "ontology": {}},
    routes.PROJECT: {"project_id": "p", "status": "created"},
    routes.BUILD: {"task_id": "t"},
    routes.BUILD_TASK: {"status": "pending", "progress": 0},
    routes.GRAPH: {
        "nodes": [{"uuid": "a", "name": "A", "labels": []}],
        "edges": [{"source_node_uuid": "a", "target_node_uuid": "a"}],
    },
    routes.CREATE: {"simulation_id": "s"},
    routes.PREPARE: {},
    routes.PREPARE_TASK: {"status": "pending", "progress": 0},
    routes.HISTORY: [{"simulation_id": "s", "project_id": "p"}],
    routes.SIMULATION: {"project_id": "p", "status": "created"},
    routes.LIVE_PROFILES: {"profiles": []},
    routes.CONFIG: {"time_config": {"minutes_per_round": 60}},
    routes.LIVE_CONFIG: {"config_generated": False},
    routes.START: {"total_rounds": 72},
    routes.STOP: None,
    routes.RUN_STATUS: {"runner_status": "running", "total_rounds": 72},
    routes.RUN_DETAIL: {"all_actions": [ACTION]},
    routes.INTERVIEW_SOME: {"result": {}},
    routes.ENVIRONMENT: {"env_alive": True},
    routes.CLOSE: None,
    routes.GENERATE_REPORT: {"report_id": "r"},
    routes.CHAT: {"response": "Yes."},
    routes.REPORT: {"simulation_id": "s"},
    routes.REPORT_LOG: {"logs": [{"action": "report_start"}], "from_line": 0},
    "GET /api/report/{report_id}/console-log": {"logs": [], "from_line": 0},
}


def judged(answer):
    return verdict("api.matches-schema", history(act(Chat(), answer)))


def each_without_one_field(value):
    if isinstance(value, list):
        yield from ([less] for each in value for less in each_without_one_field(each))
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield {key: each for key, each in value.items() if key != name}
            yield from (value | {name: less} for less in each_without_one_field(inner))


@pytest.mark.parametrize("route", READ)
def test_exactly_the_fields_that_the_ui_reads_are_required(route):
    body = {"success": True} | ({} if READ[route] is None else {"data": READ[route]})
    assert judged(Exchange(route=route, body=body)) == "held"
    for less in each_without_one_field(body):
        assert judged(Exchange(route=route, body=less)) != "held", less


@pytest.mark.parametrize("route", sorted(API.operations.keys() - READ.keys()))
def test_a_route_that_the_ui_never_calls_requires_nothing(route):
    for body in ({}, {"data": {}}, {"data": [{}]}):
        causes = judged(Exchange(route=route, body=body))
        # `data` still has its type, where it is sent.
        assert causes in ("held", "silent") or (body and causes == "data")


def test_a_stop_need_not_say_its_round():
    assert judged(ok(routes.STOP, simulation_id="s", runner_status="stopped")) == "held"


def test_a_written_configuration_has_what_the_set_up_page_shows():
    config = {"time_config": CLOCK, "agent_configs": []}
    assert judged(ok(routes.LIVE_CONFIG, config_generated=True, config=config)) == "held"
    for less in each_without_one_field(config):
        assert judged(ok(routes.LIVE_CONFIG, config_generated=True, config=less)) == "data.config"


def test_interview_results_may_stand_in_either_place_that_the_ui_reads():
    assert judged(ok(routes.INTERVIEW_SOME, results={})) == "held"
    assert judged(ok(routes.INTERVIEW_SOME, answers={})) == "data.result"


def test_an_overlay_may_remove_a_requirement_that_is_already_gone():
    assert merged({"type": "object"}, {"required": None}) == {"type": "object"}
