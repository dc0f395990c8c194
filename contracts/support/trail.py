"""Follows things from one station to the next, and names the first at which one goes astray."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from contracts.support.disclosure import admits_loss, unclear
from mirofish_contracts.core.contract import Broken, Finding, Held
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.messages import shorten

Thing = tuple[Hashable, Hashable]
"""Its owner, or None, and a planted word or a value."""
CAUSES = ("lost", "repeated", "misplaced", "out-of-order")


def unowned(values: Iterable[Hashable]) -> list[Thing]:
    return [(None, value) for value in values]


class Trail:
    """What was lost at one station is not asked for at the next, so one loss is one violation."""

    def __init__(
        self, history: History, what: str, things: Iterable[Thing], where: str = ""
    ) -> None:
        self._history, self._what, self._where = history, what, where
        self._all = list(things)
        self.things = list(self._all)

    def branch(self, only: Iterable[Hashable] | None = None) -> "Trail":
        """For a station that the later ones do not depend on. `only` narrows the owners."""
        owners = None if only is None else set(only)
        other = Trail(self._history, self._what, self._all, self._where)
        other.things = [each for each in self.things if owners is None or each[0] in owners]
        return other

    def at(
        self,
        station: str,
        found: Iterable[Thing] | None,
        act: Act,
        *,
        once: bool = False,
        ordered: bool = False,
        private: bool = False,
    ) -> Iterator[Finding]:
        """None stands for a station that the stack lacks. A `private` thing has no other owner."""
        if found is None or not self.things:
            return
        place = f"{self._what} at {station}{self._where}"
        yield Held(place)
        there, due = Counter(found), Counter(self._all)
        missing = [each for each in dict.fromkeys(self.things) if each not in there]
        values = {value for _, value in (self.things if private else missing)}
        strays = [each for each in there if each not in due and each[1] in values and private]
        arrived = [each for each in dict.fromkeys(self.things) if each in there]
        faults = {
            "misplaced": strays,
            "lost": [each for each in missing if each[1] not in {value for _, value in strays}],
            "repeated": [each for each in arrived if once and there[each] > due[each]],
        }
        in_order = [each for each in there if each in arrived] if ordered else arrived
        faults["out-of-order"] = [a for a, b in zip(in_order, arrived, strict=True) if a != b]
        lost = [value for _, value in faults["lost"]]
        if lost and (admitted := admits_loss(self._history, act, lost)) is not False:
            faults["lost"] = []
            if admitted is None:
                yield unclear(self._history, f"{place}: some are missing")
        for cause, things in faults.items():
            if things:
                yield self._broken(cause, things, there, place, act)
        self.things = arrived

    def _broken(
        self, cause: str, things: list[Thing], there: Counter[Thing], place: str, act: Act
    ) -> Broken:
        owner, value = things[0]
        example = shorten(f"{value!r}" if owner is None else f"{value!r} of {owner}", 160)
        how = {
            "lost": "missing, with no word of a cut",
            "misplaced": "under the wrong owner",
            "repeated": f"there up to {max(there[each] for each in things)} times",
            "out-of-order": "out of order",
        }[cause]
        size = sum(there[each] - 1 for each in things) if cause == "repeated" else len(things)
        seen = f"{place}: {len(things)} of {len(set(self.things))} are {how}, such as {example}"
        case = f"with {self._history.scenario.script.agents} residents"
        return Broken(cause, seen, place, act=act, extent={case: size})
