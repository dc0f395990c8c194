"""Passes what a property's scenarios do from its worker to the controller."""

import threading

from mirofish_contracts.core.history import History
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.engine.plays import Plays
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder
from mirofish_contracts.tools.diff import Digest


class PropertyObserver:
    def __init__(self, name: str, shared: SharedFolder) -> None:
        self._name, self._shared = name, shared
        self._digest: Digest | None = Digest()
        self._lock = threading.Lock()

    def queued(self) -> None:
        self._shared.increment("queued")

    def finished(self) -> None:
        self._shared.increment("finished")

    def judged(self, history: History) -> None:
        try:
            own = Digest.of([history])
        except Exception:
            # The verdicts do not need it. A comparison reads the histories, and reports the error.
            self._digest = None
            return
        with self._lock:
            if self._digest:
                self._digest.absorb(own)

    def found(self, name: str, message: str) -> None:
        if self._shared.is_first(f"announce {name}"):
            self._shared.post_finding(redact(f"{name}: {message}"))

    def ended(self, plays: Plays) -> None:
        self._shared.post(self._name, plays)
        if self._digest:
            self._shared.post(self._name, self._digest)
