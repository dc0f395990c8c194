"""Judges a history by the rows of `FLOWS`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from contracts.support.canaries import calls_during, documents_text, done
from contracts.support.disclosure import admits_loss, unclear
from mirofish_contracts.core.contract import Broken, Finding, Held
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.script import PREPARE_STAGES, REPORT_STAGES
from mirofish_contracts.core.steps import AwaitEnd, Build, Prepare, Report, Step, Upload
from mirofish_contracts.core.steps.canaries import Converse, Question, ReadViews
from mirofish_contracts.pipeline.canaries import canaries_in
from mirofish_contracts.pipeline.flows import FIELD, FLOWS, ROW, Flow, Rule

Items = list[tuple[Any, Any]]
"""Pairs of an owner, or None, and some content."""

CAUSES = ("lost", "repeated", "misplaced", "out-of-order")
STEP_OF_STAGE: dict[str, type[Step]] = {
    "ontology": Upload,
    **dict.fromkeys(("extraction", "embedding"), Build),
    **dict.fromkeys(PREPARE_STAGES, Prepare),
    "agent": AwaitEnd,
    "interview": Question,
    **dict.fromkeys((*REPORT_STAGES, "agent-selection", "questions", "sub-queries"), Report),
    "chat": Converse,
}


class Destination(NamedTuple):
    name: str
    content: Items | None
    """None if the stack has no such view, or the scenario did not get this far."""
    act: Act | None = None
    """Overrides the scope's."""
    partial: bool = False
    """Only the owners that show here are judged."""


@dataclass
class Scope:
    """The part of a history that a group of flows is judged on. By default, all of it."""

    history: History
    act: Act | None = None
    """The act that a violation points to."""
    calls: list[Call] | None = None
    suffix: str = ""
    """Ends each place."""
    platform: str = ""

    def check(self, group: str, **named: Items | Destination) -> Iterator[Finding]:
        """Judges each flow of the group. `named` has the group's own sources and destinations."""
        for flow in FLOWS[group]:
            source = named[flow.source] if flow.source in named else self._source(flow.source)
            assert isinstance(source, list)
            sent = _select(flow, source)
            for name in (*flow.via, *flow.destinations):
                at = named[name] if name in named else self._destination(name)
                assert isinstance(at, Destination)
                found = None if at.content is None else _select(flow, at.content)
                if name in flow.via:
                    sent = [each for each in sent if found is None or each in found]
                elif Rule.IF_CALLED not in flow.rules or at.content:
                    yield from self._judge(flow, sent, at, found)

    def _judge(
        self, flow: Flow, sent: Items, at: Destination, found: Items | None
    ) -> Iterator[Finding]:
        if Rule.NEVER in flow.rules:
            place, leaked = at.name + self.suffix, set(sent).intersection(found or [])
            seen = f"{place}: it still holds {len(leaked)} {flow.name}"
            yield Broken("leak", seen, place, act=at.act) if leaked else Held(place)
        # A stack need not have every field.
        elif found or flow.kind != FIELD:
            owners = {owner for owner, _ in at.content or []}
            sent = [each for each in sent if not at.partial or each[0] in owners]
            what = flow.name.format(platform=self.platform)
            yield from self.compare(what, sent, at._replace(content=found), flow.rules)

    def calls_at(self, stage: str) -> list[Call]:
        calls = self.history.calls if self.calls is None else self.calls
        return [call for call in calls if call.stage == stage]

    def _source(self, name: str) -> Items:
        if name in STEP_OF_STAGE:
            return unowned(call.reply for call in self.calls_at(name))
        assert name == "user", f"there is no source {name!r}"
        upload = self.history.act(Upload)
        texts = [documents_text(self.history), self.history.scenario.request]
        return unowned([*texts, upload and upload.step])

    def _destination(self, name: str) -> Destination:
        if " /" in name:
            act = self.act if self.act and self.act.all(name) else done(self.history, ReadViews)
            bodies = unowned(each.body for each in act.all(name)) if act else []
            return Destination(name, bodies or None, act)
        act = self.act or done(self.history, STEP_OF_STAGE[name])
        texts = unowned(call.words or call.prompt for call in self.calls_at(name))
        return Destination(f"the {name} prompt", texts if act else None, act)

    def expect(
        self, what: str, value: str, where: str, arrives: bool, act: Act | None = None
    ) -> Iterator[Finding]:
        """Judges a flow of which any one canary will do."""
        sent = unowned([value])
        return self.compare(what, sent, Destination(where, sent if arrives else [], act))

    def compare(
        self, what: str, sent: Items, at: Destination, rules: Rule = Rule.NONE
    ) -> Iterator[Finding]:
        """Judges whether the values that were sent are at the destination, under their owners."""
        if at.content is None or not sent or not (act := at.act or self.act):
            return
        place = f"{what} at {at.name}{self.suffix}"
        yield Held(place)
        due, there, values = Counter(sent), Counter(at.content), {value for _, value in sent}
        arrived = [each for each in due if each in there]
        in_order = [each for each in there if each in due] if Rule.ORDERED in rules else arrived
        misplaced = [e for e in there if Rule.PRIVATE in rules and e not in due and e[1] in values]
        moved = {value for _, value in misplaced}
        lost = [each for each in due if each not in there and each[1] not in moved]
        repeated = [each for each in arrived if Rule.ONCE in rules and there[each] > due[each]]
        swapped = [a for a, b in zip(in_order, arrived, strict=True) if a != b]
        admitted = admits_loss(self.history, act, [value for _, value in lost]) if lost else False
        if admitted is None:
            yield unclear(self.history, f"{place}: some are missing")
        for cause, items, how in (
            ("misplaced", misplaced, "under the wrong owner"),
            ("lost", lost if admitted is False else [], "missing without notice"),
            ("repeated", repeated, "there more than once"),
            ("out-of-order", swapped, "out of order"),
        ):
            if items:
                owner, value = items[0]
                example = shorten(f"{value!r}" if owner is None else f"{value!r} of {owner}", 160)
                seen = f"{place}: {len(items)} of {len(due)} are {how}, such as {example}"
                size = sum(there[each] - 1 for each in items) if cause == "repeated" else len(items)
                extent = {f"with {self.history.scenario.script.agents} residents": size}
                word = next(iter(canaries_in(value)), "") if cause == "lost" else ""
                yield Broken(cause, seen, place, act=act, extent=extent, canary=word)


def unowned(contents: Iterable[Any]) -> Items:
    return [(None, each) for each in contents]


def comparable(value: Any) -> str:
    """A field's value, apart from its case, its order and the type of a number."""
    if isinstance(value, list):
        return str(sorted(map(comparable, value)))
    return f"{value:g}" if type(value) in (int, float) else str(value).lower()


def _select(flow: Flow, content: Items) -> Items:
    """The values in the content that the flow is about, each with its owner."""
    if flow.kind == ROW:
        return [(owner, "exists") for owner, _ in content]
    if flow.kind == FIELD:
        return [(owner, comparable(row[flow.name])) for owner, row in content if flow.name in row]
    kinds = flow.kind.split()
    return [(owner, each) for owner, text in content for each in canaries_in(text, *kinds)]


def latest_answer(
    history: History, act: Act, stage: str, route: str, name: str
) -> Iterator[Finding]:
    """A job that ran again shows what the model answered this time."""
    replies = [call.reply for call in calls_during(history, act, stage)]
    result = Destination(name, unowned([act.data(route)]) if act.outcome == "done" else None)
    return Scope(history, act).check("latest answer", answer=unowned(replies[-1:]), result=result)
