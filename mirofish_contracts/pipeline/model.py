"""The model of the whole product: what exists after some steps, and which step may come next.

`TRANSITIONS` gives each run's state. The state machine plans by this model, and the reducer keeps
to it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import get_args

from mirofish_contracts.core import steps
from mirofish_contracts.core.script import Fault, TransientError
from mirofish_contracts.core.steps import During, Step, Switch, Together
from mirofish_contracts.core.steps.canaries import Converse, Question
from mirofish_contracts.core.steps.disruptions import Begin, Cancel, DeleteProject, Interrupt
from mirofish_contracts.pipeline.provider_faults import CLIENT_TRIES
from mirofish_contracts.pipeline.transitions import State, is_possible, next_state

_MADE_BY = {steps.Upload: "project", steps.Build: "graph", steps.Prepare: "agents"}
_SHARED = {"nothing": set(), "project": {"project"}, "graph": {"project", "graph"}}


@dataclass
class Simulation:
    number: int
    project: int
    """The number of its project's first simulation."""
    has: set[str] = field(default_factory=set)
    """Which of `project`, `graph` and `agents` are sure to exist."""
    state: State = "idle"
    runs: int = 0
    reports: int = 0
    platform: str = ""
    has_runner: bool = False
    is_disturbed: bool = False
    """Whether its run was stopped, killed, raced or orphaned, so that a runner may be lost."""

    @property
    def is_usable(self) -> bool:
        return "agents" in self.has

    @property
    def is_at_rest(self) -> bool:
        """Whether its agents are sure to make no further call unasked."""
        return self.state != "running" and not self.is_disturbed

    @property
    def takes_interviews(self) -> bool:
        return self.state == "completed" and self.has_runner and not self.is_disturbed


def is_harmless(fault: Fault) -> bool:
    """Whether every stack's client gets its answer all the same."""
    is_brief = fault.count is not None and fault.count < CLIENT_TRIES
    return fault.kind == "slow" or (is_brief and fault.kind in get_args(TransientError))


class Model:
    def __init__(self) -> None:
        self.current = Simulation(0, 0)
        self.simulations = [self.current]
        self.faults: tuple[Fault, ...] = ()

    def allows(self, step: Step) -> bool:
        own = self.current
        match step:
            case Switch():
                return own.is_at_rest and not own.has_runner and step.to <= len(self.simulations)
            case During():
                return self.allows(step.job)
            case steps.AwaitEnd():
                return own.state == "running"
            case Question():
                return own.takes_interviews
            case Converse():
                return own.reports > 0
            case Cancel():
                return False  # Only a job that is held is sure to be at work.
        return is_possible(own.state, step)

    def take(self, step: Step) -> None:
        """Moves to the state that the step is expected to lead to."""
        own = self.current
        match step:
            case Switch():
                self._switch(step)
            case steps.SetFaults():
                self.faults = step.faults
            case During() | Together():
                for inner in step.inner_steps():
                    self.take(inner)
                own.is_disturbed |= isinstance(step, Together) and own.runs > 0
            case Begin() | Cancel() | DeleteProject():
                self._lose(step)
            case steps.Upload() | steps.Build() | steps.Prepare() | steps.PrepareAgain():
                self._make(step)
            case steps.Report():
                own.reports += 1
            case _:
                self._move_run(step)

    def _switch(self, step: Switch) -> None:
        self.faults = ()
        if step.to == len(self.simulations):
            parent = self.simulations[step.parent]
            project = step.to if step.shares == "nothing" else parent.project
            self.simulations.append(Simulation(step.to, project, parent.has & _SHARED[step.shares]))
        self.current = self.simulations[step.to]

    def _make(self, step: Step) -> None:
        own, made = self.current, _MADE_BY.get(type(step), "agents")
        if made == "graph":
            self._keep_in_project({"project"})  # A stack may delete the earlier graph.
        if all(map(is_harmless, self.faults)):
            own.has.add(made)
        else:
            own.has.discard(made)

    def _lose(self, step: Begin | Cancel | DeleteProject) -> None:
        """Forgets what two jobs at once, or a deletion, may have left in any state."""
        if not isinstance(step, Begin):
            self._keep_in_project(set())
        elif step.job == "build":
            self._keep_in_project({"project"})
        self.current.has.discard("agents")
        if self.current.state == "running":
            self.current.is_disturbed = True
            self.current.state = next_state("running", step)

    def _keep_in_project(self, kept: set[str]) -> None:
        for each in self.simulations:
            if each.project == self.current.project:
                each.has &= kept

    def _move_run(self, step: Step) -> None:
        own = self.current
        match step:
            case steps.Start():
                own.is_disturbed |= own.has_runner
                own.runs, own.platform, own.has_runner = own.runs + 1, step.platform, True
            case steps.Close() if own.state == "completed":
                own.has_runner = False
            case steps.Stop() | steps.KillRunner() | steps.Close():
                own.is_disturbed |= own.runs > 0
                own.has_runner = False
            case steps.CrashBackend() | Interrupt():
                own.is_disturbed |= own.has_runner
            case steps.AwaitEnd():
                own.is_disturbed |= not all(map(is_harmless, self.faults))
        own.state = next_state(own.state, step)


def is_playable(planned: Iterable[Step]) -> bool:
    """Whether the model allows each step in its turn."""
    model = Model()
    for step in planned:
        if not model.allows(step):
            return False
        model.take(step)
    return True
