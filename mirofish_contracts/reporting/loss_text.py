"""Puts losses into words: one sentence for each thing, at the first place where it shows."""

import re
from collections.abc import Iterable

from mirofish_contracts.core import claims
from mirofish_contracts.core.claims import route_of
from mirofish_contracts.core.text import count, listed
from mirofish_contracts.reporting.losses import NOT_REACHED, Loss

_HASH = re.compile(r" #\w+")


def describe_losses(losses: Iterable[Loss]) -> list[str]:
    groups: list[tuple[set[object], list[Loss]]] = []
    # Content first, since its loss explains the figures around it.
    for loss in sorted(losses, key=lambda each: (each.is_figure, each.scenario)):
        own, route = _tokens(loss), route_of(loss.place)
        links = own | (
            {route} if loss.is_figure or loss.aspect.startswith(claims.FIELDS) else set()
        )
        if not (group := next((each for each in groups if each[0] & links), None)):
            groups.append(group := (set(), []))
        group[0].update(own, [route])
        group[1].append(loss)
    return [_sentence(group) for _, group in groups]


def _tokens(loss: Loss) -> set[object]:
    """What a later loss has too, if it is the same one passed on."""
    if loss.aspect in (claims.OUTCOME, claims.PARAMETERS):
        return {(route_of(loss.place), loss.aspect)}
    if loss.aspect.startswith(claims.FIELDS):
        return {loss.was}
    if loss.is_figure:
        numbers = tuple(re.findall(r"\d+", _HASH.sub("", f"{loss.was} {loss.now}")))
        return {loss.aspect.rpartition(".")[2], *([numbers] if len({*numbers}) > 1 else [])}
    return {re.split(r" (?:in|on|of) ", loss.aspect)[0]}


def _sentence(group: list[Loss]) -> str:
    first = group[0]
    by_aspect: dict[str, list[Loss]] = {}
    for loss in (each for each in group if each[:2] == first[:2]):
        by_aspect.setdefault(loss.aspect, []).append(loss)
    changes = [_change(same) for same in by_aspect.values()]
    more = f"; and {count(len(changes) - 3, 'more change')}" if changes[3:] else ""
    others = [
        *dict.fromkeys(
            route_of(each.place) for each in group if route_of(each.place) != route_of(first.place)
        )
    ]
    also = f" Also at {listed(others, 3)}." if others else ""
    where = first.place.partition(": ")[2] or first.place
    step = f", step {first.place.partition(': ')[0]}" if ": " in first.place else ""
    return f"{where}: {'; '.join(changes[:3])}{more} (in {first.scenario}{step}).{also}"


def _change(same: list[Loss]) -> str:
    """Describes the losses of one aspect."""
    loss = same[0]
    was, now = _HASH.sub("", loss.was), _HASH.sub("", loss.now)
    if loss.aspect.startswith(claims.FIELDS):
        names = listed([each.was for each in same], 6)
        return f"gone or empty among the {loss.aspect}: {names}"
    if loss.aspect == claims.PARAMETERS:
        return f"it no longer reads {listed([each.was for each in same], 6)}"
    if loss.aspect == claims.OUTCOME:
        return f"it {now}" if now else f"it no longer {was}"
    if loss.has_other_ones:
        return f"{loss.aspect}: {'other values' if 'value' in was else 'as many, but other ones'}"
    if now:
        return f"{loss.aspect}: now {now.removeprefix('is ')}, was {was.removeprefix('is ')}"
    if was == claims.ALL or claims.AMOUNT.fullmatch(was) or was.startswith("is "):
        return f"{loss.aspect}: now none, was {was.removeprefix('is ')}"
    return f"{loss.aspect}: no longer “{was}”"


def is_of_scenario(sentence: str, title: str) -> bool:
    return bool(re.search(rf"\(in {re.escape(title)}[,)]", sentence))


def is_described_in(loss: Loss, sentence: str) -> bool:
    """Whether the sentence leads with that loss's place and aspect, or the step failed earlier."""
    is_there = sentence.startswith(f"{loss.place.partition(': ')[2] or loss.place}: ")
    is_named = loss.aspect in (claims.OUTCOME, claims.PARAMETERS) or loss.aspect in sentence
    return (is_there and is_named) or loss.now == NOT_REACHED
