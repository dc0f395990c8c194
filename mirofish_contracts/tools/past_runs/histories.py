"""Puts a past run's files together as the history that a live run would have left."""

from typing import Any

from mirofish_contracts.core.history import Act, Exchange, History
from mirofish_contracts.core.observations import Work
from mirofish_contracts.core.outcomes import ENDED, LIVE, state_of
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Script
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import AwaitEnd, Prepare, Report, Start, Stop
from mirofish_contracts.core.text import number
from mirofish_contracts.pipeline import routes
from mirofish_contracts.tools.past_runs.folder import Folder, json_in, object_in, rows_in, text_in
from mirofish_contracts.tools.past_runs.logs import read_action_log, read_provider_errors

View = dict[str, Any]


def run_history(folder: Folder, settings: Settings) -> History:
    """The simulation's view is `state.json`, and the run's status is `run_state.json`."""
    state = folder.read("state.json", object_in, needed=True)
    said = state_of(state or {}, settings.failed_statuses)
    progress = folder.read(
        "run_state.json", object_in, needed=said in (*LIVE, "completed", "paused", "stopped")
    )
    config = folder.read("simulation_config.json", object_in, needed=bool(progress)) or {}
    # The rest is the model's text, which differs from run to run and admits nothing.
    agents = config.get("agent_configs")
    config = {
        "time_config": config.get("time_config"),
        "agent_configs": [{}] * len(agents) if isinstance(agents, list) else None,
    }
    simulation = [_answer(routes.SIMULATION, state)] if state is not None else []
    entities = max(0, int(number((state or {}).get("entities_count")) or 0))
    acts = []
    if said == "failed" and progress is None:
        acts.append(Act(step=Prepare(), outcome="failed", exchanges=simulation))
    # While it is prepared again, old and new files stand side by side.
    elif state and said not in ("preparing", "failed") and isinstance(agents, list):
        views = [*simulation, _answer(routes.CONFIG, config), *_profiles(folder)]
        acts.append(Act(step=Prepare(), exchanges=views))
        entities = entities if "entities_count" in state else len(agents)
    work = _work(folder, progress)
    if progress is not None or work.lost_turns:
        acts += _run(progress or {}, config, simulation, work, settings)
    return _history(acts, settings, Script(agents=entities))


def planned_history(config: View, rounds: float, settings: Settings) -> History:
    """A prepared simulation, as if it had just been started for so many rounds."""
    begun = [_answer(routes.START, {"total_rounds": rounds}), _answer(routes.CONFIG, config)]
    start = Act(step=Start(max_rounds=_cap(rounds, config)), exchanges=begun)
    return _history([start], settings, Script())


def report_history(folder: Folder, settings: Settings) -> History:
    meta = folder.read("meta.json", object_in)
    view = {"status": "completed"} if meta is None else meta
    if (text := folder.read("full_report.md", text_in)) is not None:
        view = {**view, "outline": None, "markdown_content": text}
    act = Act(step=Report(), exchanges=[_answer(routes.REPORT, view)])
    state = state_of(view, settings.failed_statuses)
    if state != "completed" or not view.get("markdown_content"):
        act.outcome = "failed" if state == "failed" else "skipped"
    return _history([act], settings, Script())


def _run(
    progress: View, config: View, simulation: list[Exchange], work: Work, settings: Settings
) -> list[Act]:
    status = _answer(routes.RUN_STATUS, progress)
    ending, total = (
        state_of(progress, settings.failed_statuses),
        number(progress.get("total_rounds")),
    )
    begun = [_answer(routes.START, {"total_rounds": total}), _answer(routes.CONFIG, config)]
    acts = [Act(step=Start(max_rounds=_cap(total, config)), exchanges=begun)]
    if ending not in ENDED:
        acts[0].exchanges += [status, *simulation]
    else:
        # A stop leaves `paused` or `stopped` in state.json, whatever the runner's file says later.
        noted = any(each.data.get("status") in ("paused", "stopped") for each in simulation)
        finished = ending == "completed" and (number(progress.get("current_round")) or 0) >= (
            total or 0
        )
        if ending == "stopped" or (noted and not finished):
            answer = _answer(routes.STOP, {"runner_status": "stopped"})
            acts.append(Act(step=Stop(), exchanges=[answer], runners_before=1, runners_after=0))
        acts.append(Act(step=AwaitEnd(), exchanges=[status, *simulation]))
    acts[-1].note(work)
    return acts


def _cap(total: float | None, config: View) -> int | None:
    """`max_rounds` is not stored. It shows as fewer rounds than the configuration gives."""
    clock = config.get("time_config")
    if not isinstance(clock, dict):
        return None
    hours, minutes = (
        number(clock.get(key)) for key in ("total_simulation_hours", "minutes_per_round")
    )
    return int(total) if total and hours and minutes and total + 1 <= hours * 60 / minutes else None


def _profiles(folder: Folder) -> list[Exchange]:
    counts = {
        "Reddit": folder.read("reddit_profiles.json", lambda path: len(json_in(path, list))),
        "Twitter": folder.read("twitter_profiles.csv", rows_in),
    }
    return [
        _answer(routes.PROFILES, {"platform": platform, "profiles": [{}] * count})
        for platform, count in counts.items()
        if count is not None
    ]


def _work(folder: Folder, progress: View | None) -> Work:
    claims, problems = progress or {}, folder.problems
    has_played = bool(
        number(claims.get("current_round")) or number(claims.get("total_actions_count"))
    )
    before = len(problems)
    work = folder.read("simulation.log", read_provider_errors, needed=has_played)
    if not work and not has_played:
        # A runner that has not played yet may not have written a line.
        del problems[before:]
    work = work or Work(unreadable=problems[before] if problems[before:] else "")
    before = len(problems)
    read = [
        folder.read(
            f"{each}/actions.jsonl",
            read_action_log,
            needed=bool(number(claims.get(f"{each}_actions_count"))),
        )
        for each in ("twitter", "reddit")
    ]
    # With one log lost, the totals would be wrong.
    if len(problems) == before and (logs := [each for each in read if each]):
        latest = sum(log.actions for log in logs)
        ever = latest + sum(log.earlier_actions for log in logs)
        work.rounds = max(log.round for log in logs)
        work.turns = sum(log.agent_actions for log in logs)
        work.action_counts = [(latest, latest), (ever, ever)]
    elif (claimed := number(claims.get("total_actions_count"))) is not None:
        work.turns = int(claimed)
    return work


def _answer(route: str, view: View) -> Exchange:
    return Exchange(route=route, body={"success": True, "data": view})


def _history(acts: list[Act], settings: Settings, script: Script) -> History:
    """The files keep no common clock, so times only give the order."""
    for order, act in enumerate(acts):
        act.began, act.ended = order, order + 0.5
        act.exchanges = [
            each.model_copy(update={"at": order, "ended": order}) for each in act.exchanges
        ]
    return History(
        scenario=Scenario(script=script, steps=tuple(act.step for act in acts)),
        acts=acts,
        stored=True,
        limits=settings.limits,
        failed_statuses=settings.failed_statuses,
    )
