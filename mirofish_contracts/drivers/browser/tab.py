"""One scenario's page, with cookies and a gateway of its own."""

import base64
import itertools
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

from playwright.async_api import Dialog, Error, FilePayload, Locator, Page, Request

from mirofish_contracts.core.history import Exchange
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.waiting import MOST_SLOWDOWN, slowdown
from mirofish_contracts.drivers.browser.chromium import Chromium, Result
from mirofish_contracts.drivers.browser.errors import TooSlow, Trouble
from mirofish_contracts.drivers.browser.proxy import ORIGIN, Gateway
from mirofish_contracts.drivers.browser.screenshot_masks import (
    SNAPSHOT_OPTIONS,
    Box,
    boxes_to_cover,
    secret_parts,
)

_GLANCE = 0.1
# Each look is several round trips, so looks grow rarer. A passing notice stays longer than this.
_LONGEST_GLANCE = 0.6
_LULL = 0.25
_SCREENSHOT_TRIES = 3
_NAVIGATED = "context was destroyed"


def _glances() -> Iterator[float]:
    return (min(_GLANCE * number, _LONGEST_GLANCE) for number in itertools.count(1))


class Tab:
    def __init__(
        self, chromium: Chromium, gateway: Gateway, seconds: float, wanted: Callable[[], bool]
    ) -> None:
        """A page may take `seconds` to load or to come to rest, for as long as it is `wanted`."""
        self.gateway = gateway
        self.agreeing = True
        """Whether native dialogs are accepted."""
        self.dialogs: list[str] = []
        self.errors: list[str] = []
        self._chromium, self._seconds, self._wanted = chromium, seconds, wanted
        self._path = "/"
        self._asked: list[str] = []
        self._loading: set[Request] = set()
        self._first = 0
        self._page = self._run(self._new_page())
        self._devtools = self._run(self._page.context.new_cdp_session(self._page))

    async def _new_page(self) -> Page:
        stored: Any = [{"name": key, "value": text} for key, text in self.gateway.storage.items()]
        context = await self._chromium.browser.new_context(
            viewport={"width": 1440, "height": 900},
            service_workers="block",
            storage_state={"origins": [{"origin": ORIGIN, "localStorage": stored}]}
            if stored
            else None,
            proxy={"server": self.gateway.url, "bypass": "<-loopback>"},
        )
        context.set_default_timeout(self._seconds * MOST_SLOWDOWN * 1000)
        await context.add_init_script(path=Path(__file__).with_name("probe.js"))
        page = await context.new_page()
        page.on("request", self._note_request)
        page.on("requestfinished", lambda request: self._loading.discard(request))
        page.on("requestfailed", lambda request: self._loading.discard(request))
        # The requests of a page that was left never report their end.
        page.on("load", lambda _: self._loading.clear())
        page.on("dialog", self._answer_dialog)
        page.on("pageerror", lambda error: self.errors.append(error.message))
        return page

    def close(self) -> None:
        with suppress(Trouble):
            self._chromium.run(self._page.context.close())

    def _run(self, call: Coroutine[Any, Any, Result]) -> Result:
        if not self._wanted():
            call.close()
            raise TooSlow("the time budget ended", "Raise --budget")
        return self._chromium.run(call, self._seconds, self._wanted)

    def _note_request(self, request: Request) -> None:
        self._asked.append(urlsplit(request.url).path)
        if request.resource_type != "eventsource":
            self._loading.add(request)

    async def _answer_dialog(self, dialog: Dialog) -> None:
        leaving = dialog.type == "beforeunload"
        if not leaving:
            self.dialogs.append(dialog.message)
        with suppress(Error):
            await (dialog.accept() if leaving or self.agreeing else dialog.dismiss())

    @property
    def traffic(self) -> list[Exchange]:
        """The API requests since the page was opened."""
        return self.gateway.traffic[self._first :]

    @property
    def writes(self) -> list[Exchange]:
        return self.gateway.writes_since(self._first)

    @property
    def path(self) -> str:
        return urlsplit(self._page.url).path

    def open(self, path: str) -> None:
        self._run(self._page.goto("about:blank"))
        self._path, self._first = path, len(self.gateway.traffic)
        self._asked.clear()
        self.errors.clear()
        answer = self._run(self._page.goto(ORIGIN + path))
        if answer and not answer.ok:
            raise Trouble(
                f"the page {path} was answered with status {answer.status}",
                "Serve the UI at MiroFish's addresses, or fix browser.url",
            )
        if path != "/":
            self.until(
                lambda: self.traffic,
                f"the page {path} asked the stack nothing",
                "Check that it works by hand. If it is only slow, raise timing.request",
            )
        self.settle()

    def reopen(self) -> None:
        self.open(self._path)

    def probe(self, function: str, argument: Any = None) -> Any:
        """Calls a function of probe.js, again if the page navigates meanwhile."""
        while not (result := self._run(self._evaluate(function, argument))):
            self._run(self._page.wait_for_load_state())
        return result[0]

    async def _evaluate(self, function: str, argument: Any) -> list[Any]:
        """The result in a list, which is empty if the page navigated."""
        try:
            return [await self._page.evaluate(f"it => mirofishProbe.{function}(it)", argument)]
        except Error as error:
            if _NAVIGATED not in error.message:
                raise
            return []

    def linger(self, seconds: float = _GLANCE) -> None:
        self.probe("linger", seconds)

    def until(self, condition: Callable[[], object], otherwise: str, remedy: str = "") -> None:
        began, glances = monotonic(), _glances()
        while not condition():
            if monotonic() - began > self._seconds * slowdown():
                raise TooSlow(f"{otherwise} within {monotonic() - began:.0f} s", remedy)
            self.linger(next(glances))

    def comes_true(self, condition: Callable[[], object], seconds: float) -> bool:
        """Gives the page that long on its own clock. Waiting for the stack does not count."""
        glances = _glances()
        while seconds > 0:
            if condition():
                return True
            self.drain()
            glance = min(next(glances), seconds)
            self.linger(glance)
            seconds -= glance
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
        return "\n".join([self.probe("text"), *self.dialogs])

    def _find(self, selector: str) -> Locator:
        return self._page.locator(selector).filter(visible=True)

    def shows(self, selector: str) -> bool:
        return bool(self._run(self._find(selector).count()))

    def labels(self, selector: str) -> list[str]:
        return self._run(self._find(selector).all_inner_texts())

    def click(self, selector: str, index: int = 0) -> None:
        self._run(self._find(selector).nth(index).click())

    def fill(self, selector: str, text: str) -> None:
        self._run(self._find(selector).last.fill(text))

    def hit_enter(self, selector: str) -> None:
        self._run(self._find(selector).last.press("Enter"))

    def attach(self, name: str, content: bytes) -> None:
        file = FilePayload(name=name, mimeType="text/plain", buffer=content)
        self._run(self._page.locator("input[type=file]").first.set_input_files(file))

    def controls(self, selector: str = "") -> list[str]:
        among = self._run(self._find(selector).element_handles()) if selector else None
        return list(self.probe("controls", among))

    def press(self, control: str) -> str:
        """Returns the control's label."""
        label = "".join(self._run(self._evaluate("press", control)))
        self.settle()
        return shorten(label, 60) or "a control"

    def screenshot(self) -> str | None:
        """A PNG in base64 with every secret covered, or None where that is not certain."""
        with suppress(Trouble):
            for _ in range(_SCREENSHOT_TRIES):
                self.probe("noteTexts")
                before = self._boxes_to_cover()
                # By default Playwright would restyle the page, to hide the caret.
                picture = self._run(self._page.screenshot(caret="initial"))
                after, passing = self._boxes_to_cover(), self.probe("notedTexts")
                is_steady = before == after and passing is not None and not secret_parts(passing)
                if before is not None and is_steady:
                    text = base64.b64encode(picture).decode()
                    return (
                        str(self.probe("cover", [text, [*map(list, before)]])) if before else text
                    )
        return None

    def _boxes_to_cover(self) -> set[Box] | None:
        snapshot = self._devtools.send("DOMSnapshot.captureSnapshot", SNAPSHOT_OPTIONS)
        return boxes_to_cover(self._run(snapshot))
