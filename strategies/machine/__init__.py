"""The state machine that plans whole scenarios, with canaries in every one.

Its rules say what a user does, and `pipeline/model.py` says when that is possible. `attempts.py`
draws what happens to each job, and `sizes.py` how large the input is.
"""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Literal, Self

from hypothesis import strategies as st
from hypothesis.stateful import Bundle, initialize, invariant, multiple, precondition, rule

from mirofish_contracts.core import steps
from mirofish_contracts.core.planner import Candidate, Planner
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.source_limit import Limit
from mirofish_contracts.core.steps import Step, Switch
from mirofish_contracts.core.steps.canaries import Converse, Neighbour, Question, ReadViews
from mirofish_contracts.pipeline.model import Model, Simulation
from strategies.conserved import UPLOAD
from strategies.machine import attempts, features
from strategies.machine.sizes import DIMENSIONS, Size, Sizes, gate_sizes, unusual_sizes
from strategies.stop import FORCED_START, START

Focus = Literal["jobs", "runs", "lifecycle"]
"""`jobs` needs no runner. In `runs` each run is played to its end, and in `lifecycle` none is."""

_SHARES = st.sampled_from(("graph", "project", "nothing"))
_PLATFORMS = st.sampled_from(("parallel", "twitter", "parallel", "reddit", "parallel"))
_INTERVIEWEES = st.permutations([(1,), (2, 0), ()]).flatmap(
    lambda each: st.sampled_from((each, each[:1]))
)


class Product(Planner):
    """Plans a first simulation, and then any actions on it and on further ones.

    Each focus enables some of the rules, so that the actions that bear on each other meet often.
    """

    focus: ClassVar[Focus] = "jobs"
    limits: ClassVar[Sequence[Limit]] = ()
    nightly: ClassVar[bool] = False
    opening: ClassVar[attempts.Attempts | None] = None
    size: ClassVar[Size | None] = None
    """A stratum has one of these two."""

    simulations: Bundle[Simulation] = Bundle("simulations")
    """Each stands for its project, graph, runs and reports too."""

    def __init__(self) -> None:
        super().__init__()
        self.model = Model()
        self.steps: list[Step] = []
        self.plans: list[tuple[Step, ...]] = []
        self.sizes = Sizes((), (), nightly=False)
        self.parent: Scenario | None = None
        self.has_unread_changes = False

    @classmethod
    def strata(cls) -> list[type[Self]]:
        """One for each way in which each first job can go, and one for each size of the gate."""
        jobs: tuple[Step, ...] = (UPLOAD, steps.Build(), steps.Prepare())
        if cls.focus == "lifecycle":
            openings = [st.just((*jobs, START, call)) for call in attempts.SINGLE_CALLS]
        else:
            is_run = cls.focus == "runs"
            jobs += (
                steps.Start(max_rounds=DIMENSIONS["rounds"].usual) if is_run else steps.Report(),
            )
            openings = [
                way.map(partial(operator.add, jobs[:index]))
                for index in range(3 if is_run else 0, len(jobs))
                for way in attempts.ways(jobs[index], owns_stack=cls.owns_stack)
            ]
            alone = (
                steps.Start(platform=each, max_rounds=3) for each in ("twitter", "reddit") if is_run
            )
            openings += [st.just((*jobs[:3], *attempts.plain(each))) for each in alone]
        sized = [cls.having(size=each) for each in gate_sizes(cls.focus)]
        return [cls, cls, cls, *sized, *(cls.having(opening=each) for each in openings)]

    @property
    def own(self) -> Simulation:
        return self.model.current

    @property
    def is_calm(self) -> bool:
        """Whether the simulation is prepared, and nothing is at work on it."""
        return self.focus != "lifecycle" and self.own.is_usable and self.own.is_at_rest

    def candidates(self) -> list[Candidate]:
        paced = self.focus == "lifecycle"
        # A mutation is of use only with all its steps, since its parent has had the first ones.
        plans = self.plans[-1:] if self.parent else self.plans
        scenarios = (self.sizes.scenario(each, self.parent, paced=paced) for each in plans)
        return [features.of(each, self.sizes.drawn) for each in scenarios]

    @invariant()
    def may_end_here(self) -> None:
        """Keeps the steps so far as a plan, with those that show whether all went right."""
        checks: tuple[Step, ...] = ()
        if self.focus == "lifecycle" or self.own.state == "running":
            checks = (steps.Watch(), steps.Stop())
        elif self.has_unread_changes and self.is_calm:
            checks = (ReadViews(),)
        elif self.own.runs and not self.own.has_runner:
            checks = (steps.Interview(),)
        if not self.plans or self.plans[-1] != (*self.steps, *checks):
            self.plans.append((*self.steps, *checks))

    # Hypothesis orders rules by name, so renaming one can change what a seed draws.
    @initialize(target=simulations, data=st.data())
    def begin(self, data: st.DataObject) -> Any:
        if self.parents:
            self._begin_like(data.draw(st.sampled_from(self.parents)), data)
        if not self.parent:
            self._open(data)
        return multiple(*self.model.simulations)

    @precondition(lambda self: self.focus != "lifecycle" and self.own.is_at_rest)
    @rule(target=simulations, parent=simulations, shares=_SHARES, data=st.data())
    def another(self, parent: Simulation, shares: Any, data: st.DataObject) -> Simulation:
        """Makes a second simulation, graph or project. After a failure, that is the retry."""
        if shares != "nothing" and shares not in parent.has:
            shares = "project" if "project" in parent.has else "nothing"
        self._switch(Switch(to=len(self.model.simulations), parent=parent.number, shares=shares))
        self._make(data, force=shares == "project")
        return self.own

    @precondition(lambda self: self.own.is_at_rest and len(self.model.simulations) > 1)
    @rule(earlier=simulations)
    def go_back(self, earlier: Simulation) -> None:
        if earlier.is_usable and earlier is not self.own:
            self._switch(Switch(to=earlier.number))
            self.has_unread_changes = True

    @precondition(lambda self: self.is_calm and self.focus == "jobs")
    @rule(data=st.data())
    def prepare_again(self, data: st.DataObject) -> None:
        self._attempt(steps.PrepareAgain(), data)

    @precondition(lambda self: self.is_calm)
    @rule(data=st.data())
    def report(self, data: st.DataObject) -> None:
        # Of several reports, a request that is not forced may return any.
        is_forced = self.own.reports > 1 or (self.own.reports == 1 and data.draw(st.booleans()))
        self._attempt(steps.Report(force=is_forced), data)

    @precondition(lambda self: self.is_calm)
    @rule(data=st.data())
    def talk_about_report(self, data: st.DataObject) -> None:
        if not self.own.reports:
            self._add(steps.Report())
        self._attempt(Converse(turns=self.sizes["turns"]), data)

    @precondition(lambda self: self.is_calm and self.focus == "jobs")
    @rule(step=st.sampled_from((Neighbour(), steps.CrashBackend())))
    def meet_others_or_restart(self, step: Step) -> None:
        if step not in self.steps:
            self._add(step)
            self.has_unread_changes = True

    # The provider counts turns afresh for each new simulation, so an earlier one cannot run.
    @precondition(lambda s: s.is_calm and s.focus == "runs" and s.own is s.model.simulations[-1])
    @rule(data=st.data())
    def run(self, data: st.DataObject) -> None:
        self._run(data)

    @precondition(lambda self: self.own.takes_interviews)
    @rule(data=st.data(), whom=_INTERVIEWEES, one_platform=st.booleans())
    def question(
        self, data: st.DataObject, whom: list[tuple[int, ...]], one_platform: bool
    ) -> None:
        platform: Any = "reddit" if one_platform and self.own.platform == "parallel" else None
        for agents in whom:
            self._attempt(Question(agents=agents, platform=platform), data, is_plain=len(whom) > 1)

    @precondition(lambda self: self.own.takes_interviews)
    @rule(ending=attempts.ENDINGS)
    def end_environment(self, ending: tuple[Step, ...]) -> None:
        self._read()
        self._add(*ending)
        self.has_unread_changes = steps.CrashBackend() in ending

    @precondition(lambda self: self.focus == "lifecycle")
    @rule(step=attempts.LIFECYCLE_CALLS)
    def lifecycle_call(self, step: Step) -> None:
        # A race gets time to settle, or the machine's load would decide what the next step meets.
        # A forced start races with the clean-up of the earlier run.
        if isinstance(self.steps[-1], steps.Together) or self.steps[-1] == FORCED_START:
            self._add(steps.Watch())
        self._add(step)

    @precondition(lambda self: self.focus != "lifecycle" and not self.own.is_at_rest)
    @rule()
    def wait(self) -> None:
        """Does nothing. Hypothesis needs a rule that applies when no other one does."""

    def _open(self, data: st.DataObject) -> None:
        """Plans the first simulation, up to the point from which the focus's rules go on."""
        if self.opening is not None:
            self._add(*data.draw(self.opening))
            self.has_unread_changes = True
            return
        drawn = [self.size] if self.size else data.draw(unusual_sizes(self.focus))
        self.sizes = Sizes(drawn, self.limits, nightly=self.nightly)
        self._make(data, is_plain=bool(drawn))
        # An unusual size is of use only if a step meets it.
        if any(size.shows_in(steps.Report()) or size.shows_in(Converse()) for size in drawn):
            again = [steps.Report(force=True)] * (self.sizes["reports"] - 1)
            self._add(steps.Report(), *again, Converse(turns=self.sizes["turns"]))
        if self.focus == "lifecycle":
            self._add(data.draw(attempts.FIRST_STARTS))
        elif self.focus == "runs":
            self._run(data, is_plain=bool(drawn))

    def _add(self, *planned: Step) -> None:
        if self.owns_stack or not any(s.needs_processes for p in planned for s in p.every_step()):
            for step in planned:
                self.model.take(step)
                self.steps.append(step)

    def _attempt(self, job: Step, data: st.DataObject, *, is_plain: bool = False) -> None:
        """Plans a job, and perhaps a fault or other steps in the middle of it."""
        is_plain |= self.focus != "jobs" and not isinstance(job, steps.Start | Question)
        planned = attempts.plain(job)
        if not is_plain:
            planned = data.draw(attempts.of(job, owns_stack=self.owns_stack))
        # What a second report or run has changed shows only until the next disturbance.
        if planned != attempts.plain(job) and (self.own.reports or self.own.runs):
            self._read()
        self._add(*planned)
        self.has_unread_changes |= not isinstance(job, Converse)

    def _make(self, data: st.DataObject, *, force: bool = False, is_plain: bool = False) -> None:
        build = steps.Build(chunk_size=self.sizes.chunk_size, force=force)
        for thing, job in (("project", UPLOAD), ("graph", build), ("agents", steps.Prepare())):
            if thing not in self.own.has:
                self._attempt(job, data, is_plain=is_plain)
            if thing not in self.own.has:
                return

    def _run(self, data: st.DataObject, *, is_plain: bool = False) -> None:
        if self.own.has_runner:
            self._read()
            self._add(steps.Close())
        platform: Any = "parallel" if is_plain or self.own.runs else data.draw(_PLATFORMS)
        rounds, is_again = self.sizes["rounds"], self.own.runs > 0
        start = steps.Start(platform=platform, max_rounds=rounds, force=is_again)
        # A stack has other code for one platform, and its bugs would be blamed on the fault.
        self._attempt(start, data, is_plain=is_plain or platform != "parallel")

    def _begin_like(self, parent: Scenario, data: st.DataObject) -> None:
        """Takes over the parent's input, and its steps up to some point between two actions."""
        model, cuts = Model(), []
        for number, step in enumerate(parent.steps, 1):
            model.take(step)
            is_between = not model.faults and model.current.state != "running"
            if model.current.is_usable and (is_between or self.focus == "lifecycle"):
                cuts.append(number)
        if cuts:
            self.parent, self.sizes = parent, Sizes.like(parent)
            self._add(*parent.steps[: data.draw(st.sampled_from(cuts[::-1]))])

    def _read(self) -> None:
        """Reads every view, if something has changed and the views must agree now."""
        if self.has_unread_changes and self.is_calm:
            self._add(ReadViews())
        self.has_unread_changes = False

    def _switch(self, switch: Switch) -> None:
        self._read()
        if self.own.has_runner:
            self._add(steps.Close())
        self._add(switch)


def product(focus: Focus, limits: Sequence[Limit], *, nightly: bool = False) -> type[Product]:
    """Returns the state machine for a stack whose source has those limits."""
    most_rules = {"jobs": 5, "runs": 4, "lifecycle": 3}[focus] + 2 * nightly
    return Product.having(focus=focus, limits=limits, nightly=nightly, most_rules=most_rules)
