"""Gives each scenario its tab, and each browser step its error handling and screenshot."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from mirofish_contracts.core.errors import OutOfTime
from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.steps.browser import OpenBrowser, PageName
from mirofish_contracts.drivers.browser import frontend
from mirofish_contracts.drivers.browser.errors import FIX_THAT_FIRST, TooSlow, Trouble
from mirofish_contracts.drivers.browser.missing_routes import check_routes
from mirofish_contracts.drivers.browser.pause import Hold
from mirofish_contracts.drivers.browser.proxy import ORIGIN, Gateway, is_read
from mirofish_contracts.drivers.jobs import project_name
from mirofish_contracts.drivers.session import AStep, Session, performs
from mirofish_contracts.pipeline import routes
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.workspace import Workspace, lower_priority

if TYPE_CHECKING:
    from mirofish_contracts.drivers.browser.chromium import Chromium
    from mirofish_contracts.drivers.browser.tab import Tab

PagePerformer = Callable[[Session, "Tab", AStep, Act], None]

_PATHS: dict[PageName, str] = {
    "home": "/",
    "graph": "/process/{project_id}",
    "setup": "/simulation/{simulation_id}",
    "run": "/simulation/{simulation_id}/start",
    "report": "/report/{report_id}",
    "interaction": "/interaction/{report_id}",
}
# The requests that the driver, too, keeps from colliding with other scenarios' work.
_LOCKS = {
    "reports": tuple(f"/api/report/{end}" for end in ("chat", "generate", "by-", "check", "list")),
    "graphs": ("/api/simulation/prepare",),
}
_BROWSERS: "WeakKeyDictionary[Workspace, Chromium]" = WeakKeyDictionary()
_HOLDS: "WeakKeyDictionary[Session, Hold]" = WeakKeyDictionary()
_TABS: "WeakKeyDictionary[Session, Tab]" = WeakKeyDictionary()


def path_of(session: Session, page: PageName) -> str:
    try:
        return _PATHS[page].format_map(session.ids)
    except KeyError as name:
        raise Trouble(
            f"the {page} page needs a {name}: {session.history.obstacle()}", FIX_THAT_FIRST
        ) from None


def hold_of(session: Session) -> Hold:
    return _HOLDS[session]


def grace(session: Session) -> float:
    """How long a page may take to show what it has been told: a few rounds of polling."""
    return session.timing.notice / 5


def replay_start(session: Session, tab: "Tab") -> None:
    """A run page that starts its run itself is told of the run that is already there."""
    starts = [each for each in session.history.exchanges() if each.route == routes.START]
    if not starts or not starts[-1].accepted:
        raise Trouble(f"no run was started: {session.history.obstacle()}", FIX_THAT_FIRST)
    tab.gateway.replayed[routes.START] = starts[-1]


@performs(OpenBrowser)
def _open_browser(session: Session, _: OpenBrowser, act: Act) -> None:
    stack = session.stack
    program, lack = frontend.find_chromium(stack.settings.browser), frontend.missing(stack)
    if lack or not program:
        act.outcome, act.detail = "skipped", str(lack)
        return
    from mirofish_contracts.drivers.browser.chromium import Chromium
    from mirofish_contracts.drivers.browser.tab import Tab

    seconds = session.timing.request
    chromium = _BROWSERS.setdefault(
        stack.workspace, Chromium(program, stack.workspace.environment(), seconds)
    )
    try:
        pages = frontend.pages_of(stack, ORIGIN)
        hold = _HOLDS[session] = Hold(session)
        session.defer(lambda: _HOLDS.pop(session))
        gateway = Gateway(pages, stack.url, stack.headers, partial(_guard, stack, hold))
        gateway.project_name = project_name(session.marker)
        gateway.storage = stack.credentials.storage if stack.credentials else {}
        session.defer(gateway.stop)
        session.deferred.enter_context(chromium.in_use())
        _TABS[session] = Tab(chromium, gateway, seconds, lambda: session.time_left() > 0)
        session.defer(lambda: _TABS.pop(session).close())
    except Trouble as trouble:
        _note(session, act, trouble)


@contextmanager
def _guard(stack: Stack, hold: Hold, request: Exchange) -> Iterator[None]:
    path = request.route.partition(" ")[2]
    with ExitStack() as guards:
        for name, starts in _LOCKS.items():
            if path.startswith(starts) and not path.endswith("status"):
                guards.enter_context(stack.lock(name))
        if not is_read(request):
            guards.enter_context(hold.lifted())
        yield


def performs_on_page(kind: type[AStep]) -> Callable[[PagePerformer[AStep]], None]:
    def register(performer: PagePerformer[AStep]) -> None:
        @performs(kind)
        def perform(session: Session, step: AStep, act: Act) -> None:
            if not (tab := _TABS.get(session)):
                act.outcome, act.detail = (
                    "skipped",
                    f"no browser is open. Put the step {OpenBrowser.name} before it.",
                )
                return
            _favour_the_page(session)
            earlier = len(tab.gateway.traffic)
            with hold_of(session).applied():
                try:
                    performer(session, tab, step, act)
                except Trouble as trouble:
                    _note(session, act, trouble)
                act.screenshot = act.screenshot or tab.screenshot()
                act.note(check_routes(session, list(tab.gateway.traffic), earlier, tab.path))

    return register


def _favour_the_page(session: Session) -> None:
    """A runner that only has to exist would starve the browser for as long as it loads."""
    if "simulation_id" in session.ids and not session.scenario.loads_a_runner:
        lower_priority(session.stack.runners(session.ids["simulation_id"]) or [])


def _note(session: Session, act: Act, trouble: Trouble) -> None:
    if session.time_left() <= 0:
        raise OutOfTime("the time budget ended")
    act.outcome = "timeout" if isinstance(trouble, TooSlow) else "failed"
    act.detail = str(trouble)
