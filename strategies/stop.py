"""Moments at which a run is stopped or killed, and whole sequences of lifecycle calls."""

import itertools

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

# Slow calls make a run outlast every wait for its halt, at no cost in CPU time. The cap
# ends a runner that a running stack has lost hold of.
_SCRIPT = Script(agents=1, pace=1.0)
# Dozens of sequences are watched at once, and each agent call takes CPU time from the others.
_SEQUENCE_SCRIPT = Script(agents=1, pace=2.5)
START = Start(max_rounds=45)
FORCED_START = Start(max_rounds=45, force=True)
CONCURRENT_STARTS = Together(steps=(START, START))
_PROVIDER_TROUBLE: tuple[FaultKind, ...] = ("stall", "500", "429", "401", "dropped")


def sequence(*steps: Step, cold: bool = False) -> Scenario:
    # A crash would take every other scenario's backend with it.
    alone = any(isinstance(step, CrashBackend) for step in steps)
    return Scenario(script=_SCRIPT, steps=(*PREPARED, *steps), alone=alone, cold=cold)


def _running(calls: int, provider: FaultKind | None = None) -> tuple[Step, ...]:
    """Up to the moment when that many calls have come, and one has met the provider's trouble."""
    if not calls:
        return (START,)
    if provider is None:
        return (START, AwaitAgents(calls=calls))
    trouble = SetFaults(faults=(Fault(kind=provider, stage="agent", first=calls),))
    return (trouble, START, AwaitAgents(calls=calls))


def stop_at(calls: int, *, provider: FaultKind | None = None, twice: bool = False) -> Scenario:
    """With no calls, the stop comes before the runner has loaded."""
    stops = (Stop(), Stop()) if twice else (Stop(),)
    return sequence(
        *_running(calls, provider), *stops, Watch(), StartAgain(max_rounds=1), cold=not calls
    )


def stop_after_restart(calls: int = 0) -> Scenario:
    return sequence(*_running(calls), FORCED_START, Watch(), AwaitAgents(calls=3), Stop())


def stop_after_crash(calls: int = 1) -> Scenario:
    return sequence(*_running(calls), CrashBackend(), Watch(), Stop())


def death_at(calls: int, *, provider: FaultKind | None = None) -> Scenario:
    return sequence(*_running(calls, provider), KillRunner(), cold=not calls)


def call_counts() -> st.SearchStrategy[int]:
    return st.integers(0, 8)


def _providers() -> st.SearchStrategy[FaultKind | None]:
    return st.sampled_from((None, *_PROVIDER_TROUBLE))


def stop_moments() -> st.SearchStrategy[Scenario]:
    return st.builds(stop_at, call_counts(), provider=_providers(), twice=st.booleans())


def death_moments() -> st.SearchStrategy[Scenario]:
    return st.builds(death_at, call_counts(), provider=st.sampled_from((None, "stall")))


def shutdown_moments() -> st.SearchStrategy[Scenario]:
    return st.integers(1, 4).map(lambda calls: sequence(*_running(calls), ShutDownBackend()))


def checked(*steps: Step) -> Scenario:
    """Ends as every sequence must be able to: with a status that matches, and a stop that halts."""
    return sequence(*steps, Watch(), Stop()).model_copy(update={"script": _SEQUENCE_SCRIPT})


_STARTS = (START, FORCED_START)
_OTHER_CALLS = (Stop(), Close(), Interview(), PrepareAgain(), Report())


def _is_a_race(step: Step) -> bool:
    """It is left to settle, or else the machine's load would decide what the next call meets."""
    # A forced start races with whatever clears up after the earlier run.
    return isinstance(step, Together) or step == FORCED_START


class Lifecycle(RuleBasedStateMachine):
    """A start, then any order of lifecycle calls and faults, whether or not it makes sense."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []

    def scenario(self) -> Scenario:
        *earlier, last = self.steps
        watched = ((step, Watch()) if _is_a_race(step) else (step,) for step in earlier)
        return checked(*itertools.chain(*watched), last)

    @initialize(first=st.sampled_from((START, START, CONCURRENT_STARTS)))
    def begin(self, first: Step) -> None:
        self.steps.append(first)

    @rule(step=st.sampled_from(_STARTS))
    def start(self, step: Step) -> None:
        self.steps.append(step)

    @rule()
    def force_start(self) -> None:
        self.steps.append(FORCED_START)

    @rule(step=st.sampled_from(_OTHER_CALLS))
    def call(self, step: Step) -> None:
        self.steps.append(step)

    @rule(one=st.sampled_from((*_STARTS, Stop())), other=st.sampled_from(_STARTS + _OTHER_CALLS))
    def call_together(self, one: Step, other: Step) -> None:
        self.steps.append(Together(steps=(one, other)))

    @rule(step=st.sampled_from((AwaitAgents(), KillRunner(), CrashBackend())))
    def wait_or_kill(self, step: Step) -> None:
        self.steps.append(step)

    @rule(kind=_providers())
    def trouble_the_provider(self, kind: FaultKind | None) -> None:
        self.steps.append(SetFaults(faults=(Fault(kind=kind, stage="agent"),) if kind else ()))
