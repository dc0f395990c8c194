"""Describes how canaries arrive at one place: how many, how often, in what order and whose."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from mirofish_contracts.behaviour.outputs import short_hash
from mirofish_contracts.core import claims
from mirofish_contracts.pipeline.canaries import KINDS, Kind, parts_of
from mirofish_contracts.pipeline.views import PLATFORMS

Found = Iterator[tuple[str, str]]
"""Pairs of an aspect and a claim, which may be empty."""
Planted = dict[str, set[tuple[int, ...]]]
"""The numbers of the canaries that have been written so far, by kind."""

_WORD = re.compile(r"zq[a-z]+\d+(?:x\d+)*z|Resident\d+")
RESIDENT = "resident"
# Fewer may be in order by chance.
_FEWEST_IN_ORDER = 3


class Sighting(NamedTuple):
    """A canary, or a resident's name, at some place."""

    kind: str
    numbers: tuple[int, ...]
    owners: tuple[int | None, ...] = (None,)
    """The resident whom the place gives it to. In prose, those named before and after it."""
    platform: str = ""

    @property
    def traits(self) -> Kind:
        return KINDS.get(self.kind, Kind(self.kind))

    @property
    def source(self) -> int | None:
        """The resident whose it really is."""
        return self.numbers[0] if 0 < self.traits.owned_from <= len(self.numbers) else None


def words_in(text: str) -> list[str]:
    return _WORD.findall(text)


def sighting(word: str, *owners: int | None, platform: str = "") -> Sighting:
    if word.lower().startswith(RESIDENT):
        return Sighting(RESIDENT, (int(word[len(RESIDENT) :]),), owners or (None,), platform)
    kind, numbers = parts_of(word)
    return Sighting(kind, tuple(numbers), owners or (None,), platform)


def in_prose(words: Sequence[str]) -> list[Sighting]:
    """Gives each canary of a text to the residents that are named next to it."""
    found = [sighting(word) for word in words]

    def nearest(order: Iterable[Sighting]) -> Iterator[int | None]:
        name = None
        for each in order:
            yield None if each.kind == RESIDENT else name
            name = each.source if each.kind == RESIDENT else name

    after = [*nearest(reversed(found))][::-1]
    pairs = zip(found, nearest(found), after, strict=True)
    return [each._replace(owners=(before, later)) for each, before, later in pairs]


def by_kind(sightings: Iterable[Sighting]) -> dict[str, list[Sighting]]:
    found = defaultdict(list)
    for each in sightings:
        found[each.kind].append(each)
    return found


def amount(seen: Iterable[Sighting], planted: Collection[tuple[int, ...]], *, exact: bool) -> str:
    """`exact` is for places where no wording can move a cut."""
    numbers = sorted({each.numbers for each in seen})
    if planted and {*planted} <= {*numbers}:
        return claims.ALL
    return f"{len(numbers)} #{short_hash(numbers)}" if exact else f"about {len(numbers)}"


def times(texts: Iterable[Iterable[Sighting]], *, exact: bool = False) -> str:
    """How often the most frequent one is in any one of the texts."""
    most = max(max(Counter(e.numbers for e in text).values(), default=1) for text in texts)
    return claims.times(most, exact=exact)


def order(texts: Iterable[Sequence[Sighting]]) -> str:
    """Whether they first show in the order in which they were written. Empty if that is moot."""
    series = defaultdict(list)
    for index, text in enumerate(texts):
        for each in (each for each in text if each.traits.is_ordered):
            # Each agent's posts on each platform are a series of their own.
            series[index, each.numbers[:-1] if each.source is not None else ()].append(each.numbers)
    return direction([[*dict.fromkeys(each)] for each in series.values()])


def direction(series: Iterable[Sequence[object]]) -> str:
    telling = [each for each in series if len({*each}) >= _FEWEST_IN_ORDER]
    for claim, reverse in zip(claims.ORDERS, (False, True), strict=False):
        if telling and all([*each] == sorted(each, reverse=reverse) for each in telling):  # type: ignore[type-var]
            return claim
    return claims.ORDERS[-1] if telling else ""


def ownership(seen: Iterable[Sighting]) -> str:
    """Whether each is under its own resident and platform. Empty if the place names none."""
    owned = [each for each in seen if each.source is not None and {*each.owners} != {None}]
    if not owned:
        return ""
    sides = range(max(len(each.owners) for each in owned))
    is_right = any(all(e.owners[side % len(e.owners)] == e.source for e in owned) for side in sides)
    on_platform = (e for e in owned if e.platform and e.traits.has_platform)
    is_right &= all(PLATFORMS[each.numbers[1] % 2] == each.platform for each in on_platform)
    return claims.OWNERS[not is_right]
