"""Routes that start and end a run, read what its agents did, and question them."""

from collections import Counter, defaultdict
from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict  # pydantic cannot read the standard one before Python 3.12.

from reference import interviews, lifecycle, runs
from reference.api.routing import Count, Platform, Positive, Seconds, Text, route
from reference.defects import Defect, active
from reference.errors import NotFound
from reference.store import Json, simulations

DEFECTS = {
    "unknown-run-is-idle": Defect("api.unknown-id", "The run status of an unknown id is idle."),
    "agent-zero-is-everyone": Defect("agreed.views", "The filter agent_id=0 is taken for none."),
}


class Question(TypedDict):
    agent_id: Count
    prompt: Text
    platform: NotRequired[Platform | None]


@route("POST /api/simulation/start")
def start(
    simulation_id: Text,
    platform: Literal["parallel", "twitter", "reddit"] = "parallel",
    max_rounds: Positive | None = None,
    enable_graph_memory_update: bool = False,
    force: bool = False,
) -> Json:
    return lifecycle.start(
        simulation_id, platform, max_rounds, graph_memory=enable_graph_memory_update, force=force
    )


@route("POST /api/simulation/stop")
def stop(simulation_id: Text) -> Json:
    return lifecycle.stop(simulation_id)


@route("POST /api/simulation/close-env")
def close_environment(simulation_id: Text, timeout: Seconds = lifecycle.EXIT_SECONDS) -> None:
    # The runner is killed, so there is nothing for `timeout` to bound.
    lifecycle.close(simulation_id)


@route("POST /api/simulation/env-status")
def environment(simulation_id: Text) -> Json:
    run = runs.latest(simulations.get(simulation_id))
    return {"simulation_id": simulation_id, "env_alive": bool(run and run.takes_interviews)}


@route("GET /api/simulation/{simulation_id}/run-status")
def run_status(simulation_id: str) -> Json:
    try:
        simulation = simulations.get(simulation_id)
    except NotFound:
        if not active("unknown-run-is-idle"):
            raise
        simulation = {"simulation_id": simulation_id, "run": None, "updated_at": None}
    return runs.status_view(simulation)


@route("GET /api/simulation/{simulation_id}/run-status/detail")
def run_detail(simulation_id: str, platform: Platform | None = None) -> Json:
    simulation = simulations.get(simulation_id)
    return runs.status_view(simulation) | {"all_actions": runs.actions(simulation, platform)}


@route("GET /api/simulation/{simulation_id}/actions")
def list_actions(
    simulation_id: str,
    limit: Positive = 100,
    offset: Count = 0,
    platform: Platform | None = None,
    agent_id: Count | None = None,
    round_num: Count | None = None,
) -> Json:
    if active("agent-zero-is-everyone"):
        agent_id = agent_id or None
    found = [
        action
        for action in runs.actions(simulations.get(simulation_id), platform)
        if agent_id in (None, action["agent_id"]) and round_num in (None, action["round_num"])
    ]
    return _page("actions", found, offset, limit)


@route("GET /api/simulation/{simulation_id}/timeline")
def timeline(simulation_id: str, start_round: Count = 0, end_round: Count | None = None) -> Json:
    rounds = [
        row
        for row in _tally(simulation_id, "round_num")
        if start_round <= row["round_num"] and (end_round is None or row["round_num"] <= end_round)
    ]
    return {"timeline": rounds}


@route("GET /api/simulation/{simulation_id}/agent-stats")
def agent_stats(simulation_id: str) -> Json:
    return {"stats": _tally(simulation_id, "agent_id")}


def _tally(simulation_id: str, field: str) -> list[Json]:
    kinds = defaultdict[int, Counter[str]](Counter)
    for action in runs.actions(simulations.get(simulation_id)):
        kinds[action[field]][action["action_type"]] += 1
    return [
        {field: key, "total_actions": kinds[key].total(), "action_types": kinds[key]}
        for key in sorted(kinds)
    ]


@route("GET /api/simulation/{simulation_id}/posts")
def list_posts(
    simulation_id: str, platform: Platform | None = None, limit: Positive = 50, offset: Count = 0
) -> Json:
    return _page("posts", _written(simulation_id, platform, "CREATE_POST"), offset, limit)


@route("GET /api/simulation/{simulation_id}/comments")
def list_comments(
    simulation_id: str, post_id: Count | None = None, limit: Positive = 50, offset: Count = 0
) -> Json:
    comments = _written(simulation_id, "reddit", "CREATE_COMMENT")
    wanted = [each for each in comments if post_id is None or each["post_id"] == str(post_id)]
    return _page("comments", wanted, offset, limit)


def _written(simulation_id: str, platform: Platform | None, kind: str) -> list[Json]:
    return [
        {"user_id": action["agent_id"], "created_at": action["timestamp"], **action["action_args"]}
        for action in runs.actions(simulations.get(simulation_id), platform)
        if action["action_type"] == kind
    ]


def _page(name: str, found: list[Json], offset: int, limit: int) -> Json:
    shown = found[offset : offset + limit]
    return {name: shown, "count": len(shown), "total": len(found)}


@route("POST /api/simulation/interview")
def interview(
    simulation_id: Text,
    agent_id: Count,
    prompt: Text,
    platform: Platform | None = None,
    timeout: Seconds = interviews.DEFAULT_SECONDS,
) -> Json:
    answers = _ask(simulation_id, [{"agent_id": agent_id, "prompt": prompt}], platform, timeout)
    by_platform = {answer["platform"]: answer for answer in answers}
    return {"agent_id": agent_id, "result": answers[0] | {"platforms": by_platform}}


@route("POST /api/simulation/interview/batch")
def interview_batch(
    simulation_id: Text,
    interviews: Annotated[list[Question], Field(min_length=1)],
    platform: Platform | None = None,
    timeout: Seconds = interviews.DEFAULT_SECONDS,
) -> Json:
    answers = _ask(simulation_id, interviews, platform, timeout)
    results = {f"{answer['platform']}_{answer['agent_id']}": answer for answer in answers}
    return {"interviews_count": len(interviews), "result": {"results": results}}


@route("POST /api/simulation/interview/all")
def interview_all(
    simulation_id: Text,
    prompt: Text,
    platform: Platform | None = None,
    timeout: Seconds = interviews.DEFAULT_SECONDS,
) -> Json:
    everyone = range(simulations.get(simulation_id)["profiles_count"])
    questions = [Question(agent_id=agent_id, prompt=prompt) for agent_id in everyone]
    return interview_batch(simulation_id, questions, platform, timeout)


def _ask(
    simulation_id: str, questions: list[Question], platform: Platform | None, seconds: float
) -> list[Json]:
    addressed = [{**each, "platform": each.get("platform") or platform} for each in questions]
    return interviews.ask(simulations.get(simulation_id), addressed, seconds)


@route("POST /api/simulation/interview/history")
def list_interviews(
    simulation_id: Text,
    platform: Platform | None = None,
    agent_id: Count | None = None,
    limit: Positive = 100,
) -> Json:
    found = [
        row
        for row in interviews.history(simulations.get(simulation_id))
        if platform in (None, row["platform"]) and agent_id in (None, row["agent_id"])
    ]
    return _page("history", found, 0, limit)
