"""Asks a running backend for its routes, and finds out where it keeps MiroFish's."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import httpx

from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.served import Parameter, Route, joined, path_matcher, route_pattern
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.openapi import METHODS, Api, mirofish_api
from mirofish_contracts.pipeline.parameters import id_named, parameters_of
from mirofish_contracts.stack.injected.mirofish_routes import LIST_HEADER

_GROUPS = ("/api/graph", "/api/simulation", "/api/report")
_OPENAPI_PATHS = ("/openapi.json", "/api/openapi.json", "/swagger.json", "/apispec_1.json")
# Tried on a backend that cannot list its routes.
_PREFIXES = ("/api", "/api/v1", "/api/v2", "/v1/api", "/v1")
_FLASK_PARAMETER = re.compile(r"<(?:(\w+)(?:\([^>]*\))?:)?(\w+)>")
_FLASK_TYPES = {"int": "integer", "float": "number", "path": "path"}
_MOST_BYTES = 8 << 20


@dataclass
class ServedRoutes:
    routes: list[Route] = field(default_factory=list)
    """Empty if the backend cannot list them."""
    moved: dict[str, str] = field(default_factory=dict)
    """Where it keeps a group of MiroFish's routes, such as `/api/graph`, if that is elsewhere."""

    @property
    def own(self) -> list[Route]:
        return [each for each in self.routes if not each.inherited]

    def follow_prefix(self, request: httpx.Request) -> None:
        """An httpx hook that sends a request for one of MiroFish's routes to where it is now."""
        path = request.url.raw_path.decode()
        for old, new in self.moved.items():
            if path.startswith(f"{old}/") and not _match(
                self.own, request.method, request.url.path
            ):
                request.url = request.url.copy_with(raw_path=(new + path[len(old) :]).encode())

    def inherited_path(self, path: str) -> str:
        """Returns a path of the backend as it would be without the moved prefix."""
        for old, new in self.moved.items():
            if path.startswith(f"{new}/"):
                return old + path[len(new) :]
        return path

    def route_for(self, method: str, path: str) -> Route | None:
        return _match(self.routes, method, path)


def _match(candidates: list[Route], method: str, path: str) -> Route | None:
    found = (r for r in candidates if r.method == method and path_matcher(r.path).fullmatch(path))
    return min(found, key=lambda each: each.path.count("{"), default=None)


def ask_for_routes(http: httpx.Client, url: str, seconds: float, *, owned: bool) -> ServedRoutes:
    """`owned` says that the suite started the backend, so that Flask can be asked."""

    def get(path: str, **headers: str) -> dict[str, Any]:
        return _get_json(http, url + path, seconds, headers)

    rules = get("/health", **{LIST_HEADER: "1"}).get(LIST_HEADER, []) if owned else []
    listed = [_of_flask(*each) for each in rules]
    served = [
        each.path for each in listed if re.search(r"(openapi|swagger|spec)\S*json$", each.path)
    ]
    documents = (get(path) for path in (served if listed else _OPENAPI_PATHS))
    described = list(_of_openapi(next((each for each in documents if "paths" in each), {})))
    if listed:
        # A document may be out of date, so it only adds parameters.
        known = {route_pattern(each.name): each.parameters for each in described}
        listed = [
            route.with_parameters(
                each for each in known.get(route_pattern(route.name), []) if each.location != "path"
            )
            for route in listed
        ]
    if found := listed or described:
        return _identified(found)
    tail = routes.PROJECTS.removeprefix("GET /api")
    prefix = next((each for each in _PREFIXES if get(each + tail).get("success")), "/api")
    return ServedRoutes(moved={g: g.replace("/api", prefix) for g in _GROUPS if prefix != "/api"})


def described_routes(api: Api) -> list[Route]:
    """MiroFish's routes, for a backend that cannot list its own."""
    return [
        Route(method=o.method, path=o.path, known=True, inherited=name).with_parameters(
            parameters_of(o)
        )
        for name, o in api.operations.items()
    ]


def _get_json(
    http: httpx.Client, url: str, seconds: float, headers: dict[str, str]
) -> dict[str, Any]:
    with (
        contextlib.suppress(httpx.HTTPError, ValueError, RecursionError),
        http.stream("GET", url, timeout=seconds, headers=headers) as response,
    ):
        if response.is_success and 0 < int(response.headers.get("content-length", 0)) < _MOST_BYTES:
            return mapping(json.loads(response.read()))
    return {}


def _of_flask(method: str, rule: str) -> Route:
    parameters = [
        Parameter(name=name, location="path", type=_FLASK_TYPES.get(kind, ""), required=True)
        for kind, name in _FLASK_PARAMETER.findall(rule)
    ]
    return Route(method=method, path=_FLASK_PARAMETER.sub(r"{\2}", rule), parameters=parameters)


def _of_openapi(document: dict[str, Any]) -> Iterator[Route]:
    for path, item in mapping(document.get("paths")).items():
        for method in (each for each in METHODS if each in mapping(item) and path.startswith("/")):
            names = re.findall(r"{(\w+)}", path)
            parameters = [Parameter(name=each, location="path", required=True) for each in names]
            # An operation that is described badly is still a route.
            with contextlib.suppress(
                ValueError, LookupError, TypeError, AttributeError, RecursionError
            ):
                alone = {path: {method: item[method], "parameters": item.get("parameters", [])}}
                (operation,) = Api(document | {"paths": alone}).operations.values()
                parameters = [*parameters, *parameters_of(operation)]
            yield Route(method=method.upper(), path=path).with_parameters(parameters)


def _identified(found: list[Route]) -> ServedRoutes:
    """Marks the routes that are MiroFish's, under any prefix that has most of a group."""
    operations = mirofish_api().operations
    inherited = {route_pattern(each): each for each in operations}
    moved = {}
    for group in _GROUPS:
        tails = [each.partition(f" {group}")[::2] for each in inherited if f" {group}/" in each]
        prefixes = Counter(
            path.removesuffix(tail)
            for method, _, path in (route_pattern(each.name).partition(" ") for each in found)
            for its_method, tail in tails
            if method == its_method and path.endswith(tail)
        )
        name = group.rpartition("/")[2]
        homes = [p for p, count in prefixes.most_common() if 2 * count > len(tails) and name in p]
        for home in homes:
            inherited |= {f"{m} {home}{tail}": inherited[f"{m} {group}{tail}"] for m, tail in tails}
        if homes and group not in homes:
            moved[group] = homes[0]
    for route in found:
        route.inherited = inherited.get(route_pattern(route.name), "")
        route.known = bool(route.inherited)
        if route.inherited:
            others = (each for each in route.parameters if each.location != "path")
            route.parameters = parameters_of(operations[route.inherited])
            route.parameters = route.with_parameters(others).parameters
    return ServedRoutes(joined(map(_with_our_ids, found)), moved)


def _with_our_ids(route: Route) -> Route:
    """Renames a path's ids to ours, such as `{sim_id}` to `{simulation_id}`."""
    for parameter in (each for each in route.parameters if each.location == "path"):
        name = id_named(parameter.name, route.path)
        if name and not route.inherited and f"{{{name}}}" not in route.path:
            route.path = route.path.replace(f"{{{parameter.name}}}", f"{{{name}}}")
            parameter.name = name
    return route
