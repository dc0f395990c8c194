"""Performs the steps that hold a page against the API: what it shows, and what it sends."""

from typing import TYPE_CHECKING

from mirofish_contracts.driver.browser.acting import start_from_the_page
from mirofish_contracts.driver.browser.using import grace, path_of, performs_on_page
from mirofish_contracts.driver.session import Session
from mirofish_contracts.model import routes
from mirofish_contracts.model.history import Act
from mirofish_contracts.model.observations import Cap, PageWords
from mirofish_contracts.model.script import DEFAULT_HOURS
from mirofish_contracts.model.world import words_in
from mirofish_contracts.model.world_steps import ReadReportPage, StartCapped

if TYPE_CHECKING:
    from mirofish_contracts.driver.browser.tab import Tab

# On the steps of the usual slider, and no page's default.
_CAP = 15


@performs_on_page(ReadReportPage)
def _read_report_page(session: Session, tab: "Tab", _: ReadReportPage, act: Act) -> None:
    stored = set(words_in(session.read(routes.REPORT).data.get("markdown_content")))
    tab.open(path_of(session, "report"))
    tab.until(
        lambda: not tab.probe("waiting") or words_in(tab.text()),
        "the report page did not get ready",
    )
    tab.comes_true(lambda: stored <= set(words_in(tab.text())), 2 * grace(session))
    act.note(PageWords(words=words_in(tab.text())))


@performs_on_page(StartCapped)
def _start_capped(session: Session, tab: "Tab", _: StartCapped, act: Act) -> None:
    def set_the_cap() -> None:
        tab.comes_true(lambda: tab.probe("setCap", [_CAP, DEFAULT_HOURS]), grace(session))
        act.note(Cap(cap=tab.probe("setCap", [_CAP, DEFAULT_HOURS])))

    tab.agreeing = True
    start_from_the_page(session, tab, act, set_the_cap)
