"""Zep's HTTP API: its routes, how a request is read, and how an error is sent."""

import functools
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import httpx
from pydantic import BaseModel, ValidationError

from mirofish_contracts.llm.model import ScriptedModel
from mirofish_contracts.stores.zep import rules
from mirofish_contracts.stores.zep.graph import Json
from mirofish_contracts.stores.zep.project import Project
from mirofish_contracts.stores.zep.rules import ZepError

PREFIX = "/zep/api/v2"
_ID = "(?P<id>[^/]+)"
_KIND = "(?P<kind>node|edge)"


class _Route(NamedTuple):
    method: str
    path: str
    handler: Callable[..., Any]
    """Given the path's groups, and then the request. Returns JSON data, or a whole response."""
    request: type[BaseModel] | None = None
    status: int = 200


_ROUTES = (
    _Route("POST", "graph/create", Project.create_graph, rules.NewGraph, 201),
    _Route("GET", f"graph/(?!list-all$){_ID}", lambda project, id: project.graph(id).details),
    _Route("DELETE", f"graph/{_ID}", Project.delete_graph),
    _Route("PUT", "entity-types", Project.set_ontology, rules.Ontology),
    _Route("POST", "graph", Project.add_episode, rules.NewEpisode, 202),
    _Route("POST", "graph-batch", Project.add_episodes, rules.NewEpisodes, 202),
    _Route("GET", f"graph/(?P<kind>episodes|node|edge)/{_ID}", Project.row),
    _Route("GET", f"graph/node/{_ID}/entity-edges", Project.edges_of_node),
    _Route("POST", f"graph/{_KIND}/graph/{_ID}", Project.list_rows, rules.GraphPage),
    _Route("POST", "graph/search", Project.search, rules.Search),
    _Route("POST", "batches", Project.create_batch, rules.NewBatch, 201),
    _Route("GET", "batches", Project.list_batches, rules.BatchPage),
    _Route("GET", f"batches/{_ID}", lambda project, id: project.batch(id).summary()),
    _Route("POST", f"batches/{_ID}/items", Project.add_items, rules.NewItems),
    _Route("GET", f"batches/{_ID}/items", Project.list_items, rules.BatchPage),
    _Route("POST", f"batches/{_ID}/process", Project.process_batch),
)


def mount(model: ScriptedModel) -> None:
    """Serves one empty project under `PREFIX`."""
    project = Project(model)
    for each in _ROUTES:
        route = model.router.route(method=each.method, path__regex=f"^{PREFIX}/{each.path}$")
        route.mock(side_effect=functools.partial(_serve, project, each))


def _serve(project: Project, api: _Route, request: httpx.Request, **path: str) -> httpx.Response:
    try:
        if not re.fullmatch(r"Api-Key \S+", request.headers.get("authorization", "")):
            raise ZepError(401, "unauthorized")
        fields = _fields(request)
        asked = [api.request.model_validate(fields)] if api.request else []
        with project.lock:
            project.catch_up()
            answer = api.handler(project, *path.values(), *asked)
            is_response = isinstance(answer, httpx.Response)
            return answer if is_response else httpx.Response(api.status, json=answer)
    except ValidationError as invalid:
        problems = (
            f"{'.'.join(map(str, each['loc']))} {each['msg'].removeprefix('Value error, ')}"
            for each in invalid.errors()[:10]
        )
        return httpx.Response(400, json={"message": "; ".join(problems)})
    except ZepError as error:
        if error.status != 429:
            return httpx.Response(error.status, json={"message": str(error)})
        # Zep's rate limiter answers in plain text, which the SDKs handle separately.
        headers = {"retry-after": str(error.retry_after)} if error.retry_after else {}
        return httpx.Response(429, text=str(error), headers=headers)


def _fields(request: httpx.Request) -> Json:
    """Merges the query and the body. The SDKs send null or "" for an option that is not given."""
    try:
        body = json.loads(
            request.content or "{}",
            object_hook=lambda fields: {k: v for k, v in fields.items() if v is not None},
        )
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise ZepError(400, "the body must be a JSON object")
    return {key: value for key, value in request.url.params.items() if value} | body
