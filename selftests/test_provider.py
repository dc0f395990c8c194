"""The scripted provider, through the official client and a real socket."""

import json

import httpx
import openai
import pytest
from openai.types import CreateEmbeddingResponse
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from mirofish_contracts.core.scenario import Document, Scenario
from mirofish_contracts.core.script import PREPARE_STAGES, REPORT_FACT, REPORT_STAGES, Fault, Script
from mirofish_contracts.core.settings import Settings, StageRule
from mirofish_contracts.llm.wire import responses
from mirofish_contracts.pipeline.stages import STAGES
from mirofish_contracts.stores import scripted_model

MARKER, OTHER = "mfc0000000001", "mfc0000000002"
TIME = f"Give total_simulation_hours for {MARKER}"
TOOLS = [{"type": "function", "function": {"name": "create_post"}}]


@pytest.fixture
def server(provider):
    provider.model.open(MARKER, Scenario())
    yield provider
    provider.model.close(MARKER)


@pytest.fixture
def client(server):
    http = openai.DefaultHttpxClient(trust_env=False, verify=False)
    with openai.OpenAI(
        base_url=f"{server.url}/v1", api_key="k", max_retries=0, http_client=http
    ) as c:
        yield c


def ask(client, text=TIME, *more, **options):
    messages = [{"role": "user", "content": text}, *more]
    return client.chat.completions.create(model="m", messages=messages, **options)


def post(server, path, **body):
    return httpx.post(f"{server.url}{path}", json={"model": "m"} | body, trust_env=False)


@pytest.mark.parametrize("tools", [[], TOOLS])
def test_envelopes_match_the_official_types(server, tools):
    asked = {"messages": [{"role": "user", "content": TIME}], "tools": tools}
    whole = post(server, "/v1/chat/completions", **asked).text
    message = ChatCompletion.model_validate_json(whole, strict=True).choices[0].message
    assert bool(message.tool_calls) == bool(tools)

    stream = post(server, "/v1/chat/completions", **asked, stream=True).text
    *events, end = (each.removeprefix("data: ") for each in stream.strip().split("\n\n"))
    chunks = [ChatCompletionChunk.model_validate_json(each, strict=True) for each in events]
    assert "".join(each.choices[0].delta.content or "" for each in chunks) == (
        message.content or ""
    )
    assert end == "[DONE]"


def test_embeddings_and_models(server, client):
    rows = CreateEmbeddingResponse.model_validate_json(
        post(server, "/v1/embeddings", input="a").text
    )
    assert post(server, "/api/embed", input=["a"]).json()["embeddings"] == [rows.data[0].embedding]
    assert len(client.embeddings.create(model="m", input="a").data[0].embedding) == 768
    assert len(list(client.models.list())) == 1


@pytest.mark.parametrize(
    ("kind", "raised"),
    [
        ("401", openai.AuthenticationError),
        ("403-spent", openai.PermissionDeniedError),
        ("429", openai.RateLimitError),
        ("503-nested-429", openai.InternalServerError),
        ("400-context", openai.BadRequestError),
        ("400-response-format", openai.BadRequestError),
        ("dropped", openai.APIConnectionError),
        ("cut-midway", openai.APIConnectionError),
        ("stall", openai.APITimeoutError),
    ],
)
def test_a_fault_hits_the_call_that_it_is_aimed_at(server, client, kind, raised):
    server.model.set_faults(MARKER, (Fault(kind=kind, stage="time-config", first=2, count=1),))
    as_json = {"response_format": {"type": "json_object"}}
    ask(client, f"{TIME} in JSON", **as_json)
    with pytest.raises(raised):
        ask(client, f"{TIME} in JSON", **as_json, timeout=2 if kind == "stall" else 60)
    ask(client, f"{TIME} in JSON", **as_json)
    assert [call.fault for call in server.model.calls(MARKER)] == [None, kind, None]


def test_a_limit_lasts_as_long_as_it_said(server, client):
    limit = Fault(kind="429-retry-after", stage="time-config", count=1)
    server.model.set_faults(MARKER, (limit,))
    ask(client.with_options(max_retries=1), TIME)
    refused, answered = server.model.calls(MARKER)
    assert (refused.status, answered.fault) == (429, None)


def test_it_refuses_a_tool_call_with_no_reply(client):
    made = ask(client, tools=TOOLS).choices[0].message.model_dump(exclude_none=True)
    with pytest.raises(openai.BadRequestError, match="tool message"):
        ask(client, TIME, made, {"role": "user", "content": "Go on."}, tools=TOOLS)
    reply = {"role": "tool", "tool_call_id": made["tool_calls"][0]["id"], "content": "Posted."}
    assert ask(client, TIME, made, reply, tools=TOOLS).choices[0].finish_reason == "stop"


def test_each_scenario_has_its_own_script_and_ledger(server, client):
    script = Script(replies={"time-config": {"total_simulation_hours": 2160}}, window=100)
    server.model.open(OTHER, Scenario(script=script))
    answer = ask(client, TIME.replace(MARKER, OTHER)).choices[0].message.content
    assert json.loads(answer)["total_simulation_hours"] == 2160
    with pytest.raises(openai.BadRequestError, match="context length"):
        ask(client, OTHER * 100, tools=TOOLS)
    assert [call.stage for call in server.model.calls(OTHER)] == ["time-config", "agent"]
    assert server.model.calls(MARKER) == []


def test_each_sign_of_a_stage_leads_to_that_stage(server, client):
    signs = [(name, sign) for name, stage in STAGES.items() for sign in stage.signs]
    for _, sign in signs:
        assert ask(client, f"{sign} for {MARKER}").choices[0].message.content
    assert [call.stage for call in server.model.calls(MARKER)] == [name for name, _ in signs]


def test_the_stages_of_a_job_belong_to_its_phase():
    assert {*PREPARE_STAGES} == {name for name, row in STAGES.items() if row.phase == "prepare"}
    assert {STAGES[name].phase for name in REPORT_STAGES} == {"report"}


def test_a_sign_in_the_users_document_does_not_change_the_stage(server, client):
    text = "The memo lists the agent_configs of last year."
    server.model.open(OTHER, Scenario(documents=(Document(text=text),)))
    ask(client, f"{text}\nGive total_simulation_hours for {OTHER}")
    assert [call.stage for call in server.model.calls(OTHER)] == ["time-config"]


def test_unrecognised_calls_are_reported(server, client):
    ask(client, f"Write a poem on {MARKER}")
    assert post(server, "/v1/moderations").status_code == 404
    assert server.model.anomalies()["unrecognised_calls"] == [
        "POST /v1/moderations",
        "Write a poem on {marker}",
    ]


@pytest.mark.parametrize("wordings", [("You use Twitter", "You use Reddit"), ("Chirp", "Discuss")])
def test_platforms_with_as_many_tools_are_told_apart(server, wordings):
    for wording in wordings:
        description = {"role": "system", "content": f"{wording}, Resident0{MARKER}"}
        post(server, "/v1/chat/completions", messages=[description], tools=TOOLS)
    assert len({call.agent for call in server.model.calls(MARKER)}) == 2


def test_a_call_that_fits_two_stages_goes_to_the_better_one_and_is_listed(server, client):
    ask(client, f"{TIME}, minutes_per_round, peak_hours and work_hours. No initial_posts yet.")
    assert [call.stage for call in server.model.calls(MARKER)] == ["time-config"]
    assert "also fits event-config" in server.model.anomalies()["ambiguous_calls"][0]


def test_a_rule_with_a_built_in_name_answers_only_what_it_contains():
    rule = StageRule(name="time-config", contains=("night shift",), reply="Never.")
    router = scripted_model(Settings(stages=(rule,))).router

    def answer(text):
        body = {"model": "m", "messages": [{"role": "user", "content": text}]}
        request = httpx.Request("POST", "http://provider/v1/chat/completions", json=body)
        return router.handler(request).json()["choices"][0]["message"]["content"]

    assert answer("Plan the night shift") == "Never."
    assert "total_simulation_hours" in answer(TIME)


def test_a_section_that_a_fork_has_polished_keeps_its_text(client):
    draft = f"Residents will resist the closure, {REPORT_FACT}."
    assert ask(client, f"Repair this of {MARKER}: {draft}").choices[0].message.content == draft
    assert REPORT_FACT not in ask(client, f"Greet {MARKER}").choices[0].message.content


def test_an_open_scenarios_conversation_outlasts_the_calls_of_others(server, monkeypatch):
    monkeypatch.setattr(responses, "_MOST_CONVERSATIONS", 2)

    def respond(text, **body):
        return post(server, "/v1/responses", model="m", input=text, **body).json()["id"]

    ours, other = respond(TIME), respond("Hello")
    for _ in range(3):
        respond("Hello")
    assert MARKER in str(responses.as_chat({"previous_response_id": ours}))
    assert "Hello" not in str(responses.as_chat({"previous_response_id": other}))
