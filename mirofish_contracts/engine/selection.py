"""Chooses the few scenarios that are played from the many that were planned, or were kept."""

from collections.abc import Hashable, Sequence

from mirofish_contracts.core.planner import Candidate

_WORTH_OF_AN_OPTIONAL_FEATURE = 0.05


def covering(candidates: Sequence[Candidate], *, fewest: int = 0) -> list[Candidate]:
    """A cheap subset with every required feature, filled up with the most varied of the rest.

    It is the greedy algorithm for a weighted set cover. Ties go to the earlier candidate.
    """
    chosen: list[Candidate] = []
    covered: set[Hashable] = set()
    varied: set[Hashable] = set()

    def gain(each: Candidate) -> float:
        optional = _WORTH_OF_AN_OPTIONAL_FEATURE * len(each.optional - varied)
        return (len(each.required - covered) + optional) / each.cost

    def add_best(useful: list[Candidate]) -> None:
        chosen.append(best := max(useful, key=gain))
        covered.update(best.required)
        varied.update(best.optional)

    while useful := [each for each in candidates if not each.required <= covered]:
        add_best(useful)
    # A later choice may have every feature of an earlier one.
    for each in sorted(chosen, key=lambda each: -each.cost):
        others = [other for other in chosen if other is not each]
        if each.required <= frozenset().union(*(other.required for other in others)):
            chosen = others
    while len(chosen) < fewest and (useful := [c for c in candidates if gain(c)]):
        add_best(useful)
    return chosen
