"""The pipeline works on providers as they really are, and within their windows."""

import pytest
from hypothesis import strategies as st

from mirofish_contracts.llm.presets import claimed
from strategies import provider
from strategies.failure import at_each, double_calls, reasoning_chats
from strategies.provider import large_graph, long_document, pipeline, pipelines

# Stacks adapt to these by the model's name, so the gate starts a backend with that name.
NEED_MODEL_NAME = ("openai-reasoning",)
NOT_CLAIMED = "the setting `providers` names none of its presets"


@pytest.mark.contracts("provider.works-with", seconds=116)
def test_providers(explore):
    names = [each.name for each in claimed(explore.settings.providers) if each.overflow]
    if not names:
        explore.skip(NOT_CLAIMED)
    owned = not explore.settings.stack_url
    named = [name for name in names if explore.nightly or name in NEED_MODEL_NAME]
    # A stack that someone else started cannot be given another model name.
    names = [name for name in names if owned or name not in NEED_MODEL_NAME]
    most = 6 if explore.nightly else 2
    each = [pipelines(name, named=owned and name in named, most_agents=most) for name in names]
    if explore.nightly:
        first = [pipeline(name, named=owned) for name in names]
        explore(st.one_of(each), alongside=first, shrink_tries=0)
    else:
        explore(each, examples=1, shrink_tries=0, steady=True)


@pytest.mark.contracts("provider.works-with", "capacity.jobs-fit", seconds=15)
def test_providers_that_cut(explore):
    cutting = [each for each in claimed(explore.settings.providers) if not each.overflow]
    if not cutting:
        explore.skip(NOT_CLAIMED)
    named, smallest = not explore.settings.stack_url, min(each.window for each in cutting)
    # They differ only in their windows, so the gate spends a backend and a run on just one.
    whole = {each.name: explore.nightly or each.window == smallest for each in cutting}
    each = [
        pipelines(name, named=named and is_whole, long_facts=30, run=is_whole)
        for name, is_whole in whole.items()
    ]
    explore(each, examples=1, shrink_tries=0, steady=True)


@pytest.mark.contracts("capacity.jobs-fit", seconds=6)
def test_small_windows(explore):
    generated = [provider.long_documents()]
    if explore.nightly:
        generated.append(provider.large_graphs())
    explore(generated, pinned=[large_graph(), long_document()], examples=1, shrink_tries=2)


@pytest.mark.contracts("provider.calls-answered", "report.no-reasoning", seconds=18)
def test_tool_calls_and_reasoning(explore):
    """One property, so that what a chat shows too needs no cold runner to confirm it."""
    unclosed = at_each(["think-unclosed"], [("section",)])
    generated = [double_calls(), *unclosed, reasoning_chats()]
    explore(generated, examples=1, shrink_tries=0, steady=True)
