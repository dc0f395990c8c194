"""What a checkout needs, worked out from its source and never from its name."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from mirofish_contracts.stack.checkout import Checkout
from mirofish_contracts.stack.environment import API_KEY, provider_settings
from mirofish_contracts.stack.source import Source
from mirofish_contracts.stores.zep.routes import PREFIX

ZEP_NOTE = "Zep Cloud is played by a loopback stand-in, whose extraction is scripted."
REDIRECT_NOTE = (
    "The stack hard-codes Zep Cloud's address, so Zep's SDK was redirected to the stand-in as it "
    "was imported. The stack's source is unchanged."
)
KUZU_NOTE = (
    "Kuzu databases reserve 1 GB of address space, in place of the default 8 TB, with which one "
    "backend can open only about fifteen graphs."
)
_OF_A_MODEL = r"\w*(LLM|OPENAI|ANTHROPIC|OLLAMA|EMBED|RERANK)\w*"

_WHOLE_ROUTE = r"/api/(embed|embeddings|chat|generate)$|/v1/(embeddings|chat/completions|messages)$"


@dataclass(frozen=True)
class Needs:
    bolt: bool = False
    zep: bool = False
    oasis: bool = False
    """Its runner imports OASIS, which wants a tokenizer file and a recommender model."""
    env: dict[str, str] = field(default_factory=dict)
    """`{port}` stands for the backend's port."""
    notes: tuple[str, ...] = ()


def needs_of(checkout: Checkout, provider_url: str) -> Needs:
    source = Source(checkout)
    env = _listening(source) | _vendors(source, provider_url)
    env |= _further_models(source, provider_url)
    notes = []
    if switches := _protocol(source) | _switched_off(source):
        env |= switches
        settings = ", ".join(f"{name}={value}" for name, value in sorted(switches.items()))
        notes.append(f"The stack runs with {settings}. Use --stack-env to choose otherwise.")
    if source.imports("zep_cloud"):
        notes.append(ZEP_NOTE)
        if source.find(r"""["']https?://api\.getzep\.com"""):
            # Such a stack may refuse to start with ZEP_API_URL set.
            env |= {"ZEP_API_KEY": API_KEY, "MIROFISH_CONTRACTS_ZEP_URL": provider_url + PREFIX}
            notes.append(REDIRECT_NOTE)
        else:
            env |= zep_settings(provider_url)
    if source.imports("kuzu"):
        notes.append(KUZU_NOTE)
    if source.imports("graphiti_core"):
        env["GRAPHITI_TELEMETRY_ENABLED"] = "false"
    return Needs(
        bolt=bool(source.find(r"\bNEO4J_UR[IL]\b")),
        zep=source.imports("zep_cloud"),
        oasis=source.imports("oasis"),
        env=env,
        notes=tuple(notes),
    )


def zep_settings(provider_url: str) -> dict[str, str]:
    """The SDK adds the API's version to this address."""
    return {"ZEP_API_KEY": API_KEY, "ZEP_API_URL": provider_url + PREFIX.removesuffix("/api/v2")}


def _listening(source: Source) -> dict[str, str]:
    """Forks made for a hosting service rename FLASK_HOST and FLASK_PORT."""
    prefix = "((APP|BACKEND|SERVER)_)?"
    hosts, ports = source.variables(f"{prefix}HOST"), source.variables(f"{prefix}PORT")
    return dict.fromkeys(hosts, "127.0.0.1") | dict.fromkeys(ports, "{port}")


def _vendors(source: Source, provider_url: str) -> dict[str, str]:
    """What the clients of the other protocols read by themselves."""
    env: dict[str, str] = {}
    if source.imports(r"(\w+[._])*anthropic\w*") or source.variables("ANTHROPIC_API_KEY"):
        env |= {"ANTHROPIC_BASE_URL": provider_url, "ANTHROPIC_API_KEY": API_KEY}
    if source.imports(r"(\w+_)?ollama"):
        env["OLLAMA_HOST"] = provider_url
    return env


def _further_models(source: Source, provider_url: str) -> dict[str, str]:
    """Points a fork's own model endpoints at the provider.

    One with no default address is an option, which stays off.
    """
    env = {}
    for name, default in source.variables(rf"{_OF_A_MODEL}_(URL|API_BASE|HOST)").items():
        if default.startswith("http") and name not in provider_settings(provider_url):
            path = urlsplit(default).path.rstrip("/")
            route = re.search(_WHOLE_ROUTE, path)
            env[name] = provider_url + (route[0] if route else path and "/v1")
    return env


def _protocol(source: Source) -> dict[str, str]:
    """Left to itself, a stack that speaks several protocols may pick a coding CLI from PATH."""
    chosen = source.variables("LLM_PROVIDER")
    if not chosen or "openai" in chosen["LLM_PROVIDER"].lower():
        return {}
    if chosen["LLM_PROVIDER"] in ("anthropic", "ollama") and not source.find(r"""["']openai"""):
        return {}
    compatible = source.find(r"""(?<=["'])openai[-_]compat(ible)?(?=["'])""")
    return {"LLM_PROVIDER": compatible or "openai"}


def _switched_off(source: Source) -> dict[str, str]:
    """A reply cache would hide calls from the ledger, and a rate limit would refuse our polling."""
    names = source.variables(r"(\w+_)?(LLM_CACHE|RATE_?LIMIT(ING)?)_ENABLED")
    limiter = ["RATELIMIT_ENABLED"] * source.imports("flask_limiter")
    return dict.fromkeys([*names, *limiter], "false")
