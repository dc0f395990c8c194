"""Gives each scenario its tab, and each browser step its screenshot and its check of routes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from weakref import WeakKeyDictionary

from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.steps.browser import OpenBrowser, OpenRun, PageName, Walk
from mirofish_contracts.drivers.browser import frontend
from mirofish_contracts.drivers.browser.chromium import Chromium
from mirofish_contracts.drivers.browser.missing_routes import check_routes
from mirofish_contracts.drivers.browser.pause import RunPause
from mirofish_contracts.drivers.browser.proxy import Proxy, is_read
from mirofish_contracts.drivers.browser.tab import Tab
from mirofish_contracts.drivers.errors import StepFailed, StepSkipped, recorded_in
from mirofish_contracts.drivers.jobs import project_name
from mirofish_contracts.drivers.session import AStep, Performer, Session, performs
from mirofish_contracts.pipeline import routes
from mirofish_contracts.stack.tracing import step_header
from mirofish_contracts.stack.workspace import Workspace, lower_priority

FIX_THAT_FIRST = "Fix that first"
_PATHS: dict[PageName, str] = {
    "home": "/",
    "graph": "/process/{project_id}",
    "setup": "/simulation/{simulation_id}",
    "run": "/simulation/{simulation_id}/start",
    "report": "/report/{report_id}",
    "interaction": "/interaction/{report_id}",
}
# Class names are the same in every language of the UI.
_DEFAULT_LOCATORS = {
    "question": "textarea, input[type=text], input:not([type]), [role=textbox]",
    "agent-menu": ".agent-pill",
    "agent": ".dropdown-item",
    "survey": ".survey-pill",
    "survey-agent": ".agent-checkbox",
}
# The paths for which a page's request takes the same lock as the other steps' requests.
_LOCKS = {
    "reports": tuple(f"/api/report/{end}" for end in ("chat", "generate", "by-", "check", "list")),
    "graphs": ("/api/simulation/prepare",),
}


class Page(Tab):
    """A scenario's tab, which knows MiroFish's pages and the user's settings."""

    def __init__(self, session: Session, chromium: Chromium, proxy: Proxy) -> None:
        login = session.stack.credentials
        super().__init__(chromium, proxy, login.storage if login else {}, session.check_time)
        self._session, self.pause = session, RunPause(session)
        self.locators = _DEFAULT_LOCATORS | session.stack.settings.browser.locators
        """Without one for a control, the control is found by its effect."""
        self.grace = session.timing.notice / 5
        """The seconds that a page may take to show what it was sent: a few rounds of polling."""
        proxy.project_name, proxy.guard = project_name(session.marker), self._guard
        proxy.inherited_path = session.stack.served.inherited_path

    @contextmanager
    def _guard(self, request: Exchange) -> Iterator[None]:
        path = request.route.partition(" ")[2]
        with ExitStack() as guards:
            for name, prefixes in _LOCKS.items():
                if path.startswith(prefixes) and not path.endswith("status"):
                    reads = request.route not in (routes.GENERATE_REPORT, routes.PREPARE)
                    guards.enter_context(self._session.lock(name, reads=reads))
            if not is_read(request):
                guards.enter_context(self.pause.lifted())
            yield

    def path_of(self, page: PageName) -> str:
        try:
            return _PATHS[page].format_map(dict(self._session.ids))
        except KeyError as name:
            raise blocked(self._session, f"the {page} page needs a {name}") from None

    def submit(self, text: str) -> None:
        """Types into the text box. Then it presses the control that this enabled, or else Enter."""
        box, button = self.locators["question"], self.locators.get("send", "")
        remedy = "Name it in browser.locators.question"
        self.expect(lambda: self.shows(box), "the page shows no text box", remedy)
        before, writes = set(self.controls()), len(self.writes())
        self.run(self.find(box).last.fill(text))
        self.await_idle()
        if enabled := [name for name in self.controls(button) if button or name not in before]:
            self.press(enabled[0])
        else:
            self.run(self.find(box).last.press("Enter"))
        if not self.until(lambda: len(self.writes()) > writes, self._session.timing.quiet):
            raise StepFailed("the form sent nothing", "Name its button in browser.locators.send")


PagePerformer = Callable[[Session, Page, AStep, Act], None]
_BROWSERS: WeakKeyDictionary[Workspace, Chromium] = WeakKeyDictionary()
_PAGES: dict[Session, Page] = {}


def blocked(session: Session, cause: str) -> StepFailed:
    """Returns the error for a step that cannot go on because an earlier one went wrong."""
    return StepFailed(f"{cause}: {session.history.obstacle()}", FIX_THAT_FIRST)


def performs_on_page(kind: type[AStep]) -> Callable[[PagePerformer[AStep]], Performer[AStep]]:
    """Like `performs`, for a function that also takes the scenario's page."""

    def wrap(performer: PagePerformer[AStep]) -> Performer[AStep]:
        @performs(kind)
        def perform(session: Session, step: AStep, act: Act) -> None:
            if not (page := _PAGES.get(session)):
                raise StepSkipped("no browser is open", f"Put the step {OpenBrowser.name} first")
            if not session.scenario.loads_a_runner:
                # No step needs this runner loaded, and its loading would starve the browser.
                lower_priority(session.runner_processes())
            earlier = len(page.proxy.traffic)
            with page.pause.applied():
                with recorded_in(act):
                    performer(session, page, step, act)
                # A walk ends on whichever screen came last.
                if not (act.screenshot or isinstance(step, Walk)):
                    act.screenshot = page.screenshot()
                act.note(check_routes(session, list(page.proxy.traffic), earlier, page.path))

        return perform

    return wrap


@performs(OpenBrowser)
def _open_browser(session: Session, _: OpenBrowser, act: Act) -> None:
    stack, deferred = session.stack, session.deferred
    program, problem = frontend.find_chromium(stack.settings.browser), frontend.missing(stack)
    if problem or not program:
        raise StepSkipped(str(problem))
    chromium = Chromium(program, stack.workspace.environment(), session.timing.request)
    chromium = _BROWSERS.setdefault(stack.workspace, chromium)
    headers = {**stack.headers, **(step_header() if stack.owned else {})}
    proxy = Proxy(frontend.pages_of(stack), stack.url, headers)
    session.defer(proxy.close)
    deferred.enter_context(chromium.in_use())
    _PAGES[session] = deferred.enter_context(closing(Page(session, chromium, proxy)))
    session.defer(lambda: _PAGES.pop(session, None))


@performs_on_page(OpenRun)
def _open_run(session: Session, page: Page, _: OpenRun, act: Act) -> None:
    starts = [each for each in session.history.exchanges() if each.route == routes.START]
    if not starts or not starts[-1].accepted:
        raise blocked(session, "no run was started")
    # A page that starts the run when it loads gets the answer of the start that was already made.
    page.proxy.replayed[routes.START] = starts[-1]
    page.open(page.path_of("run"))
