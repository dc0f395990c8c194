"""Derives the claims about a page from its walk.

A new control changes the walk's path, so no claim depends on the order or the number of screens.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import groupby

from mirofish_contracts.behaviour import arrivals
from mirofish_contracts.behaviour.arrivals import (
    RESIDENT,
    Found,
    Planted,
    by_kind,
    in_prose,
    sighting,
)
from mirofish_contracts.behaviour.cells import Table
from mirofish_contracts.behaviour.outputs import StepOutput, short_hash
from mirofish_contracts.behaviour.stable import Names
from mirofish_contracts.core import claims
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.core.observations import PageRequest, Screen, Screens
from mirofish_contracts.core.text import count
from mirofish_contracts.pipeline.canaries import TYPED, canaries_in, parts_of

_FIGURES = re.compile(r"/? ?\d+(?: ?/ ?\d+)?")
_COUNT_FIELD = re.compile(r"count|total|round")


def claims_of(
    walk: Screens,
    planted: Planted,
    names: Names,
    outputs: list[StepOutput],
) -> Found:
    """Yields pairs of an aspect and a claim."""
    if not walk.screens:
        return
    yield claims.OUTCOME, "" if walk.errors else "opens without a script error"
    yield claims.OUTCOME, "comes to rest" if walk.screens[0].is_waiting is False else ""
    yield from _shown(walk.screens[:1], planted, "on opening", is_counted=True)
    yield from _shown(walk.screens, planted, "in the walk", is_counted=walk.is_complete)
    if walk.polled is not None:
        is_same = sorted(walk.polled) == sorted(word for word, _ in walk.screens[0].words)
        yield "a report that arrives in parts", claims.POLLED[not is_same]
    yield from _revealed(walk, len(names.residents)) if walk.is_complete else ()
    yield from _counts_shown(walk.screens[0], outputs)
    for screen in walk.screens[1:]:
        parts = map(names.stable, screen.left_for.split("/"))
        yield "links", screen.left_for and f"leads to {'/'.join(parts)}"
        for request in (each for each in screen.requests if not each.route.startswith("GET ")):
            yield from _sent(request, planted, names, by_next_page=bool(screen.left_for))
    yield from _conversations(walk.screens, names)


def _is_typed(word: str) -> bool:
    """Whether it is a typed question, or an answer to one."""
    return not word.startswith(RESIDENT) and parts_of(word)[1][-1] >= TYPED


def _shown(
    screens: list[Screen],
    planted: Planted,
    when: str,
    *,
    is_counted: bool,
) -> Found:
    texts = [by_kind(in_prose([w for w, _ in e.words if not _is_typed(w)])) for e in screens]
    for kind in sorted({kind for text in texts for kind in text}):
        seen = [each for text in texts for each in text.get(kind, [])]
        aspect = f"{seen[0].traits.noun} {when}"
        yield aspect, claims.ARRIVES
        if is_counted:
            yield aspect, arrivals.amount(seen, planted.get(kind, ()), exact=False)
        if not screens[1:] and kind != RESIDENT:
            words = {word for word, _ in screens[0].words if sighting(word).kind == kind}
            yield aspect, _times(screens[0], words)
            yield aspect, arrivals.order([seen])
            yield aspect, arrivals.ownership(seen)


def _revealed(walk: Screens, residents: int) -> Found:
    """Says which name stands before each canary that a press brings onto the page."""
    at_first = {word for word, _ in walk.screens[0].words}
    pairs: dict[str, set[tuple[str, int, int | None]]] = defaultdict(set)
    for screen in walk.screens[1:]:
        words = [word for word, _ in screen.words]
        for word, each in zip(words, in_prose(words), strict=True):
            is_new = word not in at_first and each.kind != RESIDENT and not _is_typed(word)
            if is_new and each.source is not None and each.kind != "voice":
                pairs[each.traits.noun].add((word, each.source, each.owners[0]))
    for noun, own in sorted(pairs.items()):
        claim = f"{count(len(own), 'value')} #{short_hash(sorted(map(str, own)))}"
        # A rule, unlike a hash, is also lost when chance begins to decide the name.
        for step, rule in enumerate(("its owner's", "its target's")):
            if residents and all(name == (owner + step) % residents for _, owner, name in own):
                claim = rule
        yield f"names before {noun} in the walk", claim


def _times(screen: Screen, words: Collection[str]) -> str:
    """How often a word is in one list or in a row. Another part of the page may repeat it."""
    in_one_place = Counter(each for each in screen.words if each[0] in words).values()
    runs = groupby(word for word, _ in screen.words)
    most = max([1, *in_one_place, *(len([*run]) for word, run in runs if word in words)])
    return claims.times(most)


def _counts_shown(screen: Screen, outputs: list[StepOutput]) -> Found:
    """Yields the numbers that stand alone on the page, and that the API gives as counts."""
    cells = (c for step in outputs for answer in step.answers.values() for c in answer.table.cells)
    counts = {str(c.value) for c in cells if "[]" not in c.field and _COUNT_FIELD.search(c.field)}
    shown = {
        n for line in screen.lines if _FIGURES.fullmatch(line) for n in re.findall(r"\d+", line)
    }
    yield from (
        ("counts on opening", f"shows {each}") for each in sorted(shown & counts - {"0", "1"})
    )


def _sent(request: PageRequest, planted: Planted, names: Names, *, by_next_page: bool) -> Found:
    for field, value, *_ in Table(request.sent, names).cells:
        if re.fullmatch(r"\{\w+\}", str(value)) and not by_next_page:
            yield request.route, f"sends {value} in {field}"
        words = (sighting(each) for each in canaries_in(value) if not _is_typed(each))
        # Which voices a conversation holds depends on the walk's path.
        for kind, own in by_kind(each for each in words if each.kind != "voice").items():
            aspect = f"{own[0].traits.noun} in {field} of {request.route}"
            yield aspect, arrivals.amount(own, planted.get(kind, ()), exact=False)


def _conversations(screens: list[Screen], names: Names) -> Found:
    """Follows each typed text: to whom it goes, what goes with it, and whether the answer shows."""
    listeners: dict[str, object] = {}
    verdicts: dict[tuple[str, tuple[str, ...]], bool] = {}

    def judge(aspect: str, outcomes: tuple[str, ...], holds: bool) -> None:
        verdicts[aspect, outcomes] = verdicts.get((aspect, outcomes), True) and holds

    for screen in screens:
        for request in screen.requests:
            words = [each for each in canaries_in(request.sent) if _is_typed(each)]
            if not words:
                continue
            cells = Table(request.sent, names).cells
            agents = sorted({cell.row.owner for cell in cells if cell.row.owner is not None})
            typed, earlier, answers = (
                f"{what} {request.route}"
                for what in ("typed text in", "earlier turns in", "answers of")
            )
            turns = [parts_of(each)[1][-1] for each in words]
            latest, listener = max(turns), (request.route, agents)
            yield typed, claims.ARRIVES
            for cell in cells if screen.typed else ():
                yield typed, f"in {cell.field}" if screen.typed in str(cell.value) else ""
            if (chosen := first_entity_number(screen.pressed)) is not None and agents:
                judge(typed, claims.OWNERS, chosen in agents)
            if len(agents) < 2:
                judge(typed, (claims.ONCE, claims.TWICE), len(words) == len({*words}))
            for word, turn in zip(words, turns, strict=True):
                judge(earlier, claims.OWNERS, listeners.setdefault(f"{turn}", listener) == listener)
                yield earlier, f"has {sighting(word).traits.noun}" if turn < latest else ""
            before = [each for each in turns if each < latest]
            judge(earlier, claims.ORDERS[::2], before == sorted(before) or len(agents) > 1)
            due = {each for each in request.received if sighting(each).kind == "answer"}
            due = {each for each in due if parts_of(each)[1][-1] == latest}
            shown = [word for word, _ in screen.words]
            if due and not screen.left_for:
                judge(answers, ("are shown", ""), due <= {*shown})
                judge(answers, (claims.ONCE, claims.TWICE), _times(screen, due) == claims.ONCE)
                own = [e for w, e in zip(shown, in_prose(shown), strict=True) if w in due]
                judge(answers, claims.OWNERS, arrivals.ownership(own) != claims.OWNERS[1])
                others = {
                    parts_of(each)[1][-1]
                    for each in shown
                    if _is_typed(each) and sighting(each).kind == "answer"
                }
                is_private = all(listeners.get(f"{each}", listener) == listener for each in others)
                judge(f"earlier {answers}", claims.OWNERS, is_private)
    yield from ((aspect, outcomes[not holds]) for (aspect, outcomes), holds in verdicts.items())
