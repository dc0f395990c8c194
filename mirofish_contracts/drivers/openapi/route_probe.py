"""Tells whether the backend serves a route, without changing anything.

A 404 proves little: a route may give its own, and a missing one may get a catch-all page, an error
handler's answer or a sibling's. So each request is compared with one to a path misspelt on purpose.
"""

import json
import re
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import httpx

from mirofish_contracts.core.history import Exchange
from mirofish_contracts.core.route_checks import Presence, RouteCheck
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.pipeline import routes

_MISSPELLING = "zqz"
_MOST_BLOCKS, _BLOCK_BYTES = 64, 4096
# These come from a proxy or a login in front of the routes, so every path gets them.
_UNINFORMATIVE = (0, 401, 403, 429, 502, 503, 504)


class _Answer(NamedTuple):
    """The parts of an answer that repeat. The status is 0 for no answer."""

    status: int = 0
    allow: frozenset[str] = frozenset()
    is_page: bool = False
    accepted: bool = False
    content: str = ""


class Prober:
    def __init__(self, session: Session) -> None:
        self._session = session

    def check(self, route: str, path: str) -> RouteCheck:
        """Probes the route. `path` is its path, with a value for each `{parameter}`."""
        method, _, template = route.partition(" ")
        wrong = _misspelt(template, path)
        if self._tells_paths_apart:
            ours, control = self._ask("OPTIONS", path), self._ask("OPTIONS", wrong)
            if ours != control and _lists_methods(ours):
                if method in ours.allow:
                    return RouteCheck(presence="served")
                others = sorted(ours.allow - {"HEAD", "OPTIONS"})
                evidence = f"the path takes only {', '.join(others)}"
                return RouteCheck(presence="missing", evidence=evidence, methods=others)
            if _lists_methods(ours) and method not in ours.allow:
                return RouteCheck(presence="missing", evidence=f"no {method} route has the path")
            if ours == control and _finds_nothing(ours):
                return _like_a_misspelt_path(ours)
        return self._compare_reads(template, path, wrong) if method == "GET" else RouteCheck()

    def _compare_reads(self, template: str, path: str, wrong: str) -> RouteCheck:
        ours, control = self._ask("GET", path), self._ask("GET", wrong)
        if ours.status in _UNINFORMATIVE or control.status in _UNINFORMATIVE:
            return RouteCheck()
        if ours != control:
            return RouteCheck(presence="served")
        if ours.accepted and not ours.is_page:
            return _like_a_misspelt_path(ours, "swallowed")
        # A route may refuse an unknown id, or crash, with the same words that any path gets.
        may_be_its_own = "{" in template and not ours.accepted
        if may_be_its_own or (ours.status >= 500 and path.rpartition("/")[2] not in ours.content):
            return RouteCheck()
        return _like_a_misspelt_path(ours)

    @cached_property
    def _tells_paths_apart(self) -> bool:
        """Whether the backend answers OPTIONS by path, tried on a route that every stack has."""
        path = routes.UPLOAD.partition(" ")[2]
        known, wrong = self._ask("OPTIONS", path), self._ask("OPTIONS", path + _MISSPELLING)
        return "POST" in known.allow - wrong.allow

    def _ask(self, method: str, path: str) -> _Answer:
        stack = self._session.stack
        seconds = min(self._session.timing.request, max(self._session.time_left(), 1))
        try:
            with stack.http.stream(method, stack.url + path, timeout=seconds) as response:
                kind = response.headers.get("content-type", "")
                blocks = () if "event-stream" in kind else response.iter_bytes(_BLOCK_BYTES)
                text = b"".join(islice(blocks, _MOST_BLOCKS)).decode(errors="replace")
        except (httpx.HTTPError, httpx.InvalidURL):
            return _Answer()
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            body = text
        answer = Exchange(route="", status=response.status_code, body=body)
        content = text if not isinstance(body, dict) else str(sorted(answer.data or body))
        return _Answer(
            status=response.status_code,
            allow=frozenset(re.findall(r"[A-Z]+", response.headers.get("allow", ""))),
            is_page="html" in kind and bool(text),
            accepted=answer.accepted,
            # An error may quote the path, a time or a request's number.
            content=re.sub(rf"{_MISSPELLING}|[\w-]*\d[\w-]*", "", f"{content} {answer.reason}"),
        )


def _misspelt(template: str, path: str) -> str:
    """The path with its last fixed word changed."""
    parts, fixed = path.split("/"), template.split("/")
    last = max(index for index, part in enumerate(fixed) if part and "{" not in part)
    parts[last] += _MISSPELLING
    return "/".join(parts)


def _lists_methods(answer: _Answer) -> bool:
    """Whether it lists the path's methods. In a 405, some frameworks list only one route's."""
    return answer.accepted and bool(answer.allow)


def _finds_nothing(answer: _Answer) -> bool:
    if answer.allow or answer.status in (*_UNINFORMATIVE, 405):
        return False
    return answer.is_page or not answer.accepted


def _like_a_misspelt_path(answer: _Answer, presence: Presence = "missing") -> RouteCheck:
    evidence = f"the path gets the same {answer.status} as a misspelt one"
    return RouteCheck(presence=presence, evidence=evidence)
