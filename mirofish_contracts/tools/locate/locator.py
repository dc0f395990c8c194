"""Says where in the checkout a violation comes from, and what shows it."""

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
from mirofish_contracts.tools.locate.pages import signs_on_the_page
from mirofish_contracts.tools.locate.prompts import stating_the_range
from mirofish_contracts.tools.locate.ranking import MOST_LOCATIONS, Signs, location, rank
from mirofish_contracts.tools.locate.sources import Sources


def sources_of(settings: Settings) -> Sources:
    if settings.stack_kind == "checkout":
        checkout = find_checkout(settings)
        return Sources(checkout.path, checkout.files)
    files = (SUITE_ROOT / "reference").rglob("*.*") if settings.stack_kind == "reference" else ()
    names = [path.relative_to(SUITE_ROOT) for path in files]
    return Sources(SUITE_ROOT if names else Path(), lambda: names)


class Locator:
    def __init__(
        self, sources: Sources, changed: Mapping[str, Collection[int]] | None = None
    ) -> None:
        self._sources, self._changed = sources, changed or {}
        self._traces: dict[str, Trace] = {}
        self._usual: dict[str, set[object]] = {}
        """By step: what the stack does there when nothing is odd."""

    @classmethod
    def of(cls, settings: Settings, diff_base: str | None) -> "Locator":
        """Without a base, the changes are those that are not committed yet."""
        sources, changed = sources_of(settings), {}
        if settings.stack_kind == "checkout":
            with contextlib.suppress(InputError):
                changed = changed_lines(sources.root, diff_base or "HEAD", with_removals=True)
        return cls(sources, changed)

    def observe(self, history: History, trace: Trace) -> None:
        """Keeps the trace for as long as the history lives."""
        self._traces[history.marker] = trace
        weakref.finalize(history, self._traces.pop, history.marker, None)
        for act in history.acts if trace.lines and _is_plain(history) else ():
            if act.step.name not in self._usual:
                self._usual[act.step.name] = {n.frames for n in trace.events if n.during(act)}

    def explain(
        self, history: History, broken: Broken, help: Help, *, is_new: bool
    ) -> tuple[list[Location], Evidence | None]:
        """Only a new violation is blamed on a change."""
        if not (focus := focus_on(history, broken, help)):
            return [], None
        notes = self._traces.get(history.marker, Trace()).events
        changed, sources = self._changed if is_new else {}, self._sources
        signs = list(signs_on_the_page(focus, sources, changed))
        if not signs:
            usual = self._usual.get(focus.act.step.name, set())
            signs += Signs(focus, notes, usual, sources).all(changed)
        locations = rank((each for each in signs if each.weight), sources)
        if line := stating_the_range(focus, sources):
            locations.insert(1, location(line, "the prompt states the range", sources))
        return locations[:MOST_LOCATIONS], evidence_of(focus, notes)


def _is_plain(history: History) -> bool:
    script, names = history.scenario.script, [act.step.name for act in history.acts]
    is_odd = script.replies or script.verbatim or any(call.fault for call in history.calls)
    went_well = all(act.outcome == "done" for act in history.acts)
    return not is_odd and went_well and Upload.name in names and len(names) == len({*names})
