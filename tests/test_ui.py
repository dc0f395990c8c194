"""The web UI, in a real browser."""

import pytest

from mirofish_contracts.browser.frontend import missing
from mirofish_contracts.judging import matching
from mirofish_contracts.scenario import Scenario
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
}


@pytest.fixture
def browse(explore):
    def run(source, pinned):
        with explore.session(Scenario(steps=())) as session:
            lack = missing(session.stack)
        if lack:
            explore.skip(lack)
        # Generated scenarios are no larger than the pinned ones, so the gate shrinks nothing.
        explore(source, pinned=pinned, examples=1, shrink_tries=0)

    return run


@pytest.mark.contracts(*SCENARIOS, seconds=55)
def test_pages_of_a_simulation(explore, browse):
    selected = matching(explore.settings.contracts or ["*"]) - set(explore.settings.disabled)
    wanted = {s.key(): s for name, some in SCENARIOS.items() if name in selected for s in some}
    texts = text_scenarios(with_runs=explore.nightly) if "ui.text-stays-text" in selected else None
    browse(texts, wanted.values())


@pytest.mark.contracts("ui.failure-visible", seconds=25)
def test_pages_of_a_failure(browse):
    browse(failure_scenarios(), map(failure, FAILING_STAGES))
