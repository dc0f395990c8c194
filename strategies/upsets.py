"""Lasting limits, a faulty store, empty results, restarts, and chunks that never advance."""

from hypothesis import strategies as st

from contracts.going_on import EMPTY_REPLIES, LASTING_LIMIT
from mirofish_contracts.core.scenario import Document, Scenario
from mirofish_contracts.core.script import GRAPH_READ, GRAPH_WRITE, STORE_FAULT, Fault, Script
from mirofish_contracts.core.steps import (
    PREPARED,
    AwaitAgents,
    AwaitEnd,
    Build,
    Close,
    Report,
    SetFaults,
    Start,
    Step,
    Upload,
)
from mirofish_contracts.core.steps.disruptions import BuildInChunks, Interrupt
from strategies.failure import STAGES, spoiled

_PIPELINE: tuple[Step, ...] = (*PREPARED, Report())
READING_JOBS = _PIPELINE[1:]


def lasting_limit(stage: str) -> Scenario:
    return spoiled("429-retry-after", stage, count=LASTING_LIMIT)


def lasting_limits() -> st.SearchStrategy[Scenario]:
    return st.sampled_from(STAGES).map(lasting_limit)


def _during(job: Step, fault: Fault) -> Scenario:
    return Scenario(steps=(*_PIPELINE[: _PIPELINE.index(job)], SetFaults(faults=(fault,)), job))


def limited_read(job: Step, *, first: int = 1) -> Scenario:
    """One of the job's reads of a hosted graph gets a 429."""
    return _during(job, Fault(kind="429-retry-after", stage=GRAPH_READ, first=first, count=1))


def refused_write(number: int) -> Scenario:
    return _during(Build(), Fault(kind=STORE_FAULT, stage=GRAPH_WRITE, first=number, count=1))


def refused_reads(job: Step, first: int) -> Scenario:
    return _during(job, Fault(kind=STORE_FAULT, stage=GRAPH_READ, first=first))


def store_faults() -> st.SearchStrategy[Scenario]:
    reads = st.builds(refused_reads, st.sampled_from(_PIPELINE[2:]), st.integers(1, 8))
    return st.integers(1, 16).map(refused_write) | reads


def limited_reads() -> st.SearchStrategy[Scenario]:
    return st.builds(limited_read, st.sampled_from(READING_JOBS), first=st.integers(1, 4))


def empty_reports() -> st.SearchStrategy[Scenario]:
    return st.builds(spoiled, st.sampled_from(EMPTY_REPLIES), st.just("section"))


def idle_run(*, wakes_at: int = 9, rounds: int = 3) -> Scenario:
    """The run begins at midnight, and ends before anyone is awake."""
    hours = {"active_hours": [wakes_at, wakes_at + 1, wakes_at + 2]}
    script = Script.model_validate({"replies": {"agent-config": hours}})
    return Scenario(script=script, steps=(*PREPARED, Start(max_rounds=rounds), AwaitEnd(), Close()))


def idle_runs() -> st.SearchStrategy[Scenario]:
    return st.builds(idle_run, wakes_at=st.integers(6, 21), rounds=st.integers(1, 5))


def interrupted_jobs(*, profile: int = 1, section: int = 1) -> Scenario:
    """One backend serves for all three, at the given calls of their stages."""
    steps = (
        Upload(),
        Interrupt(job="build"),
        Interrupt(job="prepare", call=profile),
        Interrupt(job="report", call=section),
    )
    return Scenario(steps=steps, alone=True)


def interruptions() -> st.SearchStrategy[Scenario]:
    return st.builds(interrupted_jobs, profile=st.integers(1, 3), section=st.integers(1, 4))


def interrupted_stop() -> Scenario:
    steps = (*PREPARED, Start(), AwaitAgents(), Interrupt(job="stop"))
    return Scenario(script=Script(pace=0.5), steps=steps, alone=True)


def chunked(size: int, overlap: int, *, text: str = "ferry " * 30) -> Scenario:
    """An ordinary build comes first, so that what a backend loads on first use is loaded."""
    steps = (Upload(), Build(), Upload(), BuildInChunks(size=size, overlap=overlap))
    return Scenario(documents=(Document(text=text),), steps=steps, alone=True)


def standing_chunks() -> st.SearchStrategy[Scenario]:
    return st.integers(100, 170).map(lambda size: chunked(size, size))


def any_chunks() -> st.SearchStrategy[Scenario]:
    """A cut at a sentence's end can be shorter than an overlap that is below the size."""
    texts = st.integers(0, 20).map(lambda words: "ferry " * words + "ends. " + "ferry " * 30)
    return st.builds(chunked, st.integers(0, 150), st.integers(0, 200), text=texts)
