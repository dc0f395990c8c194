"""What a planned scenario tries, in the model's terms. The gate plays a set that tries it all."""

import itertools
from collections.abc import Hashable, Iterator, Sequence

from mirofish_contracts.core import steps
from mirofish_contracts.core.planner import Candidate
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import GRAPH_READ, GRAPH_WRITE, Fault
from mirofish_contracts.core.steps import During, Step, Together
from mirofish_contracts.core.steps.canaries import Neighbour, Question, ReadViews
from mirofish_contracts.core.steps.disruptions import Begin
from mirofish_contracts.pipeline.halting import job_of
from mirofish_contracts.pipeline.model import Model, Simulation, is_harmless
from strategies.machine.attempts import ODD_REPLIES
from strategies.machine.sizes import Size

# About how many seconds of CPU time each takes on a real stack. Any other step takes little.
_COSTS = {
    **dict.fromkeys((steps.Build, steps.Prepare, steps.PrepareAgain, steps.Report), 0.5),
    **dict.fromkeys((ReadViews, Neighbour), 1.0),
    **dict.fromkeys((steps.Start, steps.CrashBackend), 4.0),
}

Feature = tuple[bool, Hashable]
"""Whether the gate must have it, and its name."""


def of(scenario: Scenario, sizes: Sequence[Size]) -> Candidate:
    """Returns the scenario with its features. None of them depends on the stack's limits."""
    found = set(_of_sequence(scenario) if scenario.script.pace else _of_steps(scenario, sizes))
    labels = [_label(step) for step in scenario.steps]
    pairs = itertools.pairwise(labels)
    cost = sum(_COSTS.get(type(step), 0.1) for step in scenario.every_step())
    return Candidate(
        scenario,
        required=frozenset(name for is_required, name in found if is_required),
        optional=frozenset((*(name for is_required, name in found if not is_required), *pairs)),
        cost=cost * max((size.cost_factor for size in sizes), default=1),
    )


def _of_sequence(scenario: Scenario) -> Iterator[Feature]:
    """Each call on a live run, in the state that it meets."""
    model = Model()
    for number, step in enumerate(scenario.steps, 1):
        # A later call may hide what an earlier one did, so only the last before the checks counts.
        is_last = number == len(scenario.steps) - 2
        own = model.current
        yield is_last and _is_basic(own, step), (own.state, own.is_disturbed, _label(step))
        model.take(step)


def _is_basic(own: Simulation, step: Step) -> bool:
    """Whether it is the first thing to meet a live run, a start after that, or two at once."""
    if isinstance(step, Together):
        return own.runs == 0
    if own.state != "running":
        return own.runs == 1 and isinstance(step, steps.Start) and not step.force
    # `stop.halts-after-crash` and `stop.halts-on-shutdown` start backends of their own for that.
    others = steps.SetFaults | steps.AwaitAgents | steps.CrashBackend
    return not own.is_disturbed and not isinstance(step, others)


def _of_steps(scenario: Scenario, sizes: Sequence[Size]) -> Iterator[Feature]:
    model = Model()
    has_lost_a_report: set[int] = set()
    for step in scenario.steps:
        own = model.current
        if isinstance(step, steps.SetFaults):
            pass
        elif model.faults and not isinstance(step, steps.AwaitEnd):
            yield from _of_fault(step, model.faults[0])
            if isinstance(step, steps.Report) and not is_harmless(model.faults[0]):
                has_lost_a_report.add(own.number)
        elif isinstance(step, During):
            yield not own.runs and not own.reports and _is_basic_interruption(step), _label(step)
        elif own.number not in has_lost_a_report:
            yield from _of_plain_step(model, step)
        model.take(step)
        is_calm = own.is_usable and own.is_at_rest and not model.faults
        if is_calm and own.number not in has_lost_a_report:
            yield from ((size.is_required, size) for size in sizes if size.shows_in(step))


def _is_basic_interruption(step: During) -> bool:
    """Of two jobs at once, the gate needs only a plain second request, and two forced ones."""
    return not any(isinstance(each, Begin) and each.force for each in step.steps)


def _of_fault(step: Step, fault: Fault) -> Iterator[Feature]:
    """Each job must meet a harmless fault and a lasting one, at each service that it calls."""
    job = job_of(step) or step.name
    service = fault.stage if fault.stage in ("embedding", GRAPH_READ, GRAPH_WRITE) else "model"
    yield False, (fault.stage, fault.kind)
    if fault.kind == "slow":
        # Only a stage of many calls at once can get its answers out of order.
        yield fault.stage in ("extraction", "profile"), (fault.stage, "slow")
    elif is_harmless(fault):
        yield service == "model" and bool(job_of(step)), (job, service, "brief")
    elif fault.kind not in ODD_REPLIES:
        yield bool(job_of(step)) and service != GRAPH_READ, (job, service, "lasting")


def _of_plain_step(model: Model, step: Step) -> Iterator[Feature]:
    """The step, and what makes it a second time or an unusual moment."""
    own = model.current
    is_costly = isinstance(step, Neighbour) or (
        isinstance(step, steps.CrashBackend) and not own.runs
    )
    yield not is_costly, _label(step)
    if isinstance(step, Question):
        yield True, ("question", own.platform, len(step.agents) == 1)
    if isinstance(step, steps.Report | steps.Interview) and own.runs:
        yield own.state == "completed", (step.name, own.state, own.has_runner, own.is_disturbed)
    if isinstance(step, steps.Start) and own.number:
        yield True, "a run of a second simulation"
    if isinstance(step, steps.Switch) and step.to < len(model.simulations) and own.reports:
        yield not any(each.runs for each in model.simulations), "back from another's report"


def _label(step: Step) -> str:
    match step:
        case During():
            job = f"{job_of(step.job)} twice" if step.job.has(Together) else job_of(step.job)
            lane = " on one platform" if step.platform else ""
            return f"{job}{lane}: {' '.join(map(_label, step.steps))}"
        case Together():
            return " | ".join(map(_label, step.steps))
        case steps.Start():
            return "forced start" if step.force else f"start {step.platform}"
        case Question():
            return "question on a platform" if step.platform else f"question {len(step.agents)}"
        case steps.Build() | steps.Report() | Begin():
            return f"forced {step.name}" if step.force else step.name
        case steps.Switch():
            return f"switch {step.shares}"
        case steps.KillRunner():
            return step.signal
    return step.name
