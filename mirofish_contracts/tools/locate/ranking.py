"""Ranks the functions that ran by the signs that point at each."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.results import Location
from mirofish_contracts.core.steps.api import Request
from mirofish_contracts.stack.tracing import Event, Line, route_pattern
from mirofish_contracts.tools.locate.focus import Focus, quotes
from mirofish_contracts.tools.locate.sources import Sources

MOST_LOCATIONS = 5
# How much of a sign counts, outside the deciding step's own work.
_NEARBY, _ELSEWHERE = 0.6, 0.15
# By depth: the innermost frame is often a client that every stage shares.
_CALLERS = (3.0, 3.5, 2.5, 1.0)
_NO_LOGIC = re.compile(r"#|(?:self\.)?(?:logger\.|print\(|log_\w+\()")

Function = tuple[str, str]


class Sign(NamedTuple):
    line: Line
    weight: float
    why: str


def rank(signs: Iterable[Sign], sources: Sources) -> list[Location]:
    """Signs of different kinds add up in a function, which is shown at its strongest one."""
    by_function: dict[Function, dict[str, Sign]] = defaultdict(dict)
    for sign in signs:
        own = by_function[_function(sign.line, sources)]
        if sign.why not in own or sign.weight > own[sign.why].weight:
            own[sign.why] = sign
    groups = [sorted(own.values(), key=lambda s: -s.weight) for own in by_function.values()]
    groups.sort(key=lambda own: (-sum(each.weight for each in own), own[0].line))
    return [location(own[0].line, own[0].why, sources) for own in groups[:MOST_LOCATIONS]]


def location(line: Line, why: str, sources: Sources) -> Location:
    name, number = line
    file = sources[name]
    return Location(
        file=name,
        line=number,
        function=file.function_at(number),
        why=why,
        code=redact(file.line(number))[:200],
    )


def _function(line: Line, sources: Sources) -> Function:
    return line[0], sources[line[0]].function_at(line[1]) or str(line[1])


class Signs:
    def __init__(
        self, focus: Focus, notes: list[Event], usual: Collection[object], sources: Sources
    ) -> None:
        """`usual` has the frames of what the same step does where it passes."""
        self._focus, self._usual, self._sources = focus, usual, sources
        self._named = {route_pattern(route) for route in focus.routes}
        writes = [e.route for act in (focus.act, *focus.others) for e in act.exchanges]
        self._commands = {
            route_pattern(route)
            for route in writes
            if not route.startswith("GET ") and not route.endswith("status")
        }
        weighed = ((note, self._weight(note)) for note in notes if note.frames)
        self._notes = [(note, weight) for note, weight in weighed if weight]
        self._lines: dict[Line, float] = {}
        """Each line that ran, and how near to the deciding step."""
        blocks: dict[tuple[Line, ...], float] = {}
        for note, weight in self._of("ran"):
            blocks[note.frames] = max(weight, blocks.get(note.frames, 0))
        for ((file, first), (_, last)), weight in blocks.items():
            for number in range(first, last + 1):
                self._lines[file, number] = max(weight, self._lines.get((file, number), 0))
        for ((file, first), _), weight in blocks.items():
            # A default in the signature is a part of the function too.
            heading = file, sources[file].heading_of(first)
            self._lines[heading] = max(weight, self._lines.get(heading, 0))

    def all(self, changed: Mapping[str, Collection[int]]) -> Iterator[Sign]:
        yield from self._handlers()
        yield from self._errors()
        yield from self._model_calls()
        yield from self._mentions()
        yield from self._namesakes()
        yield from self._work()
        yield from self._changes(changed)

    def _weight(self, note: Event) -> float:
        focus = self._focus
        if isinstance(focus.act.step, Request):
            return float(note.during(focus.act) and note.route in self._named)
        if note.at > max(act.ended for act in (focus.act, *focus.others)):
            return 0
        # The views that a step polls are seldom at fault, unless the finding names them.
        is_work = note.background or note.route in self._named or note.route in self._commands
        share = 1 if is_work else _NEARBY
        if note.during(focus.act):
            return share
        if any(map(note.during, focus.others)):
            return share * (1 if note.background else _NEARBY)
        return _ELSEWHERE

    def _of(self, *kinds: str) -> list[tuple[Event, float]]:
        return [(note, weight) for note, weight in self._notes if note.kind in kinds]

    def _handlers(self) -> Iterator[Sign]:
        for note, weight in self._of("handled"):
            strength = 7 if note.route in self._named else 1 if note.route in self._commands else 0
            yield Sign(note.frames[0], strength * weight, "it handles the request")

    def _errors(self) -> Iterator[Sign]:
        focus = self._focus
        told = f"{focus.said} {focus.exchange.reason if focus.exchange else ''}"
        for note, weight in self._of("caught", "uncaught"):
            kind, _, message = note.text.partition(": ")
            is_told = quotes(told, message) or bool(message and message[:60] in told)
            if note.frames in self._usual and not is_told:
                continue
            # A step that succeeded has swallowed it. One that failed was brought down by it.
            failed = focus.act.outcome == "failed" or (is_told and not self._named)
            raising, catching = (8.0, 2) if is_told and failed else (3, 5)
            if is_told and isinstance(focus.act.step, Request):
                raising, catching = 7.5, 1
            yield Sign(note.frames[0], raising * weight, f"it raises {kind}")
            for frame in note.frames[1:-1]:
                yield Sign(frame, 2 * weight, "the error passes through it")
            if note.kind == "caught":
                yield Sign(note.frames[-1], catching * weight, "the error of this line is caught")

    def _model_calls(self) -> Iterator[Sign]:
        call = self._focus.call
        earlier = [note for note, _ in self._of("sent") if call and note.at <= call.at]
        if call and earlier and call.stage != "agent":
            share = 1 if call.fault not in (None, "stall") or self._focus.fields else _ELSEWHERE
            for frame, strength in zip(earlier[-1].frames, _CALLERS, strict=False):
                yield Sign(frame, strength * share, f"it makes the {call.stage} call")

    def _mentions(self) -> Iterator[Sign]:
        """A word that few functions use says more than one that many do."""
        fields = [(rf"""["']{re.escape(name)}["']""", name, 9) for name in self._focus.fields]
        clues = [(re.escape(clue), clue, 8) for clue in self._focus.clues]
        texts = {line: self._sources[line[0]].line(line[1]) for line in self._lines}
        for pattern, word, strength in (*fields, *clues):
            search = re.compile(pattern, re.IGNORECASE).search
            lines = [line for line, text in texts.items() if search(text)]
            lines = [line for line in lines if not _NO_LOGIC.match(texts[line])]
            near = {_function(each, self._sources) for each in lines if self._lines[each] > 0.5}
            for line in lines:
                # Reading a value beats copying it, and showing it in a prompt.
                reads = re.search(rf"(?:\(|\[){pattern}", texts[line]) is not None
                weight = (strength + reads) * self._lines[line] / math.sqrt(len(near) or 1)
                yield Sign(line, weight, f"it uses `{word}`")

    def _namesakes(self) -> Iterator[Sign]:
        """A place names what was lost, and a stack tends to name its functions after it too."""
        words = re.findall(r"[a-z]{4,}", "" if self._named else self._focus.place.lower())
        for note, weight in self._of("ran"):
            name = _function(note.frames[0], self._sources)[1].rpartition(".")[2].lower()
            if shared := {word for word in words if word.removesuffix("s") in name}:
                strength = 2.5 * len(shared) * max(weight, _NEARBY)
                yield Sign(note.frames[0], strength, "its name fits the place")

    def _work(self) -> Iterator[Sign]:
        """A helper that serves every route says little about this one."""
        blocks: dict[Function, list[tuple[Event, float]]] = defaultdict(list)
        for note, weight in self._of("ran"):
            blocks[_function(note.frames[0], self._sources)].append((note, weight))
        for own in blocks.values():
            first, weight = max(own, key=lambda each: each[1])
            weight /= math.sqrt(len({note.route for note, _ in own}))
            size = min(len({note.frames for note, _ in own}), 16)
            yield Sign(first.frames[0], weight * (0.5 + size / 16), "it runs in the deciding step")
            for note, _ in own if self._usual else ():
                if note.during(self._focus.act) and note.frames not in self._usual:
                    yield Sign(note.frames[0], 2 * weight, "it does not run where the step passes")

    def _changes(self, changed: Mapping[str, Collection[int]]) -> Iterator[Sign]:
        nearness: dict[object, float] = defaultdict(float)
        for line, weight in self._lines.items():
            for part in (line[0], _function(line, self._sources)) if line[0] in changed else ():
                nearness[part] = max(nearness[part], weight)
        for line in ((file, number) for file in changed for number in changed[file]):
            if line[0] not in nearness:
                continue
            if weight := self._lines.get(line) or nearness[_function(line, self._sources)] * 0.8:
                yield Sign(line, 14 + 10 * weight, "it was changed, and its function ran")
            elif "." not in self._sources[line[0]].function_at(line[1]):
                yield Sign(line, 6 * nearness[line[0]], "it was changed, and its file was used")
