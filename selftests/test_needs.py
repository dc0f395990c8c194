"""What the suite works out from a checkout's source."""

import subprocess
import sys
from pathlib import Path

import pytest

from mirofish_contracts.core.settings import Settings
from mirofish_contracts.llm.model import ScriptedModel
from mirofish_contracts.llm.server import ProviderServer
from mirofish_contracts.stack import environment
from mirofish_contracts.stack.checkout import Checkout
from mirofish_contracts.stack.needs import REDIRECT_NOTE, ZEP_NOTE, Needs, needs_of

PROVIDER = "http://127.0.0.1:9"


@pytest.fixture
def needs(tmp_path):
    def of(source, name="backend/app/store.py", provider=PROVIDER):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(source if isinstance(source, bytes) else source.encode())
        return needs_of(Checkout(tmp_path, Path(sys.executable), Path(), ()), provider)

    return of


EVERYTHING = "import oasis\nimport zep_cloud\nuri = getenv('NEO4J_URI')\n"


@pytest.mark.parametrize("name", ["README.md", "backend/tests/a.py", "test_a.py", ".venv/a.py"])
def test_only_the_products_source_counts(needs, name):
    assert needs(EVERYTHING, name) == Needs()


def test_comments_and_similar_names_do_not_count(needs):
    source = "# import zep_cloud\n  # getenv('NEO4J_URI')\nimport oasis_notes\nzep = 'zep_cloud'"
    assert needs(source) == Needs()


def test_source_that_would_not_parse_or_decode_is_still_read(needs):
    found = needs(b"\xff\x00 def (\n" + EVERYTHING.encode())
    assert (found.bolt, found.oasis, found.notes) == (True, True, (ZEP_NOTE,))


def test_an_import_inside_a_function_counts(needs):
    found = needs("def run():\n    from oasis.env import make\n    from graphiti_core import G")
    assert (found.oasis, found.env) == (True, {"GRAPHITI_TELEMETRY_ENABLED": "false"})


@pytest.mark.parametrize(
    ("source", "env"),
    [
        ("getenv('LLM_PROVIDER', '')", {"LLM_PROVIDER": "openai"}),
        ("environ['LLM_PROVIDER']", {"LLM_PROVIDER": "openai"}),
        ("getenv('LLM_PROVIDER', 'openai_api')", {}),
        ("getenv('LLM_PROVIDER', 'cli') == 'openai_compat'", {"LLM_PROVIDER": "openai_compat"}),
        ('flag(\n    "LLM_CACHE_ENABLED", True\n)', {"LLM_CACHE_ENABLED": "false"}),
        ("getenv('API_RATE_LIMIT_ENABLED')", {"API_RATE_LIMIT_ENABLED": "false"}),
    ],
)
def test_a_switch_is_set_and_said(needs, source, env):
    found = needs(source)
    assert found.env == env
    assert len(found.notes) == len(env)
    assert all(f"{name}={value}" in found.notes[0] for name, value in env.items())


@pytest.mark.parametrize(
    ("name", "default", "path"),
    [
        ("OLLAMA_HOST", "http://localhost:11434/", ""),
        ("EMBEDDER_BASE_URL", "http://localhost:11434/v1", "/v1"),
        ("REPORT_LLM_BASE_URL", "https://models.example/api/v4", "/v1"),
        ("EMBEDDING_URL", "http://localhost:11434/api/embed", "/api/embed"),
        ("LLM_FALLBACK_BASE_URL", "", None),
        ("SEARCH_BASE_URL", "https://search.example/v1", None),
        ("LLM_BASE_URL", "https://models.example", None),
    ],
)
@pytest.mark.parametrize("read", ["getenv('{}', '{}')", 'getenv("{}") or "{}"'])
def test_a_forks_own_model_addresses_lead_to_the_provider(needs, read, name, default, path):
    assert needs(read.format(name, default)).env == (
        {} if path is None else {name: PROVIDER + path}
    )


def test_a_renamed_host_and_port_are_set_and_a_databases_are_not(needs):
    source = "getenv('HOST', '0.0.0.0'), getenv('BACKEND_PORT', 80), getenv('REDIS_PORT')"
    assert needs(source).env == {"HOST": "127.0.0.1", "BACKEND_PORT": "{port}"}


ZEP_STACK = """
import asyncio, os
from zep_cloud.client import AsyncZep, Zep
{}
Zep(**options).graph.create(graph_id="town", name="Ferry")
print(asyncio.run(AsyncZep(**options).graph.get("town")).name)
"""
HARD_CODED = """
assert "ZEP_API_URL" not in os.environ
options = {"base_url": "https://api.getzep.com/api/v2"}
"""


@pytest.mark.parametrize(
    ("setup", "notes"),
    [("options = {}", (ZEP_NOTE,)), (HARD_CODED, (ZEP_NOTE, REDIRECT_NOTE))],
    ids=["default address", "hard-coded address"],
)
def test_zeps_sdk_reaches_the_stand_in(needs, tmp_path, setup, notes):
    server = ProviderServer(ScriptedModel(Settings()))
    try:
        found = needs(ZEP_STACK.format(setup), "run.py", server.url)
        # Were the redirect to fail, the provider, as the proxy, would refuse the request.
        env = environment.confinement(server.url, 9) | found.env
        env |= environment.python_settings(Path(sys.executable))
        command = [sys.executable, tmp_path / "run.py"]
        run = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    finally:
        server.stop()
    assert run.stdout == "Ferry\n", run.stderr
    assert found.notes == notes
    assert not any(server.model.oddities().values())
