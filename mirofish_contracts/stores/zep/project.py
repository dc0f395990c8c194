"""A Zep project: its graphs, its batches, and the episodes that are still being processed."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import Literal

from mirofish_contracts.stores.zep.graph import Extraction, Graph, Json, new_uuid, now
from mirofish_contracts.stores.zep.rules import (
    ITEMS_IN_A_BATCH,
    EpisodeData,
    NewGraph,
    NewItem,
    Ontology,
    ZepError,
)

# Long enough that a client which does not wait reads an unfinished graph.
PROCESSING_SECONDS = 0.2

Extract = Callable[[str, Ontology], Extraction]
"""Given an episode's text and its graph's ontology. Raises ZepError to refuse the request."""
Admit = Callable[[Ontology], None]
"""Given the ontology of a graph that is about to be read. Raises ZepError to refuse that."""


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
                "item_id": episode["uuid"],
                "episode_uuid": episode["uuid"],
                "source_uuid": episode["uuid"],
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
        total = len(self.episodes)
        running = "queued" if counts["queued"] else "succeeded"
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
    """Not thread-safe: the routes take turns."""

    def __init__(self, extract: Extract, admit: Admit) -> None:
        self._admit = admit
        self.batches: dict[str, Batch] = {}
        self._extract = extract
        self._graphs: dict[str, Graph] = {}
        self._ontology = Ontology()
        self._queue: deque[tuple[float, Graph, Json, Extraction, Ontology]] = deque()

    def catch_up(self) -> None:
        """Finishes the episodes whose time has come. No thread is needed to do it."""
        while self._queue and self._queue[0][0] <= monotonic():
            _, graph, episode, found, ontology = self._queue.popleft()
            graph.absorb(episode, found, ontology)

    def graph(self, graph_id: str) -> Graph:
        if graph_id not in self._graphs:
            raise ZepError(404, "graph not found")
        return self._graphs[graph_id]

    def for_reading(self, graph: Graph) -> Graph:
        self._admit(graph.ontology or self._ontology)
        return graph

    def holder(self, kind: Literal["nodes", "edges", "episodes"], uuid: str) -> Graph:
        for graph in self._graphs.values():
            if uuid in getattr(graph, kind):
                return graph if kind == "episodes" else self.for_reading(graph)
        raise ZepError(404, f"{kind.removesuffix('s')} not found")

    def batch(self, batch_id: str) -> Batch:
        if batch_id not in self.batches:
            raise ZepError(404, "batch not found")
        return self.batches[batch_id]

    def create(self, request: NewGraph) -> Graph:
        if request.graph_id in self._graphs:
            raise ZepError(400, "a graph with this graph_id already exists")
        return self._graphs.setdefault(request.graph_id, Graph(request))

    def delete(self, graph_id: str) -> None:
        self.graph(graph_id)
        del self._graphs[graph_id]

    def set_ontology(self, ontology: Ontology) -> None:
        for graph in [self.graph(graph_id) for graph_id in ontology.graph_ids]:
            graph.ontology = ontology
        if not ontology.graph_ids:
            self._ontology = ontology

    def add(self, graph_id: str, data: Sequence[EpisodeData]) -> list[Json]:
        episodes = [(self.graph(graph_id), _episode(each)) for each in data]
        self._enqueue(episodes)
        return [episode for _, episode in episodes]

    def add_items(self, batch_id: str, items: Sequence[NewItem]) -> list[Json]:
        batch = self._draft(batch_id)
        if len(batch.episodes) + len(items) > ITEMS_IN_A_BATCH:
            raise ZepError(400, f"a batch cannot hold more than {ITEMS_IN_A_BATCH} items")
        batch.episodes += [(self.graph(item.graph_id), _episode(item)) for item in items]
        return batch.items()[-len(items) :]

    def process(self, batch_id: str) -> Batch:
        batch = self._draft(batch_id)
        if not batch.episodes:
            raise ZepError(400, "the batch has no items")
        self._enqueue(batch.episodes)
        batch.started = True
        return batch

    def _draft(self, batch_id: str) -> Batch:
        if self.batch(batch_id).started:
            raise ZepError(409, "the batch is no longer a draft")
        return self.batch(batch_id)

    def _enqueue(self, episodes: Sequence[tuple[Graph, Json]]) -> None:
        """Takes all of the episodes or, if the scenario refuses one, none."""
        work = []
        for graph, episode in episodes:
            ontology = graph.ontology or self._ontology
            work.append((graph, episode, self._extract(episode["content"], ontology), ontology))
        due = monotonic() + PROCESSING_SECONDS
        for graph, episode, found, ontology in work:
            graph.episodes[episode["uuid"]] = episode
            self._queue.append((due, graph, episode, found, ontology))


def _episode(data: EpisodeData) -> Json:
    return {
        "uuid": new_uuid(),
        "content": data.data,
        "created_at": data.created_at.isoformat() if data.created_at else now(),
        "source": data.type,
        "source_description": data.source_description,
        "metadata": data.metadata,
        "processed": False,
    }
