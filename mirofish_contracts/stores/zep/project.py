"""A Zep project: its graphs, its batches, and the episodes that are still being processed."""

import threading
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import monotonic

import httpx

from mirofish_contracts.llm.model import ScriptedModel
from mirofish_contracts.stores.zep import rules, scripted
from mirofish_contracts.stores.zep.graph import Graph, Json, new_episode, new_uuid, now
from mirofish_contracts.stores.zep.rules import ITEMS_IN_A_BATCH, Ontology, ZepError

# Long enough that a client which does not wait reads an unfinished graph.
PROCESSING_SECONDS = 0.2


@dataclass
class Batch:
    metadata: Json
    id: str = field(default_factory=new_uuid)
    created_at: str = field(default_factory=now)
    episodes: list[tuple[Graph, Json]] = field(default_factory=list)
    started: bool = False

    def _status_of(self, episode: Json) -> str:
        return "succeeded" if episode["processed"] else "queued" if self.started else "pending"

    def items(self) -> list[Json]:
        return [
            {
                **dict.fromkeys(("item_id", "episode_uuid", "source_uuid"), episode["uuid"]),
                "created_at": episode["created_at"],
                "graph_id": graph.details["graph_id"],
                "kind": "graph_episode",
                "sequence_index": index,
                "status": self._status_of(episode),
            }
            for index, (graph, episode) in enumerate(self.episodes)
        ]

    def summary(self) -> Json:
        counts = Counter(self._status_of(episode) for _, episode in self.episodes)
        total, running = len(self.episodes), "queued" if counts["queued"] else "succeeded"
        return {
            "batch_id": self.id,
            "created_at": self.created_at,
            "metadata": self.metadata,
            "item_count": total,
            "status": running if self.started else "draft",
            "progress": {
                "total_items": total,
                "queued_items": counts["queued"],
                "succeeded_items": counts["succeeded"],
                "failed_items": 0,
                "percent_complete": 100 * counts["succeeded"] / (total or 1),
            },
        }


class Project:
    """Handles Zep's routes. The caller holds `lock`."""

    def __init__(self, model: ScriptedModel) -> None:
        self.lock = threading.Lock()
        self._model = model
        self._batches: dict[str, Batch] = {}
        self._graphs: dict[str, Graph] = {}
        self._ontology = Ontology()
        self._queue: deque[tuple[float, Graph, Json, Json, Ontology]] = deque()

    def catch_up(self) -> None:
        """Processes the episodes that are due, which saves a background thread."""
        while self._queue and self._queue[0][0] <= monotonic():
            _, graph, episode, found, ontology = self._queue.popleft()
            graph.absorb(episode, found, ontology)

    def graph(self, graph_id: str) -> Graph:
        if graph_id not in self._graphs:
            raise ZepError(404, "graph not found")
        return self._graphs[graph_id]

    def create_graph(self, request: rules.NewGraph) -> Json:
        if request.graph_id in self._graphs:
            raise ZepError(400, "a graph with this graph_id already exists")
        return self._graphs.setdefault(request.graph_id, Graph(request)).details

    def delete_graph(self, graph_id: str) -> Json:
        self.graph(graph_id)
        del self._graphs[graph_id]
        return {"message": "deleted"}

    def set_ontology(self, ontology: Ontology) -> Json:
        for graph in [self.graph(graph_id) for graph_id in ontology.graph_ids]:
            graph.ontology = ontology
        if not ontology.graph_ids:
            self._ontology = ontology
        return {"message": "set"}

    def add_episode(self, request: rules.NewEpisode) -> Json:
        return self._enqueue([(self.graph(request.graph_id), new_episode(request))])[0]

    def add_episodes(self, request: rules.NewEpisodes) -> list[Json]:
        graph = self.graph(request.graph_id)
        return self._enqueue([(graph, new_episode(each)) for each in request.episodes])

    def _enqueue(self, episodes: Sequence[tuple[Graph, Json]]) -> list[Json]:
        """Accepts all of the episodes or, if a fault refuses one, none."""
        work: list[tuple[Graph, Json, Json, Ontology]] = []
        for graph, episode in episodes:
            ontology = graph.ontology or self._ontology
            self.lock.release()  # One scenario's stall must not block the others.
            try:
                found = scripted.extract(
                    self._model, episode["content"], ontology, batched=bool(work)
                )
            finally:
                self.lock.acquire()
            work.append((graph, episode, found, ontology))
        due = monotonic() + PROCESSING_SECONDS
        for graph, episode, found, ontology in work:
            graph.rows["episodes"][episode["uuid"]] = episode
            self._queue.append((due, graph, episode, found, ontology))
        return [episode for _, episode in episodes]

    def _read(self, graph: Graph) -> Graph:
        scripted.allow_read(self._model, graph.ontology or self._ontology)
        return graph

    def _holder(self, kind: str, uuid: str) -> Graph:
        for graph in self._graphs.values():
            if uuid in graph.rows[kind]:
                return graph if kind == "episodes" else self._read(graph)
        raise ZepError(404, f"{kind.removesuffix('s')} not found")

    def row(self, kind: str, uuid: str) -> Json:
        return self._holder(kind, uuid).rows[kind][uuid]

    def edges_of_node(self, uuid: str) -> list[Json]:
        # The SDK promises all of them, but the live service sends only the outgoing ones.
        edges = self._holder("node", uuid).rows["edge"].values()
        return [each for each in edges if each["source_node_uuid"] == uuid]

    def list_rows(self, kind: str, graph_id: str, request: rules.GraphPage) -> httpx.Response:
        rows, cursor = self._read(self.graph(graph_id)).page(kind, request)
        return httpx.Response(200, json=rows, headers={"Zep-Next-Cursor": cursor} if cursor else {})

    def search(self, request: rules.Search) -> Json:
        return {request.scope: self._read(self.graph(request.graph_id)).search(request)}

    def batch(self, batch_id: str, *, is_draft: bool = False) -> Batch:
        if batch_id not in self._batches:
            raise ZepError(404, "batch not found")
        if is_draft and self._batches[batch_id].started:
            raise ZepError(409, "the batch is no longer a draft")
        return self._batches[batch_id]

    def create_batch(self, request: rules.NewBatch) -> Json:
        batch = Batch(request.metadata)
        return self._batches.setdefault(batch.id, batch).summary()

    def list_batches(self, request: rules.BatchPage) -> Json:
        return request.of("batches", [each.summary() for each in self._batches.values()])

    def list_items(self, batch_id: str, request: rules.BatchPage) -> Json:
        return request.of("items", self.batch(batch_id).items())

    def add_items(self, batch_id: str, request: rules.NewItems) -> list[Json]:
        batch, items = self.batch(batch_id, is_draft=True), request.items
        if len(batch.episodes) + len(items) > ITEMS_IN_A_BATCH:
            raise ZepError(400, f"a batch cannot hold more than {ITEMS_IN_A_BATCH} items")
        batch.episodes += [(self.graph(item.graph_id), new_episode(item)) for item in items]
        return batch.items()[-len(items) :]

    def process_batch(self, batch_id: str) -> Json:
        batch = self.batch(batch_id, is_draft=True)
        if not batch.episodes:
            raise ZepError(400, "the batch has no items")
        self._enqueue(batch.episodes)
        batch.started = True
        return batch.summary()
