"""A Chromium with one open page. Only the thread that made it may use it."""

import base64
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

import psutil
from playwright.sync_api import Dialog, Error, Locator, Request, sync_playwright

from mirofish_contracts.browser.gateway import ORIGIN, Gateway
from mirofish_contracts.browser.trouble import TooSlow, Trouble
from mirofish_contracts.history import Exchange

_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # These two close the ways round the proxy.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)
_GLANCE = 0.1
_LULL = 0.25
_NAVIGATED = "context was destroyed"


@contextmanager
def _as_trouble() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Trouble(f"the browser said: {error.message[:600]}") from None


class Tab:
    def __init__(
        self, chromium: Path, gateway: Gateway, environment: Mapping[str, str], seconds: float
    ) -> None:
        """`seconds` is how long a page may take to load or to come to rest."""
        self.gateway, self.seconds = gateway, seconds
        self.agreeing = True
        """Whether native dialogs are accepted."""
        self.dialogs: list[str] = []
        self.errors: list[str] = []
        self._path = "/"
        self._asked: list[str] = []
        self._loading: set[Request] = set()
        self._first = 0
        with _as_trouble(), ExitStack() as undo:
            playwright = undo.enter_context(sync_playwright())
            browser = playwright.chromium.launch(
                executable_path=chromium,
                args=_FLAGS,
                env=dict(environment),
                proxy={"server": gateway.url, "bypass": "<-loopback>"},
            )
            undo.callback(browser.close)
            processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")
            ids = {each["type"]: each["id"] for each in processes["processInfo"]}
            self._process = psutil.Process(ids["browser"])
            context = browser.new_context(
                viewport={"width": 1440, "height": 900}, service_workers="block"
            )
            context.set_default_timeout(seconds * 1000)
            context.add_init_script(path=Path(__file__).with_name("probe.js"))
            self.page = context.new_page()
            self._undo = undo.pop_all()
        self.page.on("request", self._note_request)
        self.page.on("requestfinished", lambda request: self._loading.discard(request))
        self.page.on("requestfailed", lambda request: self._loading.discard(request))
        # The requests of a page that was left never report their end.
        self.page.on("load", lambda page: self._loading.clear())
        self.page.on("dialog", self._answer_dialog)
        self.page.on("pageerror", lambda error: self.errors.append(error.message))

    def close(self) -> None:
        # Ctrl-C reaches Playwright's driver before it reaches us, and that raises bare exceptions.
        with suppress(Exception):
            self._undo.close()

    @contextmanager
    def limited_to(self, seconds: float) -> Iterator[None]:
        """Kills the browser when time is up, since nothing else interrupts a frozen page."""
        deadline = monotonic() + seconds
        timer = threading.Timer(seconds, self._kill)
        timer.daemon = True
        timer.start()
        try:
            with _as_trouble():
                yield
        except Trouble:
            if monotonic() >= deadline:
                raise TooSlow(f"the page was still busy after {seconds:.0f} s") from None
            raise
        finally:
            timer.cancel()

    def _kill(self) -> None:
        with suppress(psutil.Error):
            for process in (*self._process.children(recursive=True), self._process):
                process.kill()

    def _note_request(self, request: Request) -> None:
        self._asked.append(urlsplit(request.url).path)
        if request.resource_type != "eventsource":
            self._loading.add(request)

    def _answer_dialog(self, dialog: Dialog) -> None:
        if dialog.type == "beforeunload":
            return dialog.accept()
        self.dialogs.append(dialog.message)
        dialog.accept() if self.agreeing else dialog.dismiss()

    @property
    def traffic(self) -> list[Exchange]:
        """The API requests since the page was opened."""
        return self.gateway.traffic[self._first :]

    @property
    def writes(self) -> list[Exchange]:
        return self.gateway.writes_since(self._first)

    @property
    def path(self) -> str:
        return urlsplit(self.page.url).path

    def open(self, path: str) -> None:
        self.page.goto("about:blank")
        self._path, self._first = path, len(self.gateway.traffic)
        self._asked.clear()
        self.errors.clear()
        answer = self.page.goto(ORIGIN + path)
        if answer and not answer.ok:
            raise Trouble(f"the page {path} was answered with status {answer.status}")
        if path != "/":
            self.until(lambda: self.traffic, f"the page {path} asked the stack nothing")
        self.settle()

    def reopen(self) -> None:
        self.open(self._path)

    def probe(self, function: str, argument: Any = None) -> Any:
        """Calls a function of probe.js, again if the page navigates meanwhile."""
        while True:
            try:
                return self.page.evaluate(f"each => mirofishProbe.{function}(each)", argument)
            except Error as error:
                if _NAVIGATED not in error.message:
                    raise
                self.page.wait_for_load_state()

    def linger(self, seconds: float = _GLANCE) -> None:
        self.probe("linger", seconds)

    def until(self, condition: Callable[[], object], otherwise: str) -> None:
        deadline = monotonic() + self.seconds
        while not condition():
            if monotonic() > deadline:
                raise TooSlow(otherwise)
            self.linger()

    def comes_true(self, condition: Callable[[], object], seconds: float) -> bool:
        """Gives the page that long on its own clock. Waiting for the stack does not count."""
        for _ in range(math.ceil(seconds / _GLANCE)):
            if condition():
                return True
            self.drain()
            self.linger()
        return bool(condition())

    def drain(self) -> None:
        """Waits for the answers to what the page has asked so far."""
        loading, asked = set(self._loading), self.traffic
        self.until(
            lambda: not loading & self._loading and all(e.status or e.problem for e in asked),
            "the page's requests were not answered",
        )

    def settle(self, lull: float = _LULL) -> None:
        """Waits until the page does nothing but repeat reads that it has made before."""

        def at_rest() -> bool:
            known, writes = set(self._asked), len(self.writes)
            self.drain()
            self.linger(lull)
            return known.issuperset(self._asked) and writes == len(self.writes)

        self.until(at_rest, "the page did not come to rest")

    def text(self) -> str:
        """What the page shows, and has said in native dialogs."""
        return "\n".join([self.page.locator("body").inner_text(), *self.dialogs])

    def find(self, selector: str) -> Locator:
        return self.page.locator(selector).filter(visible=True)

    def controls(self, selector: str = "") -> list[str]:
        among = self.find(selector).element_handles() if selector else None
        return list(self.probe("controls", among))

    def press(self, control: str) -> None:
        try:
            self.page.evaluate("name => mirofishProbe.press(name)", control)
        except Error as error:
            if _NAVIGATED not in error.message:
                raise
        self.settle()

    def screenshot(self) -> str | None:
        with suppress(Error):
            return base64.b64encode(self.page.screenshot(animations="disabled")).decode()
        return None
