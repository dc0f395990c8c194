"""Ranks the functions that ran by the hints that point at each."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.results import Location
from mirofish_contracts.core.served import route_pattern
from mirofish_contracts.core.steps.api import Request
from mirofish_contracts.stack.tracing import Event, Line
from mirofish_contracts.tools.locate.focus import Focus, quotes
from mirofish_contracts.tools.locate.sources import Sources

MOST_LOCATIONS = 5
# The relevance of an event in a related step, and in any other. In the failing step it is 1.
_NEARBY, _ELSEWHERE = 0.6, 0.15
# By depth: the innermost frame is often a client that every stage shares.
_CALLER_WEIGHTS = (3.0, 3.5, 2.5, 1.0)
_COMMENT_OR_LOG = re.compile(r"#|(?:self\.)?(?:logger\.|print\(|log_\w+\()")

Function = tuple[str, str]


class Hint(NamedTuple):
    line: Line
    weight: float
    why: str


def rank(hints: Iterable[Hint], sources: Sources) -> list[Location]:
    """Ranks functions by the sum of their kinds of hint, and returns the best line of each."""
    by_function: dict[Function, dict[str, Hint]] = defaultdict(dict)
    for hint in (each for each in hints if each.weight):
        own = by_function[_function(hint.line, sources)]
        if hint.why not in own or hint.weight > own[hint.why].weight:
            own[hint.why] = hint
    groups = [sorted(own.values(), key=lambda s: -s.weight) for own in by_function.values()]
    groups.sort(key=lambda own: (-sum(each.weight for each in own), own[0].line))
    return [location(own[0].line, own[0].why, sources) for own in groups[:MOST_LOCATIONS]]


def location(line: Line, why: str, sources: Sources) -> Location:
    name, number = line
    file = sources[name]
    function, code = file.function_at(number), redact(file.line(number))[:200]
    return Location(file=name, line=number, function=function, why=why, code=code)


def _function(line: Line, sources: Sources) -> Function:
    return line[0], sources[line[0]].function_at(line[1]) or str(line[1])


class TraceHints:
    """The hints that a scenario's trace gives for one violation."""

    def __init__(
        self, focus: Focus, events: list[Event], usual: Collection[object], sources: Sources
    ) -> None:
        """`usual` has the frames of the same step's events on the happy path."""
        self._focus, self._usual, self._sources = focus, usual, sources
        self._named = {route_pattern(route) for route in focus.routes}
        sent = {each.route for act in (focus.act, *focus.others) for each in act.exchanges}
        polls = {route for route in sent if route.startswith("GET ") or route.endswith("status")}
        self._writes = set(map(route_pattern, sent - polls))
        # The events are in order of time, and one scenario may have hundreds of requests.
        began = focus.act.began if isinstance(focus.act.step, Request) else -math.inf
        ended, at = max(act.ended for act in (focus.act, *focus.others)), attrgetter("at")
        events = events[bisect_left(events, began, key=at) : bisect_right(events, ended, key=at)]
        weighted = ((event, self._relevance(event)) for event in events if event.frames)
        self._events = [(event, weight) for event, weight in weighted if weight]
        self._lines: dict[Line, float] = {}
        """Each line that ran, and its relevance."""
        blocks: dict[tuple[Line, ...], float] = {}
        for event, weight in self._of("ran"):
            blocks[event.frames] = max(weight, blocks.get(event.frames, 0))
        for ((file, first), (_, last)), weight in blocks.items():
            for number in range(first, last + 1):
                self._lines[file, number] = max(weight, self._lines.get((file, number), 0))
        for ((file, first), _), weight in blocks.items():
            # A default in the signature is a part of the function too.
            heading = file, sources[file].heading_of(first)
            self._lines[heading] = max(weight, self._lines.get(heading, 0))

    def all(self, changed: Mapping[str, Collection[int]]) -> Iterator[Hint]:
        yield from self._handlers()
        yield from self._errors()
        yield from self._model_calls()
        yield from self._mentions()
        yield from self._function_names()
        yield from self._executed()
        yield from self._changes(changed)

    def _relevance(self, event: Event) -> float:
        focus = self._focus
        if isinstance(focus.act.step, Request):
            return float(event.during(focus.act) and event.route in self._named)
        # The views that a step polls are seldom at fault, unless the violation names them.
        is_work = event.background or event.route in self._named or event.route in self._writes
        share = 1 if is_work else _NEARBY
        if event.during(focus.act):
            return share
        if any(map(event.during, focus.others)):
            return share * (1 if event.background else _NEARBY)
        return _ELSEWHERE

    def _of(self, *kinds: str) -> list[tuple[Event, float]]:
        return [(event, weight) for event, weight in self._events if event.kind in kinds]

    def _handlers(self) -> Iterator[Hint]:
        for event, weight in self._of("handled"):
            strength = 7 if event.route in self._named else 1 if event.route in self._writes else 0
            yield Hint(event.frames[0], strength * weight, "it handles the request")

    def _errors(self) -> Iterator[Hint]:
        focus = self._focus
        reported = f"{focus.message} {focus.exchange.reason if focus.exchange else ''}"
        for event, weight in self._of("caught", "uncaught"):
            kind, _, message = event.text.partition(": ")
            is_reported = quotes(reported, message) or bool(message and message[:60] in reported)
            if event.frames in self._usual and not is_reported:
                continue
            # Blame the line that raised if the step failed, and the handler if it hid the error.
            failed = focus.act.outcome == "failed" or (is_reported and not self._named)
            raising, catching = (8.0, 2) if is_reported and failed else (3, 5)
            if is_reported and isinstance(focus.act.step, Request):
                raising, catching = 7.5, 1
            yield Hint(event.frames[0], raising * weight, f"it raises {kind}")
            for frame in event.frames[1:-1]:
                yield Hint(frame, 2 * weight, "the error passes through it")
            if event.kind == "caught":
                yield Hint(event.frames[-1], catching * weight, "an error from this line is caught")

    def _model_calls(self) -> Iterator[Hint]:
        call = self._focus.call
        earlier = [event for event, _ in self._of("sent") if call and event.at <= call.at]
        if call and earlier and call.stage != "agent":
            share = 1 if call.fault not in (None, "stall") or self._focus.fields else _ELSEWHERE
            for frame, strength in zip(earlier[-1].frames, _CALLER_WEIGHTS, strict=False):
                yield Hint(frame, strength * share, f"it makes the {call.stage} call")

    def _mentions(self) -> Iterator[Hint]:
        """Yields the lines that use a field or clue. A rarer word weighs more."""
        fields = [(rf"""["']{re.escape(name)}["']""", name, 9) for name in self._focus.fields]
        clues = [(re.escape(clue), clue, 8) for clue in self._focus.clues]
        texts = {line: self._sources[line[0]].line(line[1]) for line in self._lines}
        for pattern, word, strength in (*fields, *clues):
            search = re.compile(pattern, re.IGNORECASE).search
            lines = [line for line, text in texts.items() if search(text)]
            lines = [line for line in lines if not _COMMENT_OR_LOG.match(texts[line])]
            near = {_function(each, self._sources) for each in lines if self._lines[each] > 0.5}
            for line in lines:
                # Reading a value beats copying it, and showing it in a prompt.
                reads = re.search(rf"(?:\(|\[){pattern}", texts[line]) is not None
                weight = (strength + reads) * self._lines[line] / math.sqrt(len(near) or 1)
                yield Hint(line, weight, f"it uses `{word}`")

    def _function_names(self) -> Iterator[Hint]:
        """Yields the functions whose name has a word of the violation's place."""
        words = re.findall(r"[a-z]{4,}", "" if self._named else self._focus.place.lower())
        for event, weight in self._of("ran"):
            name = _function(event.frames[0], self._sources)[1].rpartition(".")[2].lower()
            if shared := {word for word in words if word.removesuffix("s") in name}:
                strength = 2.5 * len(shared) * max(weight, _NEARBY)
                yield Hint(event.frames[0], strength, "its name matches the violation")

    def _executed(self) -> Iterator[Hint]:
        """Yields every function that ran. One that serves many routes weighs less."""
        blocks: dict[Function, list[tuple[Event, float]]] = defaultdict(list)
        for event, weight in self._of("ran"):
            blocks[_function(event.frames[0], self._sources)].append((event, weight))
        for own in blocks.values():
            first, weight = max(own, key=lambda each: each[1])
            weight /= math.sqrt(len({event.route for event, _ in own}))
            size = min(len({event.frames for event, _ in own}), 16)
            yield Hint(first.frames[0], weight * (0.5 + size / 16), "it runs in the failing step")
            for event, _ in own if self._usual else ():
                if event.during(self._focus.act) and event.frames not in self._usual:
                    yield Hint(event.frames[0], 2 * weight, "it does not run on the happy path")

    def _changes(self, changed: Mapping[str, Collection[int]]) -> Iterator[Hint]:
        relevance: dict[object, float] = defaultdict(float)
        for line, weight in self._lines.items():
            for part in (line[0], _function(line, self._sources)) if line[0] in changed else ():
                relevance[part] = max(relevance[part], weight)
        for line in ((file, number) for file in changed for number in changed[file]):
            if line[0] not in relevance:
                continue
            if weight := self._lines.get(line) or relevance[_function(line, self._sources)] * 0.8:
                yield Hint(line, 14 + 10 * weight, "it was changed, and its function ran")
            elif "." not in self._sources[line[0]].function_at(line[1]):
                yield Hint(line, 6 * relevance[line[0]], "it was changed, and its file was used")
