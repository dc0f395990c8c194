"""Finds the calls that a job gave up on, and judges whether it says so."""

from collections.abc import Iterator

from contracts.support.canaries import calls_during
from contracts.support.disclosure import admits_loss, unclear
from contracts.support.jobs import BOUNDARIES, job_name, planned_faults, what_was_lost
from mirofish_contracts.core.contract import Broken, Finding, Held
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.steps import Build, Prepare, PrepareAgain, Report, Upload
from mirofish_contracts.pipeline.parts import was_answered_later


def after_lost_calls(history: History) -> Iterator[Finding]:
    """A job that gives up on some calls of one stage fails, says so, or loses nothing by it."""
    stages = {fault.stage for fault in planned_faults(history) if fault.stage and not fault.count}
    for act in history.acts if history.scenario.script.canaries else ():
        if isinstance(act.step, Upload | Build | Prepare | PrepareAgain | Report):
            # A run's agents may call in the middle of any job.
            for stage in sorted(stages - {"agent", "interview"}):
                yield from _judge(history, act, stage)


def _judge(history: History, act: Act, stage: str) -> Iterator[Finding]:
    failed = [call for call in calls_during(history, act, stage) if call.status != 200]
    lost = [call for call in failed if not was_answered_later(history, call)]
    if not lost or act.outcome not in ("done", "failed"):
        return
    place, loss = f"{job_name(act)}: {stage}", what_was_lost(history, act, stage)
    if stage == "embedding" and isinstance(act.step, Build):
        # A search can fall back on keywords, but what a build leaves out stays out.
        loss = "the graph was stored without them"
    seen = f"{len(lost)} {stage} call(s) of the {job_name(act)} failed ({lost[-1].fault}), {loss}"
    admitted = act.outcome == "failed" or not loss or admits_loss(history, act, lost)
    if admitted is False:
        seen += ", and the stack gives no error or warning"
        yield Broken("plain-success", seen, place, BOUNDARIES[type(act.step)], act=act)
    else:
        yield Held(place) if admitted else unclear(history, seen)
