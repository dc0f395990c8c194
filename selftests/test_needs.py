"""What the suite works out from a checkout's source."""

import subprocess
import sys
from pathlib import Path

import pytest

from mirofish_contracts import stores
from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.ports import free_port
from mirofish_contracts.core.settings import Neo4j, Settings
from mirofish_contracts.stack import environment
from mirofish_contracts.stack.checkout import Checkout
from mirofish_contracts.stack.needs import setup_for
from mirofish_contracts.stack.oasis_package import Oasis, find_oasis
from mirofish_contracts.stack.services import local_models, recommender
from mirofish_contracts.stack.source import Source
from mirofish_contracts.stores import graphiti, kuzu, neo4j, zep
from mirofish_contracts.stores.base import StoreServers

PROVIDER = "http://127.0.0.1:9"
EVERY_STORE = "import zep_cloud\nimport kuzu\nimport graphiti_core\nuri = getenv('NEO4J_URI')\n"


@pytest.fixture
def source_of(tmp_path):
    def write(text, name="backend/app/store.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return Source(Checkout(tmp_path, Path(sys.executable), Path(), ()))

    return write


@pytest.fixture
def needs(source_of):
    return lambda text: setup_for(source_of(text), PROVIDER)


@pytest.mark.parametrize("name", ["README.md", "backend/tests/a.py", "test_a.py", ".venv/a.py"])
def test_only_the_products_source_counts(source_of, name):
    assert stores.used_by(source_of(EVERY_STORE, name), Settings()) == []


def test_comments_and_similar_names_do_not_count(source_of):
    text = "# import zep_cloud\n  # getenv('NEO4J_URI')\nimport kuzu_notes\nzep = 'zep_cloud'"
    assert stores.used_by(source_of(text), Settings()) == []


def test_source_that_would_not_parse_or_decode_is_still_read(source_of):
    source = source_of(b"\xff\x00 def (\n" + EVERY_STORE.encode())
    assert stores.used_by(source, Settings()) == [
        graphiti.STORE,
        kuzu.STORE,
        neo4j.STORE,
        zep.STORE,
    ]


def test_an_import_inside_a_function_counts(source_of):
    source = source_of("def run():\n    from graphiti_core.nodes import Node")
    (store,) = stores.used_by(source, Settings())
    setup = store.start(source, Settings(), None, PROVIDER)
    assert setup.env == {"GRAPHITI_TELEMETRY_ENABLED": "false"}


def test_a_neo4j_in_the_settings_is_used_and_checked(source_of):
    source, uri = source_of(""), f"bolt://127.0.0.1:{free_port()}"
    settings = Settings(neo4j=Neo4j(uri=uri))
    (store,) = stores.used_by(source, settings)
    assert store.start(source, settings, None, PROVIDER).env["NEO4J_URI"] == uri
    with pytest.raises(SetupError, match="Nothing listens"):
        store.check(settings, None)


def test_stacks_that_share_servers_start_each_once():
    servers, starts = StoreServers("workspace", 5), []

    def start(workspace, seconds):
        starts.append((workspace, seconds))
        return "login"

    assert [servers.once(start), servers.once(start)] == ["login", "login"]
    assert starts == [("workspace", 5)]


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
def test_a_switch_is_set_and_noted(needs, source, env):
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
    [("options = {}", (zep.NOTE,)), (HARD_CODED, (zep.NOTE, zep.REDIRECT_NOTE))],
    ids=["default address", "hard-coded address"],
)
def test_zeps_sdk_reaches_the_stand_in(source_of, provider, tmp_path, setup, notes):
    source = source_of(ZEP_STACK.format(setup), "run.py")
    found = zep.STORE.start(source, Settings(), None, provider.url)
    # If the redirect failed, the provider, as the proxy, would refuse the request.
    env = environment.confinement(provider.url, 9) | found.env
    env |= environment.python_settings(Path(sys.executable))
    command = [sys.executable, tmp_path / "run.py"]
    run = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert run.stdout == "Ferry\n", run.stderr
    assert found.notes == notes
    assert not any(provider.model.anomalies().values())


def test_a_signing_key_is_supplied_only_where_it_has_no_default(needs):
    env = needs("getenv('SECRET_KEY')\ngetenv('JWT_SECRET', 'own')").env
    assert (len(env["SECRET_KEY"]) >= 32, "JWT_SECRET" in env) == (True, False)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("    import oasis", "oasis"),
        ("from swarm import (\n    make,\n    generate_reddit_agent_graph,\n)", "swarm"),
        ("from flask import (Flask)\nLLMAction = 1", None),
    ],
)
def test_an_installed_oasis_is_found_under_any_name(source_of, text, name):
    assert find_oasis(source_of(text)) == (name and Oasis(name, None, (name,)))


def test_a_copy_of_oasis_is_found_with_the_libraries_that_it_needs(source_of):
    imports = "import os, torch\nfrom camel.agents import A\nfrom wall import b\nfrom . import c"
    source_of(f"{imports}\ndef f():\n    import lazy", "backend/wall/social_agent/__init__.py")
    source = source_of("", "backend/wall/social_platform/__init__.py")
    assert find_oasis(source) == Oasis("wall", Path("backend/wall"), ("camel.agents", "torch"))


def test_only_the_cached_models_that_the_source_names_are_linked(source_of, tmp_path, monkeypatch):
    for name in ("a--named-v2", "a--named", "Twitter--twhin-bert-base"):
        (tmp_path / f"cache/models--{name}").mkdir(parents=True)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    source = source_of("load('named-v2'), load('Twitter/twhin-bert-base')")
    recommender.install_recommender(tmp_path / "private")
    env, notes = local_models.link_models(source, tmp_path / "private")
    linked = [each.name for each in Path(env["HF_HOME"], "hub").iterdir() if each.is_symlink()]
    assert (linked, len(notes)) == (["models--a--named-v2"], 1)
