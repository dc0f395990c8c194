"""Finds how one step's traits differ between two runs, and puts each difference into words."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.text import count, listed
from mirofish_contracts.pipeline.canaries import KINDS, Kind, canaries_in, parts_of
from mirofish_contracts.tools.diff.sentences import rewordings, summarised, without_shuffled
from mirofish_contracts.tools.diff.traits import Form, Trait, Traits

Sides = tuple[Counter[Any], Counter[Any]]
_MARGIN = 1.1
_LIST_NUMBER = re.compile(r"^\d+\. ")
_AFTER_A_RUN = re.compile(r"the \w+ page|interview|section|questions|agent-selection|chat")


@dataclass
class Difference:
    """What one trait has lost and gained."""

    trait: Trait
    lost: Counter[Any]
    gained: Counter[Any]
    scenarios: set[int] = field(default_factory=set)
    position: int = 0
    """Of its step, in the scenario in which it comes first."""

    @property
    def subject(self) -> str:
        return re.split(r"\?|, after ", self.trait.place)[0]

    @property
    def form(self) -> Form:
        return self.trait.form

    def tokens(self) -> set[Hashable]:
        """What a later difference has too, if it is the same one passed on."""
        items = [*self.lost, *self.gained]
        if self.form == "values":
            name = self.trait.field.rpartition(".")[2]
            texts = {value for _, value in items if value.startswith('"')}
            return {name, *texts}
        if self.form == "fields":
            return {each.rpartition(".")[2] for each in items}
        if self.form in ("rows", "content"):
            return {*canaries_in(items), *(each for each in items if each and self.form == "rows")}
        return {*items} if self.form == "wording" else set()

    def describe(self) -> tuple[str, list[str]]:
        """Returns a phrase, and any details that do not fit into it."""
        lost, gained, name = self.lost, self.gained, self.trait.field
        match self.form:
            case "wording":
                phrase, rest = summarised(rewordings(lost, gained))
                return f"in {name}, {phrase}" if name else phrase, rest
            case "status":
                return f"{_first(gained)} in place of {_first(lost)}", []
            case "amount" | "size":
                was, now = (max(side, default=0) for side in (lost, gained))
                share = f"{abs(now / was - 1):.0%} " if was else ""
                amount = f"{share}{'more' if now > was else 'fewer'} {name}"
                return f"{amount}: {now:,} in a scenario that had {was:,}", []
            case "fields":
                return _both(_outermost(lost), _outermost(gained)), []
            case "rows":
                return f"{name} {_both(_rows(lost), _rows(gained))}", []
            case "content":
                return f"{name} {_content(lost, gained)}".strip(), []
        row = min(lost or gained)[0]
        was, now = ([value for own, value in side if own == row] for side in (lost, gained))
        others = len({own for own, _ in (*lost, *gained)}) - 1
        where = f" for {row}" if row else ""
        more = f", and likewise in {count(others, 'more row')}" if others else ""
        return f"{name}{where} is {_first(now)}, and was {_first(was)}{more}", []


def differences_in(old: Traits, new: Traits, *, is_renumbered: bool) -> Iterator[Difference]:
    """With other numbers, the agents' actions have other targets, and only the shape compares."""
    shared = {trait.place for trait in old} & {trait.place for trait in new}
    for trait in sorted(each for each in {*old, *new} if old.get(each) != new.get(each)):
        if trait.place not in shared and trait.form != "amount":
            continue
        if is_renumbered and _depends_on_numbers(trait):
            continue
        before, after = _comparable(trait, old, new)
        lost, gained = before - after, after - before
        if trait.form == "wording":
            lost, gained = without_shuffled(lost, after), without_shuffled(gained, before)
            lost, gained = _without_moved(lost, gained), _without_moved(gained, lost)
        elif trait.form == "fields" and is_renumbered:
            lost, gained = (Counter(k for k in s if "action" not in k) for s in (lost, gained))
        if lost or gained:
            yield Difference(trait, lost, gained)


def _without_moved(own: Counter[Any], other: Counter[Any]) -> Counter[Any]:
    """Drops the items of a numbered list that only have another number, as hits that tie do."""
    there = {_LIST_NUMBER.sub("", each) for each in other}
    return Counter({k: v for k, v in own.items() if _LIST_NUMBER.sub("", k) not in there})


def _comparable(trait: Trait, old: Traits, new: Traits) -> Sides:
    """The trait's items in both runs, without those that a larger difference accounts for."""
    before, after = old.get(trait, Counter()), new.get(trait, Counter())
    nothing: Sides = Counter(), Counter()
    if trait.form == "size":
        return (before, after) if _differ_much(before, after) else nothing
    if not trait.is_of_an_answer or trait.form == "status":
        return before, after
    status, fields = Trait(trait.place, "status"), Trait(trait.place, "fields")
    if old[status] != new[status]:
        return nothing
    if trait.form in ("fields", "rows"):
        return before, after
    # A field or a row that came or went is one difference, not one for each value.
    if not all(trait.field in side.get(fields, ()) for side in (old, new)):
        return nothing
    moved = _moved_rows(trait, old, new)
    if trait.form == "wording":
        return nothing if moved else (before, after)
    return _without_rows(before, moved), _without_rows(after, moved)


def _differ_much(before: Counter[Any], after: Counter[Any]) -> bool:
    """The order of a graph's rows moves a prompt's size a little."""
    sizes = [*before, *after]
    return bool(max(sizes) > min(sizes) * _MARGIN)


def _depends_on_numbers(trait: Trait) -> bool:
    if trait.is_of_an_answer:
        return "/api/graph/" not in trait.place and trait.form not in ("status", "fields")
    return trait.form == "content" and bool(_AFTER_A_RUN.match(trait.place))


def _moved_rows(trait: Trait, old: Traits, new: Traits) -> set[Hashable]:
    """The names of the rows around the trait's field that only one run has."""
    moved: set[Hashable] = set()
    for rows in (each for each in {*old, *new} if each[:2] == (trait.place, "rows")):
        if trait.field.startswith(f"{rows.field}[]"):
            before, after = old.get(rows, Counter()), new.get(rows, Counter())
            moved |= {*(before - after), *(after - before)}
    return moved


def _without_rows(items: Counter[Any], rows: set[Hashable]) -> Counter[Any]:
    return Counter({item: times for item, times in items.items() if item[0] not in rows})


def _first(items: Any) -> str:
    return shorten(str(next(iter(items), "none")), 80)


def _both(lost: str, gained: str) -> str:
    return "; ".join(
        f"{verb} {what}" for verb, what in (("lost", lost), ("gained", gained)) if what
    )


def _outermost(fields: Counter[str]) -> str:
    """Lists fields, and those of one object together."""
    by_parent: dict[str, list[str]] = {}
    for each in sorted(fields):
        parent, _, name = each.rpartition(".") if " " not in each else ("", "", each)
        by_parent.setdefault(parent, []).append(name)
    groups = [
        f"{k}.{{{listed(v, 4)}}}" if k and v[1:] else f"{k}.{listed(v, 4)}".lstrip(".")
        for k, v in by_parent.items()
    ]
    return listed(groups, 3)


def _rows(rows: Counter[str]) -> str:
    named = listed([f"({each})" for each in sorted(rows) if each], 2)
    return f"{count(rows.total(), 'row')} {named}".strip() if rows else ""


def _content(lost: Counter[tuple[str, str]], gained: Counter[tuple[str, str]]) -> str:
    if moved := sorted({word for _, word in lost} & {word for _, word in gained}):
        was, now = (next(row for row, word in side if word == moved[0]) for side in (lost, gained))
        return f"has {_canaries(moved)} under ({now}), and had it under ({was})"
    return _both(*(_canaries([word for _, word in side]) for side in (lost, gained)))


def _canaries(words: list[str]) -> str:
    by_kind: dict[str, list[str]] = {}
    for word in sorted({*words}):
        by_kind.setdefault(parts_of(word)[0], []).append(word)
    return listed([f"{KINDS.get(k, Kind(k)).noun} ({listed(v, 2)})" for k, v in by_kind.items()], 3)
