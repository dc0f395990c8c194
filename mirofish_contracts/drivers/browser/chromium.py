"""One Chromium for all scenarios that run in parallel, because starting one takes seconds.

Playwright must stay in one thread, so it gets its own, and scenarios send their calls there.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.waiting import slowdown
from mirofish_contracts.drivers.errors import StepFailed, StepTimedOut

Result = TypeVar("Result")

IF_BUSY = "If the machine is busy, raise timing.request or run fewer workers"
_DISABLED_FEATURES = (
    # Playwright turns these off, in a list that ours replaces.
    *("HttpsUpgrades", "HttpsFirstBalancedModeAutoEnable", "PaintHolding", "OptimizationHints"),
    *("DestroyProfileOnBrowserClose", "MediaRouter", "AimEnabled", "NetworkTimeServiceQuerying"),
    # These take half of the CPU time, for an address bar that nobody sees.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup"),
    *("SpareRendererForSitePerProcess", "RenderDocument", "AutofillServerCommunication"),
)
_FLAGS = (
    f"--disable-features={','.join(_DISABLED_FEATURES)}",
    *("--disable-site-isolation-trials", "--disable-gpu", "--disable-quic"),
    # These two keep a page from bypassing its proxy, and Chromium from reaching its own services.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)


class Chromium:
    def __init__(self, program: Path, environment: Mapping[str, str], seconds: float) -> None:
        """`seconds` is how long any one call may take on an idle machine."""
        self._program, self._environment, self.seconds = program, dict(environment), seconds
        self._users, self._lock, self._running = 0, threading.Lock(), ExitStack()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps the browser running. The first user starts it, and the last one ends it."""
        with self._lock:
            if not self._users:
                self._running.enter_context(self._launched())
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    with suppress(StepFailed):  # After Ctrl-C, Playwright is gone already.
                        self._running.close()

    def run(
        self, call: Coroutine[Any, Any, Result], check_time: Callable[[], None] = lambda: None
    ) -> Result:
        """Runs a Playwright call with a time limit, which Playwright lacks for a frozen page."""
        began, future = monotonic(), asyncio.run_coroutine_threadsafe(call, self._loop)
        try:
            while not wait([future], timeout=0.5).done:
                check_time()
                if monotonic() - began > self.seconds * slowdown():
                    raise StepTimedOut("the browser did not answer in time", IF_BUSY)
        finally:
            future.cancel()
        check_time()
        if error := future.exception():
            remedy = "Check that the page works by hand, and that the machine has memory to spare"
            raise StepFailed(f"the browser said: {shorten(str(error), 600)}", remedy) from error
        return future.result()

    @contextmanager
    def _launched(self) -> Iterator[None]:
        from playwright.async_api import async_playwright

        self._loop = loop = asyncio.new_event_loop()

        def serve() -> None:
            loop.run_forever()
            loop.close()

        threading.Thread(target=serve, daemon=True).start()
        with ExitStack() as cleanup:
            cleanup.callback(loop.call_soon_threadsafe, loop.stop)
            try:
                playwright = self.run(async_playwright().start())
                cleanup.callback(lambda: self.run(playwright.stop()))  # It also ends the browser.
                launch = playwright.chromium.launch(
                    executable_path=self._program, args=_FLAGS, env={**self._environment}, timeout=0
                )
                self.browser = self.run(launch)
            except StepFailed as error:
                remedy = "Name a Chromium that does in browser.chromium"
                raise StepFailed(f"{self._program} does not start: {error.cause}", remedy) from None
            yield
