"""Collects traces during a run, and gives each violation its locations and evidence."""

import contextlib
import weakref
from collections.abc import Collection, Mapping
from pathlib import Path

from mirofish_contracts import SUITE_ROOT
from mirofish_contracts.core.contract import Broken, Help
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.history import History
from mirofish_contracts.core.results import Evidence, Location
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import Upload
from mirofish_contracts.stack.changes import changed_lines
from mirofish_contracts.stack.checkout import find_checkout
from mirofish_contracts.stack.tracing import Trace
from mirofish_contracts.tools.locate.evidence import evidence_of
from mirofish_contracts.tools.locate.focus import focus_on
from mirofish_contracts.tools.locate.pages import frontend_hints
from mirofish_contracts.tools.locate.prompts import line_with_range
from mirofish_contracts.tools.locate.ranking import MOST_LOCATIONS, TraceHints, location, rank
from mirofish_contracts.tools.locate.sources import Sources


def sources_of(settings: Settings) -> Sources:
    if settings.stack_kind == "checkout":
        checkout = find_checkout(settings)
        return Sources(checkout.path, checkout.files)
    files = (SUITE_ROOT / "reference").rglob("*.*") if settings.stack_kind == "reference" else ()
    names = [path.relative_to(SUITE_ROOT) for path in files if path.suffix != ".pyc"]
    return Sources(SUITE_ROOT if names else Path(), lambda: names)


class Locator:
    def __init__(
        self, sources: Sources, changed: Mapping[str, Collection[int]] | None = None
    ) -> None:
        self._sources, self._changed = sources, changed or {}
        self._traces: dict[str, Trace] = {}
        self._usual: dict[str, set[object]] = {}
        """By step: the frames of its events on the happy path."""

    @classmethod
    def of(cls, settings: Settings, diff_base: str | None) -> "Locator":
        """Makes one that knows the lines changed since `diff_base`, or else the last commit."""
        sources, changed = sources_of(settings), {}
        if settings.stack_kind == "checkout":
            with contextlib.suppress(InputError):
                changed = changed_lines(sources.root, diff_base or "HEAD", with_removals=True)
        return cls(sources, changed)

    def observe(self, history: History, trace: Trace) -> None:
        """Keeps the trace for as long as the history lives."""
        self._traces[history.marker] = trace
        weakref.finalize(history, self._traces.pop, history.marker, None)
        for act in history.acts if trace.lines and _is_happy_path(history) else ():
            if act.step.name not in self._usual:
                self._usual[act.step.name] = {n.frames for n in trace.events if n.during(act)}

    def explain(
        self, history: History, broken: Broken, help: Help, *, is_new: bool
    ) -> tuple[list[Location], Evidence | None]:
        """Returns its likeliest lines and its evidence. Changed lines count only if it is new."""
        if not (focus := focus_on(history, broken, help)):
            return [], None
        events = self._traces.get(history.marker, Trace()).events
        changed, sources = self._changed if is_new else {}, self._sources
        hints = list(frontend_hints(focus, sources, changed))
        if not hints:
            usual = self._usual.get(focus.act.step.name, set())
            hints += TraceHints(focus, events, usual, sources).all(changed)
        locations = rank(hints, sources)
        if line := line_with_range(focus, sources):
            locations.insert(1, location(line, "the prompt states the range", sources))
        return locations[:MOST_LOCATIONS], evidence_of(focus, events)


def _is_happy_path(history: History) -> bool:
    script, names = history.scenario.script, [act.step.name for act in history.acts]
    is_scripted = script.replies or script.verbatim or any(call.fault for call in history.calls)
    succeeded = all(act.outcome == "done" for act in history.acts)
    return not is_scripted and succeeded and Upload.name in names and len(names) == len({*names})
