"""Moments at which a run is stopped or killed."""

from hypothesis import strategies as st

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Fault, FaultKind, Script
from mirofish_contracts.core.steps import (
    PREPARED,
    AwaitAgents,
    CrashBackend,
    KillRunner,
    SetFaults,
    Start,
    StartAgain,
    Step,
    Stop,
    Together,
    Watch,
)
from mirofish_contracts.core.steps.canaries import ShutDownBackend

# Slow calls make a run outlast every wait for its halt, at no cost in CPU time.
_SCRIPT = Script(agents=1, pace=1.0)
# The cap ends a runner that the stack no longer tracks.
START = Start(max_rounds=45)
FORCED_START = Start(max_rounds=45, force=True)
_START_AGAIN = StartAgain(max_rounds=1)
CONCURRENT_STARTS = Together(steps=(START, START))
FAULTS: st.SearchStrategy[FaultKind | None] = st.sampled_from(
    (None, "stall", "500", "429", "401", "dropped")
)


def sequence(*steps: Step, cold: bool = False) -> Scenario:
    # A crash would also hit the other scenarios on a shared backend.
    alone = any(isinstance(step, CrashBackend) for step in steps)
    return Scenario(script=_SCRIPT, steps=(*PREPARED, *steps), alone=alone, cold=cold)


def set_fault(kind: FaultKind | None, first: int = 1) -> SetFaults:
    return SetFaults(faults=(Fault(kind=kind, stage="agent", first=first),) if kind else ())


def _running(calls: int, fault: FaultKind | None = None) -> tuple[Step, ...]:
    """Steps that start a run and wait for that many calls. The fault begins at the last one."""
    if not calls:
        return (START,)
    steps = (START, AwaitAgents(calls=calls))
    return (set_fault(fault, first=calls), *steps) if fault else steps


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
    return st.builds(stop_at, call_counts(), fault=FAULTS, twice=st.booleans())


def death_moments() -> st.SearchStrategy[Scenario]:
    return st.builds(death_at, call_counts(), fault=st.sampled_from((None, "stall")))


def shutdown_moments() -> st.SearchStrategy[Scenario]:
    return st.integers(1, 4).map(lambda calls: sequence(*_running(calls), ShutDownBackend()))


def checked(*steps: Step) -> Scenario:
    """The steps, then a check that the status matches the runners, and a stop."""
    return sequence(*steps, Watch(), Stop())
