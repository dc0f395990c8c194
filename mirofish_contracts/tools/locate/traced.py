"""Finds the lines that a scenario's trace ties to a violation. It makes no guesses."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from operator import attrgetter

from mirofish_contracts.core.results import Location, LocationKind
from mirofish_contracts.core.served import route_pattern
from mirofish_contracts.core.steps.api import Request
from mirofish_contracts.pipeline import routes
from mirofish_contracts.stack.tracing import Event, Line
from mirofish_contracts.tools.locate.focus import Focus, quotes
from mirofish_contracts.tools.locate.sources import Sources

# These do their work before they answer. Another step's fault may lie anywhere in its job.
_DIRECT = (routes.UPLOAD, routes.START, routes.STOP, routes.CHAT, routes.DELETE_PROJECT)


class Traced:
    def __init__(
        self,
        focus: Focus,
        events: list[Event],
        sources: Sources,
        *,
        usual: Collection[object],
        shared: Collection[Line],
    ) -> None:
        """`usual` has the frames of the errors that the happy path catches too.

        `shared` has the lines through which the calls of several stages pass.
        """
        self._focus, self._sources, self._usual, self._shared = focus, sources, usual, shared
        # The events are in order of time, and one scenario may have hundreds of requests.
        began = focus.act.began if isinstance(focus.act.step, Request) else -math.inf
        ended, at = max(act.ended for act in (focus.act, *focus.others)), attrgetter("at")
        own = events[bisect_left(events, began, key=at) : bisect_right(events, ended, key=at)]
        self._events = [each for each in own if each.frames]

    def locations(self) -> Iterator[Location]:
        """Yields them with the strongest evidence first."""
        if error := self.error():
            yield self._at(error.frames[0], "raised", f"it raises {error.text.partition(':')[0]}")
        elif caught := self._swallowed():
            why = f"its {caught.text.partition(':')[0]} is caught, and goes no further"
            yield self._at(caught.frames[-1], "caught", why)
        yield from self._reader()
        yield from self._caller()
        yield from self._handler()

    def error(self) -> Event | None:
        """Returns the first raising of the error that the violation reports."""
        focus = self._focus
        for event in self._of("caught", "uncaught"):
            message = event.text.partition(": ")[2]
            if message and (quotes(focus.message, message) or message[:60] in focus.message):
                return event
        # Flask's own error page tells nothing.
        uncaught = (each for each in self._of("uncaught") if each.during(focus.act))
        is_crash = focus.exchange and focus.exchange.status == 500 and "500" in focus.message
        return next(uncaught, None) if is_crash else None

    def _at(self, line: Line, kind: LocationKind, why: str) -> Location:
        return self._sources.location(line, kind, why)

    def _of(self, *kinds: str) -> list[Event]:
        return [event for event in self._events if event.kind in kinds]

    def _swallowed(self) -> Event | None:
        """Returns the last handler that a faulty call's error came to."""
        call = self._focus.call
        is_hidden = self._focus.is_about_the_call and self._focus.act.outcome == "done"
        if not (call and call.fault and is_hidden and (sent := self._sending())):
            return None
        later = (e for e in self._of("caught") if e.at >= call.at and e.frames not in self._usual)
        # Errors pass outwards, so of one call's handlers the outermost is the last.
        chain = [e for e in later if e.frames[-1] in sent.frames]
        return max(chain, key=lambda each: sent.frames.index(each.frames[-1]), default=None)

    def _sending(self) -> Event | None:
        call = self._focus.call
        earlier = [each for each in self._of("sent") if call and each.at <= call.at]
        return earlier[-1] if earlier and call and call.stage != "agent" else None

    def _reader(self) -> Iterator[Location]:
        """Yields the first line that takes the violation's field out of the model's answer."""
        call = self._focus.call
        for name in self._focus.fields:
            reads = re.compile(rf"""(?:\.get\(|\.pop\(|\[)["']{re.escape(name)}["'](?!\] =[^=])""")
            for event in self._of("ran"):
                (file, first), (_, last) = event.frames
                lines = range(first, last + 1) if not call or event.at >= call.at else ()
                for number in (n for n in lines if reads.search(self._sources[file].line(n))):
                    yield self._at((file, number), "reads", f"it reads `{name}`")
                    return

    def _caller(self) -> Iterator[Location]:
        call = self._focus.call
        if call and self._focus.is_about_the_call and (sent := self._sending()):
            for frame in [each for each in sent.frames if each not in self._shared][:1]:
                yield self._at(frame, "calls", f"it makes the {call.stage} call")

    def _handler(self) -> Iterator[Location]:
        handled = {each.route: each for each in self._of("handled")}
        sent = [each.route for each in self._focus.act.exchanges if each.route in _DIRECT]
        for route in (*self._focus.routes, *sent):
            if event := handled.get(route_pattern(route)):
                yield self._at(event.frames[0], "handles", f"it answers {route}")
                return
