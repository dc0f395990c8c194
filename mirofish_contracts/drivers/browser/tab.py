"""One browser tab, with its own cookies and proxy. Its methods block, unlike Playwright's."""

import base64
import itertools
import json
import re
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from mirofish_contracts.core.history import Exchange
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.waiting import MOST_SLOWDOWN, slowdown
from mirofish_contracts.drivers.browser import screenshot_masks as masks
from mirofish_contracts.drivers.browser.chromium import IF_BUSY, Chromium, Result
from mirofish_contracts.drivers.browser.proxy import ORIGIN, Proxy, is_read
from mirofish_contracts.drivers.errors import StepFailed, StepTimedOut

if TYPE_CHECKING:
    from playwright.async_api import Dialog, FilePayload, Locator, Page, Request

# Seconds between checks. They grow, since a check is costly, but stay below a notice's lifetime.
FIRST_INTERVAL, _LONGEST_INTERVAL = 0.1, 0.6
_SCREENSHOT_TRIES = 3
_BLANK = "about:blank"


def _intervals() -> Iterator[float]:
    return (min(FIRST_INTERVAL * number, _LONGEST_INTERVAL) for number in itertools.count(1))


class Tab:
    def __init__(
        self,
        chromium: Chromium,
        proxy: Proxy,
        storage: Mapping[str, str],
        check_time: Callable[[], None],
    ) -> None:
        """`storage` fills the local storage. `check_time` raises once the time budget ends."""
        self.proxy, self._chromium, self._check_time = proxy, chromium, check_time
        self.accepts_dialogs = True
        self.dialogs: list[str] = []
        self.errors: list[str] = []
        self._opened_path, self._first_request = "/", 0
        self._requested_paths: set[str] = set()
        self._pending: set[Request] = set()
        self._page = self.run(self._new_page(storage))
        self._devtools = self.run(self._page.context.new_cdp_session(self._page))

    async def _new_page(self, storage: Mapping[str, str]) -> "Page":
        items: Any = [{"name": name, "value": value} for name, value in storage.items()]
        origins: Any = [{"origin": ORIGIN, "localStorage": items}]
        context = await self._chromium.browser.new_context(
            viewport={"width": 1440, "height": 900},
            service_workers="block",
            storage_state={"origins": origins} if storage else None,
            proxy={"server": self.proxy.url, "bypass": "<-loopback>"},
        )
        context.set_default_timeout(self._chromium.seconds * MOST_SLOWDOWN * 1000)
        await context.add_init_script(path=Path(__file__).with_name("probe.js"))
        page = await context.new_page()
        page.on("request", self._on_request)
        page.on("requestfinished", lambda request: self._pending.discard(request))
        page.on("requestfailed", lambda request: self._pending.discard(request))
        # The requests of a page that was left never report their end.
        page.on("load", lambda _: self._pending.clear())
        page.on("dialog", self._on_dialog)
        page.on("pageerror", lambda error: self.errors.append(error.message))
        return page

    def _on_request(self, request: "Request") -> None:
        self._requested_paths.add(urlsplit(request.url).path)
        if request.resource_type != "eventsource":
            self._pending.add(request)

    async def _on_dialog(self, dialog: "Dialog") -> None:
        if not (is_leaving := dialog.type == "beforeunload"):
            self.dialogs.append(dialog.message)
        with suppress(Exception):  # The page may be gone.
            await (dialog.accept() if is_leaving or self.accepts_dialogs else dialog.dismiss())

    def run(self, call: Coroutine[Any, Any, Result]) -> Result:
        return self._chromium.run(call, self._check_time)

    def close(self) -> None:
        with suppress(StepFailed):
            self._chromium.run(self._page.context.close())

    @property
    def traffic(self) -> list[Exchange]:
        """The API requests since the page was opened."""
        return self.proxy.traffic[self._first_request :]

    def writes(self, route: str | None = None) -> list[Exchange]:
        """Those of the requests that ask for a change, optionally on one route."""
        return [each for each in self.traffic if not is_read(each) and route in (None, each.route)]

    def received(self, since: int = 0) -> str:
        """The answers to those requests as one text, without JSON's escapes."""
        text = json.dumps([each.body for each in self.traffic[since:]])
        text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), text)
        return re.sub(r"\\+[nrt]", " ", text)

    @property
    def path(self) -> str:
        """That of the open page, or of the one that was left."""
        url = self._page.url
        return self._opened_path if url == _BLANK else urlsplit(url).path

    def leave(self) -> None:
        """Unloads the page, so that it sends nothing more."""
        self.run(self._page.goto(_BLANK))

    def open(self, path: str = "") -> None:
        """Loads a page, by default the last one again, and waits until it is idle."""
        self.leave()
        self._opened_path = path = path or self._opened_path
        self._first_request, self._requested_paths, self.errors = len(self.proxy.traffic), set(), []
        if (answer := self.run(self._page.goto(ORIGIN + path))) and not answer.ok:
            remedy = "Serve the UI at MiroFish's addresses, or fix browser.url"
            raise StepFailed(f"the page {path} was answered with status {answer.status}", remedy)
        if path != "/":
            remedy = "Check that it works by hand. If it is only slow, raise timing.request"
            self.expect(lambda: self.traffic, f"the page {path} sent no API request", remedy)
        self.await_idle()

    def keep_polls_apart(self) -> None:
        """On each page that is opened from now on, a poll waits for the open requests."""
        self.run(self._page.add_init_script("window.mirofishWalk = true"))

    def probe(self, function: str, argument: Any = None, *, repeat: bool = True) -> Any:
        """Calls a function of probe.js. If the page navigates meanwhile, the call is repeated."""
        while True:
            try:
                return self.run(
                    self._page.evaluate(f"it => mirofishProbe.{function}(it)", argument)
                )
            except StepFailed as error:
                if "context was destroyed" not in str(error.__cause__):
                    raise
            if not repeat:
                return None
            self.run(self._page.wait_for_load_state())

    def expect(self, condition: Callable[[], object], failure: str, remedy: str = IF_BUSY) -> None:
        """Waits for the condition, and ends the step with `failure` if it takes too long."""
        began, intervals = monotonic(), _intervals()
        while not condition():
            if (waited := monotonic() - began) > self._chromium.seconds * slowdown():
                raise StepTimedOut(f"{failure} within {waited:.0f} s", remedy)
            self.probe("sleep", next(intervals))

    def until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Whether the condition comes true in time. Only the page's own clock counts."""
        intervals = _intervals()
        while not (is_true := bool(condition())) and seconds > 0:
            self.await_answers()
            self.probe("sleep", interval := min(next(intervals), seconds))
            seconds -= interval
        return is_true

    def await_answers(self) -> None:
        """Waits for the answers to the requests that the page has sent so far."""
        pending, sent = set(self._pending), self.traffic
        self.expect(
            lambda: not pending & self._pending and all(e.status or e.problem for e in sent),
            "the page's requests were not answered",
        )

    def await_idle(self, seconds: float = 0.25) -> None:
        """Waits until the page does nothing for that long but repeat its earlier reads."""

        def is_idle() -> bool:
            before = set(self._requested_paths), len(self.writes())
            self.await_answers()
            self.probe("sleep", seconds)
            return before == (self._requested_paths, len(self.writes()))

        self.expect(is_idle, "the page did not become idle")

    def skip_delays(self) -> None:
        """Has the page do now what it has put off by up to a minute, and waits until it is idle."""
        self.await_answers()
        self.probe("fireTimers", repeat=False)
        self.await_idle(FIRST_INTERVAL)

    def text(self) -> str:
        """What the page shows, and what it has said in native dialogs."""
        return "\n".join([self.probe("text"), *self.dialogs])

    def find(self, selector: str) -> "Locator":
        return self._page.locator(selector).filter(visible=True)

    def shows(self, selector: str) -> bool:
        return bool(self.run(self.find(selector).count()))

    @property
    def file_inputs(self) -> "Locator":
        return self._page.locator("input[type=file]")

    def attach(self, name: str, content: bytes) -> None:
        file: FilePayload = {"name": name, "mimeType": "text/plain", "buffer": content}
        self.run(self.file_inputs.first.set_input_files(file))

    def controls(self, selector: str = "") -> list[str]:
        """The names of the enabled controls, optionally only those inside a selector's matches."""
        among = self.run(self.find(selector).element_handles()) if selector else None
        return list(self.probe("controls", among))

    def press(self, control: str) -> str:
        """Clicks a control, waits until the page is idle, and returns the control's label."""
        label = self.probe("press", control, repeat=False)
        self.await_idle()
        return shorten(label or "a control", 60)

    def screenshot(self) -> str | None:
        """Returns a PNG in base64 with every secret covered, or None if that is not certain."""
        with suppress(StepFailed):
            for _ in range(_SCREENSHOT_TRIES):
                self.probe("watchRemovedTexts")
                boxes = self._boxes_to_cover()
                # By default Playwright would restyle the page, to hide the caret.
                png = base64.b64encode(self.run(self._page.screenshot(caret="initial"))).decode()
                is_steady, removed = boxes == self._boxes_to_cover(), self.probe("removedTexts")
                if is_steady and None not in (boxes, removed) and not masks.secret_parts(removed):
                    return str(self.probe("cover", [png, [*map(list, boxes)]])) if boxes else png
        return None

    def _boxes_to_cover(self) -> set[masks.Box] | None:
        snapshot = self._devtools.send("DOMSnapshot.captureSnapshot", masks.SNAPSHOT_OPTIONS)
        return masks.boxes_to_cover(self.run(snapshot))
