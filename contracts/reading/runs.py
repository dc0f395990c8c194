"""What a run was committed to, and what it really did."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from contracts.reading.ranges import HOURS, MINUTES
from contracts.reading.values import mapping, number
from mirofish_contracts.model import routes
from mirofish_contracts.model.history import Act, Call, History
from mirofish_contracts.model.steps import AwaitEnd, CrashBackend, Prepare, Start, Together


@dataclass(frozen=True)
class Commitment:
    rounds: float
    minutes: float
    planned_hours: float

    @property
    def hours(self) -> float:
        return self.rounds * self.minutes / 60


def stored_config(history: History) -> dict[str, Any]:
    """As the first start left it, or else as prepare did."""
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


def starts_before(history: History, act: Act) -> list[Act]:
    """The accepted ones."""
    return [s for s in history.acts_of(Start) if s.outcome == "done" and s.began < act.began]


def happened_before(history: History, kind: type[Any], act: Act) -> bool:
    return any(each.began < act.began for each in history.acts_of(kind))


def is_plain(history: History, act: Act) -> bool:
    """Whether the act meets a run that was started once, on a backend that never crashed."""
    disturbed = any(happened_before(history, kind, act) for kind in (CrashBackend, Together))
    return len(starts_before(history, act)) == 1 and not disturbed


def agent_calls(history: History, after: float = 0, before: float = float("inf")) -> list[Call]:
    return [call for call in history.calls_at("agent") if after <= call.at <= before]


def turns(calls: list[Call]) -> Counter[str]:
    """How many turns each agent took on each platform."""
    return Counter(agent for agent, _ in {(c.agent, c.turn) for c in calls} if agent)


def had_finished(history: History, act: Act) -> bool:
    """Whether the latest run had done its rounds. Its runner then stays for interviews."""
    starts = starts_before(history, act)
    if not starts:
        return False
    rounds = number(starts[-1].data(routes.START).get("total_rounds"))
    taken = turns(agent_calls(history, starts[-1].began, act.began))
    ends = [end for end in history.acts_of(AwaitEnd) if starts[-1].began < end.began < act.began]
    awaited = any(end.outcome == "done" for end in ends)
    return awaited or (rounds is not None and max(taken.values(), default=0) >= rounds)


def ended_run(history: History) -> tuple[Start, Act, Act] | None:
    """The start step, and the acts that began and awaited a plain run, if it came to its end."""
    end = history.act(AwaitEnd)
    if not end or end.outcome != "done" or not is_plain(history, end):
        return None
    start = starts_before(history, end)[0]
    assert isinstance(start.step, Start)
    return start.step, start, end


def is_undisturbed(history: History) -> bool:
    """No fault was aimed at the provider, and it refused nothing."""
    return not history.scenario.script.faults and not any(call.fault for call in history.calls)


def is_overbooked(history: History) -> bool:
    """Whether the script schedules its own number of agents, so turns may not equal rounds."""
    answered = history.scenario.script.replies.get("time-config", {})
    return any(field.startswith("agents_per_hour") for field in answered)
