"""Judges whether a job that met a fault kept the model's answer."""

from collections.abc import Iterator
from typing import get_args

from contracts.support.disclosure import silence
from contracts.support.jobs import (
    BOUNDARIES,
    job_name,
    jobs,
    planned_faults,
    what_was_lost,
)
from mirofish_contracts.core.contract import Broken, Finding, Held, Unsure
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.messages import shorten


def reason_of(act: Act) -> str:
    return cause.reason if (cause := act.cause()) else ""


def has_only_faults(history: History, *families: object) -> bool:
    """Whether the script has faults, and all are of these `Literal` types."""
    kinds = {fault.kind for fault in planned_faults(history)}
    return bool(kinds) and kinds <= {kind for family in families for kind in get_args(family)}


def check_faulty_stages(history: History, cause: str) -> Iterator[Finding]:
    """Checks that each stage that met a fault still has its result."""
    for act, calls in jobs(history):
        for stage, fault in {call.stage: call.fault for call in calls if call.fault}.items():
            # A job's failure is blamed only on the stage that it ended in.
            if act.outcome != "failed" or stage == calls[-1].stage:
                yield check_no_loss(history, act, stage, cause, f"{stage}: {fault}")


def check_no_loss(
    history: History, act: Act, stage: str, cause: str, place: str, boundary: str = ""
) -> Finding:
    """Checks that a job succeeded, and kept the model's answer at one stage."""
    if act.outcome == "timeout":
        return Unsure(history.obstacle())
    if act.outcome == "failed":
        seen = f"the {job_name(act)} failed: {shorten(reason_of(act) or act.detail)}"
    elif not (seen := what_was_lost(history, act, stage)):
        return Held(place)
    boundary = boundary or BOUNDARIES[type(act.step)]
    return Broken(cause, seen, place, boundary, extent=silence(history, act))
