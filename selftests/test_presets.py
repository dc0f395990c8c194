"""The providers' presets, and the one for Ollama against a real Ollama."""

import os
import re

import httpx
import pytest

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Script
from mirofish_contracts.llm.presets import PRESETS
from mirofish_contracts.llm.wire.chat_request import tokens_in

MARKER = "mfc0000000001"
OLLAMA_URL, OLLAMA_MODEL = map(os.environ.get, ("MIROFISH_OLLAMA_URL", "MIROFISH_OLLAMA_MODEL"))
OLLAMA_WINDOW = int(os.environ.get("MIROFISH_OLLAMA_WINDOW", PRESETS["ollama-small"].window))
JSON_OBJECT = {"response_format": {"type": "json_object"}}


def user(text):
    return {"role": "user", "content": f"{text} {MARKER}"}


def chat(url, model, *, path="/v1/chat/completions", key="sk-scripted-1", **body):
    body = {"model": model, "messages": [user("Give total_simulation_hours as JSON")]} | body
    headers = {"authorization": f"Bearer {key}"}
    return httpx.post(url + path, json=body, headers=headers, trust_env=False, timeout=120)


def as_preset(provider, name, window=None, **body):
    provider.model.open(MARKER, Scenario(script=Script(provider=name, window=window)))
    return chat(provider.url, **{"model": PRESETS[name].model} | body)


@pytest.mark.parametrize("name", PRESETS)
def test_a_plain_request_passes(provider, name):
    assert as_preset(provider, name).status_code == 200


@pytest.mark.parametrize(
    ("name", "body", "status"),
    [
        ("openai", {"temperature": 7}, 400),
        ("openai", {"key": "ollama"}, 401),
        ("openai", {"options": {"num_ctx": 8192}}, 400),
        ("openai", {"tool_choice": {"function": {"name": "absent"}}}, 400),
        ("openai-reasoning", {"max_tokens": 100}, 400),
        ("openai-reasoning", {"max_completion_tokens": 4000}, 200),
        ("lm-studio", JSON_OBJECT, 400),
        ("lm-studio", {"response_format": {"type": "text"}}, 200),
        ("vllm", {"model": "another"}, 404),
        ("ollama", JSON_OBJECT, 200),
    ],
)
def test_rules(provider, name, body, status):
    assert as_preset(provider, name, **body).status_code == status


def test_the_window_counts_the_reply_and_the_error_has_the_numbers(provider):
    refused = as_preset(
        provider, "vllm", window=20_000, max_tokens=15_000, messages=[user("渡" * 6000)]
    )
    window, reply, prompt, total = map(int, re.findall(r"\d+", refused.json()["error"]["message"]))
    assert (window, total - prompt, reply) == (20_000, 15_000, 15_000)
    assert prompt > tokens_in("渡" * 6000) == 6000


LONG = "the ferry leaves the pier at noon and " * 900
ORPHAN = {"role": "tool", "tool_call_id": "none", "content": "done"}
REQUESTS = {
    "plain": {},
    "json mode, unasked": JSON_OBJECT | {"messages": [user("Hello")]},
    "a temperature out of range": {"temperature": 7},
    "a temperature as text": {"temperature": "hot"},
    "any key": {"key": "nonsense"},
    "an unknown parameter": {"flavour": "salt"},
    "an unknown model": {"model": "no-such-model"},
    "no messages": {"messages": []},
    "null content": {"messages": [{"role": "assistant", "content": None}, user("Hello")]},
    "a tool's reply with no call": {"messages": [user("Hello"), ORPHAN]},
    "a prompt beyond the window": {"messages": [user(LONG)]},
    "a conversation beyond it": {
        "messages": [user(LONG), {"role": "assistant", "content": "Yes."}, user("And?")]
    },
    "num_ctx on /v1": {"messages": [user(LONG)], "options": {"num_ctx": 256}},
    "num_ctx on its own route": {
        "path": "/api/chat",
        "stream": False,
        "messages": [user(LONG)],
        "options": {"num_ctx": 256, "num_predict": 1},
    },
}


@pytest.mark.skipif(
    not (OLLAMA_URL and OLLAMA_MODEL),
    reason="MIROFISH_OLLAMA_URL and MIROFISH_OLLAMA_MODEL name no Ollama",
)
@pytest.mark.parametrize("name", REQUESTS)
def test_the_preset_answers_as_a_real_ollama_does(provider, name):
    def essentials(response):
        body = response.json()
        read = body.get("usage", {}).get("prompt_tokens") or body.get("prompt_eval_count", 0)
        # Tokenizers differ, so only a count that a window decides is compared.
        return response.status_code, body.get("error", {}).get("type"), read if read > 200 else 0

    body = {"max_tokens": 1} | REQUESTS[name]
    real = chat(OLLAMA_URL, **{"model": OLLAMA_MODEL} | body)
    assert essentials(as_preset(provider, "ollama", window=OLLAMA_WINDOW, **body)) == essentials(
        real
    ), real.text
