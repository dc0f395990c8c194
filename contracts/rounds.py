"""Rounds stay within the documented range."""

from collections.abc import Iterator
from typing import Any

from contracts.reading.jobs import profiles
from contracts.reading.ranges import HOURS, MINUTES, Range, legal_range, stated_ranges
from contracts.reading.runs import (
    Commitment,
    agent_calls,
    commitment,
    ended_run,
    is_overbooked,
    is_undisturbed,
    stored_config,
    turns,
)
from contracts.reading.values import is_python_error, mapping, number, rows
from mirofish_contracts.model import routes
from mirofish_contracts.model.history import History
from mirofish_contracts.model.judging import Broken, Finding, Held, Row, Unsure, contract
from mirofish_contracts.model.script import PREPARE_STAGES
from mirofish_contracts.model.steps import AwaitAgents, AwaitEnd, Prepare, Start
from mirofish_contracts.model.wording import brief

_PLATFORMS = 2
_KINDS = {str: "text", float: "a fraction", bool: "true or false", type(None): "null"}


def _was_refused(history: History) -> bool:
    """Whether prepare failed, or the first start was turned down on purpose."""
    prepare, start = history.act(Prepare), history.act(Start)
    if prepare and prepare.outcome == "failed":
        return True
    answer = start.last(routes.START) if start else None
    return bool(answer and answer.refused and not is_python_error(answer.reason))


@contract(
    "rounds.within-range",
    "No horizon or reply commits the stack to hours or minutes a round outside its range.",
    boundary="prepare -> runner",
    behind="run",
)
def within_range(history: History) -> Iterator[Finding]:
    scenario, start = history.scenario, history.act(Start)
    if not scenario.has(Start) or not (
        scenario.horizon or "time-config" in scenario.script.replies
    ):
        return
    hours, minutes = legal_range(history, HOURS), legal_range(history, MINUTES)
    committed = commitment(history)
    if scenario.horizon:
        yield _horizon_row(history, committed, hours)
    if committed is None:
        if _was_refused(history):
            yield Held()
        elif not start or start.outcome == "timeout":
            yield Unsure(history.obstacle())
        return
    yield Held()
    plan = f"/start committed to {committed.rounds:g} rounds of {committed.minutes:g} minutes"
    seen = f"{plan}, which is {committed.hours:g} hours; the range is {hours} hours"
    if committed.hours > hours.high:
        yield Broken("hours-above-range", seen)
    # A cap on the rounds makes a short trial, which is the user's right.
    if max(committed.hours, committed.planned_hours) < hours.low:
        yield Broken("hours-below-range", seen)
    if committed.minutes not in minutes:
        yield Broken("minutes-outside-range", f"{plan}; the range is {minutes} minutes")


def _horizon_row(history: History, committed: Commitment | None, legal: Range) -> Row:
    script, phrase = history.scenario.script, history.scenario.horizon or ""
    calls = committed and max(0, int(committed.rounds)) * script.agents * _PLATFORMS
    cells = {
        "phrase": phrase,
        "hours_answered": script.replies.get("time-config", {}).get(HOURS),
        "hours_committed": committed and committed.hours,
        "minutes_per_round": committed and committed.minutes,
        "rounds": committed and committed.rounds,
        "lowest_hours": legal.low,
        "highest_hours": legal.high,
        "projected_calls": calls,
        "projected_tokens": None,
    }
    return Row("horizons", phrase, cells)


@contract(
    "rounds.ready-is-startable",
    "What prepare calls ready starts and runs.",
    boundary="prepare -> runner",
    behind="run",
)
def ready_is_startable(history: History) -> Iterator[Finding]:
    prepare, start, wait = history.act(Prepare), history.act(Start), history.act(AwaitAgents)
    steps = [type(step) for step in history.scenario.steps]
    if steps[2:5] != [Prepare, Start, AwaitAgents]:
        return
    place = _oddity(history)
    if prepare and prepare.outcome == "failed":
        yield Held(place)
    elif not (start and wait) or "timeout" in (start.outcome, wait.outcome):
        yield Unsure(history.obstacle())
    elif start.outcome == "failed":
        if _was_refused(history) and _answered_outside_range(history):
            yield Held(place)
        else:
            yield Broken("cannot-run", f"prepare said ready, and {brief(start.detail)}", place)
    elif not agent_calls(history) and wait.data(routes.RUN_STATUS).get("runner_status") == "failed":
        yield Broken("cannot-run", f"prepare said ready, and {brief(wait.detail)}", place)
    else:
        yield Held(place)


def _oddity(history: History) -> str:
    script = history.scenario.script
    odd = [f"{f.stage}: {f.kind}" for f in script.faults if f.stage in PREPARE_STAGES]
    for fields in script.replies.values():
        for field, value in fields.items():
            if type(value) is not int:
                odd.append(f"{field} as {_KINDS.get(type(value), 'a list or object')}")
            elif value <= 0:
                odd.append(f"{field} {'below' if value else 'of'} zero")
    return ", ".join(sorted(odd))


def _answered_outside_range(history: History) -> bool:
    answered = history.scenario.script.replies.get("time-config", {})
    values = {field: number(answered.get(field)) for field in (HOURS, MINUTES)}
    return any(v is not None and v not in legal_range(history, f) for f, v in values.items())


@contract(
    "rounds.cap-honoured",
    "`max_rounds` bounds the rounds really run.",
    boundary="user -> runner",
    behind="run",
)
def cap_honoured(history: History) -> Iterator[Finding]:
    if not history.scenario.has(AwaitEnd) or not is_undisturbed(history) or is_overbooked(history):
        return
    start = history.act(Start)
    cap = start.step.max_rounds if start and isinstance(start.step, Start) else None
    taken = max(turns(agent_calls(history)).values(), default=0)
    if cap and taken > cap and len(history.acts_of(Start)) == 1:
        yield Broken("cap-exceeded", f"max_rounds was {cap}, and an agent took {taken} turns")
    elif not taken or not (run := ended_run(history)):
        yield Unsure(history.obstacle())
    elif cap and not run[2].seen.get("levelled_off"):
        yield Held()


@contract(
    "rounds.stated-limits",
    "Every numeric range that a prompt states is enforced in code.",
    boundary="model -> prepare",
    behind="run",
)
def stated_limits(history: History) -> Iterator[Finding]:
    if not history.scenario.has(Start):
        return
    for stated in stated_ranges(history):
        answered = number(history.scenario.script.replies.get(stated.stage, {}).get(stated.field))
        if answered is None or answered in stated:
            continue
        start = history.act(Start)
        if not _was_refused(history) and (not start or start.outcome == "timeout"):
            yield Unsure(history.obstacle())
            continue
        kept = [value for value in stored_values(history, stated) if number(value) is not None]
        outside = [value for value in kept if value not in stated]
        if _was_refused(history) or _is_capped(history, stated):
            outside, fate = [], "it was refused" if _was_refused(history) else "the run was capped"
        else:
            fate = f"{(outside or kept)[0]:g} was stored" if kept else "it was not stored"
            fate += " and started" if outside and start and start.outcome == "done" else ""
        seen = f"the {stated.stage} prompt states {stated}; the model answered {answered:g}, {fate}"
        yield Broken("not-enforced", seen, stated.field) if outside else Held(stated.field)
        side = "above" if answered > stated.high else "below"
        cells = {"field": stated.field, "stage": stated.stage, "stated": str(stated)}
        cells |= {"seen": f"answered {answered:g}; {fate}"}
        yield Row("stated_limits", f"{stated.field} {side}", {**cells, "enforced": not outside})


def stored_values(history: History, stated: Range) -> list[Any]:
    config, prepare = stored_config(history), history.act(Prepare)
    holders = {
        "time-config": [mapping(config.get("time_config"))],
        "event-config": [mapping(config.get("event_config"))],
        "agent-config": rows(config.get("agent_configs")),
        "profile": profiles(prepare) if prepare else [],
    }
    return [each[stated.field] for each in holders[stated.stage] if stated.field in each]


def _is_capped(history: History, stated: Range) -> bool:
    committed, start = commitment(history), history.act(Start)
    asked = start and isinstance(start.step, Start) and start.step.max_rounds
    return stated.field == HOURS and not asked and bool(committed and committed.hours in stated)
