"""Lists the API routes that the reachable code of a checkout's frontend calls."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mirofish_contracts.drivers.openapi.frontend_code import STRING, live_modules

_VERBS = "get|post|put|patch|delete"
_VALUE = r"[\w$.?]+(?:\([\w$.?]*\))?"
# A request whose address is a string, or strings and values joined with +.
_CALL = re.compile(
    rf"(?:\.(?P<verb>{_VERBS})(?:<[^()\n]*>)?\(|\b(?P<callee>\w*(?:[fF]etch|[rR]equest)\w*"
    rf"|axios|api|http|service|client|EventSource)\(|\burl:)\s*"
    rf"(?P<address>(?:{STRING})(?:\s*\+\s*(?:{STRING}|{_VALUE}))*)"
)
_METHOD = re.compile(rf"""(?i)\bmethod:\s*["']({_VERBS})["']""")
_BASE = re.compile(r"^\$\{[^}]*\}(?=/api/(?:graph|simulation|report)/)")
_ID = re.compile(r"(?i)\$\{[^}]*(?:id|index)\b[^}]*\}")
_WORD = re.compile(r"[\w.-]+")


class FrontendCall(NamedTuple):
    method: str
    """Empty where the source does not state it."""
    path: str
    """With `{id}` for each value."""
    where: str


def frontend_calls(root: Path) -> Iterator[FrontendCall]:
    frontend = root / "frontend"
    for module in live_modules(frontend):
        text = "\n".join(module.lines)
        for call in _CALL.finditer(text):
            line = text.count("\n", 0, call.start("address"))
            if line in module.live and (path := _path(call["address"])):
                file = module.path.relative_to(frontend.resolve())
                yield FrontendCall(_method(call, text), path, f"frontend/{file}:{line + 1}")


def _path(address: str) -> str | None:
    """The API path that the address names. None unless every part is a plain word or an id."""
    pieces = re.findall(rf"{STRING}|{_VALUE}", address)
    joined = "".join(each[1:-1] if each[0] in "'\"`" else f"${{{each}}}" for each in pieces)
    path = _BASE.sub("", _ID.sub("{id}", joined)).partition("?")[0]
    parts = path.split("/")[1:]
    is_plain = all(part == "{id}" or _WORD.fullmatch(part) for part in parts)
    return path if path.startswith("/api/") and is_plain else None


def _method(call: re.Match[str], text: str) -> str:
    if call["verb"]:
        return call["verb"].upper()
    rest = _until_closed(text[call.end() :])
    if stated := _METHOD.search(rest):
        return stated[1].upper()
    return "GET" if call["callee"] in ("fetch", "EventSource") and not rest.strip(", \n") else ""


def _until_closed(text: str) -> str:
    """The text up to the bracket that closes the call or object in which it begins."""
    depth = 0
    for token in re.finditer(rf"{STRING}|[(){{}}]", text):
        depth += {"(": 1, "{": 1, ")": -1, "}": -1}.get(token[0], 0)
        if depth < 0:
            return text[: token.start()]
    return text
