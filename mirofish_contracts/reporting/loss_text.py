"""Puts losses into words: one sentence for each thing, at the first place where it shows."""

import re
from collections.abc import Iterable

from mirofish_contracts.core import claims
from mirofish_contracts.core.claims import route_of
from mirofish_contracts.core.text import count, listed
from mirofish_contracts.reporting.losses import Loss

_HASH = re.compile(r" #\w+")


def describe_losses(losses: Iterable[Loss]) -> list[str]:
    groups: dict[tuple[str, ...], list[Loss]] = {}
    for loss in losses:
        groups.setdefault(_cause(loss), []).append(loss)
    return [_sentence(group) for group in groups.values()]


def _cause(loss: Loss) -> tuple[str, ...]:
    """Content that is lost shows at every later place too. Anything else is its route's matter."""
    content = re.split(r" (?:in|on|after) ", loss.aspect)[0]
    if (
        loss.is_figure
        or content.startswith((claims.FIELDS, claims.OUTCOME, claims.PARAMETERS))
        or "." in content
    ):
        return (route_of(loss.place),)
    scale = next((each[0] for each in claims.SCALES if loss.was in each), "")
    return content, scale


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
        return f"{loss.aspect}: as many as before ({was}), but other ones"
    if now:
        return f"{loss.aspect}: now {now.removeprefix('is ')}, was {was.removeprefix('is ')}"
    is_amount = was == claims.ALL or claims.AMOUNT.fullmatch(was)
    return f"{loss.aspect}: {'now none, was' if is_amount else 'no longer'} {was}"
