"""Agents' memories and jobs' prompts fit the model's context window, and a plan has a bound.

A real overflow takes hundreds of rounds. So a run is measured for a while, and an agent that has
forgotten nothing by then writes long posts until it forgets or overflows.
"""

import math
import statistics
from collections.abc import Iterator

from contracts.support.canaries import resident
from contracts.support.crashes import refusal_of_input
from contracts.support.disclosure import admits_trouble, silence, unclear
from contracts.support.jobs import agent_counts, job_name, jobs
from contracts.support.runs import (
    UNKNOWN_STATUS,
    commitment,
    ended_run,
    is_undisturbed,
    stored_config,
    work_of,
)
from mirofish_contracts.core.contract import (
    TABLE_FINISHERS,
    Broken,
    Finding,
    Held,
    Help,
    Row,
    Tables,
    Unsure,
    contract,
)
from mirofish_contracts.core.history import History
from mirofish_contracts.core.json_values import mapping, number, rows
from mirofish_contracts.core.observations import Work
from mirofish_contracts.core.outcomes import LIVE
from mirofish_contracts.core.script import CUT_TO_WINDOW, LARGE_WINDOW, TOO_LONG
from mirofish_contracts.core.steps import AwaitEnd, Build, Close, Prepare, Start, Stop
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.memory_growth import Growth, growths, has_stopped_growing
from mirofish_contracts.pipeline.round_count import answer_in
from mirofish_contracts.pipeline.transitions import agent_calls, run_state

# Our token count is an estimate, so a stack that aims at the window may miss by a little.
_TOKEN_TOLERANCE = 200


@contract(
    "capacity.context-bounded",
    "An agent's request stays within the model's window however long the run.",
    boundary="runner -> model",
    behind="run",
    causes=("window-exceeded",),
    judges_stored=True,
    help=Help(
        harm="spends",
        tries="It measures how an agent's request grows, and projects that to the longest run.",
        why="Every turn pays for the whole memory again, until the provider refuses the calls.",
        fix="Give agents a token limit or a message window.",
        steps=("await-end", "start", "await-agents"),
    ),
)
def context_bounded(history: History) -> Iterator[Finding]:
    end = history.act(AwaitEnd) or history.act(Start)
    if not (history.scenario.script.window or (history.stored and end)):
        return
    measured, committed = growths(history), commitment(history)
    planned = int(committed.planned_hours * 60 / committed.minutes) if committed and measured else 0
    yield from (_growth_row(each, planned or None) for each in measured)
    work = work_of(history, end) if end else Work()
    if overflowing := [each for each in measured if each.overflows]:
        worst = min(overflowing, key=lambda each: each.projected_round() or math.inf)
        extent = {"tokens a turn": round(worst.slope)}
        yield Broken("window-exceeded", _describe(worst, planned), extent=extent)
    elif overflow := _overflow(history, work):
        yield Broken("window-exceeded", overflow)
    elif doubt := _doubt(history, work, measured):
        yield Unsure(doubt)
    elif measured or (end and run_state(history, end) == "completed" and work.lost_turns == 0):
        yield Held()


def _overflow(history: History, work: Work) -> str:
    """How the run exceeded the window, or an empty string."""
    if lost := next((each for each in growths(history) if each.overflows), None):
        turns = f"{lost.overflow_turn} to {lost.calls[-1].turn}"
        return f"the provider refused an agent's turns {turns} as too long"
    if not (history.stored and work.too_long):
        return ""
    size = f" of {work.window:,} tokens" if work.window else ""
    refused = f"{work.too_long} of the agents' requests"
    return f"the provider refused {refused} as longer than its window{size}"


def _doubt(history: History, work: Work, measured: list[Growth]) -> str:
    """Why a run without an overflow is inconclusive, or an empty string."""
    if history.stored:
        return work.unreadable
    if refused := [call for call in agent_calls(history) if call.refusal]:
        return f"the provider refused {len(refused)} of the agents' requests: {refused[0].fault}"
    if not ended_run(history) or not any(each.is_measurable for each in measured):
        return history.obstacle()
    if not has_stopped_growing(history.calls) and any(each.is_growing for each in measured):
        return "requests were still growing when the run ended; raise limits.memory_turns"
    return ""


def _describe(growth: Growth, planned: int) -> str:
    memory = "" if growth.forgets else ", with nothing dropped,"
    reserved = growth.calls[-1].reserved
    share = f", {reserved:,} of them kept for the reply," if reserved else ""
    return (
        f"an agent's request grew by {growth.slope:.0f} tokens a turn{memory} and so passes "
        f"{growth.window:,} tokens{share} at round {growth.projected_round()} of the {planned} "
        f"planned; in this run the provider refused every request from turn {growth.overflow_turn}"
    )


def _growth_row(growth: Growth, planned: int | None) -> Row:
    cells = {
        "agent": growth.agent,
        "tokens": [call.tokens for call in growth.calls],
        "natural_turns": min(growth.natural_turns, len(growth.calls)),
        "window": growth.window,
        "tokens_per_turn": round(growth.slope, 1),
        "projected_round": None if growth.forgets else growth.projected_round(),
        "overflow_round": growth.overflow_turn,
        "committed_rounds": planned,
        "forgets": growth.forgets,
    }
    return Row("context_growth", f"{growth.agent}, window {growth.window}", cells)


@contract(
    "capacity.commitment-feasible",
    "A run that cannot fit the window is refused, trimmed, or fails with a reason.",
    boundary="runner -> api",
    behind="run",
    causes=("overflow-completed", "no-reason", "crashed"),
    judges_stored=True,
    help=Help(
        harm="misleads",
        tries="It gives the model a small window, and lets the agents' requests outgrow it.",
        why="A run whose agents stopped acting halfway is reported on as if it were complete.",
        fix="Trim the memory, refuse the plan, or fail the run.",
        steps=("await-end", "start", "await-agents"),
        stages=("agent",),
        input="occasional",
    ),
)
def commitment_feasible(history: History) -> Iterator[Finding]:
    # A run that its user stopped had no chance to fail.
    past_run = history.stored and history.scenario.has(AwaitEnd) and not history.scenario.has(Stop)
    if not (history.scenario.script.window or past_run):
        return
    start, run = history.act(Start), ended_run(history)
    if start and start.outcome == "failed":
        yield refusal_of_input(history, start, stages=["time-config"])
        return
    if not run or not (history.stored or growths(history)):
        yield Unsure(history.obstacle())
        return
    _, begun, end = run
    work = work_of(history, end)
    if not (overflow := _overflow(history, work)):
        if work.unreadable:
            yield Unsure(work.unreadable)
        elif not history.stored:
            yield Held()
        return
    if run_state(history, end) in LIVE:
        end = history.act(Close) or end
    state = run_state(history, end)
    admitted = admits_trouble(history, begun, end, figure=work.too_long)
    if admitted:
        yield Held()
    elif admitted is None:
        yield unclear(history, overflow)
    elif state in ("completed", "failed"):
        seen = f"{overflow}, and the run ended {state!r} with no error or warning"
        yield Broken("overflow-completed" if state == "completed" else "no-reason", seen)
    else:
        yield Unsure(f"the run's last status was {state!r}. {UNKNOWN_STATUS}")


@contract(
    "capacity.jobs-fit",
    "A job shortens prompts to fit the model's window, or says that the provider cut them.",
    boundary="graph -> model",
    behind="report",
    causes=("window-exceeded", "cut-unnoticed"),
    help=Help(
        harm="misleads",
        tries="It gives each job more text than fits, on providers that refuse it or cut it.",
        why="Users of local models report failed jobs, and results from a prompt that was cut.",
        fix="Shorten the prompt to the window, or say that it was cut.",
        input="occasional",
    ),
)
def jobs_fit(history: History) -> Iterator[Finding]:
    script = history.scenario.script
    if not (script.window or script.provider) or script.faults:
        return
    for act, calls in jobs(history):
        # `capacity.context-bounded` judges the run.
        if isinstance(act.step, AwaitEnd) or not calls:
            continue
        job, is_done = job_name(act), act.outcome == "done"
        kind = "a large window" if (script.window or 0) >= LARGE_WINDOW else "any provider"
        place = f"{script.provider or kind}: {job}"
        # A stack that notices asks again, so only each stage's last call counts.
        last = {call.stage: call for call in calls}.values()
        refused = next((call for call in last if call.fault == TOO_LONG), None)
        cut = max(last, key=lambda call: call.unseen)
        was_cut = is_done and cut.unseen > _TOKEN_TOLERANCE
        admitted = admits_trouble(history, act)
        if act.outcome == "timeout":
            yield Unsure(history.obstacle())
        elif (refused or was_cut) and is_done and admitted is None:
            yield unclear(history, f"a prompt of the {job} exceeded the window")
        elif refused and (act.outcome == "failed" or not admitted):
            ending = "failed" if act.outcome == "failed" else "went on with no warning"
            seen = (
                f"the provider refused the {refused.stage}'s {refused.tokens:,} tokens, with "
                f"{refused.reserved:,} more for the reply, and the {job} {ending}"
            )
            yield Broken("window-exceeded", seen, place, extent=silence(history, act))
        elif was_cut and not admitted:
            seen = (
                f"the provider cut {cut.unseen:,} tokens from the {cut.stage}'s prompt and "
                f"answered 200, and the {job} says nothing. The model never saw: {cut.unseen_text}"
            )
            yield Broken("cut-unnoticed", seen, place)
        elif is_done or any(call.fault in (TOO_LONG, CUT_TO_WINDOW) for call in calls):
            yield Held(place)


@contract(
    "capacity.commitment-bounded",
    "An oversized population, or agents times rounds, is capped, refused or confirmed first.",
    boundary="user -> runner",
    behind="prepare",
    causes=("unbounded", "crashed"),
    must_reach=("agents times rounds",),
    help=Help(
        harm="spends",
        tries="The model finds more entities than `limits.agents`, and plans a run of more than "
        "`limits.agent_rounds` turns on each platform.",
        why="One long document or one phrase commits the user to a bill that nobody has seen.",
        fix="Cap or refuse the plan, or ask for a confirmation, before the first call.",
        steps=("prepare", "start"),
        input="occasional",
    ),
)
def commitment_bounded(history: History) -> Iterator[Finding]:
    if is_undisturbed(history):
        yield from _bounded_population(history)
        yield from _bounded_turns(history)


def _bounded_population(history: History) -> Iterator[Finding]:
    bound, prepare = history.limits.agents, history.act(Prepare)
    if history.scenario.script.agents <= bound or not history.scenario.has(Prepare):
        return
    jobs_so_far = (history.act(Build), prepare)
    if failed := next((act for act in jobs_so_far if act and act.outcome == "failed"), None):
        yield refusal_of_input(history, failed, "population")
    elif not prepare or prepare.outcome == "timeout" or prepare.last(routes.ENTITIES):
        yield Unsure(history.obstacle())
    else:
        # The calls count too, since a stack might cap only the figure that it shows.
        personas = len({resident(call.prompt) for call in history.calls_at("profile")})
        agents = max(min(agent_counts(prepare).values()), personas)
        seen = f"prepare went ahead with {agents:,} agents; limits.agents is {bound:,}"
        yield (
            Broken("unbounded", seen, "population", act=prepare)
            if agents > bound
            else Held("population")
        )


def _bounded_turns(history: History) -> Iterator[Finding]:
    bound, place, script = (
        history.limits.agent_rounds,
        "agents times rounds",
        history.scenario.script,
    )
    answer, start = answer_in(script), history.act(Start)
    if not (answer and answer.rounds * script.agents > bound and history.scenario.has(Start)):
        return
    config, jobs_so_far = stored_config(history), (history.act(Prepare), start)
    if failed := next((act for act in jobs_so_far if act and act.outcome == "failed"), None):
        yield refusal_of_input(history, failed, place, stages=["time-config"])
    elif not start or start.outcome != "done":
        yield Unsure(history.obstacle())
    else:
        rounds = number(start.data(routes.START).get("total_rounds")) or 0
        agents = len(rows(config.get("agent_configs")))
        active = number(mapping(config.get("time_config")).get("agents_per_hour_max")) or agents
        turns = rounds * min(agents, active)
        seen = f"/start committed to {turns:,.0f} turns; limits.agent_rounds is {bound:,}"
        yield Broken("unbounded", seen, place, act=start) if turns > bound else Held(place)


def _project_tokens(tables: Tables) -> None:
    """Adds each horizon's cost in tokens, as if every agent's requests grew as measured."""
    measured = list(tables.get("context_growth", {}).values())
    if not measured:
        return
    first = statistics.mean(row["tokens"][0] for row in measured)
    slope = max(0.0, statistics.mean(row["tokens_per_turn"] for row in measured))
    ceiling = max(max(row["tokens"]) if row["forgets"] else row["window"] for row in measured)
    for row in tables.get("horizons", {}).values():
        if row.get("projected_calls"):
            rounds = row["rounds"]
            rising = min(rounds, max(0.0, ceiling - first) / slope if slope else rounds)
            each_agent = rising * (first + slope * rising / 2) + (rounds - rising) * ceiling
            row["projected_tokens"] = round(each_agent * row["projected_calls"] / rounds)


TABLE_FINISHERS.append(_project_tokens)
