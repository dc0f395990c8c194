"""What counts as a job's work going on, for the driver that waits and the contracts that judge."""

from mirofish_contracts.core import steps
from mirofish_contracts.core.history import Call
from mirofish_contracts.core.script import GRAPH_READ, GRAPH_WRITE
from mirofish_contracts.core.steps.disruptions import Begin

MOST_LATE_CALLS = 8
"""A job that is told to end may finish its batch or its section first."""

_JOB_OF_STEP = {
    steps.Build: "build",
    steps.Prepare: "prepare",
    steps.PrepareAgain: "prepare",
    steps.Start: "run",
    steps.Report: "report",
}


def job_of(step: steps.Step) -> str:
    """The name of the job that a step asks for, or an empty string."""
    for each in step.every_step():
        if name := each.job if isinstance(each, Begin) else _JOB_OF_STEP.get(type(each)):
            return name
    return ""


def calls_since(calls: list[Call], moment: float) -> list[Call]:
    """The calls to the model that the stack made after a moment."""
    others = ("embedding", GRAPH_READ, GRAPH_WRITE)
    return [call for call in calls if call.at > moment and call.stage not in others]


def requests_in(calls: list[Call]) -> int:
    """How many requests the calls stand for. A batch that a hosted graph has taken is one."""
    return sum(not call.batched for call in calls)
