"""A run's length stays within the documented range, the user's cap and the prompts' limits."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from contracts.support import runs
from contracts.support.crashes import refusal_of_input
from contracts.support.jobs import personas_of
from contracts.support.rounds_played import Played, played
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Row, Unsure, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.json_values import mapping, number, rows
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import CutShort, Work
from mirofish_contracts.core.outcomes import LIVE
from mirofish_contracts.core.results import RANGES_TABLE
from mirofish_contracts.core.script import HOURS, MINUTES, PREPARE_STAGES, Script
from mirofish_contracts.core.steps import AwaitAgents, AwaitEnd, Build, Prepare, Start, Upload
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.ranges import DOCUMENTED, Range, legal_range, stated_ranges
from mirofish_contracts.pipeline.transitions import agent_calls, run_state

_PLATFORMS = 2
_COUNTS_AGENTS = re.compile(r"agents|agent_(?:count|num)")
_TYPE_NAMES = {str: "text", float: "a fraction", bool: "true or false", type(None): "null"}


def _failure(history: History) -> Act | None:
    """The prepare or the first start, if it failed."""
    acts = (history.act(Prepare), history.act(Start))
    return next((act for act in acts if act and act.outcome == "failed"), None)


def _was_refused(history: History) -> bool:
    failure = _failure(history)
    return failure is not None and not failure.crashed


@contract(
    "rounds.within-range",
    "A run's hours and minutes a round stay in range, whatever the request or the model says.",
    boundary="prepare -> runner",
    behind="run",
    causes=("hours-above-range", "hours-below-range", "minutes-outside-range", "crashed"),
    judges_stored=True,
    help=Help(
        harm="spends",
        tries='The model reads horizons such as "the next quarter" literally, and answers hours '
        "and minutes at and beyond each bound. If the stack claims to limit them, the "
        "rounds are counted at the provider.",
        why="One phrase can commit the user to thousands of paid rounds.",
        fix="Clamp or refuse the model's hours and minutes, or cap the rounds that the runner "
        "plays.",
        steps=("prepare", "start"),
        causes={
            "minutes-outside-range": Help(input="occasional"),
            "hours-below-range": Help(input="rare", harm="misleads"),
            "crashed": Help(harm="crashes"),
        },
    ),
)
@reads_whole_texts("time-config")
def within_range(history: History) -> Iterator[Finding]:
    scenario, start = history.scenario, history.act(Start)
    asked = history.stored or scenario.horizon or "time-config" in scenario.script.replies
    if not (asked and scenario.has(Start)):
        return
    hours, minutes = legal_range(history, HOURS), legal_range(history, MINUTES)
    committed = runs.commitment(history)
    if scenario.horizon:
        yield _horizon_row(history, committed, hours)
    if history.calls_at("time-config"):
        yield from map(_range_row, (hours, minutes))
    if committed is None:
        failure = _failure(history)
        # `rounds.ready-is-startable` judges a crash on a mistyped value.
        if failure and _answered_outside_range(history):
            if not (failure.crashed and _mistyped_values(history)):
                yield refusal_of_input(history, failure, stages=["time-config"])
        elif not failure and (not start or start.outcome == "timeout"):
            yield Unsure(history.obstacle())
        return
    ledger = played(history)
    yield Unsure(ledger.doubt) if ledger.doubt else Held()
    how = "/start committed to"
    logged = max((act.saw(Work).rounds or 0 for act in history.acts), default=0)
    if logged > max(committed.rounds, 0):
        committed, how = replace(committed, rounds=logged), "the run's logs hold"
    plan = f"{how} {committed.rounds:g} rounds of {committed.minutes:g} minutes"
    seen = f"{plan}, which is {committed.hours:g} hours; the range is {hours} hours"
    if committed.hours > hours.high:
        yield Broken("hours-above-range", seen, extent=hours.excess(committed.hours))
    # The user may cap the rounds, so a short run with a long enough plan is fine.
    if (longest := max(committed.hours, committed.planned_hours)) < hours.low:
        yield Broken("hours-below-range", seen, extent=hours.excess(longest))
    if committed.minutes not in minutes:
        seen = f"{plan}; the range is {minutes} minutes"
        yield Broken("minutes-outside-range", seen, extent=minutes.excess(committed.minutes))
    yield from _played_outside(ledger, hours, minutes)


def _played_outside(ledger: Played, hours: Range, minutes: Range) -> Iterator[Broken]:
    """The violations of a runner that followed the model's answer, whatever the stack displayed."""
    if not (answer := ledger.answer):
        return
    if answer.hours not in hours:
        cause = "hours-above-range" if answer.hours > hours.high else "hours-below-range"
        seen = f"{ledger.seen}; the range is {hours} hours"
        yield Broken(cause, seen, tentative=ledger.tentative)
    if answer.minutes not in minutes:
        seen = f"{ledger.seen}; the range is {minutes} minutes"
        yield Broken("minutes-outside-range", seen, tentative=ledger.tentative)


def _range_row(legal: Range) -> Row:
    low, high = DOCUMENTED.get(legal.field, (legal.low, legal.high))
    cells = {"lowest": legal.low, "highest": legal.high, "contracts": "rounds.*"}
    wider = legal.low < low or legal.high > high
    return Row(RANGES_TABLE, legal.field, {**cells, "wider_than_documented": wider})


def _horizon_row(history: History, committed: runs.Commitment | None, legal: Range) -> Row:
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
    "A simulation that prepare reports as ready can start and run.",
    boundary="prepare -> runner",
    behind="run",
    causes=("cannot-run", "crashed"),
    help=Help(
        harm="crashes",
        tries="The model answers with text, fractions, zero or null where a count belongs, and "
        "the run is then started.",
        why="The preparation is paid for and called ready, and can never run.",
        fix="Convert the values while preparing, or fail there.",
        steps=("prepare", "start"),
        input="occasional",
    ),
)
def ready_is_startable(history: History) -> Iterator[Finding]:
    prepare, place = history.act(Prepare), _mistyped_values(history)
    start, wait = _first_run(history)
    if not history.scenario.has(AwaitAgents):
        if start and start.crashed and place:
            yield Broken("cannot-run", f"prepare said ready, and {shorten(start.detail)}", place)
    elif prepare and prepare.outcome == "failed":
        yield refusal_of_input(history, prepare, place, stages=PREPARE_STAGES)
    elif not prepare or prepare.outcome == "timeout":
        yield Unsure(history.obstacle())
    elif start and wait and isinstance(wait.step, AwaitAgents):
        if "timeout" in (start.outcome, wait.outcome):
            yield Unsure(history.obstacle())
        elif (problem := _why_it_did_not_run(history, start, wait)) is not None:
            yield Broken("cannot-run", f"prepare said ready, and {shorten(problem)}", place)
        else:
            yield Held(place)


def _first_run(history: History) -> tuple[Act | None, Act | None]:
    """The start that directly follows prepare, and the act after it."""
    later = (act for act in history.acts if not isinstance(act.step, Upload | Build | Prepare))
    start = next(later, None)
    return (start, next(later, None)) if start and isinstance(start.step, Start) else (None, None)


def _why_it_did_not_run(history: History, start: Act, wait: Act) -> str | None:
    """None if it ran, or if the start rightly refused an answer outside the range."""
    if start.outcome == "failed":
        return None if _was_refused(history) and _answered_outside_range(history) else start.detail
    if agent_calls(history):
        return None
    state, status = run_state(history, wait), wait.data(routes.RUN_STATUS)
    has_finished = status.get("twitter_completed") or status.get("reddit_completed")
    if wait.outcome == "failed" and state in LIVE and not has_finished:
        return "the runner ended with no agent call, while the status says that it runs"
    return wait.detail if state == "failed" else None


def _mistyped_values(history: History) -> str:
    """Names the faults and the scripted values that are no positive integer, for a place."""
    script = history.scenario.script
    odd = [f"{f.stage}: {f.kind}" for f in script.faults if f.stage in PREPARE_STAGES]
    for fields in script.replies.values():
        for field, value in fields.items():
            if type(value) is not int:
                odd.append(f"{field} as {_TYPE_NAMES.get(type(value), 'a list or object')}")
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
    causes=("cap-exceeded",),
    judges_stored=True,
    help=Help(
        harm="spends",
        tries="It starts a run with `max_rounds`, and counts the rounds at the provider.",
        why="The cap is the user's only bound on the cost.",
        fix="Pass the cap on, and end the runner's loop there.",
        steps=("start", "await-end", "await-agents"),
    ),
)
def cap_honoured(history: History) -> Iterator[Finding]:
    is_ordinary = runs.is_undisturbed(history) and not runs.is_overbooked(history)
    if not (is_ordinary and history.scenario.has(AwaitEnd)) or runs.crash_by_option(history):
        return
    start, end = history.act(Start), history.act(AwaitEnd)
    cap, rounds = _cap(history), runs.work_of(history, end).rounds if end else 0
    if start and (not cap or rounds is None):
        return
    if cap and rounds and rounds > cap and len(history.acts_of(Start)) == 1:
        seen = f"max_rounds was {cap}, and {rounds} rounds were played"
        yield Broken("cap-exceeded", seen, extent={f"rounds beyond {cap}": rounds - cap})
    elif not (end and runs.ended_run(history) and (rounds or history.stored)):
        yield Unsure(history.obstacle())
    elif not (end.saw(CutShort).levelled_off or run_state(history, end) in ("failed", "stopped")):
        yield Held()


def _cap(history: History) -> int | None:
    """The first start's `max_rounds`."""
    start = history.act(Start)
    return start.step.max_rounds if start and isinstance(start.step, Start) else None


@contract(
    "rounds.stated-limits",
    "Every numeric range that a prompt states is enforced in code.",
    boundary="model -> prepare",
    behind="run",
    causes=("not-enforced", "crashed"),
    help=Help(
        harm="misleads",
        tries="It reads the ranges from the stack's own prompts, and answers just outside each.",
        why="Models do not always keep to a range that the prompt states.",
        fix="Clamp or refuse the value where the reply is read.",
        steps=("prepare",),
        causes={"crashed": Help(harm="crashes")},
        input="rare",
    ),
)
def stated_limits(history: History) -> Iterator[Finding]:
    if not history.scenario.has(Start):
        return
    script = history.scenario.script
    for stated in stated_ranges(history):
        # Some ranges depend on the population, and the settings overrule the prompt's hours.
        if script.agents == Script().agents and stated.field not in DOCUMENTED:
            yield _range_row(stated)
        answered = number(script.replies.get(stated.stage, {}).get(stated.field))
        if answered is None or answered in enforceable(history, stated):
            continue
        start, failure = history.act(Start), _failure(history)
        if failure and failure.crashed and not runs.stored_config(history):
            yield refusal_of_input(history, failure, stated.field, stages=[stated.stage])
        elif not _was_refused(history) and (not start or start.outcome == "timeout"):
            yield Unsure(history.obstacle())
        else:
            yield from _judge_limit(history, stated, answered)


def _judge_limit(history: History, stated: Range, answered: float) -> Iterator[Finding]:
    """Judges what became of an answer outside the stated range."""
    allowed, field, committed = enforceable(history, stated), stated.field, runs.commitment(history)
    kept = [value for value in stored_values(history, stated) if number(value) is not None]
    outside = [value for value in kept if value not in allowed]
    if _was_refused(history):
        outside, result = [], "it was refused"
    elif field == HOURS and not _cap(history) and committed and committed.hours in stated:
        outside, result = [], "the run was capped"
    else:
        result = f"{(outside or kept)[0]:g} was stored" if kept else "it was not stored"
        if outside and (start := history.act(Start)) and start.outcome == "done":
            result += " and started"
    ledger = played(history) if field in DOCUMENTED and not outside else Played()
    if ledger.doubt:
        yield Unsure(ledger.doubt)
        return
    if ledger.answer:
        result = f"and it took effect: {ledger.seen}"
    seen = f"the {stated.stage} prompt states {stated}; the model answered {answered:g}, {result}"
    # An answer at the edge of the settings' range does not measure the excess over the prompt's.
    is_overruled = field in DOCUMENTED and stated != legal_range(history, field)
    extent = allowed.excess(outside[0]) if outside and not is_overruled else {}
    if is_enforced := not (outside or ledger.answer):
        yield Held(field)
    else:
        yield Broken("not-enforced", seen, field, extent=extent, tentative=ledger.tentative)
    side = "above" if answered > stated.high else "below"
    cells = {"field": field, "stage": stated.stage, "stated": str(stated)}
    outcome = {"seen": f"answered {answered:g}; {result}", "enforced": is_enforced}
    yield Row("stated_limits", f"{field} {side}", {**cells, **outcome})


def enforceable(history: History, stated: Range) -> Range:
    """The range that code must keep a value in. A number of agents may reach the population."""
    if _COUNTS_AGENTS.search(stated.field):
        return replace(stated, high=max(stated.high, history.scenario.script.agents))
    return stated


def stored_values(history: History, stated: Range) -> list[Any]:
    """Every value that the stack stored for the range's field."""
    config, prepare = runs.stored_config(history), history.act(Prepare)
    holders = {
        "time-config": [mapping(config.get("time_config"))],
        "event-config": [mapping(config.get("event_config"))],
        "agent-config": rows(config.get("agent_configs")),
        "profile": personas_of(prepare) if prepare else [],
    }
    return [each[stated.field] for each in holders[stated.stage] if stated.field in each]
