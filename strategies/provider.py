"""Scenarios that run the whole pipeline on one preset, or that exceed a small window."""

from functools import partial

from hypothesis import strategies as st

from mirofish_contracts.core.scenario import DEFAULT_TEXT, Document, Scenario
from mirofish_contracts.core.script import Script
from mirofish_contracts.core.steps import PREPARED, AwaitEnd, Close, Report, Start, Upload
from mirofish_contracts.core.steps.disruptions import NameProvider, PrepareJobByJob

_LINES = (
    "The residents met at the pier to talk about the ferry.\n",
    "居民们在码头开会讨论渡轮停运。\n",
)


def pipeline(
    provider: str, named: bool, agents: int = 2, long_facts: int = 0, *, run: bool = True
) -> Scenario:
    """Every phase on one preset. If `named`, a new backend gets its model name and address."""
    running = (Start(max_rounds=1), AwaitEnd(), Close()) if run else ()
    steps = (PrepareJobByJob(), *running, Report())
    script = Script(provider=provider, agents=agents, long_facts=long_facts)
    return Scenario(script=script, steps=(NameProvider(), *steps) if named else steps, alone=named)


def pipelines(
    provider: str, *, named: bool, most_agents: int = 2, long_facts: int = 0, run: bool = True
) -> st.SearchStrategy[Scenario]:
    facts = st.integers(0, 10).map(lambda more: long_facts + more if long_facts else 0)
    return st.builds(
        partial(pipeline, provider, named, run=run), st.integers(2, most_agents), facts
    )


def large_graph(*, window: int = 8192, long_facts: int = 60) -> Scenario:
    script = Script(window=window, long_facts=long_facts)
    return Scenario(script=script, steps=(*PREPARED, Report()))


def large_graphs() -> st.SearchStrategy[Scenario]:
    windows = st.sampled_from((8192, 16_384))
    return st.builds(large_graph, window=windows, long_facts=st.integers(0, 150))


def long_document(line: str = _LINES[0], *, characters: int = 40_000) -> Scenario:
    text = DEFAULT_TEXT + "\n" + line * (characters // len(line))
    return Scenario(documents=(Document(text=text),), script=Script(window=8192), steps=(Upload(),))


def long_documents() -> st.SearchStrategy[Scenario]:
    return st.builds(long_document, st.sampled_from(_LINES), characters=st.integers(0, 60_000))
