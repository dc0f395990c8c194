"""Spoiled replies and provider errors, aimed at any stage and at any call."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args

from hypothesis import strategies as st

from contracts.replies import LONGEST_BRIEF_FAULT
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import (
    PREPARE_STAGES,
    REPORT_STAGES,
    BadReply,
    Fault,
    FaultKind,
    PersistentError,
    Script,
    ToolCallError,
    TransientError,
    Wrapping,
)
from mirofish_contracts.core.steps import PREPARED, AwaitEnd, Build, Report, Start, Step, Upload
from mirofish_contracts.pipeline.ranges import HOURS

JOBS = (("ontology",), ("extraction",), PREPARE_STAGES, REPORT_STAGES)
STAGES = tuple(stage for job in JOBS for stage in job)
WRAPPINGS: tuple[FaultKind, ...] = get_args(Wrapping)
BAD_REPLIES: tuple[FaultKind, ...] = get_args(BadReply)
BRIEF_ERRORS: tuple[FaultKind, ...] = get_args(TransientError)
LASTING_ERRORS: tuple[FaultKind, ...] = get_args(PersistentError)
PROTOCOL_SLIPS: tuple[FaultKind, ...] = get_args(ToolCallError)
# Not the hours that stacks fall back on, so that a fallback shows.
_TELLING_HOURS = 96
_ODD_VALUES: tuple[Any, ...] = (
    *(None, "ferry_crew", "渡轮 船员", "", 7, True),
    *(["trade", "age"], [None], [["trade"]], [{}], {"name": "trade"}),
)


def with_faults(faults: Iterable[Fault]) -> Scenario:
    """Goes as far as the last stage that a fault is aimed at."""
    faults = tuple(faults)
    stages = {fault.stage for fault in faults}
    steps: tuple[Step, ...] = PREPARED
    if stages <= {"ontology", "extraction"}:
        steps = (Upload(), Build())
    if "agent" in stages:
        steps += (Start(max_rounds=2), AwaitEnd())
    if stages & {None, *REPORT_STAGES}:
        steps += (Report(),)
    script = Script(faults=faults)
    if stages & {None, "time-config"}:
        script = Script(faults=faults, replies={"time-config": {HOURS: _TELLING_HOURS}})
    return Scenario(script=script, steps=steps)


def spoiled(kind: FaultKind, *stages: str, count: int | None = None) -> Scenario:
    return with_faults(Fault(kind=kind, stage=stage, count=count) for stage in stages)


def faults(
    kinds: tuple[FaultKind, ...], *, stages: tuple[str, ...] = STAGES, longest: int | None = None
) -> st.SearchStrategy[Fault]:
    """Aimed at every call, the first N, or the Nth. With `longest`, never at every call."""
    counts = st.integers(1, longest) if longest else st.none() | st.integers(1, 3)
    return st.builds(
        Fault,
        kind=st.sampled_from(kinds),
        stage=st.sampled_from(stages),
        first=st.sampled_from((1, 1, 1, 2, 3)),
        count=counts,
    )


def faulty_pipelines(each: st.SearchStrategy[Fault]) -> st.SearchStrategy[Scenario]:
    """They shrink to the one fault that matters."""
    several = st.lists(each, min_size=1, max_size=3, unique_by=lambda fault: fault.stage)
    return several.map(with_faults)


def bad_replies() -> st.SearchStrategy[Scenario]:
    return faulty_pipelines(faults(BAD_REPLIES))


def odd_field(stage: str, field: str, value: Any) -> Scenario:
    return with_faults([Fault(kind="odd-field", stage=stage, field=field, value=value)])


@st.composite
def odd_shapes(draw: st.DrawFn, fields: Mapping[str, Mapping[str, Any]]) -> Scenario:
    """One field of one reply, at any depth. `fields` has each stage's, by their dotted paths."""
    stage = draw(st.sampled_from(list(fields)))
    field = draw(st.sampled_from(list(fields[stage])))
    good = fields[stage][field]
    odd = st.sampled_from((*_ODD_VALUES, [good], str(good))).filter(lambda each: each != good)
    missing = with_faults([Fault(kind="missing-field", stage=stage, field=field)])
    scenarios = odd.map(lambda value: odd_field(stage, field, value))
    return draw(scenarios | st.sampled_from((missing, spoiled("null-choices", stage))))


def cut_replies() -> st.SearchStrategy[Scenario]:
    stages = st.sampled_from([stage for stage in STAGES if stage != "section"])
    return stages.map(lambda stage: spoiled("cut-short", stage, count=1))


def two_calls(*, agents: int = 1, first: int = 1) -> Scenario:
    """An agent's reply holds two tool calls, and the agent has another turn."""
    fault = Fault(kind="two-calls", stage="agent", first=first, count=1)
    steps = (*PREPARED, Start(max_rounds=2), AwaitEnd())
    return Scenario(script=Script(agents=agents, faults=(fault,)), steps=steps)


def double_calls() -> st.SearchStrategy[Scenario]:
    return st.builds(two_calls, first=st.integers(1, 2))


def wrapped_replies() -> st.SearchStrategy[Scenario]:
    return faulty_pipelines(faults(WRAPPINGS))


def brief_errors(*, in_runs: bool = False) -> st.SearchStrategy[Scenario]:
    stages = (*STAGES, "agent") if in_runs else STAGES
    return faulty_pipelines(faults(BRIEF_ERRORS, stages=stages, longest=LONGEST_BRIEF_FAULT))


def protocol_slips() -> st.SearchStrategy[Scenario]:
    return faults(PROTOCOL_SLIPS, stages=("section",)).map(lambda fault: with_faults([fault]))


def outages(*, jobs: tuple[tuple[str, ...], ...] = JOBS) -> st.SearchStrategy[Scenario]:
    """Every call of one job fails."""
    return st.builds(
        lambda kind, job: spoiled(kind, *job),
        st.sampled_from(LASTING_ERRORS),
        st.sampled_from(jobs),
    )


def stalls() -> st.SearchStrategy[Scenario]:
    """At stages where waiting keeps no other scenario from the graph or the reports."""
    stages = st.sampled_from(("ontology", "time-config", "event-config", "agent-config"))
    return stages.map(lambda stage: spoiled("stall", stage))
