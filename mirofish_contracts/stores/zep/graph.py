"""One graph: what its episodes added, and how it is listed and searched."""

import itertools
import re
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from mirofish_contracts.core import json_values
from mirofish_contracts.pipeline.answers import relations_in
from mirofish_contracts.stores.zep import rules

Json = dict[str, Any]

_countdown = itertools.count(0xFFFFFFFF, -1)


def new_uuid() -> str:
    """Returns one below the last, so that Zep's default order is the same on every run."""
    return f"{next(_countdown):08x}{str(uuid.uuid4())[8:]}"


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def new_episode(data: rules.EpisodeData) -> Json:
    return {
        "uuid": new_uuid(),
        "content": data.data,
        "created_at": data.created_at.isoformat() if data.created_at else now(),
        "source": data.type,
        "source_description": data.source_description,
        "metadata": data.metadata,
        "processed": False,
    }


def _texts(rows: Any, *fields: str) -> list[list[str]]:
    """Returns these fields of each well-formed row. A scenario may script any JSON."""
    return [[str(row.get(field) or "") for field in fields] for row in json_values.rows(rows)]


class Graph:
    def __init__(self, request: rules.NewGraph) -> None:
        self.details: Json = {**request.model_dump(), "uuid": new_uuid(), "created_at": now()}
        self.ontology: rules.Ontology | None = None
        self.rows: dict[str, dict[str, Json]] = {"node": {}, "edge": {}, "episodes": {}}
        """By their kind, as Zep's paths spell it, and their uuid."""
        self._by_key: dict[object, Json] = {}

    def absorb(self, episode: Json, found: Json, ontology: rules.Ontology) -> None:
        """Adds an episode's extraction. A known name or fact is merged into its node or edge."""
        types = {each.name for each in ontology.entity_types}
        for name, kind, summary in _texts(found["entities"], "name", "type", "summary"):
            if name:
                node = self._node(name)
                node["summary"] = node["summary"] or summary
                if kind in types and node["labels"] == ["Entity"]:
                    node["labels"] = ["Entity", kind]
        relations = _texts(relations_in(found), "source", "target", "type", "fact")
        for *ends, name, fact in filter(all, relations):
            source, target = (self._node(each)["uuid"] for each in ends)
            key = source, target, fact.casefold()
            edge = self._row("edge", key, name, fact=fact, episodes=[])
            edge |= {"source_node_uuid": source, "target_node_uuid": target}
            if episode["uuid"] not in edge["episodes"]:
                edge["episodes"].append(episode["uuid"])
        episode["processed"] = True

    def _node(self, name: str) -> Json:
        return self._row("node", name.casefold(), name, labels=["Entity"], summary="")

    def _row(self, kind: str, key: object, name: str, **fields: Any) -> Json:
        """Returns the node or edge with this key, which is created if it is new."""
        if key not in self._by_key:
            row = {"uuid": new_uuid(), "created_at": now(), "name": name, "attributes": {}}
            self.rows[kind][str(row["uuid"])] = self._by_key[key] = row | fields
        return self._by_key[key]

    def search(self, request: rules.Search) -> list[Json]:
        """Ranks by shared words. Like a search by meaning, it also returns rows that share none."""
        rows: Iterable[Json] = self.rows["episodes"].values()
        labels, names = set(request.search_filters.node_labels), request.search_filters.edge_types
        if request.scope == "nodes":
            rows = [r for r in self.rows["node"].values() if not labels or labels & {*r["labels"]}]
        elif request.scope == "edges":
            rows = [row for row in self.rows["edge"].values() if not names or row["name"] in names]
        words = set(re.findall(r"\w+", request.query.casefold()))

        def shared_words(row: Json) -> int:
            text = " ".join(row.get(key, "") for key in ("name", "summary", "fact", "content"))
            return len(words.intersection(re.findall(r"\w+", text.casefold())))

        ranked = sorted(rows, key=shared_words, reverse=True)
        return ranked[: min(request.limit, rules.SEARCH_RESULTS)]

    def page(self, kind: str, request: rules.GraphPage) -> tuple[list[Json], str | None]:
        """Returns one page, and the cursor of the next if there is one."""
        rows, descends = self.rows[kind], request.direction == "desc"
        order = sorted(rows, key=lambda key: rows[key][request.order_by], reverse=descends)
        if last := request.cursor or request.uuid_cursor:
            # The header's cursor is opaque: a client must not be able to pass one for the other.
            last = last.removeprefix("after:") if request.cursor else last
            if last not in rows or last == request.cursor:
                raise rules.ZepError(400, "invalid cursor")
            order = order[order.index(last) + 1 :]
        shown = order[: request.limit and min(request.limit, rules.ROWS_IN_A_PAGE)]
        return [rows[key] for key in shown], f"after:{shown[-1]}" if shown != order else None
