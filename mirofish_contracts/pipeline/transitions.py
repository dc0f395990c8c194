"""The lifecycle of runs and jobs as a table, and the checker that folds a history through it."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from mirofish_contracts.core import steps
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.json_values import number
from mirofish_contracts.core.observations import Before, Shutdown
from mirofish_contracts.core.outcomes import WORKING
from mirofish_contracts.core.steps.canaries import ShutDownBackend
from mirofish_contracts.core.steps.disruptions import Begin, Cancel, DeleteProject, Interrupt
from mirofish_contracts.pipeline import routes

State = Literal["idle", "working", "running", "completed", "failed", "stopped"]
"""`working` is a job or a stop in progress. A `completed` run may keep its runner."""
ANY: tuple[State, ...] = get_args(State)
_STATE_OF_STATUS: dict[str, State] = {
    **{state: state for state in ("running", "completed", "failed", "stopped")},
    **dict.fromkeys((*WORKING, "stopping"), "working"),
    "starting": "running",
}


class Transition(NamedTuple):
    """What an action may lead to from some states. The first of `next_states` is the usual one."""

    states: tuple[State, ...]
    action: type[steps.Step]
    next_states: tuple[State, ...]
    calls_allowed: bool

    def allows(self, status: str) -> bool:
        """Whether the stack may report this status afterwards. An unknown one counts as idle."""
        return _STATE_OF_STATUS.get(status, "idle") in self.next_states


_STARTED: tuple[State, ...] = ("running", "completed", "failed", "stopped")
# The first row that matches applies, to subclasses too. A step with no row changes nothing.
TRANSITIONS = (
    Transition(ANY, steps.Start, ("running",), calls_allowed=True),
    Transition(_STARTED, steps.AwaitEnd, ("completed",), calls_allowed=True),
    Transition(("completed",), steps.Stop, ANY, calls_allowed=True),
    Transition(ANY, steps.Stop, ("stopped", "working", "idle"), calls_allowed=False),
    Transition(("completed",), steps.KillRunner, ANY, calls_allowed=True),
    # A stack may replace a dead runner.
    Transition(_STARTED, steps.KillRunner, ("failed", "running"), calls_allowed=True),
    Transition(ANY, ShutDownBackend, ("stopped", "completed", "idle"), calls_allowed=False),
    Transition(ANY, steps.CrashBackend, ANY, calls_allowed=True),
    Transition(ANY, Interrupt, ("idle", *_STARTED), calls_allowed=True),
    # A second request joins the job, replaces it or is refused.
    Transition(ANY, Begin, ANY, calls_allowed=True),
    Transition(("working",), Cancel, ("stopped", "failed", "idle"), calls_allowed=False),
    Transition(ANY, DeleteProject, ("stopped", "failed", "idle"), calls_allowed=False),
)


def transition_for(state: State, step: steps.Step) -> Transition | None:
    """The row that applies to a step in a state."""
    rows = (row for row in TRANSITIONS if state in row.states and isinstance(step, row.action))
    return next(rows, None)


def is_possible(state: State, step: steps.Step) -> bool:
    """Whether a step can be taken in a state. One that the table never names always can."""
    is_named = any(isinstance(step, row.action) for row in TRANSITIONS)
    return not is_named or transition_for(state, step) is not None


def next_state(state: State, step: steps.Step) -> State:
    """The state that a step is expected to lead to: the same one, if the table allows that."""
    row = transition_for(state, step)
    return row.next_states[0] if row and state not in row.next_states else state


Event = Literal["restart", "forced restart", "race", "kill", "crash", "stall", "agents awaited"]


@dataclass(frozen=True)
class Move:
    """One act, with the state that it met and the row that applies to it."""

    act: Act
    state: State
    row: Transition | None
    starts: tuple[Act, ...]
    """The starts that were accepted before it."""
    events: frozenset[Event]
    """What the scenario has tried so far, this act included."""
    kept_running: bool
    """Whether the row allows no more provider calls, and yet the run went on."""

    @property
    def is_plain(self) -> bool:
        """Whether the run was started once, and met no backend crash or concurrent calls."""
        return len(self.starts) == 1 and not self.events & {"crash", "race"}

    def allows(self, status: str) -> bool:
        return self.row is None or self.row.allows(status)


def fold(history: History, action: type[steps.Step] = steps.Step) -> list[Move]:
    """Folds a history through the table, and returns its moves of one kind, in order of time."""
    moves: list[Move] = []
    state: State = "idle"
    starts: tuple[Act, ...] = ()
    events: frozenset[Event] = frozenset()
    for act in sorted(history.acts, key=lambda each: each.began):
        if starts and state != "completed":
            state = _observed_state(history, starts[-1], act, expected=state)
        row = transition_for(state, act.step)
        must_halt = row is not None and not row.calls_allowed
        events |= _events_of(act.step, moves)
        moves.append(Move(act, state, row, starts, events, must_halt and _went_on(history, act)))
        # A stop is owed even if the stack answers with an error. A deletion may be refused.
        if act.outcome == "done" or (must_halt and not isinstance(act.step, DeleteProject)):
            state = next_state(state, act.step)
        if act.outcome == "done" and isinstance(act.step, steps.Start):
            starts += (act,)
    return [move for move in moves if isinstance(move.act.step, action)]


def _observed_state(history: History, start: Act, act: Act, *, expected: State) -> State:
    """The state as the act begins. The ledger and the process table overrule the expected one."""
    rounds = number(start.data(routes.START).get("total_rounds"))
    calls = agent_calls(history, start.began, act.began)
    platforms = ([c for c in calls if c.platform == each] for each in {c.platform for c in calls})
    slowest = min((max(turns(own).values(), default=0) for own in platforms), default=0)
    is_held = any(act in history.inside(each) for each in history.acts_of(steps.During))
    if rounds is not None and slowest >= rounds and not is_held:
        return "completed"
    if act.runners_before:
        return "running"
    return "failed" if act.runners_before == 0 and expected == "running" else expected


def _events_of(step: steps.Step, earlier: list[Move]) -> set[Event]:
    match step:
        case steps.Start() if any(isinstance(move.act.step, steps.Start) for move in earlier):
            return {"restart", "forced restart"} if step.force else {"restart"}
        case steps.Together():
            return {"race"}
        case steps.KillRunner():
            return {"kill"}
        case steps.CrashBackend():
            return {"crash"}
        case steps.SetFaults() if any(fault.kind == "stall" for fault in step.faults):
            return {"stall"}
        case steps.AwaitAgents():
            return {"agents awaited"}
    return set()


def _went_on(history: History, act: Act) -> bool:
    """Whether a runner outlived the act. Without a process table, late calls show that."""
    if isinstance(act.step, ShutDownBackend):
        return act.saw(Shutdown).runners_left > 0
    if act.runners_after is not None:
        return act.runners_after > 0
    answer, quiet = act.last(routes.STOP), act.saw(Before).quiet or history.timing.quiet
    later = agent_calls(history, answer.ended, act.ended) if answer else []
    return any(call.at > act.ended - quiet for call in later)


def agent_calls(history: History, after: float = 0, before: float = float("inf")) -> list[Call]:
    """The agents' provider calls within a span of time."""
    return [call for call in history.calls_at("agent") if after <= call.at <= before]


def turns(calls: list[Call]) -> Counter[str]:
    """How many turns each agent took on each platform."""
    return Counter(agent for agent, _ in {(c.agent, c.turn) for c in calls} if agent)


def run_state(history: History, act: Act) -> str:
    """The run's status when the act last read it."""
    return history.state(act.last(routes.RUN_STATUS))
