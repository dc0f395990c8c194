"""Collects traces during a run, and gives each violation its locations and evidence."""

import threading
import weakref
from collections import defaultdict

from mirofish_contracts.core.contract import Broken, Help
from mirofish_contracts.core.history import History
from mirofish_contracts.core.results import Example, Location
from mirofish_contracts.core.steps import Upload
from mirofish_contracts.core.steps.browser import OpenBrowser
from mirofish_contracts.stack.tracing import Event, Line, Trace
from mirofish_contracts.tools.impact.change import Change
from mirofish_contracts.tools.locate.evidence import evidence_of
from mirofish_contracts.tools.locate.focus import Focus, focus_on
from mirofish_contracts.tools.locate.pages import frontend_locations
from mirofish_contracts.tools.locate.prompts import line_with_range
from mirofish_contracts.tools.locate.traced import Traced

_IN_THE_TRACEBACK = "it was changed, and its function is in the traceback"


class Locator:
    def __init__(self, change: Change) -> None:
        self._change, self._sources = change, change.sources
        self._traces: dict[str, Trace] = {}
        self._usual: set[object] = set()
        self._stages: dict[Line, set[str]] = defaultdict(set)
        """The stages whose calls pass through each line."""
        self._lock = threading.Lock()

    def observe(self, history: History, trace: Trace) -> None:
        """Keeps the trace for as long as the history lives, and learns from the happy path's."""
        self._traces[history.marker] = trace
        weakref.finalize(history, self._traces.pop, history.marker, None)
        if not _is_happy_path(history):
            return
        sent = [each for each in trace.events if each.kind == "sent"]
        with self._lock:
            self._usual |= {each.frames for each in trace.events if each.kind == "caught"}
            for call in history.calls:
                for event in [each for each in sent if each.at <= call.at][-1:]:
                    for frame in event.frames:
                        self._stages[frame].add(call.stage)

    def last_holder(self, history: History, canary: str, step: int) -> Location | None:
        """Returns the last function to work on a followed canary, up to the end of that act.

        None if a later prompt has it: it then took two ways, and was lost on the other.
        """
        events, ended = self._traces.get(history.marker, Trace()).events, history.acts[step].ended
        own = (e for e in events if e.kind == "held" and e.text == canary and e.at <= ended)
        held = [each for each in own if each.frames and not each.route.startswith("GET ")]
        if not held or any(
            canary in e.words for e in history.calls if held[-1].at <= e.at <= ended
        ):
            return None
        why = f"it is the last function that held {canary}"
        return self._sources.location(held[-1].frames[0], "held", why)

    def explain(self, history: History, broken: Broken, help: Help) -> Example:
        """Returns an example that has only its locations, suspects, step and evidence."""
        if not (focus := focus_on(history, broken, help)):
            return Example()
        events, sources = self._traces.get(history.marker, Trace()).events, self._sources
        with self._lock:
            shared = {line for line, stages in self._stages.items() if len(stages) > 1}
            traced = Traced(focus, events, sources, usual={*self._usual}, shared=shared)
        locations = [*frontend_locations(focus, sources)] or [*traced.locations()]
        if line := line_with_range(focus, sources):
            locations.insert(1, sources.location(line, "states", "the prompt states the range"))
        return Example(
            locations=list({(e.file, e.line): e for e in reversed(locations)}.values())[::-1],
            suspects=self._suspects(history, focus, traced.error()),
            step=next(n for n, act in enumerate(history.acts) if act is focus.act),
            evidence=evidence_of(focus, events),
        )

    def _suspects(self, history: History, focus: Focus, error: Event | None) -> list[Location]:
        ended = max(act.ended for act in (focus.act, *focus.others))
        acts = zip(history.acts, history.ran, strict=False)
        ran = {line for act, lines in acts if act.began <= ended for line in lines}
        edits = self._change.suspects(ran, in_a_browser=history.scenario.has(OpenBrowser))
        why = "it is the only change that ran" if len(edits) == 1 else "it was changed, and ran"
        lines = [self._change.location(each, ran, why) for each in edits]
        for frame in error.frames if error else ():
            raising = self._sources.location(frame, "raised", "")
            for each in lines:
                if (each.file, each.function) == (raising.file, raising.function):
                    return [each.model_copy(update={"why": _IN_THE_TRACEBACK})]
        return lines


def _is_happy_path(history: History) -> bool:
    script, names = history.scenario.script, [act.step.name for act in history.acts]
    is_scripted = script.replies or script.verbatim or any(call.fault for call in history.calls)
    succeeded = all(act.outcome == "done" for act in history.acts)
    return not is_scripted and succeeded and Upload.name in names and len(names) == len({*names})
