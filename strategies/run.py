"""Runs that come to their end, and what a user does afterwards."""

from typing import Literal, get_args

from hypothesis import strategies as st

from mirofish_contracts.core.scenario import DEFAULT_TEXT, Document, Scenario
from mirofish_contracts.core.script import Fault, Script
from mirofish_contracts.core.settings import Limits
from mirofish_contracts.core.steps import (
    PREPARED,
    AwaitEnd,
    AwaitGraphUpdate,
    Chat,
    Close,
    Interview,
    Report,
    SetFaults,
    Start,
    Step,
)
from mirofish_contracts.pipeline.ranges import DOCUMENTED, HOURS, MINUTES

Platform = Literal["parallel", "twitter", "reddit"]
# This many very long posts fill an empty context window.
_TURNS_TO_FILL_WINDOW = 20


def finished_run(
    *,
    agents: int = 3,
    rounds: int = 3,
    platform: Platform = "parallel",
    graph_memory: bool = False,
    then: tuple[Step, ...] = (Interview(), Close()),
) -> Scenario:
    start = Start(max_rounds=rounds, platform=platform, graph_memory=graph_memory)
    # Some stacks send their last posts to the graph only when the runner exits.
    update = (AwaitGraphUpdate(),) if graph_memory else ()
    steps = (*PREPARED, start, AwaitEnd(), *then, *update)
    return Scenario(script=Script(agents=agents), steps=steps)


def finished_runs() -> st.SearchStrategy[Scenario]:
    return st.builds(
        finished_run,
        agents=st.integers(2, 6),
        rounds=st.integers(3, 8),
        platform=st.sampled_from(get_args(Platform)),
        graph_memory=st.booleans(),
    )


def long_run(limits: Limits, *, agents: int = 1, post_words: int = 0) -> Scenario:
    """The longest allowed run, capped once it must have shown whether agent memory is bounded."""
    hours = (limits.hours or DOCUMENTED[HOURS])[1]
    minutes = (limits.minutes_per_round or DOCUMENTED[MINUTES])[0]
    script = Script(
        agents=agents,
        replies={"time-config": {HOURS: int(hours), MINUTES: int(minutes)}},
        prose=" ".join(["ferry"] * post_words),
        window=limits.context_window,
        swell_after=limits.memory_turns,
    )
    start = Start(max_rounds=limits.memory_turns + _TURNS_TO_FILL_WINDOW)
    return Scenario(script=script, steps=(*PREPARED, start, AwaitEnd(or_level=True)))


def long_runs(limits: Limits, *, most_words: int = 40) -> st.SearchStrategy[Scenario]:
    return st.builds(long_run, st.just(limits), post_words=st.integers(0, most_words))


def chat_after(*reports: Literal["good", "failed"], padding: int = 0) -> Scenario:
    """A chat after these reports. `padding` puts lines before the document's canary."""
    steps = PREPARED
    for number, outcome in enumerate(reports):
        report = Report(force=number > 0)
        failing = SetFaults(faults=(Fault(kind="401", stage="section"),))
        steps += (report,) if outcome == "good" else (failing, report, SetFaults())
    text = "The tide tables are posted at the pier.\n" * padding + DEFAULT_TEXT
    return Scenario(documents=(Document(text=text),), steps=(*steps, Chat()))


def chats(*, most_reports: int = 3) -> st.SearchStrategy[Scenario]:
    reports = st.lists(st.sampled_from(("good", "failed")), max_size=most_reports)
    return st.builds(lambda each, n: chat_after(*each, padding=n), reports, st.integers(0, 40))
