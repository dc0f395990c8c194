"""Rounds stay within the documented range."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from contracts.support.crashes import refusal_of_input
from contracts.support.jobs import personas_of
from contracts.support.rounds_played import Played, played
from contracts.support.runs import (
    Commitment,
    agent_calls,
    commitment,
    ended_run,
    first_run,
    is_overbooked,
    is_undisturbed,
    stored_config,
    work_of,
)
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Row, Unsure, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.json_values import mapping, number, rows
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import CutShort, Work
from mirofish_contracts.core.outcomes import LIVE
from mirofish_contracts.core.results import RANGES_TABLE
from mirofish_contracts.core.script import PREPARE_STAGES, Script
from mirofish_contracts.core.steps import AwaitAgents, AwaitEnd, Prepare, Start
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.ranges import (
    DOCUMENTED,
    HOURS,
    MINUTES,
    Range,
    legal_range,
    stated_ranges,
)
from mirofish_contracts.pipeline.transitions import run_state

_PLATFORMS = 2
_COUNTS_AGENTS = re.compile(r"agents|agent_(?:count|num)")
_KINDS = {str: "text", float: "a fraction", bool: "true or false", type(None): "null"}


def _failure(history: History) -> Act | None:
    """The prepare or the first start, if it failed."""
    acts = (history.act(Prepare), history.act(Start))
    return next((act for act in acts if act and act.outcome == "failed"), None)


def _was_refused(history: History) -> bool:
    failure = _failure(history)
    return failure is not None and not failure.crashed


@contract(
    "rounds.within-range",
    "No horizon or reply commits the stack to hours or minutes a round outside its range.",
    boundary="prepare -> runner",
    behind="run",
    causes=(
        "hours-above-range",
        "hours-below-range",
        "minutes-outside-range",
        "crashed",
    ),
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
        causes={"hours-below-range": Help(harm="misleads"), "crashed": Help(harm="crashes")},
    ),
)
@reads_whole_texts("time-config")
def within_range(history: History) -> Iterator[Finding]:
    scenario, start = history.scenario, history.act(Start)
    asked = history.stored or scenario.horizon or "time-config" in scenario.script.replies
    if not (asked and scenario.has(Start)):
        return
    hours, minutes = legal_range(history, HOURS), legal_range(history, MINUTES)
    committed = commitment(history)
    if scenario.horizon:
        yield _horizon_row(history, committed, hours)
    if history.calls_at("time-config"):
        yield from map(_range_row, (hours, minutes))
    if committed is None:
        failure = _failure(history)
        # A crash on a value that is no count at all is for `rounds.ready-is-startable`.
        if failure and _answered_outside_range(history):
            if not (failure.crashed and _oddity(history)):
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
    # A cap on the rounds makes a short trial, which is the user's right.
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
        yield Broken(cause, seen, tentative=ledger.by_chance)
    if answer.minutes not in minutes:
        seen = f"{ledger.seen}; the range is {minutes} minutes"
        yield Broken("minutes-outside-range", seen, tentative=ledger.by_chance)


def _range_row(legal: Range) -> Row:
    low, high = DOCUMENTED.get(legal.field, (legal.low, legal.high))
    cells = {"lowest": legal.low, "highest": legal.high, "contracts": "rounds.*"}
    wider = legal.low < low or legal.high > high
    return Row(RANGES_TABLE, legal.field, {**cells, "wider_than_documented": wider})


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
    causes=(
        "cannot-run",
        "crashed",
    ),
    help=Help(
        harm="crashes",
        tries="The model answers with text, fractions, zero or null where a count belongs, and "
        "the run is then started.",
        why="The preparation is paid for and called ready, and can never run.",
        fix="Convert the values while preparing, or fail there.",
        steps=("prepare", "start"),
    ),
)
def ready_is_startable(history: History) -> Iterator[Finding]:
    prepare, place = history.act(Prepare), _oddity(history)
    start, wait = first_run(history) or (None, None)
    if not history.scenario.has(AwaitAgents):
        if start and start.crashed and place:
            yield Broken("cannot-run", f"prepare said ready, and {shorten(start.detail)}", place)
    elif prepare and prepare.outcome == "failed":
        yield refusal_of_input(history, prepare, place, stages=PREPARE_STAGES)
    elif not prepare or prepare.outcome == "timeout":
        yield Unsure(history.obstacle())
    elif not (start and wait):
        return
    elif "timeout" in (start.outcome, wait.outcome):
        yield Unsure(history.obstacle())
    elif start.outcome == "failed":
        if _was_refused(history) and _answered_outside_range(history):
            yield Held(place)
        else:
            yield Broken("cannot-run", f"prepare said ready, and {shorten(start.detail)}", place)
    elif not agent_calls(history) and run_state(history, wait) == "failed":
        yield Broken("cannot-run", f"prepare said ready, and {shorten(wait.detail)}", place)
    elif not agent_calls(history) and _is_stuck(history, wait):
        seen = "prepare said ready, and the runner left its rounds with no agent asked, unnoticed"
        yield Broken("cannot-run", seen, place)
    else:
        yield Held(place)


def _is_stuck(history: History, wait: Act) -> bool:
    status = wait.data(routes.RUN_STATUS)
    has_finished = status.get("twitter_completed") or status.get("reddit_completed")
    return wait.outcome == "failed" and run_state(history, wait) in LIVE and not has_finished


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
    causes=("cap-exceeded",),
    judges_stored=True,
    help=Help(
        harm="spends",
        tries="It starts a run with `max_rounds`, and counts the rounds at the provider.",
        why="The cap is the user's only bound on the cost.",
        fix="Pass the cap on, and end the runner's loop there.",
        steps=("start", "await-end", "await-agents"),
        clues=("max_rounds", "max-rounds"),
    ),
)
def cap_honoured(history: History) -> Iterator[Finding]:
    if not history.scenario.has(AwaitEnd) or not is_undisturbed(history) or is_overbooked(history):
        return
    start, end = history.act(Start), history.act(AwaitEnd)
    cap = start.step.max_rounds if start and isinstance(start.step, Start) else None
    rounds = work_of(history, end).rounds if end else 0
    if not cap or rounds is None:
        yield from [] if start else [Unsure(history.obstacle())]
    elif rounds > cap and len(history.acts_of(Start)) == 1:
        seen = f"max_rounds was {cap}, and {rounds} rounds were played"
        yield Broken("cap-exceeded", seen, extent={f"rounds beyond {cap}": rounds - cap})
    elif not (end and ended_run(history) and (rounds or history.stored)):
        yield Unsure(history.obstacle())
    elif not end.saw(CutShort).levelled_off and run_state(history, end) not in (
        "failed",
        "stopped",
    ):
        yield Held()


@contract(
    "rounds.stated-limits",
    "Every numeric range that a prompt states is enforced in code.",
    boundary="model -> prepare",
    behind="run",
    causes=(
        "not-enforced",
        "crashed",
    ),
    help=Help(
        harm="misleads",
        tries="It reads the ranges from the stack's own prompts, and answers just outside each.",
        why="A range in a prompt is only a wish, and models do not always grant it.",
        fix="Clamp or refuse the value where the reply is read.",
        steps=("prepare",),
        causes={"crashed": Help(harm="crashes")},
    ),
)
def stated_limits(history: History) -> Iterator[Finding]:
    if not history.scenario.has(Start):
        return
    for stated in stated_ranges(history):
        # Some ranges follow the population, and the settings overrule the prompt's hours.
        if history.scenario.script.agents == Script().agents and stated.field not in DOCUMENTED:
            yield _range_row(stated)
        answered = number(history.scenario.script.replies.get(stated.stage, {}).get(stated.field))
        allowed = enforceable(history, stated)
        if answered is None or answered in allowed:
            continue
        start = history.act(Start)
        if (failure := _failure(history)) and failure.crashed and not stored_config(history):
            yield refusal_of_input(history, failure, stated.field, stages=[stated.stage])
            continue
        if not _was_refused(history) and (not start or start.outcome == "timeout"):
            yield Unsure(history.obstacle())
            continue
        kept = [value for value in stored_values(history, stated) if number(value) is not None]
        outside = [value for value in kept if value not in allowed]
        if _was_refused(history) or _is_capped(history, stated):
            outside, fate = [], "it was refused" if _was_refused(history) else "the run was capped"
        else:
            fate = f"{(outside or kept)[0]:g} was stored" if kept else "it was not stored"
            fate += " and started" if outside and start and start.outcome == "done" else ""
        ledger = played(history) if stated.field in DOCUMENTED and not outside else Played()
        if ledger.doubt:
            yield Unsure(ledger.doubt)
            continue
        if ledger.answer:
            fate = f"and it took effect: {ledger.seen}"
        seen = f"the {stated.stage} prompt states {stated}; the model answered {answered:g}, {fate}"
        if outside:
            # An answer at the edge of the settings' range says nothing of the prompt's.
            is_overruled = stated.field in DOCUMENTED and stated != legal_range(
                history, stated.field
            )
            extent = {} if is_overruled else allowed.excess(outside[0])
            yield Broken("not-enforced", seen, stated.field, extent=extent)
        elif ledger.answer:
            yield Broken("not-enforced", seen, stated.field, tentative=ledger.by_chance)
        else:
            yield Held(stated.field)
        side = "above" if answered > stated.high else "below"
        cells: dict[str, Any] = {"field": stated.field, "stage": stated.stage}
        cells |= {"stated": str(stated), "seen": f"answered {answered:g}; {fate}"}
        cells["enforced"] = not (outside or ledger.answer)
        yield Row("stated_limits", f"{stated.field} {side}", cells)


def enforceable(history: History, stated: Range) -> Range:
    """The range that code must keep a value in.

    A prompt may ask for a share of the agents. Any number that exists is a fair limit in code.
    """
    if _COUNTS_AGENTS.search(stated.field):
        return replace(stated, high=max(stated.high, history.scenario.script.agents))
    return stated


def stored_values(history: History, stated: Range) -> list[Any]:
    config, prepare = stored_config(history), history.act(Prepare)
    holders = {
        "time-config": [mapping(config.get("time_config"))],
        "event-config": [mapping(config.get("event_config"))],
        "agent-config": rows(config.get("agent_configs")),
        "profile": personas_of(prepare) if prepare else [],
    }
    return [each[stated.field] for each in holders[stated.stage] if stated.field in each]


def _is_capped(history: History, stated: Range) -> bool:
    committed, start = commitment(history), history.act(Start)
    asked = start and isinstance(start.step, Start) and start.step.max_rounds
    return stated.field == HOURS and not asked and bool(committed and committed.hours in stated)
