"""The presets' rules and the providers' errors, as the vendors' own clients meet them."""

import anthropic
import ollama
import openai
import pytest
from pydantic import BaseModel

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Fault, Script
from mirofish_contracts.llm.presets import API_KEY, PRESETS

MARKER = "mfc0000000001"
PROMPT = f"Give total_simulation_hours for {MARKER}"


class Caller:
    """Calls the provider under one preset, in each protocol."""

    def __init__(self, provider, client):
        self.provider, self.client = provider, client

    def under(self, preset, **script):
        self.model = PRESETS[preset].model
        self.provider.model.open(MARKER, Scenario(script=Script(provider=preset, **script)))
        return self

    def _asked(self, prompt, options):
        return {"model": self.model, "messages": [{"role": "user", "content": prompt}]} | options

    def chat(self, prompt=PROMPT, **options):
        return self.client.chat.completions.create(**self._asked(prompt, options))

    def responses(self, prompt=PROMPT, **options):
        return self.client.responses.create(**{"model": self.model, "input": prompt} | options)

    def messages(self, prompt=PROMPT, *, key=API_KEY, model=None, **options):
        http = anthropic.DefaultHttpxClient(trust_env=False, verify=False)
        url, asked = self.provider.url, self._asked(prompt, {"model": model or self.model})
        with anthropic.Anthropic(base_url=url, api_key=key, http_client=http) as client:
            return client.messages.create(**asked, max_tokens=4000, extra_body=options)

    def generate(self, prompt=PROMPT, *, model=None, **options):
        client = ollama.Client(self.provider.url, trust_env=False, verify=False)
        return client.generate(model or self.model, prompt, options=options)


@pytest.fixture
def under(provider):
    http = openai.DefaultHttpxClient(trust_env=False, verify=False)
    url = f"{provider.url}/v1"
    with openai.OpenAI(base_url=url, api_key=API_KEY, max_retries=0, http_client=http) as client:
        yield Caller(provider, client).under


def refusal(call, *arguments, **options):
    errors = (openai.APIStatusError, anthropic.APIStatusError, ollama.ResponseError)
    with pytest.raises(errors) as raised:
        call(*arguments, **options)
    return raised.value


def tokens(count):
    return f"{PROMPT} {'four' * count}"


@pytest.mark.parametrize("protocol", ["chat", "responses", "messages", "generate"])
def test_every_protocol_meets_the_rules(under, protocol):
    for name in PRESETS:
        assert getattr(under(name), protocol)(temperature=1)
    assert refusal(getattr(under("openai-reasoning"), protocol), temperature=0.3).status_code == 400
    assert refusal(getattr(under("dashscope"), protocol), temperature=2).status_code == 400
    assert refusal(getattr(under("vllm"), protocol), model="another").status_code == 404


def test_each_protocol_has_its_own_key_and_parameters(under):
    caller = under("openai-reasoning")
    assert refusal(caller.messages, key="another").status_code == 401
    assert caller.generate(num_predict=-1).done_reason == "stop"
    assert caller.responses(max_output_tokens=4000, tool_choice="auto").status == "completed"
    assert refusal(caller.responses, max_output_tokens=5).param == "max_output_tokens"
    assert "max_tokens" in refusal(caller.responses, extra_body={"max_tokens": 50}).message


def closed(**properties):
    shape = {"type": "object", "properties": properties, "required": list(properties)}
    return shape | {"additionalProperties": False}


OPEN = {"type": "object", "properties": {}}
FLAWS = [
    (OPEN, "context=(), 'additionalProperties'"),
    (closed(a={"type": "string"}) | {"required": []}, "Missing 'a'"),
    (closed(a={"type": "array", "items": OPEN}), "('properties', 'a', 'items')"),
    (closed(a={"anyOf": [{"type": "null"}, OPEN]}), "'anyOf', '1')"),
    (closed(a={"$ref": "#/$defs/b"}) | {"$defs": {"b": OPEN}}, "('$defs', 'b')"),
    (closed(a={"type": "array"}), "missing items"),
    (closed(a={"oneOf": [{"type": "null"}]}), "'oneOf'"),
    ({"type": "array", "items": closed()}, "must be a JSON Schema of"),
]


@pytest.mark.parametrize(("schema", "flaw"), FLAWS)
def test_a_flawed_schema_is_refused_only_if_it_is_strict(under, schema, flaw):
    caller = under("openai")

    def requests(strict):
        shape = {"name": "n", "schema": schema, "strict": strict}
        tool = {"name": "n", "parameters": schema, "strict": strict}
        as_format, as_tool = {"type": "json_schema"}, {"type": "function"}
        return {
            "response_format": (caller.chat, "response_format", as_format | {"json_schema": shape}),
            "tools[0].function.parameters": (caller.chat, "tools", [as_tool | {"function": tool}]),
            "text.format.schema": (caller.responses, "text", {"format": as_format | shape}),
            "tools[0].parameters": (caller.responses, "tools", [as_tool | tool]),
        }

    for parameter, (call, name, value) in requests(True).items():
        error = refusal(call, **{name: value})
        assert (error.param, flaw in error.body["message"]) == (parameter, True)
    assert all(call(**{name: value}) for call, name, value in requests(False).values())


def test_the_clients_own_strict_schemas_pass(under):
    class Hour(BaseModel):
        name: str | None = None

    class Plan(BaseModel):
        total_simulation_hours: int
        hours: list[Hour]

    caller = under("openai")
    answer = caller.client.responses.parse(model=caller.model, input=PROMPT, text_format=Plan)
    assert answer.output_parsed.total_simulation_hours == 72
    assert caller.chat(tools=[openai.pydantic_function_tool(Plan)])


def test_a_reasoning_models_reply_has_room_beside_its_input(under):
    caller = under("openai-reasoning")
    assert caller.chat(tokens(271_000), max_completion_tokens=128_000)
    error = refusal(caller.chat, tokens(272_000))
    assert (error.code, "272000" in error.message) == ("context_length_exceeded", True)


def test_vllms_code_is_the_status(under):
    error = refusal(under("vllm").chat, tokens(30_000), max_tokens=4000)
    assert (error.body["code"], error.type, error.param) == (400, "BadRequestError", "input_tokens")
    error = refusal(under("vllm").chat, model="another")
    assert (error.body["code"], error.type) == (404, "NotFoundError")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"response_format": {"type": "json_object"}}, "must contain the word 'json'"),
        ({"max_tokens": 32_769}, "Range of max_tokens should be [1, 32768]"),
        ({"top_p": 0}, "Range of top_p"),
        ({"prompt": tokens(2000)}, "Range of input length should be [1, 1000]"),
    ],
)
def test_dashscope_refuses(under, options, words):
    caller = under("dashscope", window=1000)
    assert caller.chat(f"{PROMPT} as JSON", max_tokens=32_768, extra_body={"top_k": 5})
    error = refusal(caller.chat, **options)
    assert (error.status_code, error.code, error.param) == (400, "invalid_parameter_error", None)
    assert error.body["message"].startswith("<400> InternalError.Algo.InvalidParameter: ")
    assert words in error.body["message"]
    assert error.response.json()["request_id"]


def test_dashscope_embeds_ten_texts_and_a_separate_ollama_any_number(under, provider):
    embed = under("dashscope").client.embeddings.create
    assert len(embed(model="text-embedding-v4", input=[MARKER] * 10).data) == 10
    assert refusal(embed, model="text-embedding-v4", input=[MARKER] * 11).code == "InvalidParameter"
    client = ollama.Client(provider.url, trust_env=False, verify=False)
    assert len(client.embed("m", [MARKER] * 11).embeddings) == 11


@pytest.mark.parametrize(
    ("fault", "status", "error_type"),
    [
        ("402", 402, "unknown_error"),
        ("429-quota", 429, "insufficient_quota"),
        ("400-arrearage", 400, "Arrearage"),
        ("400-data-inspection", 400, "data_inspection_failed"),
    ],
)
def test_errors_that_no_wait_cures(under, fault, status, error_type):
    error = refusal(under("openai", faults=(Fault(kind=fault),)).chat)
    assert (error.status_code, error.type) == (status, error_type)
    assert "retry-after" not in error.response.headers


@pytest.mark.parametrize(("preset", "window"), [("ollama", 32_768), ("ollama-small", 4096)])
def test_ollama_keeps_half_its_window_of_an_overlong_prompt(under, provider, preset, window):
    caller, larger = under(preset), {"options": {"num_ctx": 2 * window}}
    assert caller.chat(tokens(window - 100)).usage.prompt_tokens > window - 100
    assert caller.chat(tokens(window), extra_body=larger).usage.prompt_tokens == window // 2 + 2
    assert caller.generate(tokens(window), num_ctx=2 * window).prompt_eval_count > window
    fitting, cut, widened = provider.model.calls(MARKER)
    assert (fitting.unseen, widened.unseen) == (0, 0)
    assert cut.unseen_text.startswith("Give total_simulation_hours")
