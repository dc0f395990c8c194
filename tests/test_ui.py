"""The web UI, in a real browser."""

import pytest

from mirofish_contracts.core.contract import matching
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.drivers.browser.frontend import missing
from strategies import learned, ui

# A browser is slow, so contracts share their scenarios, and those run in parallel.
FINISHED, LIVE = ui.every_markup().map(ui.finished_run), ui.every_markup().map(ui.live_run)
FAILURES = {phase: ui.failures(phase) for phase in ui.PHASES} | {"report": ui.failed_writes()}
STRATEGIES = {
    "ui.chat-renders": [FINISHED],
    "ui.text-stays-text": [FINISHED, LIVE],
    "ui.stop-reachable": [LIVE],
    "ui.viewing-is-harmless": [FINISHED, ui.visits("setup"), ui.visits("run")],
    "ui.commitment-confirmed": [ui.long_runs()],
    "ui.matches-api": [ui.capped_starts(), FINISHED, LIVE],
    "ui.failure-visible": [*FAILURES.values()],
    "ui.one-write": [FAILURES["upload"], FAILURES["report"], FINISHED],
}
NIGHTLY = {
    "ui.text-stays-text": [ui.markup_texts().map(ui.report_only)],
    "ui.failure-visible": [ui.rarer_failures()],
}


@pytest.mark.contracts(*STRATEGIES, seconds=136)
def test_pages(explore):
    """Tests every browser contract in one property, so that the frontend is built once."""
    with explore.session(Scenario(steps=())) as session:
        problem = missing(session.stack)
    if problem:
        explore.skip(problem)
    selected = matching(explore.settings.contracts or ["*"]) - matching(explore.settings.disabled)
    tables = (STRATEGIES, NIGHTLY) if explore.nightly else (STRATEGIES,)
    chosen = [
        each for table in tables for name in table if name in selected for each in table[name]
    ]
    distinct = {id(each): each for each in chosen}
    walks = [learned.walked_pages()] if "ui.matches-api" in selected else []
    explore(list(distinct.values()), learning=walks, examples=1, steady=True)
