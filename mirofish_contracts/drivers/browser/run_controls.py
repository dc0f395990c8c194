"""Performs the steps that find out what a page does to a run: stop it, start it, or disturb it."""

from collections.abc import Callable
from functools import partial

from mirofish_contracts.core.history import Act
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Cap, PageVisit, Snapshot, StartSearch, StopSearch
from mirofish_contracts.core.outcomes import LIVE
from mirofish_contracts.core.script import DEFAULT_HOURS
from mirofish_contracts.core.steps.browser import FindStart, FindStop, Visit
from mirofish_contracts.core.steps.canaries import StartCapped
from mirofish_contracts.drivers.browser.control_search import Search
from mirofish_contracts.drivers.browser.page import FIX_THAT_FIRST, Page, blocked, performs_on_page
from mirofish_contracts.drivers.browser.proxy import is_read
from mirofish_contracts.drivers.browser.tab import FIRST_INTERVAL
from mirofish_contracts.drivers.errors import StepFailed
from mirofish_contracts.drivers.lifecycle import check_round_count
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.pipeline import routes

# Long enough for a page that acts a moment after it has loaded.
_SECONDS_AFTER_LOAD = 1.0
# A value that MiroFish's slider can take, and no page's default.
_ROUND_CAP = 15


@performs_on_page(FindStop)
def _find_stop(session: Session, page: Page, _: FindStop, act: Act) -> None:
    if not session.calls("agent"):
        raise blocked(session, "there is no live run to stop")
    if (state := session.state()) not in LIVE:
        cause = f"the run was {state or 'without a status'} before its page could be tried"
        raise StepFailed(
            cause, "Check the run.* verdicts, and that opening the run page ends no run"
        )
    act.screenshot = page.screenshot()
    timing, checked = session.timing, len(page.proxy.traffic)

    def is_quiet() -> bool:
        page.probe("sleep", FIRST_INTERVAL)
        # Silence is not enough, because a runner that gets no CPU is silent too.
        is_over = session.runners() == 0 or session.state() != "running"
        return is_over and session.silence() >= timing.quiet

    def has_halted() -> bool:
        nonlocal checked
        checked += len(requests := page.proxy.traffic[checked:])
        if all(is_read(each) or each.route == routes.START for each in requests):
            return False
        with page.pause.lifted():
            return session.until(is_quiet, timing.halt + timing.quiet)

    search = Search(page, "stop")
    presses, calls = search.run(has_halted), len(session.calls("agent"))
    if not presses:
        with page.pause.lifted():
            session.until(lambda: len(session.calls("agent")) > calls, timing.notice)
    calls_after = len(session.calls("agent")) - calls
    act.note(StopSearch(tried=len(search.tried), halted_by=presses, calls_after=calls_after))


@performs_on_page(FindStart)
def _find_start(session: Session, page: Page, _: FindStart, act: Act) -> None:
    page.accepts_dialogs = False
    act.note(seen := _start_on_page(session, page, fill_in=lambda: None))
    if seen.commitment and len(seen.presses or []) <= 1:
        check_round_count(session, seen.commitment)


@performs_on_page(StartCapped)
def _start_capped(session: Session, page: Page, _: StartCapped, act: Act) -> None:
    def set_cap() -> None:
        page.until(lambda: page.probe("setCap", [_ROUND_CAP, DEFAULT_HOURS]), page.grace)
        act.note(Cap(cap=page.probe("setCap", [_ROUND_CAP, DEFAULT_HOURS])))

    page.accepts_dialogs = True
    act.note(_start_on_page(session, page, fill_in=set_cap))


def _start_on_page(session: Session, page: Page, fill_in: Callable[[], None]) -> StartSearch:
    """Opens the set-up page, and tries its controls until one starts the run."""
    starts = partial(page.writes, routes.START)

    def has_started() -> bool:
        if page.path == page.path_of("run"):
            page.until(starts, _SECONDS_AFTER_LOAD)
            page.await_answers()
        return bool(starts())

    page.open(page.path_of("setup"))
    page.expect(lambda: not page.probe("waiting") or starts(), "the set-up page did not get ready")
    fill_in()
    search = Search(page, "start", fill_in)
    presses = [] if starts() else search.run(has_started, reload=True)
    seen = StartSearch(tried=len(search.tried), presses=presses, dialogs=page.dialogs)
    if answer := next(reversed(starts()), None):
        if not (answer.accepted or answer.refused):
            reason = shorten(answer.reason, 300)
            raise StepFailed(f"the page's start met an error: {reason}", FIX_THAT_FIRST)
        if not session.stack.owned:
            # The history lacks the page's start, so the usual cleanup would not stop this run.
            session.defer(lambda: session.call(routes.STOP, json=session.simulation))
        if answer.accepted:
            seen.commitment = answer.data or session.read(routes.RUN_STATUS).data
    return seen


@performs_on_page(Visit)
def _visit(session: Session, page: Page, step: Visit, act: Act) -> None:
    path = page.path_of(step.page)
    page.proxy.replayed.clear()
    before, calls = _snapshot(session), len(session.calls())
    page.open(path)
    page.await_idle(_SECONDS_AFTER_LOAD)
    after, starts = _snapshot(session), page.writes(routes.START)
    # The monitor of a run that was replaced may write its own state over the new one's.
    after.starts += [each.data.get("started_at") for each in starts if each.accepted]
    writes = sorted({each.route for each in page.writes()})
    stages = sorted({call.stage for call in session.calls()[calls:]})
    act.note(PageVisit(before=before, after=after, writes=writes, stages=stages))


def _snapshot(session: Session) -> Snapshot:
    status = session.read(routes.RUN_STATUS)
    return Snapshot(
        status=session.history.state(status),
        starts=[status.data.get("started_at")],
        runners=sorted(runner.pid for runner in session.runner_processes()),
        report=session.state(routes.REPORT) if "report_id" in session.ids else None,
    )
