"""Turns a past run's files into the history that a live run would have left."""

from typing import Any

from mirofish_contracts.core.history import Act, Exchange, History
from mirofish_contracts.core.outcomes import ENDED, LIVE, state_of
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Script
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import AwaitEnd, Prepare, Report, Start, Stop
from mirofish_contracts.core.text import number
from mirofish_contracts.pipeline import routes
from mirofish_contracts.tools.past_runs.config import Config, rounds_in
from mirofish_contracts.tools.past_runs.folder import Folder, count_csv_rows, read_list, read_text
from mirofish_contracts.tools.past_runs.logs import work_in

View = dict[str, Any]


def run_history(folder: Folder, settings: Settings) -> History:
    """A simulation's history. `state.json` is its view, and `run_state.json` the run's status."""
    state = folder.read_object("state.json", needed=True)
    status = state_of(state or {}, settings.failed_statuses)
    was_started = status in (*LIVE, "completed", "paused", "stopped")
    progress = folder.read_object("run_state.json", needed=was_started)
    config = folder.read_object("simulation_config.json", needed=bool(progress)) or {}
    # The rest is the model's text, which differs from run to run and reports no failure.
    agents = config.get("agent_configs")
    config = {
        "time_config": config.get("time_config"),
        "agent_configs": [{}] * len(agents) if isinstance(agents, list) else None,
    }
    simulation = [_answer(routes.SIMULATION, state)] if state is not None else []
    entities = max(0, int(number((state or {}).get("entities_count")) or 0))
    acts = []
    if status == "failed" and progress is None:
        acts.append(Act(step=Prepare(), outcome="failed", exchanges=simulation))
    # During a second prepare, old and new files are mixed.
    elif state and status not in ("preparing", "failed") and isinstance(agents, list):
        views = [*simulation, _answer(routes.CONFIG, config), *_personas(folder)]
        acts.append(Act(step=Prepare(), exchanges=views))
        entities = entities if "entities_count" in state else len(agents)
    work = work_in(folder, progress or {})
    if progress is not None or work.lost_turns:
        acts += _run(progress or {}, config, simulation, settings)
        acts[-1].note(work)
    return _history(acts, settings, agents=entities)


def planned_history(config: Config, rounds: float, settings: Settings) -> History:
    """The history of a prepared simulation that has just been started for `rounds` rounds."""
    return _history([_start(rounds, config)], settings)


def report_history(folder: Folder, settings: Settings) -> History:
    meta = folder.read_object("meta.json")
    view = {"status": "completed"} if meta is None else meta
    if (text := folder.read("full_report.md", read_text)) is not None:
        view = {**view, "outline": None, "markdown_content": text}
    act = Act(step=Report(), exchanges=[_answer(routes.REPORT, view)])
    state = state_of(view, settings.failed_statuses)
    if state != "completed" or not view.get("markdown_content"):
        act.outcome = "failed" if state == "failed" else "skipped"
    return _history([act], settings)


def _start(rounds: float | None, config: Config) -> Act:
    # `max_rounds` is not stored. It shows as fewer rounds than the configuration gives.
    configured = rounds_in(config)
    cap = int(rounds) if rounds and configured and rounds + 1 <= configured else None
    answers = [_answer(routes.START, {"total_rounds": rounds}), _answer(routes.CONFIG, config)]
    return Act(step=Start(max_rounds=cap), exchanges=answers)


def _run(
    progress: View, config: Config, simulation: list[Exchange], settings: Settings
) -> list[Act]:
    total, played = number(progress.get("total_rounds")), number(progress.get("current_round"))
    start, views = _start(total, config), [_answer(routes.RUN_STATUS, progress), *simulation]
    if (status := state_of(progress, settings.failed_statuses)) not in ENDED:
        start.exchanges += views
        return [start]
    acts = [start]
    # A stop leaves `paused` or `stopped` in state.json, whatever the runner's file says later.
    shows_a_stop = any(each.data.get("status") in ("paused", "stopped") for each in simulation)
    finished = status == "completed" and (played or 0) >= (total or 0)
    if status == "stopped" or (shows_a_stop and not finished):
        answer = _answer(routes.STOP, {"runner_status": "stopped"})
        acts.append(Act(step=Stop(), exchanges=[answer], runners_before=1, runners_after=0))
    return [*acts, Act(step=AwaitEnd(), exchanges=views)]


def _personas(folder: Folder) -> list[Exchange]:
    counts = {
        "Reddit": folder.read("reddit_profiles.json", lambda path: len(read_list(path))),
        "Twitter": folder.read("twitter_profiles.csv", count_csv_rows),
    }
    return [
        _answer(routes.PROFILES, {"platform": platform, "profiles": [{}] * count})
        for platform, count in counts.items()
        if count is not None
    ]


def _answer(route: str, view: View) -> Exchange:
    return Exchange(route=route, body={"success": True, "data": view})


def _history(acts: list[Act], settings: Settings, **script: Any) -> History:
    # The files share no clock, so the times only give the order.
    for order, act in enumerate(acts):
        act.began, act.ended = order, order + 0.5
        act.exchanges = [e.model_copy(update={"at": order, "ended": order}) for e in act.exchanges]
    return History(
        scenario=Scenario(script=Script(**script), steps=tuple(act.step for act in acts)),
        acts=acts,
        stored=True,
        limits=settings.limits,
        failed_statuses=settings.failed_statuses,
    )
