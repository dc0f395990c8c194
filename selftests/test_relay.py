"""The relay of `estimate`, between the providers' own clients and a model on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import anthropic
import ollama
import openai
import pytest

from mirofish_contracts.core.settings import Settings
from mirofish_contracts.llm.model import ScriptedModel
from mirofish_contracts.llm.server import ProviderServer
from mirofish_contracts.tools.estimate.relay import Endpoint, Relay
from mirofish_contracts.tools.estimate.replies import problems_in

KEY = "a-key-that-could-spend"
ASK = [{"role": "user", "content": "Answer in JSON."}]
SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
TOOL = {"name": "look", "description": "Looks it up."}
CHAT_TOOL = {"type": "function", "function": TOOL | {"parameters": SCHEMA}}
GOOD = {"choices": [{"message": {"content": "{}"}}]}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.seen.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        status, body, headers = (
            self.server.replies.pop(0) if self.server.replies else (200, GOOD, {})
        )
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def servers():
    provider = ProviderServer(ScriptedModel(Settings()))
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, args=(0.05,), daemon=True).start()
        yield provider, model
        model.shutdown()
    provider.stop()


@pytest.fixture(scope="module")
def clients(servers):
    url = servers[0].url
    return {
        "openai": openai.OpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0),
        "anthropic": anthropic.Anthropic(base_url=url, api_key="k", max_retries=0),
        "ollama": ollama.Client(url),
    }


@pytest.fixture
def rig(servers, clients):
    provider, model = servers
    model.seen, model.replies = [], []
    endpoint = Endpoint(f"http://127.0.0.1:{model.server_port}/v1", "m", 9, key=KEY)
    provider.model.relay = relay = Relay(endpoint, 20, lambda _: None)
    relay.answers = answers = []
    yield SimpleNamespace(
        relay=relay, answers=answers, seen=model.seen, replies=model.replies, **clients
    )
    relay.close()


def ask(rig, **more):
    return rig.openai.chat.completions.create(model="m", messages=ASK, **more)


def error(**fields):
    return {"error": {"message": "No.", "type": "invalid_request_error"} | fields}


def test_a_chat_completion_goes_on_whole(rig):
    given = {"temperature": 0, "seed": 7, "stop": ["x"], "tools": [CHAT_TOOL], "max_tokens": 9}
    extra = {"enable_thinking": False, "options": {"num_ctx": 8192}, "streaming_hint": 1}
    chunks = ask(
        rig, **given, extra_body=extra, stream=True, stream_options={"include_usage": True}
    )
    assert "".join(c.choices[0].delta.content or "" for c in chunks if c.choices) == "{}"
    assert rig.seen == [{"model": "m", "messages": ASK} | given | extra]
    assert not rig.answers[0].altered


def test_a_response_becomes_a_chat_completion(rig):
    wanted = {"name": "plan", "schema": SCHEMA, "strict": True}
    first = rig.openai.responses.create(
        model="m",
        instructions="Be brief.",
        input=[{"role": "user", "content": [{"type": "input_text", "text": "Answer in JSON."}]}],
        temperature=0,
        top_p=0.5,
        max_output_tokens=99,
        reasoning={"effort": "low", "summary": "auto"},
        text={"format": {"type": "json_schema", **wanted}, "verbosity": "low"},
        tools=[{"type": "function", "parameters": SCHEMA, **TOOL}, {"type": "web_search"}],
        tool_choice={"type": "function", "name": "look"},
        extra_body={"top_k": 3},
    )
    assert rig.seen[0] == {
        "model": "m",
        "messages": [{"role": "system", "content": "Be brief."}, *ASK],
        "temperature": 0,
        "top_p": 0.5,
        "max_tokens": 99,
        "reasoning_effort": "low",
        "verbosity": "low",
        "response_format": {"type": "json_schema", "json_schema": wanted},
        "tools": [CHAT_TOOL],
        "tool_choice": {"type": "function", "function": {"name": "look"}},
    }
    assert rig.answers[0].altered == ["reasoning.summary", "tool of type web_search", "top_k"]
    result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "ok"}
    rig.openai.responses.create(model="m", input=[result], previous_response_id=first.id)
    assert [each["role"] for each in rig.seen[1]["messages"]] == ["user", "assistant", "tool"]
    assert rig.seen[1].keys() == {"model", "messages"}


def test_an_anthropic_message_becomes_a_chat_completion(rig):
    rig.anthropic.messages.create(
        model="m",
        system=[{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        messages=ASK,
        max_tokens=4000,
        stop_sequences=["x"],
        thinking={"type": "enabled", "budget_tokens": 1024},
        tools=[TOOL | {"input_schema": SCHEMA}],
        tool_choice={"type": "none"},
        extra_body={"temperature": 0.2, "top_p": 0.5, "top_k": 3},
    )
    assert rig.seen[0] == {
        "model": "m",
        "messages": [{"role": "system", "content": "Be brief."}, *ASK],
        "max_tokens": 4000,
        "temperature": 0.2,
        "top_p": 0.5,
        "stop": ["x"],
        "reasoning_effort": "low",
        "tools": [CHAT_TOOL],
        "tool_choice": "none",
    }
    told = ["cache_control", "thinking (sent as reasoning_effort low)", "top_k"]
    assert rig.answers[0].altered == told


def test_ollamas_options_become_parameters_or_are_named(rig):
    sampling = {"temperature": 0, "top_p": 0.5, "seed": 7, "stop": ["x"]}
    options = sampling | {"num_predict": 99, "num_ctx": 8192}
    rig.ollama.chat("m", ASK, format="json", options=options, think=False, keep_alive="1h")
    rig.ollama.generate("m", "Answer in JSON.", format=SCHEMA, options={"num_predict": -1})
    schema = {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}
    assert rig.seen == [
        {"model": "m", "messages": ASK, "max_tokens": 99, "reasoning_effort": "none"}
        | {"response_format": {"type": "json_object"}, **sampling},
        {"model": "m", "messages": ASK, "response_format": schema},
    ]
    assert [each.altered for each in rig.answers] == [["options.num_ctx"], []]
    assert "options.num_ctx" in "".join(problems_in(rig.answers))


def test_ollamas_tool_results_get_the_ids_of_their_calls(rig):
    calls = [{"function": {"name": name, "arguments": {"q": 1}}} for name in ("a", "b")]
    results = [{"role": "tool", "tool_name": name, "content": name} for name in ("b", "a")]
    rig.ollama.chat("m", [*ASK, {"role": "assistant", "tool_calls": calls}, *results])
    _, made, *answered = rig.seen[0]["messages"]
    assert {each["id"]: each["function"] for each in made["tool_calls"]} == {
        each["tool_call_id"]: {"name": each["content"], "arguments": '{"q": 1}'}
        for each in answered
    }


def test_only_a_cap_that_the_relay_named_is_renamed(rig):
    refusal = (400, error(param="max_tokens", code="unsupported_parameter"), {})
    rig.replies += [refusal, refusal]
    with pytest.raises(openai.BadRequestError):
        ask(rig, max_tokens=9)
    for _ in range(2):
        rig.openai.responses.create(model="m", input="Hello", max_output_tokens=99)
    assert [each.get("max_completion_tokens") for each in rig.seen] == [None, None, 99, 99]


def test_what_the_relay_overrides_is_named(rig):
    rig.openai.chat.completions.create(model="cheap", messages=ASK, n=2)
    assert [each.split()[0] for each in rig.answers[0].altered] == ["model", "n"]


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, error(param="temperature", code="unsupported_value", message="Long. " * 200)),
        (429, error(type="tokens", code="rate_limit_exceeded", param=None)),
        (503, error(code=503, metadata={"provider_name": "a router's"})),
    ],
)
def test_an_error_that_may_pass_goes_back_whole(rig, status, body):
    headers = {"retry-after": "1.5", "retry-after-ms": "1500"}
    rig.replies.append((status, body, headers))
    with pytest.raises(openai.APIStatusError) as raised:
        ask(rig)
    assert (raised.value.status_code, raised.value.body) == (status, body["error"])
    assert headers.items() <= dict(raised.value.response.headers).items()
    assert ask(rig).choices[0].message.content == "{}"


def test_an_error_reaches_other_protocols_in_their_own_form(rig):
    rig.replies += [(429, error(), {"retry-after": "7"}), (502, "<h1>Bad gateway</h1>", {})]
    with pytest.raises(anthropic.RateLimitError) as limited:
        rig.anthropic.messages.create(model="m", messages=ASK, max_tokens=9)
    assert limited.value.body["error"]["message"] == "No."
    assert limited.value.response.headers["retry-after"] == "7"
    with pytest.raises(ollama.ResponseError, match="Bad gateway"):
        rig.ollama.chat("m", ASK)


@pytest.mark.parametrize(
    ("status", "body", "seen_as", "remedy"),
    [
        (429, error(type="insufficient_quota", code="insufficient_quota"), 429, "balance"),
        (402, error(), 402, "balance"),
        (200, error(code=402), 402, "balance"),
        (400, error(code="Arrearage"), 400, "balance"),
        (400, error(message="Your credit balance is too low"), 400, "balance"),
        (401, error(message=f"Incorrect key {KEY}"), 401, "--api-key-env"),
        (403, error(message="Key limit exceeded (total limit)"), 403, "its limit"),
        (400, [error(message="API key not valid.")], 400, "--api-key-env"),
        (307, "", 403, "--model-url"),
        (200, "<html>", 403, "--model-url"),
    ],
)
def test_it_stops_at_an_error_that_cannot_pass(rig, status, body, seen_as, remedy):
    ask(rig)
    rig.replies.append((status, body, {}))
    for _ in range(2):
        with pytest.raises(openai.APIStatusError) as raised:
            ask(rig)
        assert raised.value.status_code == seen_as
    assert (len(rig.seen), rig.answers[0].text) == (2, "{}")
    assert remedy in rig.relay.stopped
    assert KEY not in f"{raised.value.response.text} {rig.relay.stopped} {rig.answers}"


@pytest.mark.parametrize(
    "cached", [{"prompt_tokens_details": {"cached_tokens": 64}}, {"prompt_cache_hit_tokens": 64}]
)
def test_cached_tokens_are_recorded(rig, cached):
    rig.replies.append((200, GOOD | {"usage": {"prompt_tokens": 100} | cached}, {}))
    assert ask(rig).usage.prompt_tokens == 100
    assert rig.answers[0].cached_tokens == 64


def test_bad_tool_arguments_fail_one_call_and_count_its_tokens(rig):
    message = {"tool_calls": [{"function": {"name": "look", "arguments": '{"q'}}]}
    rig.replies.append(
        (200, {"choices": [{"message": message}], "usage": {"prompt_tokens": 9}}, {})
    )
    with pytest.raises(openai.InternalServerError):
        ask(rig)
    assert (rig.relay.stopped, rig.answers[0].input_tokens) == ("", 9)
