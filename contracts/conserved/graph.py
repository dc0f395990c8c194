"""The model's types, entities and relations reach the graph and the persona prompts."""

from collections.abc import Iterator

from contracts.support.canaries import (
    by_entity,
    done,
    name_of,
    resident,
    unreached,
)
from contracts.support.flow_checker import CAUSES, Destination, Items, Scope
from contracts.support.store_faults import after_store_faults
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Finding, Help, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.steps import (
    Build,
    Prepare,
    Upload,
)
from mirofish_contracts.pipeline import canaries, routes
from mirofish_contracts.pipeline.canaries import canaries_in, canary, parts_of


@contract(
    "conserved.graph",
    "Each type, entity and relation that the model gives is stored as given, and reaches the "
    "persona prompts of the entities that it is about.",
    boundary="model -> graph",
    behind="prepare",
    causes=CAUSES,
    must_reach=("relation at the graph",),
    help=Help(
        tries="The model puts a distinct word in each type, entity and relation, which is looked "
        "for in the graph and in the persona prompts.",
        why="Agents are built from relations that are missing, reversed or about someone else.",
        fix="Store each as the model gave it, and pass it to its entity's persona prompt.",
        steps=("build", "prepare"),
    ),
)
@reads_whole_texts()
def graph(history: History) -> Iterator[Finding]:
    yield from after_store_faults(history)
    yield from unreached(history, Build)
    if not ((upload := done(history, Upload)) and (build := done(history, Build))):
        return
    prompts = "\n".join(call.prompt for call in history.calls_at("extraction")).lower()
    # A graph service is sent the bare text, and keeps what its own model finds.
    extracts_itself = "entit" in prompts
    ontology = mapping(upload.data(routes.UPLOAD).get("ontology"))
    kinds = {"entitytype": canaries.ENTITY_TYPES, "edgetype": canaries.EDGE_TYPES}
    types: Items = [(name.lower(), canary(k, n)) for k in kinds for n, name in enumerate(kinds[k])]
    # A prompt need only name a type, and may leave out its description.
    named = [each for each in types if str(each[0]) in prompts] if extracts_itself else None

    def stored(key: str) -> Destination:
        content: Items = [(str(row.get("name")).lower(), row) for row in rows(ontology.get(key))]
        return Destination("the ontology", content, upload)

    yield from Scope(history, build).check(
        "ontology",
        types=types,
        entity_types=stored("entity_types"),
        edge_types=stored("edge_types"),
        named_types=Destination("the extraction prompts", named),
    )
    yield from _nodes_and_edges(history, build, extracts_itself)


def _nodes_and_edges(history: History, build: Act, extracts_itself: bool) -> Iterator[Finding]:
    """What depends on a lost entity or relation is not asked for, so one loss is one violation."""
    scope, data, prepare = Scope(history, build), build.data(routes.GRAPH), done(history, Prepare)
    said = canaries_in([c.reply for c in history.calls_at("extraction") if c.at <= build.ended])
    numbers = [parts_of(each)[1][0] for each in canaries_in(said, "fact")]
    relations = [canaries.tie_of(n, history.scenario.script.agents) for n in numbers]
    entities = sorted({end for each in relations for end in (each.source, each.target)})
    nodes = by_entity(data.get("nodes"))
    present = [n for n in entities if name_of(n) in dict(nodes)]
    roles = [n for n in present if extracts_itself and canary("role", n) in said]

    names = {str(node.get("uuid")): owner for owner, node in nodes}
    edges: Items = []
    edge_types: Items = []
    for edge in rows(data.get("edges")):
        source, target = (names.get(str(edge.get(f"{e}_node_uuid"))) for e in ("source", "target"))
        for fact in canaries_in(edge.get("fact")):
            edges.append((f"{source} -> {target}", fact))
            edge_types.append((fact, str(edge.get("name")).upper()))
    due = [each for each in relations if {each.source, each.target} <= set(present)]
    facts: Items = [(f"{name_of(e.source)} -> {name_of(e.target)}", e.canary) for e in due]
    kept = sorted({each for each, fact in zip(due, facts, strict=True) if fact in edges})
    asked: Items = [(resident(c.prompt), c.prompt) for c in history.calls_at("profile") if prepare]
    yield from scope.check(
        "graph",
        entities=[(name_of(n), n) for n in entities],
        attributes=[(name_of(n), canary("role", n)) for n in roles],
        relations=facts,
        outgoing=[(name_of(each.source), each.canary) for each in kept],
        incoming=[(name_of(each.target), each.canary) for each in kept],
        nodes=Destination("the graph", nodes),
        edges=Destination("the graph", edges),
        persona_prompts=Destination("the persona's prompt", asked, prepare, partial=True),
    )
    sent: Items = [(name_of(n), canaries.type_of(n)) for n in present]
    labels = [(o, t) for o, n in nodes for t in canaries.ENTITY_TYPES if t in str(n.get("labels"))]
    yield from scope.compare("entity's type", sent, Destination("the graph", labels))
    sent = [(each.canary, each.type) for each in kept]
    yield from scope.compare("relation's type", sent, Destination("the graph", edge_types))
