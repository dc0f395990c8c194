"""Reads from a history what a run's start committed to, and what the run really did."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.json_values import mapping, number, rows
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Work
from mirofish_contracts.core.outcomes import is_python_error
from mirofish_contracts.core.script import HOURS, MINUTES, TOO_LONG
from mirofish_contracts.core.steps import AwaitEnd, Prepare, Start
from mirofish_contracts.core.steps.disruptions import BuildInChunks
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import SOCIAL_ACTIONS
from mirofish_contracts.pipeline.parts import is_disturbed
from mirofish_contracts.pipeline.transitions import agent_calls, fold, turns


@dataclass(frozen=True)
class Commitment:
    """The rounds that a start announced, with the configuration's minutes a round and hours."""

    rounds: float
    minutes: float
    planned_hours: float

    @property
    def hours(self) -> float:
        return self.rounds * self.minutes / 60


class EndedRun(NamedTuple):
    step: Start
    start: Act
    end: Act


UNKNOWN_STATUS = "If that is a failure, name it under failed_statuses in the settings"


def stored_config(history: History) -> dict[str, Any]:
    """The configuration as the first start left it, or else as prepare did."""
    acts = (history.act(Start), history.act(Prepare))
    return next((data for act in acts if act and (data := act.data(routes.CONFIG))), {})


def commitment(history: History) -> Commitment | None:
    start = history.act(Start)
    if not start or start.outcome != "done":
        return None
    times = mapping(stored_config(history).get("time_config"))
    rounds = number(start.data(routes.START).get("total_rounds"))
    minutes, hours = _as_number(times.get(MINUTES)), _as_number(times.get(HOURS))
    if rounds is None or minutes is None:
        return None
    return Commitment(rounds, minutes, rounds * minutes / 60 if hours is None else hours)


def _as_number(value: Any) -> float | None:
    try:
        return number(float(value) if isinstance(value, str) else value)
    except ValueError:
        return None


def ended_run(history: History) -> EndedRun | None:
    """The first run, if it was started once and came to its end."""
    end = next(iter(fold(history, AwaitEnd)), None)
    if not end or end.act.outcome != "done" or not end.is_plain:
        return None
    [start] = end.starts
    assert isinstance(start.step, Start)
    return EndedRun(start.step, start, end.act)


def crash_by_option(history: History) -> str:
    """Python's error, if it ended an undisturbed run with an option before any agent acted.

    The happy path shows that a run with no option starts.
    """
    run = ended_run(history)
    if not run or agent_calls(history) or history.stored or not is_undisturbed(history):
        return ""
    status = run.end.last(routes.RUN_STATUS)
    has_option = run.step.platform != "parallel" or run.step.graph_memory
    has_failed = status and history.state(status) == "failed" and is_python_error(status.reason)
    return shorten(status.reason, 300) if status and has_option and has_failed else ""


def is_undisturbed(history: History) -> bool:
    """Whether the model gave the usual graph, with no fault, no refusal and no build cut short."""
    script = history.scenario.script
    if script.canaries and is_disturbed(history):
        return False  # Its undisturbed part is judged as a history of its own.
    # Every later step works on what is stored from these two replies.
    is_scripted = {"ontology", "extraction"} & {*script.replies, *script.verbatim}
    is_odd = script.faults or script.provider or is_scripted or history.scenario.has(BuildInChunks)
    return not is_odd and not any(call.fault for call in history.calls)


def is_overbooked(history: History) -> bool:
    """Whether the script schedules its own number of agents, so turns may not equal rounds."""
    answered = history.scenario.script.replies.get("time-config", {})
    return any(field.startswith("agents_per_hour") for field in answered)


def work_of(history: History, end: Act) -> Work:
    """What the run had done by its end: by the ledger, or by a past run's logs."""
    if history.stored:
        return end.saw(Work)
    calls = agent_calls(history, before=end.ended)
    taken, last = turns(calls), {(call.agent, call.turn): call for call in calls}
    answered = {(call.agent, call.turn) for call in calls if call.status == 200}
    opening = rows(mapping(stored_config(history).get("event_config")).get("initial_posts"))
    starts = [step for step in history.scenario.every_step() if isinstance(step, Start)]
    platforms = 2 if starts and starts[0].platform == "parallel" else 1
    unlogged = sum(call.action not in (None, *SOCIAL_ACTIONS) for call in last.values())
    optional = len(opening) * platforms + sum(call.extra_posts for call in last.values())
    return Work(
        rounds=max(taken.values(), default=0),
        turns=len(answered),
        # Opening posts may count once on each platform, or not at all.
        action_counts=[(len(answered) - unlogged, len(answered) + optional)],
        lost_turns=sum(turn not in answered and c.fault != "stall" for turn, c in last.items()),
        too_long=sum(call.fault == TOO_LONG for call in last.values()),
        window=history.scenario.script.window,
    )
