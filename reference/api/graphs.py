"""Routes for projects, graphs and their entities."""

from flask import Response, make_response, request

from reference import documents, graph, lifecycle, preparation
from reference.api.routing import Count, Platform, Positive, Switch, Text, route
from reference.defects import Defect, active
from reference.errors import NotFound, Refused
from reference.store import Json, graphs, projects, simulations, tasks, write

_asked_for: set[str] = set()

DEFECTS = {
    "keeps-last-file": Defect("conserved.documents", "Of several files, only the last is kept."),
    "entities-of-every-graph": Defect(
        "apart.projects", "Reading a graph gives the nodes of every project."
    ),
    "crashes-on-empty-input": Defect(
        "failure.empty-input", "A blank request is kept from the model by a server error."
    ),
}


@route("POST /api/graph/ontology/generate", reads="form")
def upload(
    simulation_requirement: Text, project_name: str = "Unnamed", additional_context: str = ""
) -> Json:
    if documents.is_blank(simulation_requirement) and active("crashes-on-empty-input"):
        raise AssertionError
    if documents.is_blank(simulation_requirement) and not active("accepts-empty-input"):
        raise Refused("The request is blank. Say what should be predicted.")
    files = [(file.filename or "", file.read()) for file in request.files.getlist("files")]
    if not files:
        raise Refused("There is no document. Upload at least one, as `files`.")
    source = "\n\n".join(documents.text_of(name, content) for name, content in files)
    if active("keeps-last-file"):
        source = documents.text_of(*files[-1])
    design = graph.design_ontology(f"{simulation_requirement}\n{additional_context}", source)
    project = projects.create(
        name=project_name,
        status="ontology_generated",
        simulation_requirement=simulation_requirement,
        files=[{"filename": name, "size": len(content)} for name, content in files],
        total_text_length=len(source),
        chunk_size=500,
        chunk_overlap=50,
        **dict.fromkeys(("graph_id", "graph_build_task_id", "error")),
        **design,
    )
    write(projects.folder(project["project_id"]) / "source.json", source)
    return project


@route("GET /api/graph/project/list")
def list_projects(limit: Positive = 50) -> list[Json]:
    return projects.all()[:limit]


@route("GET /api/graph/project/{project_id}")
def get_project(project_id: str) -> Json:
    return projects.get(project_id)


@route("DELETE /api/graph/project/{project_id}")
def delete_project(project_id: str) -> None:
    projects.delete(project_id)
    for simulation in simulations.all(project_id=project_id):
        lifecycle.close(simulation["simulation_id"])


@route("POST /api/graph/project/{project_id}/reset", reads="url")
def reset_project(project_id: str) -> Json:
    with projects.editing(project_id) as project:
        if project["status"] == "graph_building":
            raise Refused("The graph is being built. Wait for its task to end.")
        project.update(status="ontology_generated", graph_id=None)
        project.update(graph_build_task_id=None, error=None)
    return project


@route("POST /api/graph/build")
def build(
    project_id: Text,
    graph_name: str = "",
    chunk_size: Positive = 500,
    chunk_overlap: Count = 50,
    force: bool = False,
) -> Json:
    # `force` frees a stuck build, and none gets stuck here: a restart fails interrupted jobs.
    task_id = graph.begin_build(project_id, graph_name, chunk_size, chunk_overlap)
    return {"project_id": project_id, "task_id": task_id}


@route("GET /api/graph/task/{task_id}")
def get_task(task_id: str) -> Json:
    return tasks.get(task_id)


@route("GET /api/graph/tasks")
def list_tasks() -> list[Json]:
    return tasks.all()


@route("GET /api/graph/data/{graph_id}")
def get_graph(graph_id: str) -> Json | Response:
    stored = graphs.get(graph_id)
    if active("graph-loads-later") and graph_id not in _asked_for:
        _asked_for.add(graph_id)
        return make_response({"success": False, "error": "Loading. Ask again."}, 202)
    if active("entities-of-every-graph"):
        stored["nodes"] = [node for each in graphs.all() for node in each["nodes"]]
    return {key: stored[key] for key in ("graph_id", "nodes", "edges")} | graph.sizes(stored)


@route("DELETE /api/graph/delete/{graph_id}")
def delete_graph(graph_id: str) -> None:
    graphs.delete(graph_id)


@route("GET /api/simulation/entities/{graph_id}")
def list_entities(graph_id: str, entity_types: str = "", enrich: Switch = "true") -> Json:
    kinds = [kind.strip() for kind in entity_types.split(",") if kind.strip()]
    return _entity_listing(graph_id, kinds, enrich)


@route("GET /api/simulation/entities/{graph_id}/by-type/{entity_type}")
def list_entities_of_type(graph_id: str, entity_type: str, enrich: Switch = "true") -> Json:
    return _entity_listing(graph_id, [entity_type], enrich)


def _entity_listing(graph_id: str, kinds: list[str], enrich: Switch) -> Json:
    found = graph.entities(graphs.get(graph_id), kinds, enrich=enrich == "true")
    return {"entities": found, "entity_types": graph.kinds_of(found), "count": len(found)}


@route("GET /api/simulation/entities/{graph_id}/{entity_uuid}")
def get_entity(graph_id: str, entity_uuid: str) -> Json:
    for entity in graph.entities(graphs.get(graph_id)):
        if entity["uuid"] == entity_uuid:
            return entity
    raise NotFound(f"There is no entity {entity_uuid!r:.80}.")


@route("POST /api/simulation/generate-profiles")
def generate_profiles(
    graph_id: Text,
    entity_types: list[str] | None = None,
    use_llm: bool = True,
    platform: Platform = "reddit",
) -> Json:
    entities = graph.entities(graphs.get(graph_id), entity_types)
    profiles = preparation.make_profiles(entities, use_llm=use_llm)
    return {"platform": platform, "profiles": profiles, "count": len(profiles)}


@route("POST /api/report/tools/search")
def search(graph_id: Text, query: Text, limit: Positive = 10) -> Json:
    return graph.search(graphs.get(graph_id), query, limit)


@route("POST /api/report/tools/statistics")
def statistics(graph_id: Text) -> Json:
    return graph.statistics(graphs.get(graph_id))
