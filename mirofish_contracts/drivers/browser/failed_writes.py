"""Performs `FailWrite`: has a page send a write, fails it, and counts how often it is sent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.observations import Repeats
from mirofish_contracts.core.steps.browser import FailWrite, PageName
from mirofish_contracts.drivers.browser.control_search import Search
from mirofish_contracts.drivers.browser.page import Page, blocked, performs_on_page
from mirofish_contracts.drivers.browser.page_content import put_question
from mirofish_contracts.drivers.browser.proxy import is_read
from mirofish_contracts.drivers.errors import require
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.page_writes import PAGE_WRITES

_FAILURE = {"success": False, "error": "The request could not be completed."}


def count_repeats(page: Page, *write_routes: str) -> Repeats:
    """Counts how often the page sends its first write on these routes, up to its first retry."""
    if not (first := next((e for e in page.writes() if e.route in write_routes), None)):
        return Repeats()

    def count() -> int:
        # Each upload has its own multipart boundary, so their bodies never match.
        same = [
            e for e in page.writes(first.route) if e.sent == first.sent or e.route == routes.UPLOAD
        ]
        # A key lets the backend answer a repeat without doing the work again.
        return len({page.proxy.idempotency_keys.get(id(each)) or id(each) for each in same})

    if count() == 1:
        page.skip_delays()
    return Repeats(route=first.route, times_sent=count())


@performs_on_page(FailWrite)
def _fail_write(session: Session, page: Page, step: FailWrite, act: Act) -> None:
    names, write_routes = PAGE_WRITES[step.write]
    if step.write == "prepare":
        # A page prepares only a simulation that is new.
        created = session.call(routes.CREATE, json={"project_id": session.ids["project_id"]})
        if not session.keep_id("simulation_id", require(created)):
            raise blocked(session, "no simulation was created")

    def is_sent() -> bool:
        return any(map(page.writes, write_routes))

    with _failing(session, page, write_routes):
        if step.write in ("chat", "interview"):
            put_question(session, page, "report" if step.write == "chat" else "agent", act)
        else:
            _cause_write(page, names, step.write, is_sent)
        act.note(count_repeats(page, *write_routes))
        act.screenshot = page.screenshot()


@contextmanager
def _failing(session: Session, page: Page, write_routes: tuple[str, ...]) -> Iterator[None]:
    """Has the proxy fail the writes on these routes, and keep the page from changing anything."""
    proxy = page.proxy
    usual = proxy.replayed, proxy.forwards
    # Some pages start the run, or ask for the finished set-up, whenever they load.
    starts = {e.route: e for e in session.history.exchanges() if e.route == routes.START}
    proxy.replayed = starts | {
        r: Exchange(route=r, status=500, body=_FAILURE) for r in write_routes
    }
    proxy.forwards = lambda request: is_read(request) or request.route == routes.PREPARE
    try:
        yield
    finally:
        # A later retry must not reach the stack.
        page.leave()
        proxy.replayed, proxy.forwards = usual


def _cause_write(
    page: Page, names: tuple[PageName, ...], locator: str, is_sent: Callable[[], bool]
) -> None:
    """Opens each page, and then tries the controls of the last, until the write is sent."""
    for name in names:
        page.open(page.path_of(name))
        if is_sent():
            return
    page.skip_delays()  # A control may be enabled only after the next poll.
    if not is_sent():
        Search(page, locator, page.skip_delays, within=names[-1]).run(is_sent)
