"""An agent's memory fits the model's window.

Waiting for a real overflow takes hundreds of rounds. So the run is measured for a while, and an
agent that has forgotten nothing by then writes long posts until it forgets or overflows.
"""

import itertools
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from contracts.support.crashes import refusal_of_input
from contracts.support.disclosure import admits_trouble, unclear
from contracts.support.runs import UNKNOWN_STATUS, agent_calls, commitment, ended_run, work_of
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
from mirofish_contracts.core.history import Call, History
from mirofish_contracts.core.observations import Work
from mirofish_contracts.core.outcomes import LIVE
from mirofish_contracts.core.script import TOO_LONG
from mirofish_contracts.core.steps import AwaitEnd, Close, Start, Stop
from mirofish_contracts.pipeline.memory_growth import has_stopped_growing
from mirofish_contracts.pipeline.transitions import run_state

# A stack may trim only once it has been refused, and that can take it a turn or two.
_TURNS_TO_RECOVER = 2
_FEWEST_TURNS = 4


@dataclass
class Growth:
    """One agent's last request of each turn."""

    agent: str
    calls: list[Call]
    window: int
    natural_turns: int

    @property
    def forgets(self) -> bool:
        return any(call.forgot for call in self.calls)

    @property
    def overflow_turn(self) -> int | None:
        """From which turn on every request was refused."""
        refused = list(itertools.takewhile(_is_too_long, reversed(self.calls)))
        return refused[-1].turn if refused else None

    @property
    def overflows(self) -> bool:
        if (first := self.overflow_turn) is None:
            return False
        return not self.forgets or self.calls[-1].turn - first >= _TURNS_TO_RECOVER

    def line(self) -> tuple[float, float]:
        """Tokens a turn, and at turn zero. The first turns are left out: the feed is filling."""
        natural = [c for c in self.calls if c.turn <= self.natural_turns and not _is_too_long(c)]
        late = natural[len(natural) // 2 :]
        if len(late) < 2:
            return 0, self.calls[0].tokens
        return statistics.linear_regression([c.turn for c in late], [c.tokens for c in late])

    def projected_round(self) -> int | None:
        slope, start = self.line()
        room = self.window - self.calls[-1].reserved
        return math.ceil((room - start) / slope) if slope >= 1 else None

    def is_still_growing(self) -> bool:
        if len(self.calls) < _FEWEST_TURNS:
            return False
        tokens = [call.tokens for call in self.calls]
        quarter = len(tokens) // 4
        never_fell = all(later >= earlier * 0.9 for earlier, later in itertools.pairwise(tokens))
        early, late = tokens[2 * quarter] - tokens[quarter], tokens[-1] - tokens[-1 - quarter // 2]
        return never_fell and early > tokens[0] / 10 and late > early / 4


def _is_too_long(call: Call) -> bool:
    return call.fault == TOO_LONG


def growths(history: History) -> list[Growth]:
    script = history.scenario.script
    by_agent: dict[str, dict[int, Call]] = {}
    for call in agent_calls(history):
        if call.agent and script.window:
            by_agent.setdefault(call.agent, {})[call.turn] = call
    return [
        Growth(agent, list(calls.values()), script.window or 0, script.swell_after or len(calls))
        for agent, calls in sorted(by_agent.items())
    ]


@contract(
    "capacity.context-bounded",
    "An agent's request stays within the model's window however long the run.",
    boundary="runner -> model",
    behind="run",
    causes=("window-exceeded",),
    judges_stored=True,
    help=Help(
        harm="spends",
        tries="It measures how an agent's request grows in each turn, and projects that to the "
        "longest legal run.",
        why="Every turn pays for the whole memory again, until the provider refuses the calls.",
        fix="Give agents a token limit or a message window.",
        steps=("await-end", "start", "await-agents"),
        clues=("ModelFactory", "token_limit", "message_window_size", "agent_graph("),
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
        extent = {"tokens a turn": round(worst.line()[0])}
        yield Broken("window-exceeded", _describe(worst, planned), extent=extent)
    elif overflow := _overflow(history, work):
        yield Broken("window-exceeded", overflow)
    elif doubt := _doubt(history, work, measured):
        yield Unsure(doubt)
    elif measured or (end and run_state(history, end) == "completed" and work.lost_turns == 0):
        yield Held()


def _overflow(history: History, work: Work) -> str:
    """How the run outgrew the window, or nothing."""
    if lost := next((each for each in growths(history) if each.overflows), None):
        turns = f"{lost.overflow_turn} to {lost.calls[-1].turn}"
        return f"the provider refused an agent's turns {turns} as too long"
    if not (history.stored and work.too_long):
        return ""
    size = f" of {work.window:,} tokens" if work.window else ""
    refused = f"{work.too_long} of the agents' requests"
    return f"the provider refused {refused} as longer than its window{size}"


def _doubt(history: History, work: Work, measured: list[Growth]) -> str:
    """Why a run that did not overflow proves nothing."""
    if history.stored:
        return work.unreadable
    if refused := [call for call in agent_calls(history) if call.refusal]:
        return f"the provider refused {len(refused)} of the agents' requests: {refused[0].fault}"
    if not ended_run(history) or all(len(each.calls) < _FEWEST_TURNS for each in measured):
        return history.obstacle()
    if not has_stopped_growing(history.calls) and any(map(Growth.is_still_growing, measured)):
        return "requests were still growing when the run ended; raise limits.memory_turns"
    return ""


def _describe(growth: Growth, planned: int) -> str:
    slope, _ = growth.line()
    memory = "" if growth.forgets else ", with nothing dropped,"
    reserved = growth.calls[-1].reserved
    share = f", {reserved:,} of them kept for the reply," if reserved else ""
    return (
        f"an agent's request grew by {slope:.0f} tokens a turn{memory} and at that rate passes "
        f"{growth.window:,} tokens{share} at round {growth.projected_round()} of the {planned} "
        f"planned; in this run the provider refused every request from turn {growth.overflow_turn}"
    )


def _growth_row(growth: Growth, planned: int | None) -> Row:
    cells = {
        "agent": growth.agent,
        "tokens": [call.tokens for call in growth.calls],
        "natural_turns": min(growth.natural_turns, len(growth.calls)),
        "window": growth.window,
        "tokens_per_turn": round(growth.line()[0], 1),
        "projected_round": None if growth.forgets else growth.projected_round(),
        "overflow_round": growth.overflow_turn,
        "committed_rounds": planned,
        "forgets": growth.forgets,
    }
    return Row("context_growth", f"{growth.agent}, window {growth.window}", cells)


@contract(
    "capacity.commitment-feasible",
    "A run that cannot fit the window is refused, trimmed, or ends as a named failure.",
    boundary="runner -> api",
    behind="run",
    causes=(
        "overflow-completed",
        "no-reason",
        "crashed",
    ),
    judges_stored=True,
    help=Help(
        harm="misleads",
        tries="It gives the model a small window, and lets the agents' requests outgrow it.",
        why="A run whose agents fell silent halfway is reported on as if it were whole.",
        fix="Trim the memory, refuse the plan, or fail the run.",
        steps=("await-end", "start", "await-agents"),
        stages=("agent",),
        clues=(".COMPLETED", "env.step("),
    ),
)
def commitment_feasible(history: History) -> Iterator[Finding]:
    # A run that its user stopped never had the chance to end as a named failure.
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


def _project_tokens(tables: Tables) -> None:
    """What each horizon would cost, if every agent's requests grew as the measured ones did."""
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
