"""The OpenAPI document, a fork's overlay, and the requests that are made from them."""

import re
from functools import partial

import pytest
import schemathesis

from contracts.api import matches_schema
from mirofish_contracts.core.contract import Broken
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.history import Act, Exchange, History
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps import Chat
from mirofish_contracts.core.steps.api import SEEDED, Request
from mirofish_contracts.drivers.openapi.overlay import load_api, read_overlay
from mirofish_contracts.engine.generator import sample
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.openapi import SCHEMA
from strategies.api import after_a_run, at_random, without_a_run
from strategies.api.drawn import walks
from strategies.api.values import classify

API = load_api(SCHEMA)
MANUAL = (SCHEMA.parent.parent / "docs/api.md").read_text(encoding="utf-8")
OVERLAY = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]
PAUSE = "POST /api/simulation/pause"


def requests_in(*scenarios):
    return [step for each in scenarios for step in each.steps if isinstance(step, Request)]


@pytest.fixture(scope="module")
def gate():
    return without_a_run(API, partial(sample, seed=0)), after_a_run(API)


@pytest.fixture
def overlaid(tmp_path):
    def load(text, encoding="utf-8"):
        path = tmp_path / "overlay.yaml"
        path.write_bytes(text.encode(encoding))
        return load_api(SCHEMA, path)

    return load


def test_the_document_is_valid_and_has_every_route():
    schemathesis.openapi.from_dict(API.document).validate()
    assert len([route for route in API.operations if " /api/" in route]) == 59
    driven = {each for name, each in vars(routes).items() if name.isupper() and " /" in each}
    assert driven <= set(API.operations)


def test_every_link_fills_fields_of_its_target():
    by_id = {operation.id: operation for operation in API.operations.values()}
    assert len(by_id) == len(API.operations)
    for link in (link for operation in by_id.values() for link in operation.links):
        assert set(link.pointers) <= {field.name for field in by_id[link.target].fields}


def test_the_gate_has_one_example_of_each_operation(gate):
    examples = [each.route for each in requests_in(*gate) if each.input == "example"]
    assert sorted(examples) == sorted(API.operations)


def test_a_stored_scenario_loads_unchanged(gate):
    for scenario in gate:
        assert Scenario.model_validate_json(scenario.key()) == scenario


def test_no_request_can_hang_a_stack_or_name_what_is_not_ours(gate):
    numbers = 0
    for request in requests_in(*gate, at_random(API, partial(sample, seed=1))):
        values = request.path | request.query | (request.body or {})
        for name in SEEDED.keys() & values.keys():
            assert values[name] in ("", 987654321, [1], None, *request.placeholders())
        for name, (lowest, highest) in {
            "parallel_profile_count": (1, 5),
            "chunk_size": (400, 5000),
            "chunk_overlap": (0, 50),
        }.items():
            if isinstance(values.get(name), int | float):
                numbers += 1
                assert lowest <= values[name] <= highest
    assert numbers > 5


def test_walks_follow_links_as_far_as_a_prepared_simulation():
    drawn = sample(walks(API), 20, 0)
    for walk in drawn:
        reachable = {API.operations[routes.UPLOAD].id}
        for operation in (API.operations[each.route] for each in walk):
            assert operation.id in reachable
            reachable |= {link.target for link in operation.links}
    assert routes.PREPARE in {each.route for walk in drawn for each in walk}


@pytest.mark.parametrize(
    ("route", "name", "value", "kind"),
    [
        (routes.START, "max_rounds", 5, "valid"),
        (routes.START, "max_rounds", "5", "doubtful"),
        (routes.START, "max_rounds", 10**30, "doubtful"),
        (routes.START, "max_rounds", 0, "invalid"),
        (routes.START, "force", "true", "doubtful"),
        (routes.START, "force", "text", "invalid"),
        (routes.START, "platform", "", "doubtful"),
        (routes.CHAT, "message", "", "invalid"),
        (routes.ACTIONS, "limit", 0, "doubtful"),
        (routes.ACTIONS, "limit", "text", "invalid"),
    ],
)
def test_only_clearly_wrong_values_must_be_refused(route, name, value, kind):
    operation = API.operations[route]
    (field,) = (each for each in operation.fields if each.name == name)
    assert classify(operation, field, value) == kind


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_the_documented_overlay_adds_changes_and_removes(overlaid, encoding, newline):
    api = overlaid(OVERLAY.replace("\n", newline), encoding)
    assert api.operations.keys() ^ API.operations.keys() == {PAUSE, "GET /api/graph/tasks"}
    assert "queued" in api.document["components"]["schemas"]["RunnerStatus"]["enum"]


def test_an_operation_added_by_an_overlay_is_fuzzed(overlaid):
    tries = [
        each
        for each in requests_in(without_a_run(overlaid(OVERLAY), partial(sample, seed=0)))
        if each.route == PAUSE
    ]
    assert {each.input for each in tries} >= {"example", "invalid", "malformed", "unknown-id"}


def test_answers_are_judged_by_the_overlay(tmp_path):
    path = tmp_path / "overlay.yaml"
    path.write_text(OVERLAY, encoding="utf-8")
    state = {"simulation_id": "s", "runner_status": "queued", "current_round": 0, "total_rounds": 1}
    answer = Exchange(route=routes.RUN_STATUS, body={"success": True, "data": state})

    def causes(overlay):
        history = History(
            acts=[Act(step=Chat(), exchanges=[answer])],
            schema_patch=read_overlay(overlay) if overlay else {},
        )
        return [each.cause for each in matches_schema(history) if isinstance(each, Broken)]

    assert (causes(None), causes(path)) == (["data.runner_status"], [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "one YAML mapping"),
        ("path: {}", "'paths'"),
        ("format: 99", "format"),
        ("paths:\n\t/health: null", "line 2.*spaces"),
        ("paths: {/health: null, /health: null}", "twice"),
        ("paths:\n  /health:\n", "write `null`"),
        ("paths: {/healt: null}", "/health"),
        ("actions: []", "not supported"),
        ("components: {schemas: {Id: {$ref: '#/components/schemas/Word'}}}", "Words"),
        ("components: {schemas: {Id: {$ref: other.yaml}}}", "outside"),
        ("components: {schemas: {Id: {type: text}}}", "Id"),
        ("paths: {/health: {get: {x-needs: grpah}}}", "graph"),
    ],
)
def test_a_mistake_in_an_overlay_is_named(overlaid, text, words):
    with pytest.raises(InputError, match=words):
        overlaid(text)
