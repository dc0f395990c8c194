"""One Chromium for all scenarios that run side by side, since starting one takes seconds.

Playwright belongs to a single thread, so it gets its own, and scenarios send their calls there.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

from playwright.async_api import Browser, Playwright, async_playwright

from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.waiting import slowdown
from mirofish_contracts.drivers.browser.errors import TooSlow, Trouble

Result = TypeVar("Result")

_UNWANTED_FEATURES = (
    # Playwright turns these off, in a list that ours replaces.
    *("HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "PaintHolding", "OptimizationHints"),
    *("DestroyProfileOnBrowserClose", "MediaRouter", "AimEnabled", "NetworkTimeServiceQuerying"),
    # These take half of the CPU time, for an address bar that nobody sees.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup"),
    *("SpareRendererForSitePerProcess", "RenderDocument", "AutofillServerCommunication"),
)
_FLAGS = (
    f"--disable-features={','.join(_UNWANTED_FEATURES)}",
    "--disable-site-isolation-trials",
    "--disable-gpu",
    "--disable-quic",
    # These two close the ways round a page's proxy, and keep Chromium itself from calling home.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)
_GLANCE_AT_THE_CLOCK = 0.5


class Chromium:
    browser: Browser

    def __init__(self, program: Path, environment: Mapping[str, str], seconds: float) -> None:
        """`seconds` is how long starting and ending it may take."""
        self._program, self._environment, self._seconds = program, dict(environment), seconds
        self._users = 0
        self._lock = threading.Lock()
        self._playwright: Playwright | None = None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """The first user starts the browser, and the last one ends it."""
        try:
            with self._lock:
                self._users += 1
                if not self._playwright:
                    self._start()
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._stop()

    def run(
        self,
        call: Coroutine[Any, Any, Result],
        seconds: float | None = None,
        wanted: Callable[[], bool] = lambda: True,
    ) -> Result:
        """Playwright has no time limit of its own for a frozen page."""
        began, seconds = monotonic(), self._seconds if seconds is None else seconds
        future = asyncio.run_coroutine_threadsafe(call, self._loop)
        while not wait([future], _GLANCE_AT_THE_CLOCK).done:
            if monotonic() - began > seconds * slowdown() or not wanted():
                future.cancel()
                raise TooSlow("the browser did not answer in time")
        if error := future.exception():
            raise Trouble(
                f"the browser said: {shorten(str(error), 600)}",
                "Check that the page works by hand, and that the machine has memory to spare",
            ) from error
        return future.result()

    def _start(self) -> None:
        self._loop = loop = asyncio.new_event_loop()

        def serve() -> None:
            loop.run_forever()
            loop.close()

        threading.Thread(target=serve, daemon=True).start()
        try:
            self._playwright = self.run(async_playwright().start())
            launch = self._playwright.chromium.launch(
                executable_path=self._program, args=_FLAGS, env={**self._environment}, timeout=0
            )
            self.browser = self.run(launch)
        except Trouble as trouble:
            self._stop()
            raise Trouble(
                f"{self._program} does not start: {trouble.cause}",
                "Name a Chromium that does in browser.chromium",
            ) from None

    def _stop(self) -> None:
        if self._playwright:
            # The driver takes its browser with it. After Ctrl-C both are gone already.
            with suppress(Trouble):
                self.run(self._playwright.stop())
            self._playwright = None
        with suppress(RuntimeError):  # The loop is closed if the start failed.
            self._loop.call_soon_threadsafe(self._loop.stop)
