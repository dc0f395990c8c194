"""Each `api.*` contract on literal histories, passing and failing."""

import pytest

from contracts import api
from mirofish_contracts.core.contract import Broken, Held, Row, Unsure
from mirofish_contracts.core.history import Act, Call, Exchange, History
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Script
from mirofish_contracts.core.steps import Chat
from mirofish_contracts.core.steps.api import Request, Seed
from mirofish_contracts.pipeline import routes

TRACEBACK = 'Traceback (most recent call last):\n  File "/srv/app/x.py", line 1, in f'
REFUSAL = {"success": False, "error": "no"}
CONTRACTS = [
    api.no_server_error,
    api.rejects_invalid,
    api.unknown_id,
    api.matches_schema,
    api.no_internals,
]


def success(**data):
    return {"success": True, "data": data}


def tried(
    route, kind, status, body=REFUSAL, *, content_type="application/json", seen=(), **request
):
    answer = Exchange(route=route, status=status, body=body, content_type=content_type)
    step = Request(route=route, input=kind, **request)
    return Act(step=step, exchanges=[answer], seen=dict(seen))


def in_other_scenario(route, status, body, **more):
    return Act(step=Chat(), exchanges=[Exchange(route=route, status=status, body=body, **more)])


def judged(contract, *acts, **more):
    return contract(History(acts=list(acts), secrets=["sk-secret", "/srv/app"], **more))


def broken(findings):
    return {(each.cause, each.place) for each in findings if isinstance(each, Broken)}


def rows(findings, table):
    return {row.key: row.cells for row in findings if isinstance(row, Row) and row.table == table}


def test_a_refusal_keeps_every_promise():
    acts = [tried(routes.STOP, kind, 400) for kind in ("malformed", "invalid", "unknown-id")]
    for contract in (api.no_server_error, api.rejects_invalid, api.unknown_id, api.no_internals):
        assert set(judged(contract, *acts)) == {Held(routes.STOP)}


def test_one_bug_on_two_routes_is_one_cause_with_two_places():
    acts = [tried(route, "malformed", 500) for route in (routes.STOP, routes.START)]
    assert broken(judged(api.no_server_error, *acts)) == {
        ("malformed-body", routes.STOP),
        ("malformed-body", routes.START),
    }


@pytest.mark.parametrize(
    ("kind", "status", "causes"),
    [
        ("example", 500, {"valid-request"}),
        ("valid", 504, set()),
        ("doubtful", 500, {"bad-field"}),
        ("invalid", 502, {"bad-field"}),
        ("deleted-id", 500, {"unknown-id"}),
    ],
)
def test_a_server_error_is_named_after_its_input(kind, status, causes):
    findings = judged(api.no_server_error, tried(routes.CHAT, kind, status))
    assert {cause for cause, _ in broken(findings)} == causes


@pytest.mark.parametrize(
    ("act", "causes"),
    [
        (tried(routes.START, "invalid", 200, success(), field="force"), {"field-accepted"}),
        (tried(routes.START, "malformed", 200, success()), {"body-accepted"}),
        (
            tried(routes.ACTIONS, "invalid", 200, success(), field="limit", query={"limit": "x"}),
            {"query-accepted"},
        ),
        (
            tried(routes.BUILD, "invalid", 400, seen={"changed": [routes.PROJECT]}),
            {"refused-but-changed"},
        ),
        (tried(routes.START, "doubtful", 200, success()), set()),
        (tried(routes.START, "invalid", 200, REFUSAL), set()),
    ],
)
def test_invalid_input_must_be_refused_and_change_nothing(act, causes):
    assert {cause for cause, _ in broken(judged(api.rejects_invalid, act))} == causes


@pytest.mark.parametrize("kind", ["unknown", "deleted"])
def test_an_id_that_names_nothing_must_not_be_found(kind):
    found = tried(routes.RUN_STATUS, f"{kind}-id", 200, success(runner_status="idle"))
    assert broken(judged(api.unknown_id, found)) == {(f"{kind}-found", routes.RUN_STATUS)}
    not_found = tried(routes.RUN_STATUS, f"{kind}-id", 404)
    assert judged(api.unknown_id, not_found) == [Held(routes.RUN_STATUS)]


def test_answers_in_any_scenario_are_checked_against_the_schema():
    text = in_other_scenario(routes.CHAT, 200, success(response="Yes.", extra=1))
    assert judged(api.matches_schema, text) == [Held(routes.CHAT)]
    nested = in_other_scenario(routes.CHAT, 200, success(response={"response": "Yes."}))
    assert broken(judged(api.matches_schema, text, nested)) == {("data.response", routes.CHAT)}


def test_a_cause_holds_no_position_or_agent_number():
    route = "POST /api/simulation/interview/batch"
    results = {f"reddit_{number}": {"response": [number]} for number in (0, 17)}
    act = in_other_scenario(route, 200, success(result={"results": results}))
    assert broken(judged(api.matches_schema, act)) == {
        ("data.result.results.reddit_N.response", route)
    }


@pytest.mark.parametrize(
    ("status", "circumstances"),
    [
        (500, {}),
        (200, {"calls": [Call(stage="chat", fault="empty-list")]}),
        (200, {"scenario": Scenario(script=Script(replies={"time-config": {"hours": "72"}}))}),
    ],
)
def test_a_shape_that_chance_or_an_odd_reply_made_is_shown_but_not_gated(status, circumstances):
    act = in_other_scenario(routes.CHAT, status, success(response=[]))
    findings = judged(api.matches_schema, act, **circumstances)
    assert rows(findings, "faults seen in passing")
    assert all(isinstance(each, Row) for each in findings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [(TRACEBACK, "traceback"), ("cannot open /srv/app/a", "path"), ("bad key sk-secret", "key")],
)
def test_internals_are_found_at_any_depth(text, cause):
    act = tried(routes.STOP, "malformed", 500, REFUSAL | {"detail": [{"why": text}]})
    (finding,) = judged(api.no_internals, act)
    assert (finding.cause, finding.place) == (cause, routes.STOP)
    assert "sk-secret" not in finding.seen


def test_a_racy_traceback_is_not_gated_and_a_key_always_is():
    race = in_other_scenario(routes.SIMULATION, 500, REFUSAL | {"traceback": TRACEBACK})
    log_tail = in_other_scenario(routes.RUN_STATUS, 200, success(error=TRACEBACK))
    findings = judged(api.no_internals, race, log_tail)
    assert len(rows(findings, "faults seen in passing")) == len(findings) == 2
    key = in_other_scenario(routes.RUN_STATUS, 200, success(error="401 for sk-secret"))
    assert broken(judged(api.no_internals, key)) == {
        ("key", f"{routes.RUN_STATUS} after a failure")
    }


def test_a_read_beside_a_request_is_not_taken_for_its_answer():
    act = tried(routes.BUILD, "invalid", 400)
    race = Exchange(route=routes.PROJECT, status=500, body={"error": TRACEBACK})
    act.exchanges = [race, *act.exchanges, race]
    assert [broken(judged(contract, act)) for contract in CONTRACTS] == [set()] * 5


def test_a_retried_answer_is_ignored():
    act = in_other_scenario(routes.SIMULATION, 500, {"traceback": TRACEBACK}, retried=True)
    assert [judged(contract, act) for contract in CONTRACTS] == [[]] * 5


@pytest.mark.parametrize(
    ("status", "body", "content_type"),
    [
        (404, "<h1>Not Found</h1>", "text/html"),
        (405, REFUSAL, "application/json"),
        (404, {"detail": "Not Found"}, "application/json"),
        (404, REFUSAL, "application/json"),
        (200, "<div id=app>", "text/html"),
    ],
)
def test_a_missing_route_is_absent_and_breaks_nothing(status, body, content_type):
    acts = [
        tried(routes.ACTIONS, kind, status, body, content_type=content_type)
        for kind in ("example", "invalid", "unknown-id")
    ]
    findings = [each for contract in CONTRACTS for each in judged(contract, *acts)]
    assert findings == [
        Row("operations", routes.ACTIONS, {"outcome": "absent", "why": str(status)})
    ]


def test_an_operation_succeeds_only_with_ids_that_exist():
    findings = judged(
        api.matches_schema,
        tried(routes.CLOSE, "example", 200, success()),
        tried(routes.STOP, "example", 400),
        tried(routes.STOP, "unknown-id", 200, success()),
    )
    assert rows(findings, "operations") == {
        routes.CLOSE: {"outcome": "succeeded", "why": ""},
        routes.STOP: {"outcome": "never succeeded", "why": "400: no"},
    }


@pytest.mark.parametrize("contract", CONTRACTS, ids=lambda each: each.id)
def test_failed_seeding_is_inconclusive(contract):
    act = Act(step=Seed(fixture="graph"), outcome="failed", detail="build: no")
    [doubt] = judged(contract, act)
    assert isinstance(doubt, Unsure)
    assert doubt.reason.startswith("seed(graph): build: no. Fix that first")


def test_the_smallest_scenario_keeps_only_what_the_request_needs():
    seed = Act(step=Seed(fixture="graph"))
    other = tried(routes.BUILD, "valid", 200, success(), writes=True)
    deletion = tried(routes.DELETE_GRAPH, "example", 200, success(), writes=True)
    after_it = tried(routes.GRAPH, "deleted-id", 200, success())
    alone = tried(routes.GRAPH, "unknown-id", 200, success(), needs="nothing")
    findings = judged(api.unknown_id, seed, other, deletion, after_it, alone)
    assert [each.smallest.steps for each in findings] == [
        (seed.step, deletion.step, after_it.step),
        (alone.step,),
    ]


def test_a_crash_in_another_scenario_counts_once_it_repeats():
    crash = in_other_scenario(routes.CHAT, 500, REFUSAL)
    [finding] = judged(api.no_server_error, crash)
    assert (finding.cause, finding.place, finding.tentative) == ("valid-request", routes.CHAT, True)
    assert judged(api.no_server_error, crash, calls=[Call(stage="chat", fault="401")]) == []


def test_a_python_error_under_a_400_is_no_refusal():
    body = {"success": False, "error": "'list' object has no attribute 'get'"}
    findings = judged(api.no_server_error, tried(routes.STOP, "malformed", 400, body))
    assert broken(findings) == {("malformed-body", routes.STOP)}


@pytest.mark.parametrize(("error", "wrong"), [("signal 9", False), (None, True)])
def test_a_custom_failed_status_fits_the_schema(error, wrong):
    answer = in_other_scenario(
        routes.RUN_STATUS, 200, success(runner_status="crashed", error=error)
    )
    causes = {cause for cause, _ in broken(judged(api.matches_schema, answer))}
    assert ("data.runner_status" in causes) == wrong
