"""Routes that create and prepare a simulation, and read what was prepared."""

import json
from pathlib import Path
from typing import Literal

from flask import Response

from reference import lifecycle, preparation, runner, runs
from reference.api.routing import Platform, Positive, Text, download, route
from reference.defects import Defect, active
from reference.errors import NotFound, Refused
from reference.store import Json, graphs, projects, reports, simulations, tasks

DEFECTS = {
    "history-links-oldest-report": Defect(
        "agreed.views", "The history links a simulation's first report."
    ),
}

Script = Literal[
    "run_parallel_simulation.py",
    "run_twitter_simulation.py",
    "run_reddit_simulation.py",
    "action_logger.py",
]


@route("POST /api/simulation/create")
def create(
    project_id: Text,
    graph_id: str | None = None,
    enable_twitter: bool = True,
    enable_reddit: bool = True,
) -> Json:
    project = projects.get(project_id)
    if not (graph_id := graph_id or project["graph_id"]):
        raise Refused("The project has no graph. Build one first.")
    simulation = simulations.create(
        project_id=project_id,
        graph_id=graphs.get(graph_id)["graph_id"],
        enable_twitter=enable_twitter,
        enable_reddit=enable_reddit,
        status="created",
        entities_count=0,
        profiles_count=0,
        entity_types=[],
        config_generated=False,
        **dict.fromkeys(("prepare_task_id", "run", "error")),
    )
    return runs.simulation_view(simulation)


@route("POST /api/simulation/prepare")
def prepare(
    simulation_id: Text,
    entity_types: list[str] | None = None,
    use_llm_for_profiles: bool = True,
    parallel_profile_count: Positive = 5,
    force_regenerate: bool = False,
) -> Json:
    options = preparation.Options(entity_types, use_llm_for_profiles, parallel_profile_count)
    simulation = lifecycle.prepare(simulation_id, options, force=force_regenerate)
    return {
        "simulation_id": simulation_id,
        "task_id": simulation["prepare_task_id"],
        "status": "ready" if simulation["config_generated"] else "preparing",
        "already_prepared": simulation["config_generated"],
        "expected_entities_count": simulation["entities_count"],
        "entity_types": simulation["entity_types"],
    }


@route("POST /api/simulation/prepare/status")
def prepare_status(simulation_id: str | None = None, task_id: str | None = None) -> Json:
    latest = simulations.get(simulation_id)["prepare_task_id"] if simulation_id else None
    return job_status(simulation_id, task_id or latest)


def job_status(simulation_id: str | None, task_id: str | None) -> Json:
    if task_id:
        return tasks.get(task_id)
    if not simulation_id:
        raise Refused("No job is named. Give a task_id or a simulation_id.")
    return {"simulation_id": simulation_id, "status": "not_started", "progress": 0}


@route("GET /api/simulation/list")
def list_simulations(project_id: str = "") -> list[Json]:
    return [runs.simulation_view(each) for each in simulations.all(project_id=project_id or None)]


@route("GET /api/simulation/history")
def history(limit: Positive = 20) -> list[Json]:
    project_by_id = {project["project_id"]: project for project in projects.all()}

    def row(simulation: Json) -> Json:
        project = project_by_id.get(simulation["project_id"], {})
        written = reports.all(simulation_id=simulation["simulation_id"]) or [{}]
        return runs.simulation_view(simulation) | {
            "simulation_requirement": project.get("simulation_requirement"),
            "files": project.get("files", []),
            "report_id": written[-1 if active("history-links-oldest-report") else 0].get(
                "report_id"
            ),
            "total_rounds": runs.status_view(simulation)["total_rounds"],
        }

    return [row(simulation) for simulation in simulations.all()[:limit]]


@route("GET /api/simulation/{simulation_id}")
def get_simulation(simulation_id: str) -> Json:
    return runs.simulation_view(simulations.get(simulation_id))


@route("GET /api/simulation/{simulation_id}/profiles")
@route("GET /api/simulation/{simulation_id}/profiles/realtime")
def get_profiles(simulation_id: str, platform: Platform = "reddit") -> Json:
    profiles = preparation.profiles_of(simulation_id)
    return {
        "platform": platform,
        "profiles": profiles,
        "count": len(profiles),
        "total_expected": simulations.get(simulation_id)["entities_count"],
    }


@route("GET /api/simulation/{simulation_id}/config")
def get_config(simulation_id: str) -> Json:
    if not (settings := preparation.config_of(simulation_id)):
        raise NotFound("The simulation has no configuration yet. Prepare it first.")
    return settings


@route("GET /api/simulation/{simulation_id}/config/realtime")
def get_config_so_far(simulation_id: str) -> Json:
    simulation = simulations.get(simulation_id)
    done = simulation["config_generated"]
    return {
        "config_generated": done,
        "config": preparation.config_of(simulation_id) if done else None,
        "generation_stage": "completed" if done else simulation["status"],
    }


@route("GET /api/simulation/{simulation_id}/config/download")
def download_config(simulation_id: str) -> Response:
    text = json.dumps(get_config(simulation_id), indent=2)
    return download("simulation_config.json", text, "application/json")


@route("GET /api/simulation/script/{script_name}/download")
def download_script(script_name: Script) -> Response:
    # One runner does the work of all of MiroFish's scripts.
    return download(script_name, Path(runner.__file__).read_text(), "text/x-python")
