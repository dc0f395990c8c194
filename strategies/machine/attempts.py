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

Attempts = st.SearchStrategy[Attempt]

ODD_REPLIES = (*get_args(script.BadReply), *get_args(script.Wrapping))
_PREPARE = (script.PREPARE_STAGES, ("embedding",), (GRAPH_READ,))
# For each step, the stages of each service that it calls.
_SERVICES: dict[type[Step], tuple[tuple[str, ...], ...]] = {
    steps.Upload: (("ontology",),),
    steps.Build: (("extraction",), ("embedding",), (GRAPH_WRITE,)),
    steps.Prepare: _PREPARE,
    steps.PrepareAgain: _PREPARE,
    steps.Start: (("agent",),),
    Question: (("interview",),),
    steps.Report: (script.REPORT_STAGES, ("embedding",), (GRAPH_READ,)),
    Converse: (("chat",),),
}
# How many calls a scenario makes at least, where that is more than one.
_MANY_CALLS = {
    "extraction": 3,
    "profile": 3,
    "agent": 3,
    "section": 3,
    GRAPH_READ: 4,
    GRAPH_WRITE: 8,
}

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
SINGLE_CALLS = (*_STARTS, *_OTHER_CALLS, *_SIGNALS)
_PAIRS = st.tuples(
    st.sampled_from((*_STARTS, steps.Stop())), st.sampled_from(_STARTS + _OTHER_CALLS)
)
LIFECYCLE_CALLS = st.one_of(
    st.sampled_from(_STARTS),
    st.sampled_from((steps.AwaitAgents(), *_OTHER_CALLS, *_SIGNALS)),
    _PAIRS.map(lambda both: Together(steps=both)),
    FAULTS.map(set_fault),
)


@functools.cache
def of(job: Step, *, owns_stack: bool) -> Attempts:
    """The steps of one attempt at a job. Half are plain, so that scenarios get far."""
    return st.just(plain(job)) | st.deferred(lambda: _any_of(ways(job, owns_stack=owns_stack)))


def _any_of(choices: list[Attempts]) -> Attempts:
    return st.sampled_from(choices).flatmap(lambda each: each)


def plain(job: Step) -> Attempt:
    return (job, steps.AwaitEnd()) if isinstance(job, steps.Start) else (job,)


def ways(job: Step, *, owns_stack: bool) -> list[Attempts]:
    """One strategy for each way in which something can get in a job's way."""

    def under(fault: Fault) -> Attempt:
        return SetFaults(faults=(fault,)), *plain(job), SetFaults()

    faulty = [each.map(under) for stages in _SERVICES[type(job)] for each in _faults(stages)]
    if isinstance(job, steps.Start):
        return [*faulty, *_interrupted_runs(job, owns_stack)]
    return [*faulty, *_interrupted_jobs(job)] if job_of(job) else faulty


def _faults(stages: tuple[str, ...]) -> list[st.SearchStrategy[Fault]]:
    """One strategy for each family of faults that a service can have."""

    def family(
        kinds: tuple[Any, ...], counts: st.SearchStrategy[int | None]
    ) -> st.SearchStrategy[Fault]:
        def at(stage: str) -> st.SearchStrategy[Fault]:
            first = st.integers(1, _MANY_CALLS.get(stage, 1))
            return st.builds(
                Fault, kind=st.sampled_from(kinds), stage=st.just(stage), first=first, count=counts
            )

        return st.sampled_from(stages).flatmap(at)

    if stages in ((GRAPH_READ,), (GRAPH_WRITE,)):
        return [family((STORE_FAULT,), st.just(1) if GRAPH_WRITE in stages else st.none())]
    families = [
        family(("slow",), st.just(1)),
        family(get_args(script.TransientError), st.integers(1, CLIENT_TRIES - 1)),
        family(("401", "403-spent"), st.none()),
    ]
    is_json = stages[0] not in ("embedding", "agent", "interview", "chat")
    return [*families, family(ODD_REPLIES, st.none())] if is_json else families


def _interrupted_jobs(job: Step) -> list[Attempts]:
    name: Any = job_of(job)

    def during(inner: Step, call: int) -> Attempt:
        return (During(job=job, steps=(inner,), call=call),)

    again = st.builds(Begin, job=st.just(name), force=st.booleans())
    inner = [again, *map(st.just, (Cancel(job=name), DeleteProject(), ReadViews()))]
    twice = During(job=Together(steps=(Begin(job=name, force=True),) * 2))
    # A new simulation has no id yet, so its first prepare must be over.
    at_once = (job, twice) if isinstance(job, steps.Prepare) else (twice,)
    return [*(st.builds(during, each, st.integers(1, 2)) for each in inner), st.just(at_once)]


def _interrupted_runs(start: steps.Start, owns_stack: bool) -> list[Attempts]:
    def during(inner: Step, platform: Any = None) -> Attempt:
        held = During(job=start, steps=(inner,), platform=platform)
        return (held,) if isinstance(inner, steps.Stop) else (held, steps.AwaitEnd())

    platforms = st.sampled_from(("twitter", "reddit"))
    uneven = [st.builds(during, st.just(each), platforms) for each in (steps.Stop(), ReadViews())]
    others = [steps.Interview(), steps.CrashBackend()] if owns_stack else [steps.Interview()]
    # It is long enough for a run that goes on to show that it does.
    longer = start.model_copy(update={"max_rounds": MOST_LATE_CALLS + 4})
    deleted = (During(job=longer, steps=(DeleteProject(),)),)
    return [*uneven, *(st.just(during(each)) for each in others), st.just(deleted)]
