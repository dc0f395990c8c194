"""What can happen to a job: nothing, a fault at any of its calls, or other steps in the middle."""

import functools
from typing import Any, get_args

from hypothesis import strategies as st

from mirofish_contracts.core import script, steps
from mirofish_contracts.core.script import GRAPH_READ, GRAPH_WRITE, STORE_FAULT, Fault
from mirofish_contracts.core.steps import During, SetFaults, Step, Together
from mirofish_contracts.core.steps.canaries import Converse, Question, ReadViews, ShutDownBackend
from mirofish_contracts.core.steps.disruptions import Begin, Cancel, DeleteProject
from mirofish_contracts.pipeline.halting import MOST_LATE_CALLS, job_of
from mirofish_contracts.pipeline.provider_faults import CLIENT_TRIES
from strategies.stop import CONCURRENT_STARTS, FAULTS, FORCED_START, START, set_fault

Attempt = tuple[Step, ...]

_PREPARE = (*script.PREPARE_STAGES, "embedding", GRAPH_READ)
# Every service that each step calls.
_STAGES: dict[type[Step], tuple[str, ...]] = {
    steps.Upload: ("ontology",),
    steps.Build: ("extraction", "embedding", GRAPH_WRITE),
    steps.Prepare: _PREPARE,
    steps.PrepareAgain: _PREPARE,
    steps.Start: ("agent",),
    Question: ("interview",),
    steps.Report: (*script.REPORT_STAGES, "embedding", GRAPH_READ),
    Converse: ("chat",),
}
_STAGES_OF_MANY_CALLS = ("extraction", "profile", "agent", "section")

FIRST_STARTS = st.sampled_from((START, CONCURRENT_STARTS))
ENDINGS = st.sampled_from(
    ((steps.Close(),), (steps.KillRunner(),), (steps.Close(), steps.CrashBackend()))
)
_STARTS = (START, FORCED_START)
_OTHER_CALLS = (
    steps.Stop(),
    steps.Close(),
    steps.Interview(),
    steps.PrepareAgain(),
    steps.Report(),
)
_SIGNALS = (
    steps.KillRunner(),
    steps.KillRunner(signal="SIGTERM"),
    steps.CrashBackend(),
    ShutDownBackend(),
)
LIFECYCLE_CALLS = st.one_of(
    st.sampled_from(_STARTS),
    st.sampled_from(_OTHER_CALLS),
    st.sampled_from((steps.AwaitAgents(), *_SIGNALS)),
    st.tuples(
        st.sampled_from((*_STARTS, steps.Stop())), st.sampled_from(_STARTS + _OTHER_CALLS)
    ).map(lambda both: Together(steps=both)),
    FAULTS.map(set_fault),
)


@functools.cache
def of(job: Step, *, owns_stack: bool) -> st.SearchStrategy[Attempt]:
    """The steps of one attempt at a job. A run's attempt includes the wait for its end."""
    whole = (job, steps.AwaitEnd()) if isinstance(job, steps.Start) else (job,)
    faulty = _faults(job).map(lambda fault: (SetFaults(faults=(fault,)), *whole, SetFaults()))
    if isinstance(job, steps.Start):
        interrupted = _interrupted_runs(job, owns_stack)
    else:
        interrupted = _interrupted_jobs(job) if job_of(job) else st.just(whole)
    # Most attempts are plain, so that scenarios get far.
    ways = st.sampled_from((st.just(whole), st.just(whole), faulty, interrupted))
    return ways.flatmap(lambda way: way)


@st.composite
def _faults(draw: st.DrawFn, job: Step) -> Fault:
    stage = draw(st.sampled_from(_STAGES[type(job)]))
    if stage in (GRAPH_READ, GRAPH_WRITE):
        count = 1 if stage == GRAPH_WRITE else None
        return Fault(kind=STORE_FAULT, stage=stage, first=draw(st.integers(1, 8)), count=count)
    first = draw(st.integers(1, 3)) if stage in _STAGES_OF_MANY_CALLS else 1
    families: list[tuple[tuple[Any, ...], int | None]] = [
        (("slow",), 1),
        (get_args(script.TransientError), CLIENT_TRIES - 1),
        (("401", "403-spent"), None),
    ]
    if stage not in ("embedding", "agent", "interview", "chat"):
        families.append(((*get_args(script.BadReply), *get_args(script.Wrapping)), None))
    kinds, longest = draw(st.sampled_from(families))
    count = draw(st.integers(1, longest)) if longest else None
    return Fault(kind=draw(st.sampled_from(kinds)), stage=stage, first=first, count=count)


@st.composite
def _interrupted_jobs(draw: st.DrawFn, job: Step) -> Attempt:
    name: Any = job_of(job)
    again = Begin(job=name, force=draw(st.booleans()))
    inner = draw(st.sampled_from((again, Cancel(job=name), DeleteProject(), ReadViews(), None)))
    if inner:
        return (During(job=job, steps=(inner,), call=draw(st.integers(1, 2))),)
    # A new simulation has no id yet, so its first prepare must be over.
    twice = During(job=Together(steps=(Begin(job=name, force=True),) * 2))
    return (job, twice) if isinstance(job, steps.Prepare) else (twice,)


@st.composite
def _interrupted_runs(draw: st.DrawFn, start: steps.Start, owns_stack: bool) -> Attempt:
    inner: list[Step] = [steps.Stop(), DeleteProject(), ReadViews(), steps.Interview()]
    step = draw(st.sampled_from([*inner, steps.CrashBackend()] if owns_stack else inner))
    is_uneven = isinstance(step, steps.Stop | ReadViews)
    platform: Any = draw(st.sampled_from(("twitter", "reddit"))) if is_uneven else None
    if isinstance(step, DeleteProject):
        start = start.model_copy(update={"max_rounds": MOST_LATE_CALLS + 4})
    during = During(job=start, steps=(step,), platform=platform)
    return (during,) if isinstance(step, steps.Stop | DeleteProject) else (during, steps.AwaitEnd())
