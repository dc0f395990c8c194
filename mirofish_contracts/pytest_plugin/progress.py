"""Shows how far a run has come, and each new violation as it is found."""

import threading
import time
from collections.abc import Callable

from mirofish_contracts.core.results import Selection
from mirofish_contracts.core.text import count, line
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder

_SECONDS_BETWEEN_LINES = 30
_SECONDS_BETWEEN_LOOKS = 0.5
_MOST_FINDINGS, _WIDTH = 10, 200


class Progress:
    def __init__(self, shared: SharedFolder, began: float, *, announces: bool) -> None:
        """It `announces` each finding, unless dozens of old ones are to be expected."""
        self._shared, self._began, self._announces = shared, began, announces
        self._announced = 0

    def show(
        self,
        ended: threading.Event,
        write: Callable[[str], None],
        redraw: Callable[[str], None] | None,
    ) -> None:
        """Redraws one line on a terminal, or writes a line to a log now and then, until `ended`."""
        written_at = self._began
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            for each in self.news():
                write(each)
            if redraw:
                redraw(self.line())
            elif time.monotonic() - written_at > _SECONDS_BETWEEN_LINES:
                written_at = time.monotonic()
                write(self.line())

    def news(self) -> list[str]:
        findings = (
            self._shared.findings()[self._announced : _MOST_FINDINGS] if self._announces else []
        )
        self._announced += len(findings)
        return [line(f"[{self._clock()}] Found {each}"[:_WIDTH]) for each in findings]

    def line(self) -> str:
        shared = self._shared
        total = max(shared.count("queued"), shared.count("expected"))
        waiting = {each.name for each in shared.properties() if each.selected} - {*shared.claims()}
        return (
            f"[{self._clock()}] {shared.count('finished')} of {count(total, 'scenario')}"
            f"{' so far' if waiting else ''}, {len(shared.findings())} found"
        )

    def _clock(self) -> str:
        minutes, rest = divmod(int(time.monotonic() - self._began), 60)
        return f"{minutes}:{rest:02}"


def opening(selection: Selection) -> str:
    """Says what `--changed` is about to do."""
    if selection.whole_gate_because:
        return f"Running the whole gate, because {selection.whole_gate_because}."
    scenarios = count(selection.scenarios, "scenario")
    return f"The change can affect {selection.affected} of the gate's {scenarios}."
