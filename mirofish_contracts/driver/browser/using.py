"""Gives each scenario its tab, and each browser step its error handling and screenshot."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from mirofish_contracts.driver.browser import frontend
from mirofish_contracts.driver.browser.gateway import ORIGIN, Gateway
from mirofish_contracts.driver.browser.trouble import TooSlow, Trouble
from mirofish_contracts.driver.jobs import project_name
from mirofish_contracts.driver.session import AStep, Session, performs
from mirofish_contracts.model import routes
from mirofish_contracts.model.errors import OutOfTime
from mirofish_contracts.model.history import Act
from mirofish_contracts.model.page_steps import OpenBrowser, PageName
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.workspace import Workspace, lower_priority

if TYPE_CHECKING:
    from mirofish_contracts.driver.browser.chromium import Chromium
    from mirofish_contracts.driver.browser.tab import Tab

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
_TABS: "WeakKeyDictionary[Session, Tab]" = WeakKeyDictionary()


def path_of(session: Session, page: PageName) -> str:
    try:
        return _PATHS[page].format_map(session.ids)
    except KeyError as name:
        raise Trouble(f"the {page} page needs a {name}. {session.history.obstacle()}") from None


def grace(session: Session) -> float:
    """How long a page may take to show what it has been told: a few rounds of polling."""
    return session.timing.notice / 5


def replay_start(session: Session, tab: "Tab") -> None:
    """A run page that starts its run itself is told of the run that is already there."""
    starts = [each for each in session.history.exchanges() if each.route == routes.START]
    if not starts or not starts[-1].accepted:
        raise Trouble(f"no run was started. {session.history.obstacle()}")
    tab.gateway.replayed[routes.START] = starts[-1]


@performs(OpenBrowser)
def _open_browser(session: Session, _: OpenBrowser, act: Act) -> None:
    stack = session.stack
    program, lack = frontend.find_chromium(stack.settings.browser), frontend.missing(stack)
    if lack or not program:
        act.outcome, act.detail = "skipped", str(lack)
        return
    from mirofish_contracts.driver.browser.chromium import Chromium
    from mirofish_contracts.driver.browser.tab import Tab

    seconds = session.timing.request
    chromium = _BROWSERS.setdefault(
        stack.workspace, Chromium(program, stack.workspace.environment(), seconds)
    )
    try:
        pages = frontend.pages_of(stack, ORIGIN)
        gateway = Gateway(pages, stack.url, stack.headers, lambda path: _guard(stack, path))
        gateway.project_name = project_name(session.marker)
        gateway.storage = stack.credentials.storage if stack.credentials else {}
        session.defer(gateway.stop)
        session.deferred.enter_context(chromium.in_use())
        _TABS[session] = Tab(chromium, gateway, seconds, lambda: session.time_left() > 0)
        session.defer(lambda: _TABS.pop(session).close())
    except Trouble as trouble:
        _note(session, act, trouble)


def _guard(stack: Stack, path: str) -> AbstractContextManager[Any]:
    names = [name for name, starts in _LOCKS.items() if path.startswith(starts)]
    return stack.lock(names[0]) if names and not path.endswith("status") else nullcontext()


def performs_on_page(kind: type[AStep]) -> Callable[[PagePerformer[AStep]], None]:
    def register(performer: PagePerformer[AStep]) -> None:
        @performs(kind)
        def perform(session: Session, step: AStep, act: Act) -> None:
            if not (tab := _TABS.get(session)):
                act.outcome, act.detail = "skipped", f"it needs the step {OpenBrowser.name} first"
                return
            _favour_the_page(session)
            try:
                performer(session, tab, step, act)
            except Trouble as trouble:
                _note(session, act, trouble)
            act.screenshot = act.screenshot or tab.screenshot()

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
