"""One graph: what its episodes added, and how it is listed and searched."""

import itertools
import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from mirofish_contracts.stores.zep.rules import (
    ROWS_IN_A_PAGE,
    SEARCH_RESULTS,
    GraphPage,
    NewGraph,
    Ontology,
    Search,
    ZepError,
)

Json = dict[str, Any]


@dataclass(frozen=True)
class Entity:
    name: str
    type: str
    summary: str


@dataclass(frozen=True)
class Relation:
    source: str
    target: str
    name: str
    fact: str


@dataclass(frozen=True)
class Extraction:
    entities: tuple[Entity, ...] = ()
    relations: tuple[Relation, ...] = ()


_countdown = itertools.count(0xFFFFFFFF, -1)


def new_uuid() -> str:
    """Each is lower than the last, so that Zep's default order is the same on every run."""
    return f"{next(_countdown):08x}{str(uuid.uuid4())[8:]}"


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Graph:
    def __init__(self, request: NewGraph) -> None:
        self.details: Json = {**request.model_dump(), "uuid": new_uuid(), "created_at": now()}
        self.ontology: Ontology | None = None
        self.nodes: dict[str, Json] = {}
        self.edges: dict[str, Json] = {}
        self.episodes: dict[str, Json] = {}
        self._node_by_name: dict[str, Json] = {}
        self._edge_by_fact: dict[tuple[str, str, str], Json] = {}

    def absorb(self, episode: Json, found: Extraction, ontology: Ontology) -> None:
        """Adds what is new. A known name or fact is merged into its node or edge."""
        known_types = {each.name for each in ontology.entity_types}
        for entity in found.entities:
            node = self._node(entity.name)
            node["summary"] = node["summary"] or entity.summary
            if entity.type in known_types and node["labels"] == ["Entity"]:
                node["labels"] = ["Entity", entity.type]
        for relation in found.relations:
            sources = self._edge(relation)["episodes"]
            if episode["uuid"] not in sources:
                sources.append(episode["uuid"])
        episode["processed"] = True

    def _node(self, name: str) -> Json:
        if name.casefold() not in self._node_by_name:
            node = _new(name, labels=["Entity"], summary="")
            self.nodes[node["uuid"]] = self._node_by_name[name.casefold()] = node
        return self._node_by_name[name.casefold()]

    def _edge(self, relation: Relation) -> Json:
        source, target = (self._node(name)["uuid"] for name in (relation.source, relation.target))
        key = (source, target, relation.fact.casefold())
        if key not in self._edge_by_fact:
            edge = _new(relation.name, fact=relation.fact, episodes=[])
            edge |= {"source_node_uuid": source, "target_node_uuid": target}
            self.edges[edge["uuid"]] = self._edge_by_fact[key] = edge
        return self._edge_by_fact[key]

    def search(self, request: Search) -> list[Json]:
        """Like a search by meaning, it returns the nearest rows even when no word is shared."""
        rows: Iterable[Json] = self.episodes.values()
        if request.scope == "nodes":
            labels = set(request.search_filters.node_labels)
            rows = [row for row in self.nodes.values() if not labels or labels & {*row["labels"]}]
        elif request.scope == "edges":
            names = request.search_filters.edge_types
            rows = [row for row in self.edges.values() if not names or row["name"] in names]
        words = set(re.findall(r"\w+", request.query.casefold()))

        def shared_words(row: Json) -> int:
            text = " ".join(row.get(key, "") for key in ("name", "summary", "fact", "content"))
            return len(words.intersection(re.findall(r"\w+", text.casefold())))

        return sorted(rows, key=shared_words, reverse=True)[: min(request.limit, SEARCH_RESULTS)]


def _new(name: str, **fields: Any) -> Json:
    return {"uuid": new_uuid(), "created_at": now(), "name": name, "attributes": {}, **fields}


def page(rows: dict[str, Json], request: GraphPage) -> tuple[list[Json], str | None]:
    """One page, and the cursor of the next if there is one."""
    order = sorted(
        rows, key=lambda key: rows[key][request.order_by], reverse=request.direction == "desc"
    )
    if last := request.cursor or request.uuid_cursor:
        # The header's cursor is opaque: a client must not be able to pass one for the other.
        last = last.removeprefix("after:") if request.cursor else last
        if last not in rows or last == request.cursor:
            raise ZepError(400, "invalid cursor")
        order = order[order.index(last) + 1 :]
    shown = order[: request.limit and min(request.limit, ROWS_IN_A_PAGE)]
    return [rows[key] for key in shown], f"after:{shown[-1]}" if shown != order else None
