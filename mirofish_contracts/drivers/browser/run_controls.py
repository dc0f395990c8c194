"""Performs the steps that ask what a page does to a run: stop it, start it, or disturb it."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import PageVisit, Snapshot, StartSearch, StopSearch
from mirofish_contracts.core.outcomes import LIVE
from mirofish_contracts.core.steps.browser import FindStart, FindStop, Visit
from mirofish_contracts.drivers.browser.control_search import Search
from mirofish_contracts.drivers.browser.errors import FIX_THAT_FIRST, Trouble
from mirofish_contracts.drivers.browser.forms import locator
from mirofish_contracts.drivers.browser.step_wrapper import (
    grace,
    hold_of,
    path_of,
    performs_on_page,
)
from mirofish_contracts.drivers.lifecycle import check_claim
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.pipeline import routes

if TYPE_CHECKING:
    from mirofish_contracts.drivers.browser.tab import Tab

# Long enough for a page that acts a moment after it has loaded.
_STAY = 1.0


def _search(session: Session, tab: "Tab", name: str) -> Search:
    selector = locator(session, name)
    if not tab.comes_true(lambda: tab.controls(selector), grace(session)) and selector:
        raise Trouble(
            f"browser.locators.{name} matches no enabled control on the page", "Correct it"
        )
    return Search(tab, path_of(session, "setup"), grace(session), selector)


@performs_on_page(FindStop)
def _find_stop(session: Session, tab: "Tab", _: FindStop, act: Act) -> None:
    timing = session.timing
    if not session.calls("agent"):
        raise Trouble(f"there is no live run to stop: {session.history.obstacle()}", FIX_THAT_FIRST)
    if (state := session.state()) not in LIVE:
        raise Trouble(
            f"the run was {state or 'without a status'} before its page could be tried",
            "Check the run.* verdicts, and that opening the run page ends no run",
        )
    act.screenshot = tab.screenshot()
    judged = len(tab.gateway.traffic)

    def is_quiet() -> bool:
        tab.linger()
        # A runner that gets no CPU is quiet too.
        over = session.runners() == 0 or session.state() != "running"
        return over and session.now() - session.last_call_at() >= timing.quiet

    def halted() -> bool:
        nonlocal judged
        asked = [each for each in tab.gateway.writes_since(judged) if each.route != routes.START]
        judged = len(tab.gateway.traffic)
        # A press that asked nothing of the stack has halted nothing.
        if not asked:
            return False
        with hold_of(session).lifted():
            return session.until(is_quiet, timing.halt + timing.quiet)

    search = _search(session, tab, "stop")
    presses = search.run(halted)
    calls = len(session.calls("agent"))
    if not presses:
        with hold_of(session).lifted():
            session.until(lambda: len(session.calls("agent")) > calls, timing.notice)
    calls_after = len(session.calls("agent")) - calls
    act.note(StopSearch(tried=len(search.tried), halted_by=presses, calls_after=calls_after))


@performs_on_page(FindStart)
def _find_start(session: Session, tab: "Tab", _: FindStart, act: Act) -> None:
    tab.agreeing = False
    start_from_the_page(session, tab, act, lambda: None)
    search = act.saw(StartSearch)
    if search.commitment and len(search.presses or []) <= 1:
        check_claim(session, search.commitment)


def start_from_the_page(
    session: Session, tab: "Tab", act: Act, fill_in: Callable[[], None]
) -> None:
    tab.open(path_of(session, "setup"))
    tab.until(lambda: not tab.probe("waiting") or _starts(tab), "the set-up page did not get ready")

    def started() -> bool:
        if tab.path == path_of(session, "run"):
            tab.comes_true(lambda: _starts(tab), _STAY)
            tab.drain()
        return bool(_starts(tab))

    fill_in()
    search = replace(_search(session, tab, "start"), fill_in=fill_in)
    presses = [] if _starts(tab) else search.run(started, afresh=True)
    answer = next(reversed(_starts(tab)), None)
    if answer and not answer.accepted and not answer.refused:
        raise Trouble(
            f"the page's start met an error: {shorten(answer.reason, 300)}", FIX_THAT_FIRST
        )
    if answer:
        # So that the run is ended with the scenario, on any stack.
        session.defer(
            lambda: session.stack.owned or session.call(routes.STOP, json=session.simulation)
        )
    commitment = None
    if answer and answer.accepted:
        commitment = answer.data or session.read(routes.RUN_STATUS).data
    act.note(
        StartSearch(
            tried=len(search.tried), presses=presses, dialogs=tab.dialogs, commitment=commitment
        )
    )


def _starts(tab: "Tab") -> list[Exchange]:
    return [each for each in tab.writes if each.route == routes.START]


@performs_on_page(Visit)
def _visit(session: Session, tab: "Tab", step: Visit, act: Act) -> None:
    path = path_of(session, step.page)
    tab.gateway.replayed.clear()
    before, calls = _state(session), len(session.calls())
    tab.open(path)
    tab.settle(_STAY)
    after = _state(session)
    # The monitor of the run that was replaced may write its own state over the new one's.
    after.starts += [each.data.get("started_at") for each in _starts(tab) if each.accepted]
    writes = sorted({each.route for each in tab.writes})
    stages = sorted({call.stage for call in session.calls()[calls:]})
    act.note(PageVisit(before=before, after=after, writes=writes, stages=stages))


def _state(session: Session) -> Snapshot:
    status = session.read(routes.RUN_STATUS)
    runners = session.stack.runners(session.ids["simulation_id"]) or []
    return Snapshot(
        status=session.history.state(status),
        starts=[status.data.get("started_at")],
        runners=sorted(runner.pid for runner in runners),
        report=session.state(routes.REPORT) if "report_id" in session.ids else None,
    )
