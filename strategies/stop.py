"""Moments at which a run is stopped or killed, and whole sequences of lifecycle calls."""

from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Fault, FaultKind, Script
from mirofish_contracts.core.steps import (
    PREPARED,
    AwaitAgents,
    Close,
    CrashBackend,
    Interview,
    KillRunner,
    PrepareAgain,
    Report,
    SetFaults,
    Start,
    StartAgain,
    Step,
    Stop,
    Together,
    Watch,
)
from mirofish_contracts.core.steps.canaries import ShutDownBackend
from mirofish_contracts.pipeline.transitions import State, is_possible, next_state

# Slow calls make a run outlast every wait for its halt, at no cost in CPU time.
_SCRIPT = Script(agents=1, pace=1.0)
# Dozens of sequences are watched at once, and each agent call takes CPU time from the others.
_SEQUENCE_SCRIPT = Script(agents=1, pace=2.5)
# The cap ends a runner that the stack no longer tracks.
START = Start(max_rounds=45)
FORCED_START = Start(max_rounds=45, force=True)
_START_AGAIN = StartAgain(max_rounds=1)
CONCURRENT_STARTS = Together(steps=(START, START))
_FAULTS = st.sampled_from((None, "stall", "500", "429", "401", "dropped"))


def sequence(*steps: Step, cold: bool = False) -> Scenario:
    # A crash would also hit the other scenarios on a shared backend.
    alone = any(isinstance(step, CrashBackend) for step in steps)
    return Scenario(script=_SCRIPT, steps=(*PREPARED, *steps), alone=alone, cold=cold)


def _set_fault(kind: FaultKind | None, first: int = 1) -> SetFaults:
    return SetFaults(faults=(Fault(kind=kind, stage="agent", first=first),) if kind else ())


def _running(calls: int, fault: FaultKind | None = None) -> tuple[Step, ...]:
    """Steps that start a run and wait for that many calls. The fault begins at the last one."""
    if not calls:
        return (START,)
    steps = (START, AwaitAgents(calls=calls))
    return (_set_fault(fault, first=calls), *steps) if fault else steps


def stop_at(calls: int, *, fault: FaultKind | None = None, twice: bool = False) -> Scenario:
    """Stops a run after that many calls. With none, the runner is still loading."""
    stops = (Stop(), Stop()) if twice else (Stop(),)
    return sequence(*_running(calls, fault), *stops, Watch(), _START_AGAIN, cold=not calls)


def stop_after_restart(calls: int = 0) -> Scenario:
    return sequence(*_running(calls), FORCED_START, Watch(), AwaitAgents(calls=3), Stop())


def stop_after_crash(calls: int = 1) -> Scenario:
    return sequence(*_running(calls), CrashBackend(), Watch(), Stop())


def death_at(calls: int, *, fault: FaultKind | None = None) -> Scenario:
    return sequence(*_running(calls, fault), KillRunner(), cold=not calls)


def call_counts() -> st.SearchStrategy[int]:
    return st.integers(0, 8)


def stop_moments() -> st.SearchStrategy[Scenario]:
    return st.builds(stop_at, call_counts(), fault=_FAULTS, twice=st.booleans())


def death_moments() -> st.SearchStrategy[Scenario]:
    return st.builds(death_at, call_counts(), fault=st.sampled_from((None, "stall")))


def shutdown_moments() -> st.SearchStrategy[Scenario]:
    return st.integers(1, 4).map(lambda calls: sequence(*_running(calls), ShutDownBackend()))


def checked(*steps: Step) -> Scenario:
    """The steps, then a check that the status matches the runners, and a stop."""
    return sequence(*steps, Watch(), Stop()).model_copy(update={"script": _SEQUENCE_SCRIPT})


_STARTS = (START, FORCED_START)
_OTHER_CALLS = (Stop(), Close(), Interview(), PrepareAgain(), Report())


class Lifecycle(RuleBasedStateMachine):
    """Plans a start, and then any order of lifecycle calls and faults that `TRANSITIONS` allows."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.state: State = "idle"

    def _add(self, step: Step) -> None:
        for part in step.steps if isinstance(step, Together) else (step,):
            assume(is_possible(self.state, part))
            self.state = next_state(self.state, part)
        # A race gets time to settle, or the machine's load would decide what the next step meets.
        # A forced start races with the clean-up of the earlier run.
        if self.steps and (isinstance(self.steps[-1], Together) or self.steps[-1] == FORCED_START):
            self.steps.append(Watch())
        self.steps.append(step)

    def scenario(self) -> Scenario:
        return checked(*self.steps)

    # Hypothesis orders rules by name, so renaming one can change what a seed draws.
    @initialize(first=st.sampled_from((START, START, CONCURRENT_STARTS)))
    def begin(self, first: Step) -> None:
        self._add(first)

    @rule(step=st.sampled_from(_STARTS))
    def start(self, step: Step) -> None:
        self._add(step)

    @rule()
    def force_start(self) -> None:
        self._add(FORCED_START)

    @rule(step=st.sampled_from(_OTHER_CALLS))
    def call(self, step: Step) -> None:
        self._add(step)

    @rule(one=st.sampled_from((*_STARTS, Stop())), other=st.sampled_from(_STARTS + _OTHER_CALLS))
    def call_together(self, one: Step, other: Step) -> None:
        self._add(Together(steps=(one, other)))

    @rule(step=st.sampled_from((AwaitAgents(), KillRunner(), CrashBackend())))
    def wait_or_kill(self, step: Step) -> None:
        self._add(step)

    @rule(kind=_FAULTS)
    def switch_fault(self, kind: FaultKind | None) -> None:
        self._add(_set_fault(kind))
