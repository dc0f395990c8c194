"""Each protocol, through its vendor's own client."""

import json
from typing import NamedTuple

import anthropic
import jsonschema_rs
import ollama
import openai
import pytest

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import ERROR_WORD, GRAPH_FACT, Fault, Script

MARKER = "mfc0000000001"
TIME = f"Give total_simulation_hours for {MARKER}"
POST = {"type": "object", "properties": {"content": {"type": "string"}}}


class Answer(NamedTuple):
    text: str
    tools: list
    is_cut: bool


def openai_client(url):
    http = openai.DefaultHttpxClient(trust_env=False, verify=False)
    return openai.OpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0, http_client=http)


def by_responses(url, prompt, *, tools=False, stream=False, schema=None):
    asked = {"model": "m", "input": prompt}
    if tools:
        asked["tools"] = [{"type": "function", "name": "create_post", "parameters": POST}]
    if schema:
        asked["text"] = {"format": {"type": "json_schema", "name": "answer", "schema": schema}}
    with openai_client(url) as client:
        if stream:
            with client.responses.stream(**asked) as events:
                *_, last = events
            answer = last.response
        else:
            answer = client.responses.create(**asked)
    names = [each.name for each in answer.output if each.type == "function_call"]
    return Answer(answer.output_text, names, answer.status == "incomplete")


def by_anthropic(url, prompt, *, tools=False, stream=False, schema=None):
    asked = {"model": "m", "max_tokens": 4000, "messages": [{"role": "user", "content": prompt}]}
    if tools:
        asked["tools"] = [{"name": "create_post", "input_schema": POST}]
    if schema:
        asked["tools"] = [{"name": "answer", "input_schema": schema}]
        asked["tool_choice"] = {"type": "tool", "name": "answer"}
    http = anthropic.DefaultHttpxClient(trust_env=False, verify=False)
    with anthropic.Anthropic(base_url=url, api_key="k", max_retries=0, http_client=http) as client:
        if stream:
            with client.messages.stream(**asked) as events:
                answer = events.get_final_message()
        else:
            answer = client.messages.create(**asked)
    uses = [each for each in answer.content if each.type == "tool_use"]
    text = "".join(each.text for each in answer.content if each.type == "text")
    text = json.dumps(uses[0].input) if schema else text
    return Answer(text, [each.name for each in uses], answer.stop_reason == "max_tokens")


def by_ollama(url, prompt, *, tools=False, stream=False, schema=None):
    offered = [{"type": "function", "function": {"name": "create_post", "parameters": POST}}]
    answer = ollama.Client(url, trust_env=False, verify=False).chat(
        "m",
        [{"role": "user", "content": prompt}],
        tools=offered if tools else [],
        stream=stream,
        format=schema,
    )
    parts = list(answer) if stream else [answer]
    names = [call.function.name for each in parts for call in each.message.tool_calls or ()]
    text = "".join(each.message.content for each in parts)
    return Answer(text, names, parts[-1].done_reason == "length")


@pytest.fixture(params=[by_responses, by_anthropic, by_ollama])
def ask(request, provider):
    def asking(prompt=TIME, fault=None, **options):
        faults = (Fault(kind=fault),) if fault else ()
        provider.model.open(MARKER, Scenario(script=Script(faults=faults)))
        return request.param(provider.url, prompt, **options)

    return asking


@pytest.mark.parametrize("stream", [False, True])
def test_text_and_tools(ask, provider, stream):
    assert json.loads(ask(stream=stream).text)["total_simulation_hours"] == 72
    assert ask(f"Act in {MARKER}", tools=True, stream=stream).tools == ["create_post"]
    assert [call.stage for call in provider.model.calls(MARKER)] == ["agent"]


@pytest.mark.parametrize("stream", [False, True])
def test_faults_that_change_the_reply(ask, stream):
    assert ask(fault="fence", stream=stream).text.startswith("```json")
    assert ask(fault="cut-short", stream=stream).is_cut
    assert ask(fault="null-content", stream=stream).text == ""


@pytest.mark.parametrize(("fault", "status"), [("401", 401), ("429", 429), ("400-context", 400)])
def test_errors(ask, fault, status):
    errors = (openai.APIStatusError, anthropic.APIStatusError, ollama.ResponseError)
    with pytest.raises(errors, match=ERROR_WORD) as raised:
        ask(fault=fault)
    assert raised.value.status_code == status


@pytest.mark.parametrize("fault", ["dropped", "cut-midway"])
def test_broken_connections(ask, fault):
    with pytest.raises(Exception, match=r"(?i)connection|disconnected"):
        ask(fault=fault)


def test_a_new_stage_is_answered_from_its_schema(ask, provider):
    score = {"type": "integer", "minimum": 3, "maximum": 5}
    row = {"type": "object", "properties": {"mood": {"enum": ["calm", "angry"]}, "score": score}}
    schema = {
        "type": "object",
        "properties": {"moods": {"type": "array", "minItems": 2, "items": {"$ref": "#/$defs/row"}}},
        "required": ["moods"],
        "$defs": {"row": row | {"required": ["mood", "score"]}},
    }
    assert jsonschema_rs.is_valid(schema, json.loads(ask(f"Rate {MARKER}", schema=schema).text))
    assert provider.model.anomalies()["unrecognised_calls"] == []


def test_graphiti_gets_the_scripted_facts(ask):
    names = ("relation_type", "source_entity_name", "target_entity_name", "fact")
    edge = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
    schema = {"type": "object", "properties": {"edges": {"type": "array", "items": edge}}}
    prompt = f"<CURRENT_MESSAGE>{MARKER}</CURRENT_MESSAGE>"
    first = json.loads(ask(prompt, schema=schema).text)["edges"][0]
    assert (first["source_entity_name"], GRAPH_FACT in first["fact"]) == (
        f"Resident0{MARKER}",
        True,
    )


def test_graphiti_finds_a_generic_entity_in_a_chunk_that_names_nobody(ask):
    fields = {"name": {"type": "string"}, "entity_type_id": {"type": "integer"}}
    found = {"type": "array", "items": {"type": "object", "properties": fields}}
    schema = {"type": "object", "properties": {"extracted_entities": found}}
    answer = json.loads(ask("<TEXT>It rains.</TEXT>", schema=schema).text)
    assert [each["entity_type_id"] for each in answer["extracted_entities"]] == [0]
    # Some stacks make an agent of a generic entity, so a scenario's chunk names one of its own.
    answer = json.loads(ask(f"<TEXT>{MARKER} zqline0z</TEXT>", schema=schema).text)
    assert [each["name"] for each in answer["extracted_entities"]] == [f"Resident0{MARKER}"]
