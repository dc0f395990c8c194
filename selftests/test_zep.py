"""The Zep stand-in, through Zep's own SDK and the provider's socket.

These run on the installed SDK, and again on the one in the folder that OLDER_ZEP_SDK names.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
import zep_cloud
from pydantic import Field, create_model
from zep_cloud import BadRequestError, EntityEdgeSourceTarget, EpisodeData, NotFoundError
from zep_cloud.client import Zep
from zep_cloud.core.api_error import ApiError
from zep_cloud.external_clients.ontology import EdgeModel, EntityModel, EntityText

from mirofish_contracts.core.markers import entity_name, new_marker
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import ERROR_WORD, GRAPH_FACT, POST_FACT, Fault, Script
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.waiting import until
from mirofish_contracts.llm.server import ProviderServer
from mirofish_contracts.stores import scripted_model
from mirofish_contracts.stores.zep import project
from mirofish_contracts.stores.zep.routes import PREFIX

IS_NEWER_SDK = hasattr(zep_cloud, "BatchAddItem")
newer_sdk = pytest.mark.skipif(not IS_NEWER_SDK, reason="this SDK has no Batch API or cursors")


@pytest.fixture(scope="module")
def server():
    server = ProviderServer(scripted_model(Settings()))
    yield server
    server.stop()


@pytest.fixture
def zep(server, monkeypatch):
    monkeypatch.delenv("ZEP_API_URL", raising=False)
    monkeypatch.setattr(project, "PROCESSING_SECONDS", 0)
    with httpx.Client(trust_env=False, timeout=30) as http:
        yield Zep(api_key="key", base_url=server.url + PREFIX, httpx_client=http)


@pytest.fixture
def new_graph(server, zep):
    """Opens a scenario and gives it a graph, whose id is the scenario's marker."""

    def create(**script):
        marker = new_marker()
        server.model.open(marker, Scenario(script=Script(**script)))
        zep.graph.create(graph_id=marker, name="Town")
        set_ontology(zep, marker)
        return marker

    return create


def set_ontology(zep, graph, types=("Person",), edges=("KNOWS",), fields=("role",), to="Person"):
    properties = {name: (EntityText, Field(None, description=name)) for name in fields}
    entity = create_model("Entity", __base__=EntityModel, __doc__=f"Of {graph}", **properties)
    edge = create_model("Edge", __base__=EdgeModel, __doc__="A tie")
    ends = [EntityEdgeSourceTarget(source="Person", target=to)]
    zep.graph.set_ontology(
        graph_ids=[graph],
        entities=dict.fromkeys(types, entity),
        edges=dict.fromkeys(edges, (edge, ends)),
    )


def add(zep, graph, text="The ferry closes.", **options):
    return zep.graph.add(graph_id=graph, type="text", data=text, **options)


def episodes(count):
    return [EpisodeData(data=f"Chunk {number}", type="text") for number in range(count)]


def items(graph, count, text="A chunk"):
    item = zep_cloud.BatchAddItem(type="graph_episode", graph_id=graph, data=text, data_type="text")
    return [item] * count


def test_a_graph_is_created_once_and_is_gone_when_deleted(zep, new_graph):
    graph = new_graph()
    episode = add(zep, graph)
    assert zep.graph.get(graph).name == "Town"
    with pytest.raises(BadRequestError):
        zep.graph.create(graph_id=graph)
    node = zep.graph.node.get_by_graph_id(graph)[0]
    zep.graph.delete(graph)
    for call in (zep.graph.get, zep.graph.delete):
        with pytest.raises(NotFoundError):
            call(graph)
    for call in (
        lambda: zep.graph.node.get(node.uuid_),
        lambda: zep.graph.episode.get(episode.uuid_),
        lambda: zep.graph.edge.get_by_graph_id(graph),
        lambda: add(zep, graph),
    ):
        with pytest.raises(ApiError) as refusal:
            call()
        assert refusal.value.status_code == 404


def test_episodes_give_the_scripted_graph_with_each_fact_once(server, zep, new_graph):
    graph = new_graph()
    added = zep.graph.add_batch(graph_id=graph, episodes=episodes(3))
    nodes = zep.graph.node.get_by_graph_id(graph)
    edges = zep.graph.edge.get_by_graph_id(graph)
    assert [node.name for node in nodes] == [entity_name(number, graph) for number in range(3)]
    assert all(node.labels == ["Entity", "Person"] for node in nodes)
    assert [edge.episodes for edge in edges] == [[each.uuid_ for each in added]] * 2
    assert zep.graph.node.get(nodes[0].uuid_) == nodes[0]
    assert zep.graph.edge.get(edges[0].uuid_) == edges[0]
    assert [zep.graph.node.get_edges(node.uuid_) for node in nodes] == [edges[:1], edges[1:], []]
    # The chunks have no marker, so the ontology attributed them.
    calls = [(call.stage, call.prompt) for call in server.model.calls(graph)]
    assert calls == [("extraction", f"Chunk {number}") for number in range(3)]


def test_a_type_outside_the_ontology_is_a_plain_entity(zep, new_graph):
    graph = new_graph(agents=1)
    set_ontology(zep, graph, types=["Harbour"])
    add(zep, graph)
    assert [node.labels for node in zep.graph.node.get_by_graph_id(graph)] == [["Entity"]]


def test_only_the_well_formed_rows_of_a_scripted_reply_arrive(zep, new_graph):
    rows = ["Ada", {"type": "Person"}, {"name": "Bo", "type": "Person"}, {"name": "bo"}]
    graph = new_graph(replies={"extraction": {"entities": rows, "relations": None}})
    add(zep, graph)
    assert [node.name for node in zep.graph.node.get_by_graph_id(graph)] == ["Bo"]


def test_an_episode_changes_nothing_until_it_is_processed(zep, new_graph, monkeypatch):
    graph, clock = new_graph(), [time.monotonic() - 60]
    monkeypatch.setattr(project, "PROCESSING_SECONDS", 1)
    monkeypatch.setattr(project, "monotonic", lambda: clock[0])
    episode = add(zep, graph)
    assert not episode.processed
    assert not zep.graph.episode.get(episode.uuid_).processed
    assert zep.graph.node.get_by_graph_id(graph) == []
    clock[0] += 1
    assert zep.graph.episode.get(episode.uuid_).processed
    assert len(zep.graph.node.get_by_graph_id(graph)) == 3


ELEVEN = [f"N{number}" for number in range(11)]


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        ({"types": ["APIKey"]}, {"types": ["person"]}, "PascalCase"),
        ({"types": ["Person2"]}, {"types": ["Town_Hall"]}, "PascalCase"),
        ({"to": "Entity"}, {"to": "person"}, "PascalCase"),
        ({"edges": ["WORKS_FOR"]}, {"edges": ["WorksFor"]}, "SCREAMING_SNAKE_CASE"),
        *(
            ({"fields": [f"entity_{name}"]}, {"fields": [name]}, "reserved")
            for name in ("uuid", "name", "group_id", "graph_id", "name_embedding", "summary")
        ),
        ({"fields": ["created"]}, {"fields": ["created_at"]}, "reserved"),
        ({"types": ELEVEN[1:]}, {"types": ELEVEN}, "at most 10"),
        ({"edges": ELEVEN[1:]}, {"edges": ELEVEN}, "at most 10"),
        ({"fields": ELEVEN[1:]}, {"fields": ELEVEN}, "at most 10"),
    ],
)
def test_ontology_rules(zep, new_graph, good, bad, cause):
    graph = new_graph()
    set_ontology(zep, graph, **good)
    with pytest.raises(BadRequestError) as refusal:
        set_ontology(zep, graph, **bad)
    assert cause in str(refusal.value.body)


@pytest.mark.parametrize(
    ("send", "most"),
    [
        (lambda zep, graph, size: add(zep, graph, "渡" * size), 10_000),
        (lambda zep, graph, size: zep.graph.add_batch(graph_id=graph, episodes=episodes(size)), 20),
        (lambda zep, graph, size: zep.graph.search(graph_id=graph, query="渡" * size), 400),
    ],
    ids=["episode", "add_batch", "query"],
)
def test_size_limits(server, zep, new_graph, send, most):
    graph = new_graph()
    for size in (0, most + 1):
        with pytest.raises(BadRequestError):
            send(zep, graph, size)
    assert server.model.calls(graph) == []
    assert send(zep, graph, most)


def test_a_time_needs_its_zone(zep, new_graph):
    graph = new_graph()
    assert add(zep, graph, created_at="2026-03-01T08:00:00+08:00").created_at.endswith("+08:00")
    with pytest.raises(BadRequestError):
        add(zep, graph, created_at="2026-03-01T08:00:00")


def test_paging_by_uuid_gives_the_whole_list(zep, new_graph):
    graph = new_graph(agents=250)
    add(zep, graph)
    seen = zep.graph.node.get_by_graph_id(graph, limit=100)
    assert len(seen) == 100
    while more := zep.graph.node.get_by_graph_id(graph, limit=100, uuid_cursor=seen[-1].uuid_):
        seen += more
    assert len(seen) == 250
    assert seen == zep.graph.node.get_by_graph_id(graph)


@newer_sdk
def test_paging_by_header_ends_on_the_last_page(zep, new_graph):
    graph = new_graph(agents=200)
    add(zep, graph)
    fetch = zep.graph.node.with_raw_response.get_by_graph_id
    first = fetch(graph, limit=100)
    second = fetch(graph, limit=100, cursor=first.headers["zep-next-cursor"])
    assert "zep-next-cursor" not in second.headers
    assert first.data + second.data == fetch(graph).data
    assert fetch(graph, direction="asc").data[0] == second.data[-1]
    with pytest.raises(BadRequestError):
        fetch(graph, cursor=first.data[-1].uuid_)


def test_search_ranks_filters_and_caps(zep, new_graph):
    graph = new_graph(agents=60)
    add(zep, graph, "The council meets.")
    add(zep, graph, f"Someone wrote {POST_FACT}.")

    def search(query, **options):
        return zep.graph.search(graph_id=graph, query=query, **options)

    assert POST_FACT in search(POST_FACT, reranker="cross_encoder").edges[0].fact
    assert GRAPH_FACT in search("nothing shared").edges[0].fact
    assert search("wrote", scope="episodes").episodes[0].content.startswith("Someone")
    assert search(entity_name(42, graph), scope="nodes").nodes[0].name == entity_name(42, graph)
    assert len(search("x", scope="nodes").nodes) == 10
    assert len(search("x", scope="nodes", limit=99).nodes) == 50
    assert search("x", scope="nodes", search_filters={"node_labels": ["Harbour"]}).nodes == []
    assert search("x", search_filters={"edge_types": ["OWNS"]}).edges == []


@newer_sdk
def test_a_batch_goes_from_draft_to_succeeded(server, zep, new_graph):
    graph = new_graph()
    batch = zep.batch.create(metadata={"graph": graph}).batch_id
    with pytest.raises(BadRequestError):
        zep.batch.process(batch)
    added = zep.batch.add(batch, items=items(graph, 100))
    added += zep.batch.add(batch, items=items(graph, 5))
    assert [item.sequence_index for item in added] == list(range(105))
    assert (zep.batch.get(batch).status, server.model.calls(graph)) == ("draft", [])
    assert zep.batch.process(batch).status == "queued"
    summary = zep.batch.get(batch)
    assert (summary.status, summary.progress.percent_complete) == ("succeeded", 100)
    assert summary in zep.batch.list(limit=100, cursor=None, status="succeeded").batches
    first = zep.batch.list_items(batch, limit=100, cursor=None)
    second = zep.batch.list_items(batch, limit=100, cursor=first.next_cursor)
    assert second.next_cursor is None
    listed = [(item.source_uuid, item.status) for item in first.items + second.items]
    assert listed == [(item.episode_uuid, "succeeded") for item in added]
    assert zep.graph.episode.get(added[0].episode_uuid).processed
    with pytest.raises(zep_cloud.ConflictError):
        zep.batch.process(batch)
    with pytest.raises(zep_cloud.ConflictError):
        zep.batch.add(batch, items=items(graph, 1))
    with pytest.raises(NotFoundError):
        zep.batch.get("unknown")


@newer_sdk
def test_batch_limits(zep, new_graph, monkeypatch):
    monkeypatch.setattr(project, "ITEMS_IN_A_BATCH", 351)
    graph, batch = new_graph(), zep.batch.create().batch_id
    for refused in (items(graph, 351), items(graph, 1, "x" * 10_001)):
        with pytest.raises(BadRequestError):
            zep.batch.add(batch, items=refused)
    zep.batch.add(batch, items=items(graph, 350))
    with pytest.raises(BadRequestError):
        zep.batch.add(batch, items=items(graph, 2))
    assert zep.batch.get(batch).item_count == 350


@newer_sdk
def test_a_refused_batch_stays_a_draft_and_can_be_processed_again(zep, new_graph):
    graph, batch = new_graph(faults=[Fault(kind="503", count=1)]), zep.batch.create().batch_id
    zep.batch.add(batch, items=items(graph, 2))
    with pytest.raises(ApiError):
        zep.batch.process(batch)
    assert zep.batch.get(batch).status == "draft"
    zep.batch.process(batch)
    assert zep.batch.get(batch).status == "succeeded"


@pytest.mark.parametrize(
    ("kind", "status"),
    [("401", 401), ("403-spent", 403), ("429-retry-after", 429), ("500", 500), ("dropped", 502)],
)
def test_a_fault_refuses_the_whole_request(server, zep, new_graph, kind, status):
    graph = new_graph(faults=[Fault(kind=kind, stage="extraction", first=2, count=1)])
    with pytest.raises(ApiError) as refusal:
        zep.graph.add_batch(graph_id=graph, episodes=episodes(3))
    assert refusal.value.status_code == status
    assert ERROR_WORD in str(refusal.value)
    assert ("retry-after" in refusal.value.headers) == (status == 429)
    outcomes = [(call.fault, call.status) for call in server.model.calls(graph)]
    assert outcomes == [(None, 200), (kind, status)]
    assert zep.graph.node.get_by_graph_id(graph) == []


@pytest.mark.parametrize("kind", ["fence", "null-content", "cut-short", "400-context"])
def test_a_fault_between_zep_and_its_model_is_not_applied(server, zep, new_graph, kind):
    graph = new_graph(faults=[Fault(kind=kind, stage="extraction")])
    add(zep, graph)
    assert [(call.fault, call.status) for call in server.model.calls(graph)] == [(None, 200)]
    assert len(zep.graph.node.get_by_graph_id(graph)) == 3


def test_a_stall_blocks_only_its_own_scenario(server, zep, new_graph):
    stalled, healthy = new_graph(faults=[Fault(kind="stall")]), new_graph()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(add, zep, stalled)
        try:
            assert until(lambda: server.model.calls(stalled), 20)
            assert add(zep, healthy).content
            assert not waiting.done()
        finally:
            server.model.set_faults(stalled, ())
        assert waiting.exception().status_code == 504


def test_bad_requests_get_zeps_errors_and_an_unknown_route_is_reported(server, zep):
    with httpx.Client(base_url=server.url + PREFIX, trust_env=False) as http:
        assert http.post("/graph/create", json={"graph_id": "a"}).status_code == 401
        http.headers["authorization"] = "Api-Key key"
        for body in (b"{", b"[]", b"\xff", b"{}"):
            assert http.post("/graph/create", content=body).status_code == 400
    with pytest.raises(ApiError):
        zep.graph.list_all()
    assert f"GET {PREFIX}/graph/list-all" in server.model.anomalies()["unrecognised_calls"]


@newer_sdk
def test_the_older_sdk():
    if not (folder := os.environ.get("OLDER_ZEP_SDK")):
        pytest.skip("OLDER_ZEP_SDK does not name a folder that holds zep-cloud 3.13.0")
    assert list(Path(folder).glob("zep_cloud-3.13.*")), f"{folder} does not hold zep-cloud 3.13"
    environment = os.environ | {"PYTHONPATH": str(Path(folder).resolve()), "OLDER_ZEP_SDK": ""}
    command = [sys.executable, "-m", "pytest", __file__]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "no Batch API" in run.stdout, "the newer SDK was imported"
