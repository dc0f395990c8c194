"""Bad replies, provider and store errors, empty results, restarts and endless builds."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args

from hypothesis import strategies as st

from mirofish_contracts.core import script
from mirofish_contracts.core.scenario import Document, Scenario
from mirofish_contracts.core.script import GRAPH_WRITE, STORE_FAULT, Fault, FaultKind, Script
from mirofish_contracts.core.steps import (
    PREPARED,
    AwaitAgents,
    AwaitEnd,
    Build,
    Chat,
    Close,
    Interview,
    Report,
    SetFaults,
    Start,
    Step,
    Upload,
)
from mirofish_contracts.core.steps.disruptions import BuildInChunks, Interrupt
from mirofish_contracts.pipeline.provider_faults import CLIENT_TRIES, EMPTY_REPLIES
from mirofish_contracts.pipeline.ranges import HOURS

JOBS = (("ontology",), ("extraction",), script.PREPARE_STAGES, script.REPORT_STAGES)
STAGES = tuple(stage for job in JOBS for stage in job)
WRAPPINGS: tuple[FaultKind, ...] = get_args(script.Wrapping)
TWO_OBJECTS: tuple[FaultKind, ...] = get_args(script.TwoObjects)
ODD_REASONING: tuple[FaultKind, ...] = ("think-unopened", "think-other-tag")
"""Wrappings in which the reasoning has other tags than a think block's two."""
BAD_REPLIES: tuple[FaultKind, ...] = get_args(script.BadReply)
PROTOCOL_SLIPS: tuple[FaultKind, ...] = get_args(script.ToolCallError)
_PIPELINE: tuple[Step, ...] = (*PREPARED, Report())
READING_JOBS = _PIPELINE[1:]
# No stack falls back on this many hours, so a fallback shows.
_UNUSUAL_HOURS = 96
_TAGS = st.sampled_from(script.REASONING_TAGS)
_ODD_VALUES: tuple[Any, ...] = (
    *(None, "ferry_crew", "渡轮 船员", "", 7, True),
    *(["trade", "age"], [None], [["trade"]], [{}], {"name": "trade"}),
)


def with_faults(faults: Iterable[Fault]) -> Scenario:
    """A scenario that goes as far as the last stage that a fault is aimed at."""
    faults = tuple(faults)
    stages = {fault.stage for fault in faults}
    steps = (Upload(), Build()) if stages <= {"ontology", "extraction"} else PREPARED
    if "agent" in stages:
        steps += (Start(max_rounds=2), AwaitEnd())
    if stages & {None, *script.REPORT_STAGES}:
        steps += (Report(),)
    model = Script(faults=faults)
    if stages & {None, "time-config"}:
        model = Script(faults=faults, replies={"time-config": {HOURS: _UNUSUAL_HOURS}})
    return Scenario(script=model, steps=steps)


def with_fault(kind: FaultKind, *stages: str, count: int | None = None) -> Scenario:
    """A scenario with the same fault at each of the stages."""
    return with_faults(Fault(kind=kind, stage=stage, count=count) for stage in stages)


def any_population(scenario: Scenario) -> st.SearchStrategy[Scenario]:
    """The scenario with two to five agents, so that a fault meets jobs of several lengths."""

    def resized(agents: int) -> Scenario:
        script = scenario.script.model_copy(update={"agents": agents})
        return scenario.model_copy(update={"script": script})

    return st.integers(2, 5).map(resized)


def at_each(
    kinds: Iterable[FaultKind], jobs: Iterable[tuple[str, ...]]
) -> list[st.SearchStrategy[Scenario]]:
    """One strategy for each kind of fault at each group of stages, so that every seed tries all."""
    return [any_population(with_fault(kind, *job)) for job in jobs for kind in kinds]


def _faults(
    kinds: tuple[FaultKind, ...], *, stages: tuple[str, ...] = STAGES, longest: int | None = None
) -> st.SearchStrategy[Fault]:
    """Faults that hit all calls from some number on, or a few. `longest` allows only a few."""
    counts = st.integers(1, longest) if longest else st.none() | st.integers(1, 3)
    return st.builds(
        Fault,
        kind=st.sampled_from(kinds),
        stage=st.sampled_from(stages),
        first=st.sampled_from((1, 1, 1, 2, 3)),
        count=counts,
    )


def _with_some(each: st.SearchStrategy[Fault]) -> st.SearchStrategy[Scenario]:
    """Scenarios with faults at up to three stages. They shrink to the fault that matters."""
    several = st.lists(each, min_size=1, max_size=3, unique_by=lambda fault: fault.stage)
    return several.map(with_faults)


def bad_replies() -> st.SearchStrategy[Scenario]:
    return _with_some(_faults(BAD_REPLIES))


def odd_field(stage: str, field: str, value: Any) -> Scenario:
    return with_faults([Fault(kind="odd-field", stage=stage, field=field, value=value)])


@st.composite
def odd_shapes(draw: st.DrawFn, fields: Mapping[str, Mapping[str, Any]]) -> Scenario:
    """Scenarios with one wrong field in a reply. `fields` has the good values by stage and path."""
    stage = draw(st.sampled_from(list(fields)))
    field = draw(st.sampled_from(list(fields[stage])))
    good = fields[stage][field]
    odd = st.sampled_from((*_ODD_VALUES, [good], str(good))).filter(lambda each: each != good)
    missing = with_faults([Fault(kind="missing-field", stage=stage, field=field)])
    scenarios = odd.map(lambda value: odd_field(stage, field, value))
    return draw(scenarios | st.sampled_from((missing, with_fault("null-choices", stage))))


def cut_replies() -> st.SearchStrategy[Scenario]:
    stages = st.sampled_from([stage for stage in STAGES if stage != "section"])
    return stages.map(lambda stage: with_fault("cut-short", stage, count=1))


def _under_each_reasoning(step: Step, stage: str, tag: str) -> tuple[Step, ...]:
    """The step once for each way in which a model marks its reasoning."""
    faults = [Fault(kind=kind, stage=stage) for kind in ("think", "think-unopened")]
    faults.append(Fault(kind="think-other-tag", stage=stage, value=tag))
    faults.append(Fault(kind="think-unclosed", stage=stage))
    return tuple(each for fault in faults for each in (SetFaults(faults=(fault,)), step))


def _reasoning_chat(in_sections: FaultKind, tag: str) -> Scenario:
    fault = Fault(kind=in_sections, stage="section")
    chats = _under_each_reasoning(Chat(), "chat", tag)
    return Scenario(script=Script(faults=(fault,)), steps=(*_PIPELINE, *chats))


def reasoning_chats() -> st.SearchStrategy[Scenario]:
    """The model reasons aloud before each section, and then in chats about the report."""
    return st.builds(_reasoning_chat, st.sampled_from(ODD_REASONING), _TAGS)


def doubled_replies(*stages: str) -> st.SearchStrategy[Scenario]:
    """Replies with two JSON objects at each of the stages, in a form of each stage's own."""
    each = [st.builds(Fault, kind=st.sampled_from(TWO_OBJECTS), stage=st.just(s)) for s in stages]
    return st.tuples(*each).map(with_faults)


def _two_calls(first: int, tag: str) -> Scenario:
    """An agent's reply holds two tool calls, and the agent has another turn.

    It then reasons aloud in interviews, which would otherwise need a run of their own.
    """
    fault = Fault(kind="two-calls", stage="agent", first=first, count=1)
    interviews = _under_each_reasoning(Interview(), "interview", tag)
    steps = (*PREPARED, Start(max_rounds=2), AwaitEnd(), *interviews)
    return Scenario(script=Script(agents=1, faults=(fault,)), steps=steps)


def double_calls() -> st.SearchStrategy[Scenario]:
    return st.builds(_two_calls, first=st.integers(1, 2), tag=_TAGS)


def wrapped_replies() -> st.SearchStrategy[Scenario]:
    return _with_some(_faults(WRAPPINGS))


def brief_errors(*, in_runs: bool = False) -> st.SearchStrategy[Scenario]:
    stages = (*STAGES, "agent") if in_runs else STAGES
    kinds = get_args(script.TransientError)
    return _with_some(_faults(kinds, stages=stages, longest=CLIENT_TRIES - 1))


def protocol_slips() -> st.SearchStrategy[Scenario]:
    return _faults(PROTOCOL_SLIPS, stages=("section",)).map(lambda fault: with_faults([fault]))


def outages(*, jobs: tuple[tuple[str, ...], ...] = JOBS) -> st.SearchStrategy[Scenario]:
    """Every call of one job fails."""
    kinds = st.sampled_from(get_args(script.PersistentError))
    return st.builds(lambda kind, job: with_fault(kind, *job), kinds, st.sampled_from(jobs))


def stalls() -> st.SearchStrategy[Scenario]:
    """A call is never answered, at a stage that holds no lock that other scenarios need."""
    stages = st.sampled_from(("ontology", "time-config", "event-config", "agent-config"))
    return stages.map(lambda stage: with_fault("stall", stage))


def lasting_limit(stage: str) -> Scenario:
    """A rate limit outlasts the retries of the official client."""
    return with_fault("429-retry-after", stage, count=CLIENT_TRIES)


def lasting_limits() -> st.SearchStrategy[Scenario]:
    return st.sampled_from(STAGES).map(lasting_limit)


def _during(job: Step, fault: Fault) -> Scenario:
    earlier = _PIPELINE[: _PIPELINE.index(job)]
    return Scenario(steps=(*earlier, SetFaults(faults=(fault,)), job))


def limited_read(job: Step, *, first: int = 1) -> Scenario:
    """One of the job's reads of a hosted graph gets a 429."""
    fault = Fault(kind="429-retry-after", stage=script.GRAPH_READ, first=first, count=1)
    return _during(job, fault)


def refused_write(number: int) -> Scenario:
    return _during(Build(), Fault(kind=STORE_FAULT, stage=GRAPH_WRITE, first=number, count=1))


def refused_reads(job: Step, first: int) -> Scenario:
    return _during(job, Fault(kind=STORE_FAULT, stage=script.GRAPH_READ, first=first))


def store_faults() -> list[st.SearchStrategy[Scenario]]:
    """One strategy for each of a build's first writes, and for some of the later jobs' reads."""
    reads = [refused_reads(job, first) for job in _PIPELINE[2:] for first in (1, 2, 4)]
    return [*map(any_population, [*map(refused_write, range(1, 13)), *reads])]


def limited_reads() -> st.SearchStrategy[Scenario]:
    return st.builds(limited_read, st.sampled_from(READING_JOBS), first=st.integers(1, 4))


def empty_reports() -> st.SearchStrategy[Scenario]:
    return st.builds(with_fault, st.sampled_from(EMPTY_REPLIES), st.just("section"))


def idle_run(*, wakes_at: int = 9, rounds: int = 3) -> Scenario:
    """The run begins at midnight, and ends before anyone is awake."""
    hours: dict[str, Any] = {"active_hours": [wakes_at, wakes_at + 1, wakes_at + 2]}
    steps = (*PREPARED, Start(max_rounds=rounds), AwaitEnd(), Close())
    return Scenario(script=Script(replies={"agent-config": hours}), steps=steps)


def idle_runs() -> st.SearchStrategy[Scenario]:
    return st.builds(idle_run, wakes_at=st.integers(6, 21), rounds=st.integers(1, 5))


def interrupted_jobs(*, profile: int = 1, section: int = 1) -> Scenario:
    """The backend is killed during each job, at the given calls of their stages."""
    later = Interrupt(job="prepare", call=profile), Interrupt(job="report", call=section)
    return Scenario(steps=(Upload(), Interrupt(job="build"), *later), alone=True)


def interruptions() -> st.SearchStrategy[Scenario]:
    return st.builds(interrupted_jobs, profile=st.integers(1, 3), section=st.integers(1, 4))


def interrupted_stop() -> Scenario:
    steps = (*PREPARED, Start(), AwaitAgents(), Interrupt(job="stop"))
    return Scenario(script=Script(pace=0.5), steps=steps, alone=True)


def chunked(size: int, overlap: int, *, text: str = "ferry " * 30) -> Scenario:
    """A build with these chunks. An ordinary one comes first, to load the backend's libraries."""
    steps = (Upload(), Build(), Upload(), BuildInChunks(size=size, overlap=overlap))
    return Scenario(documents=(Document(text=text),), steps=steps, alone=True)


def full_overlaps() -> st.SearchStrategy[Scenario]:
    return st.integers(100, 170).map(lambda size: chunked(size, size))


def any_chunks() -> st.SearchStrategy[Scenario]:
    """Any size and overlap. A chunk that ends with a sentence can be shorter than the overlap."""
    texts = st.integers(0, 20).map(lambda words: "ferry " * words + "ends. " + "ferry " * 30)
    return st.builds(chunked, st.integers(0, 150), st.integers(0, 200), text=texts)
