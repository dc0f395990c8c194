"""Performs the steps that hold a page against the API: what it shows, and what it sends."""

from typing import TYPE_CHECKING

from mirofish_contracts.core.history import Act
from mirofish_contracts.core.observations import Cap, PageWords
from mirofish_contracts.core.script import DEFAULT_HOURS
from mirofish_contracts.core.steps.canaries import ReadReportPage, StartCapped
from mirofish_contracts.drivers.browser.run_controls import start_from_the_page
from mirofish_contracts.drivers.browser.step_wrapper import grace, path_of, performs_on_page
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in

if TYPE_CHECKING:
    from mirofish_contracts.drivers.browser.tab import Tab

# On the steps of the usual slider, and no page's default.
_CAP = 15


@performs_on_page(ReadReportPage)
def _read_report_page(session: Session, tab: "Tab", _: ReadReportPage, act: Act) -> None:
    stored = set(canaries_in(session.read(routes.REPORT).data.get("markdown_content")))
    tab.open(path_of(session, "report"))
    tab.until(
        lambda: not tab.probe("waiting") or canaries_in(tab.text()),
        "the report page did not get ready",
    )
    tab.comes_true(lambda: stored <= set(canaries_in(tab.text())), 2 * grace(session))
    act.note(PageWords(words=canaries_in(tab.text())))


@performs_on_page(StartCapped)
def _start_capped(session: Session, tab: "Tab", _: StartCapped, act: Act) -> None:
    def set_the_cap() -> None:
        tab.comes_true(lambda: tab.probe("setCap", [_CAP, DEFAULT_HOURS]), grace(session))
        act.note(Cap(cap=tab.probe("setCap", [_CAP, DEFAULT_HOURS])))

    tab.agreeing = True
    start_from_the_page(session, tab, act, set_the_cap)
