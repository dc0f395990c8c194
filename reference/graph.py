"""From documents to an ontology, and from there to a knowledge graph."""

import json
import uuid
from collections import Counter, defaultdict
from typing import Any

from reference import documents, jobs, llm
from reference.defects import Defect, active
from reference.errors import BadReply, ProviderError, Refused, StackError
from reference.search import best_edges
from reference.store import Json, graphs, now, projects, read

SOURCE_CHARACTERS = 50_000

ONTOLOGY_PROMPT = """Choose the kinds of actors and of ties that a social simulation needs.
Give "entity_types" (rows of name, description, attributes, examples), "edge_types" (rows of name,
description, source_targets, attributes) and "analysis_summary".

Request: {request}

Documents:
{source}"""

EXTRACTION_PROMPT = """List the actors and facts in the passage.
Give "entities" (rows of name, type, attributes) and "relations" (rows of source, target, type,
fact), using these kinds:
{kinds}

Passage:
{passage}"""

DEFECTS = {
    "swallows-provider-errors": Defect(
        "failure.provider-outage", "Graph builds and runs skip failed calls and report success."
    ),
    "trusts-replies": Defect(
        "failure.bad-reply", "The ontology reply is used unchecked, and Python's error is shown."
    ),
    "duplicate-edges": Defect("graph.no-duplicates", "Each mention of a fact adds an edge."),
    "swaps-edge-ends": Defect("conserved.graph", "Each edge's source and target are swapped."),
    "notice-on-every-answer": Defect(
        "failure.provider-outage",
        "Failed calls are skipped, and every answer carries the same notice, whatever happened.",
        includes=("swallows-provider-errors", "constant-notice"),
    ),
    "falls-back-on-default-types": Defect(
        "failure.wrapped-reply", "An ontology that is not bare JSON is replaced by default types."
    ),
}


def source_of(project_id: str) -> str:
    return str(read(projects.folder(project_id) / "source.json", ""))


def design_ontology(request: str, source: str) -> Json:
    prompt = ONTOLOGY_PROMPT.format(request=request, source=source[:SOURCE_CHARACTERS])
    if active("trusts-replies"):
        return _unchecked_ontology(prompt)
    if active("falls-back-on-default-types"):
        try:
            return _read_ontology(json.loads(llm.send([llm.user(prompt)])["content"]))
        except (ValueError, TypeError, AttributeError, StackError):
            return _read_ontology({"entity_types": ["Person", "Organization"], "edge_types": []})
    return llm.ask_json("ontology", prompt, _read_ontology)


def _read_ontology(reply: Json) -> Json:
    def kinds(field: str, **lists: str) -> list[Json]:
        return [
            {
                "name": _type_name(row["name"]),
                "description": llm.text(row.get("description")),
                "examples": llm.texts(row.get("examples")),
                **{name: _objects(row.get(name), key) for name, key in lists.items()},
            }
            for row in llm.rows(reply, field, key="name")
        ]

    ontology = {
        "entity_types": kinds("entity_types", attributes="name"),
        "edge_types": kinds("edge_types", attributes="name", source_targets="source"),
    }
    if not ontology["entity_types"]:
        raise BadReply("it names no entity type")
    return {"ontology": ontology, "analysis_summary": llm.text(reply.get("analysis_summary"))}


def _unchecked_ontology(prompt: str) -> Json:
    content = llm.send([llm.user(prompt)])["content"]
    try:
        reply: Any = llm.largest_object(content) or json.loads(content)
        for kind in reply.get("entity_types", []):
            kind["name"] = _type_name(kind["name"])
    except (TypeError, AttributeError, KeyError, ValueError) as error:
        raise StackError(str(error)) from None
    return _read_ontology(reply)


def _objects(value: Any, key: str) -> list[Json]:
    listed = value if isinstance(value, list) else []
    return [row for row in listed if isinstance(row, dict) and llm.text(row.get(key))]


def _type_name(name: str) -> str:
    return name[:1].upper() + name[1:]


def begin_build(project_id: str, name: str, chunk_size: int, chunk_overlap: int) -> str:
    """Starts building a new graph for the project, and returns the task's id."""
    with projects.editing(project_id) as project:
        if project["status"] == "graph_building":
            raise Refused("The graph is being built. Wait for its task to end.")
        task_id = jobs.create("graph_build", project_id=project_id)
        project.update(status="graph_building", graph_build_task_id=task_id)
        project.update(graph_id=None, error=None)
        project.update(chunk_size=chunk_size, chunk_overlap=chunk_overlap)
    jobs.launch(task_id, project_id, lambda: _build(project, name or project["name"]))
    return task_id


def _build(project: Json, name: str) -> Json:
    project_id, ontology = project["project_id"], project["ontology"]
    size, overlap = project["chunk_size"], project["chunk_overlap"]
    passages = documents.chunks(source_of(project_id), size, overlap)
    extractions = jobs.in_parallel(lambda passage: _extract(ontology, passage), passages)
    graph_id = graphs.create(name=name, ontology=ontology, nodes=[], edges=[])["graph_id"]
    graph = _merge(graph_id, extractions)
    projects.update(project_id, status="graph_completed", graph_id=graph_id)
    unread = sum("unread" in each for each in extractions) if active("own-admissions") else 0
    return {
        "issues": [f"{unread} of {len(passages)} passages went unread"] if unread else [],
        "project_id": project_id,
        "graph_id": graph_id,
        "chunk_count": len(passages),
        **sizes(graph),
    }


def add_passage(graph_id: str, passage: str) -> None:
    """Adds what a passage says to a graph."""
    _merge(graph_id, [_extract(graphs.get(graph_id)["ontology"], passage)])


def _extract(ontology: Json, passage: str) -> Json:
    kinds = "\n".join(
        f"* {kind['name']}: {kind['description']}"
        for kind in ontology["entity_types"] + ontology["edge_types"]
    )
    prompt = EXTRACTION_PROMPT.format(kinds=kinds, passage=passage)
    try:
        return llm.ask_json("extraction", prompt, _read_extraction)
    except ProviderError:
        if active("swallows-provider-errors") or active("own-admissions"):
            return {"entities": [], "relations": [], "unread": True}
        raise


def _read_extraction(reply: Json) -> Json:
    return {
        "entities": llm.rows(reply, "entities", key="name"),
        "relations": llm.rows({"relations": [], **reply}, "relations", key="source"),
    }


def _merge(graph_id: str, extractions: list[Json]) -> Json:
    with graphs.editing(graph_id) as graph:
        nodes = {node["name"].casefold(): node for node in graph["nodes"]}
        for entity in (row for found in extractions for row in found["entities"]):
            if entity["name"].casefold() not in nodes:
                nodes[entity["name"].casefold()] = _node(entity)
        graph["nodes"] = list(nodes.values())
        known = {_identity(edge) for edge in graph["edges"]}
        for relation in (row for found in extractions for row in found["relations"]):
            source = nodes.get(relation["source"].casefold())
            target = nodes.get(llm.text(relation.get("target")).casefold())
            if active("swaps-edge-ends"):
                source, target = target, source
            if source and target:
                edge = _edge(relation, source, target)
                if _identity(edge) not in known or active("duplicate-edges"):
                    known.add(_identity(edge))
                    graph["edges"].append(edge)
    return graph


def _node(entity: Json) -> Json:
    kind = _type_name(llm.text(entity.get("type"), "Entity"))
    attributes = entity.get("attributes")
    return {
        "uuid": str(uuid.uuid4()),
        "name": entity["name"],
        "labels": [kind],
        "summary": f"{entity['name']} ({kind})",
        "attributes": attributes if isinstance(attributes, dict) else {},
        "created_at": now(),
    }


def _edge(relation: Json, source: Json, target: Json) -> Json:
    kind = llm.text(relation.get("type"), "RELATED_TO").upper()
    return {
        "uuid": str(uuid.uuid4()),
        "name": kind,
        "fact_type": kind,
        "fact": llm.text(relation.get("fact"), f"{source['name']} {kind} {target['name']}"),
        "source_node_uuid": source["uuid"],
        "target_node_uuid": target["uuid"],
        "source_node_name": source["name"],
        "target_node_name": target["name"],
        "attributes": {},
        "episodes": [],
        "created_at": now(),
        **dict.fromkeys(("valid_at", "invalid_at", "expired_at")),
    }


def _identity(edge: Json) -> tuple[str, ...]:
    return edge["source_node_uuid"], edge["target_node_uuid"], edge["name"], edge["fact"].casefold()


def sizes(graph: Json) -> Json:
    return {"node_count": len(graph["nodes"]), "edge_count": len(graph["edges"])}


def entities(graph: Json, kinds: list[str] | None = None, *, enrich: bool = True) -> list[Json]:
    """The nodes of those kinds (by default all), each with its edges if `enrich`."""
    nodes = {node["uuid"]: node for node in graph["nodes"]}
    edges, neighbours = defaultdict(list), defaultdict[str, Json](dict)
    for edge in graph["edges"] if enrich else ():
        for direction, near, far in (
            ("outgoing", "source_node_uuid", "target_node_uuid"),
            ("incoming", "target_node_uuid", "source_node_uuid"),
        ):
            related = {"direction": direction, "edge_name": edge["name"], "fact": edge["fact"]}
            edges[edge[near]].append({**related, far: edge[far]})
            neighbours[edge[near]][edge[far]] = nodes[edge[far]]
    return [
        {**node, "related_edges": edges[key], "related_nodes": list(neighbours[key].values())}
        for key, node in nodes.items()
        if not kinds or node["labels"][0] in kinds
    ]


def kinds_of(nodes: list[Json]) -> list[str]:
    return sorted({node["labels"][0] for node in nodes})


def search(graph: Json, query: str, limit: int) -> Json:
    """The facts that share the most words with the query."""
    edges = best_edges(graph, query, limit)
    ends = {edge[end] for edge in edges for end in ("source_node_uuid", "target_node_uuid")}
    return {
        "query": query,
        "facts": [edge["fact"] for edge in edges],
        "edges": edges,
        "nodes": [node for node in graph["nodes"] if node["uuid"] in ends],
        "total_count": len(edges),
    }


def statistics(graph: Json) -> Json:
    return {
        "graph_id": graph["graph_id"],
        "total_nodes": len(graph["nodes"]),
        "total_edges": len(graph["edges"]),
        "entity_types": Counter(node["labels"][0] for node in graph["nodes"]),
        "relation_types": Counter(edge["name"] for edge in graph["edges"]),
    }
