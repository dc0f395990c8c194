"""The services that the user named. Beside loopback, a stack may reach only these."""

import re
from collections.abc import Iterator

from mirofish_contracts.core.settings import Settings
from mirofish_contracts.stack import seccomp
from mirofish_contracts.stack.injected.mirofish_network import ANY_PORT, Service, numeric

SECCOMP_VARIABLE = "MIROFISH_CONTRACTS_SECCOMP"
_USUAL_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "bolt": 7687, "neo4j": 7687}
_URL = re.compile(
    r"([a-z][a-z0-9]*)[\w+.-]*://(?:[^/\s]*@)?((?:(?!,[\w+]+://)[^/?#\s\"'])+)", re.IGNORECASE
)
_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::(\d{1,5}))?", re.ASCII)
_NAMES_A_HOST = re.compile(r"(HOST|HOSTNAME|SERVER|ADDR|ADDRESS|ENDPOINT)S?$", re.IGNORECASE)


def named_services(settings: Settings) -> set[Service]:
    variables = list(settings.launch.env.items())
    if settings.neo4j:
        variables.append(("NEO4J_HOST", settings.neo4j.uri))
    return {service for name, value in variables for service in _services_in(name, value)}


def _services_in(name: str, value: str) -> Iterator[Service]:
    """Yields the services in a variable. A bare word is a host only if the name says so."""
    urls = _URL.findall(value)
    for scheme, addresses in urls or [("", value)]:
        for text in map(str.strip, addresses.split(",")):
            if numeric(text):
                yield text, _USUAL_PORTS.get(scheme.lower(), ANY_PORT)
            elif found := _ADDRESS.fullmatch(text):
                host, port = found[1] or found[2], int(found[3] or ANY_PORT)
                if urls or port or _NAMES_A_HOST.search(name):
                    yield host, port or _USUAL_PORTS.get(scheme.lower(), ANY_PORT)


def why_unfiltered(settings: Settings) -> str:
    """Returns why the seccomp filter is off, or "" if it is on."""
    if settings.launch.env.get(SECCOMP_VARIABLE) == "0":
        return f"{SECCOMP_VARIABLE} is 0"
    return seccomp.why_unavailable()


def notes(settings: Settings) -> list[str]:
    if not (reason := why_unfiltered(settings)):
        return []
    return [
        f"The seccomp filter is off, because {reason}. Python's sockets were kept off the network, "
        "but native code, other programs and children with a cleared environment were not."
    ]
