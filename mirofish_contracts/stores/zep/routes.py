"""Zep's HTTP API, as respx routes."""

import json
import re
import threading
from collections.abc import Callable
from typing import Any

import httpx
import respx
from pydantic import ValidationError

from mirofish_contracts.stores.zep import rules
from mirofish_contracts.stores.zep.graph import Extraction, Json, page
from mirofish_contracts.stores.zep.project import Admit, Batch, Extract, Project
from mirofish_contracts.stores.zep.rules import ZepError

PREFIX = "/zep/api/v2"

Endpoint = Callable[[Project, Json, str], Any]
"""Given the body or query, and the id in the path. Returns JSON data, or a whole response."""

_ENDPOINTS: list[tuple[str, str, int, Endpoint]] = []


def mount(router: respx.Router, prefix: str, extract: Extract, admit: Admit) -> None:
    """Serves one empty project under `prefix`. Other paths there are left to the caller."""
    turn = threading.Lock()

    def extract_out_of_turn(text: str, ontology: rules.Ontology) -> Extraction:
        # One scenario's stall must not hold up the others.
        turn.release()
        try:
            return extract(text, ontology)
        finally:
            turn.acquire()

    project = Project(extract_out_of_turn, admit)

    def serving(endpoint: Endpoint, status: int) -> Callable[..., httpx.Response]:
        def serve(request: httpx.Request, key: str = "") -> httpx.Response:
            try:
                if not re.fullmatch(r"Api-Key \S+", request.headers.get("authorization", "")):
                    raise ZepError(401, "unauthorized")
                with turn:
                    project.catch_up()
                    answer = endpoint(project, _arguments(request), key)
                    whole = isinstance(answer, httpx.Response)
                    return answer if whole else httpx.Response(status, json=answer)
            except ValidationError as error:
                return _refusal(ZepError(400, _complaint(error)))
            except ZepError as error:
                return _refusal(error)

        return serve

    for method, path, status, endpoint in _ENDPOINTS:
        pattern = f"^{re.escape(prefix)}/{path.replace('{}', '(?P<key>[^/]+)')}$"
        router.route(method=method, path__regex=pattern).mock(side_effect=serving(endpoint, status))


def _arguments(request: httpx.Request) -> Json:
    try:
        # The SDKs send null, or an empty parameter, for an option that was not given.
        given = json.loads(request.content or "{}", object_hook=_without_nulls)
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict):
        raise ZepError(400, "the body must be a JSON object")
    return {key: value for key, value in request.url.params.items() if value} | given


def _without_nulls(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _complaint(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, each['loc']))} {each['msg'].removeprefix('Value error, ')}"
        for each in error.errors()[:10]
    )


def _refusal(error: ZepError) -> httpx.Response:
    if error.status == 429:
        # Zep's rate limiter answers in plain text, which the SDKs take another path for.
        wait = {} if error.retry_after is None else {"retry-after": str(error.retry_after)}
        return httpx.Response(429, text=str(error), headers=wait)
    return httpx.Response(error.status, json={"message": str(error)})


def _on(method: str, path: str, status: int = 200) -> Callable[[Endpoint], Endpoint]:
    def register(endpoint: Endpoint) -> Endpoint:
        _ENDPOINTS.append((method, path, status, endpoint))
        return endpoint

    return register


@_on("POST", "graph/create", 201)
def _create_graph(project: Project, given: Json, _: str) -> Json:
    return project.create(rules.NewGraph.model_validate(given)).details


@_on("GET", "graph/(?!list-all$){}")
def _get_graph(project: Project, _: Json, graph_id: str) -> Json:
    return project.graph(graph_id).details


@_on("DELETE", "graph/{}")
def _delete_graph(project: Project, _: Json, graph_id: str) -> Json:
    project.delete(graph_id)
    return {"message": "deleted"}


@_on("PUT", "entity-types")
def _set_ontology(project: Project, given: Json, _: str) -> Json:
    project.set_ontology(rules.Ontology.model_validate(given))
    return {"message": "set"}


@_on("POST", "graph", 202)
def _add_episode(project: Project, given: Json, _: str) -> Json:
    episode = rules.NewEpisode.model_validate(given)
    return project.add(episode.graph_id, [episode])[0]


@_on("POST", "graph-batch", 202)
def _add_episodes(project: Project, given: Json, _: str) -> list[Json]:
    request = rules.NewEpisodes.model_validate(given)
    return project.add(request.graph_id, request.episodes)


@_on("GET", "graph/episodes/{}")
def _get_episode(project: Project, _: Json, uuid: str) -> Json:
    return project.holder("episodes", uuid).episodes[uuid]


@_on("GET", "graph/node/{}")
def _get_node(project: Project, _: Json, uuid: str) -> Json:
    return project.holder("nodes", uuid).nodes[uuid]


@_on("GET", "graph/edge/{}")
def _get_edge(project: Project, _: Json, uuid: str) -> Json:
    return project.holder("edges", uuid).edges[uuid]


@_on("GET", "graph/node/{}/entity-edges")
def _edges_of_node(project: Project, _: Json, uuid: str) -> list[Json]:
    # The SDK promises all of them. MiroFish's 54bd7a3 found that the live service sends these.
    edges = project.holder("nodes", uuid).edges.values()
    return [each for each in edges if each["source_node_uuid"] == uuid]


@_on("POST", "graph/node/graph/{}")
def _list_nodes(project: Project, given: Json, graph_id: str) -> httpx.Response:
    return _graph_page(project.for_reading(project.graph(graph_id)).nodes, given)


@_on("POST", "graph/edge/graph/{}")
def _list_edges(project: Project, given: Json, graph_id: str) -> httpx.Response:
    return _graph_page(project.for_reading(project.graph(graph_id)).edges, given)


def _graph_page(rows: dict[str, Json], given: Json) -> httpx.Response:
    shown, cursor = page(rows, rules.GraphPage.model_validate(given))
    return httpx.Response(200, json=shown, headers={"Zep-Next-Cursor": cursor} if cursor else {})


@_on("POST", "graph/search")
def _search(project: Project, given: Json, _: str) -> Json:
    request = rules.Search.model_validate(given)
    return {request.scope: project.for_reading(project.graph(request.graph_id)).search(request)}


@_on("POST", "batches", 201)
def _create_batch(project: Project, given: Json, _: str) -> Json:
    batch = Batch(rules.NewBatch.model_validate(given).metadata)
    project.batches[batch.id] = batch
    return batch.summary()


@_on("GET", "batches")
def _list_batches(project: Project, given: Json, _: str) -> Json:
    return _batch_page("batches", [each.summary() for each in project.batches.values()], given)


@_on("GET", "batches/{}")
def _get_batch(project: Project, _: Json, batch_id: str) -> Json:
    return project.batch(batch_id).summary()


@_on("POST", "batches/{}/items")
def _add_items(project: Project, given: Json, batch_id: str) -> list[Json]:
    return project.add_items(batch_id, rules.NewItems.model_validate(given).items)


@_on("GET", "batches/{}/items")
def _list_items(project: Project, given: Json, batch_id: str) -> Json:
    return _batch_page("items", project.batch(batch_id).items(), given)


@_on("POST", "batches/{}/process")
def _process_batch(project: Project, _: Json, batch_id: str) -> Json:
    return project.process(batch_id).summary()


def _batch_page(name: str, rows: list[Json], given: Json) -> Json:
    request = rules.BatchPage.model_validate(given)
    rows = [row for row in rows if request.status in (None, row["status"])]
    end = request.cursor + request.limit
    return {name: rows[request.cursor : end], "next_cursor": end if end < len(rows) else None}
