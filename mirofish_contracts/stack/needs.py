"""The variables that a checkout needs, worked out from its source and never from its name."""

import re
from urllib.parse import urlsplit

from mirofish_contracts.stack.environment import API_KEY, provider_settings
from mirofish_contracts.stack.source import Source
from mirofish_contracts.stores.base import Setup

_MODEL_ADDRESS = r"\w*(LLM|OPENAI|ANTHROPIC|OLLAMA|EMBED|RERANK)\w*_(URL|API_BASE|HOST)"
_SIGNING_KEY = r"((FLASK|APP)_)?SECRET_KEY|(JWT|SESSION)_SECRET(_KEY)?"
_TEST_SECRET = "mirofish-contracts-signs-nothing-of-worth-with-this"
_WHOLE_ROUTE = r"/api/(embed|embeddings|chat|generate)$|/v1/(embeddings|chat/completions|messages)$"


def setup_for(source: Source, provider_url: str) -> Setup:
    """Returns what a fork needs beside its graph store. `{port}` stands for the backend's port."""
    # Forks made for a hosting service rename FLASK_HOST and FLASK_PORT.
    env = dict.fromkeys(source.variables("((APP|BACKEND|SERVER)_)?HOST"), "127.0.0.1")
    env |= dict.fromkeys(source.variables("((APP|BACKEND|SERVER)_)?PORT"), "{port}")
    env |= _model_addresses(source, provider_url)
    env |= {
        name: _TEST_SECRET
        for name, default in source.variables(_SIGNING_KEY).items()
        if not default
    }
    if not (switches := _switches(source)):
        return Setup(env)
    listed = ", ".join(f"{name}={value}" for name, value in sorted(switches.items()))
    note = f"The stack runs with {listed}. Use --stack-env to choose otherwise."
    return Setup(env | switches, [note])


def _model_addresses(source: Source, provider_url: str) -> dict[str, str]:
    """Points other vendors' clients, and a fork's own model endpoints, at the provider."""
    env: dict[str, str] = {}
    if source.imports(r"(\w+[._])*anthropic\w*") or source.variables("ANTHROPIC_API_KEY"):
        env |= {"ANTHROPIC_BASE_URL": provider_url, "ANTHROPIC_API_KEY": API_KEY}
    if source.imports(r"(\w+_)?ollama"):
        env["OLLAMA_HOST"] = provider_url
    for name, default in source.variables(_MODEL_ADDRESS).items():
        # An endpoint with no default address is optional, and stays off.
        if default.startswith("http") and name not in provider_settings(provider_url):
            path = urlsplit(default).path.rstrip("/")
            route = re.search(_WHOLE_ROUTE, path)
            env[name] = provider_url + (route[0] if route else path and "/v1")
    return env


def _switches(source: Source) -> dict[str, str]:
    # A reply cache would hide calls from the ledger, and a rate limit would refuse our polling.
    env = dict.fromkeys(source.variables(r"(\w+_)?(LLM_CACHE|RATE_?LIMIT(ING)?)_ENABLED"), "false")
    if source.imports("flask_limiter"):
        env["RATELIMIT_ENABLED"] = "false"
    # By default, a stack that speaks several protocols may pick a coding CLI from PATH.
    default = source.variables("LLM_PROVIDER").get("LLM_PROVIDER", "openai")
    speaks_only_that = default in ("anthropic", "ollama") and not source.find(r"""["']openai""")
    if "openai" not in default.lower() and not speaks_only_that:
        compatible = source.find(r"""(?<=["'])openai[-_]compat(ible)?(?=["'])""")
        env["LLM_PROVIDER"] = compatible or "openai"
    return env
