"""The web UI, in a real browser."""

import pytest
from hypothesis import strategies as st

from mirofish_contracts.driver.browser.frontend import missing
from mirofish_contracts.model.judging import matching
from mirofish_contracts.model.scenario import Scenario
from strategies.ui import (
    EVERY_MARKUP,
    FAILING_STAGES,
    failure,
    failure_scenarios,
    finished_run,
    live_run,
    long_run,
    text_scenarios,
    visit,
)

# A runner is slow to load, so contracts share their scenarios, and those run side by side.
SCENARIOS = {
    "ui.chat-renders": [finished_run(EVERY_MARKUP)],
    "ui.text-stays-text": [finished_run(EVERY_MARKUP), live_run(EVERY_MARKUP)],
    "ui.stop-reachable": [live_run(EVERY_MARKUP)],
    "ui.viewing-is-harmless": [finished_run(EVERY_MARKUP), visit("setup"), visit("run")],
    "ui.commitment-confirmed": [long_run(days=90)],
    "ui.failure-visible": [*map(failure, FAILING_STAGES)],
}


@pytest.mark.contracts(*SCENARIOS, seconds=120)
def test_pages(explore):
    """One property, so that the frontend is built once."""
    with explore.session(Scenario(steps=())) as session:
        lack = missing(session.stack)
    if lack:
        explore.skip(lack)
    selected = matching(explore.settings.contracts or ["*"]) - matching(explore.settings.disabled)
    pinned = {s.key(): s for name, some in SCENARIOS.items() if name in selected for s in some}
    sources = {
        "ui.text-stays-text": text_scenarios(with_runs=explore.nightly),
        "ui.failure-visible": failure_scenarios(),
    }
    chosen = [source for name, source in sources.items() if name in selected]
    source = st.one_of(chosen) if chosen else None
    # Generated scenarios are no larger than the pinned ones, so the gate shrinks nothing.
    explore(source, pinned=pinned.values(), examples=len(chosen), shrink_tries=0)
