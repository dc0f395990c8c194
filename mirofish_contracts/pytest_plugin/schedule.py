"""Divides the properties among shards and workers, and a nightly budget among the properties."""

from collections.abc import Iterable, Mapping

from mirofish_contracts.core.plan import Property


def longest_first(properties: Iterable[Property]) -> list[Property]:
    return sorted(properties, key=lambda each: (-each.seconds, each.name))


def partition(properties: Iterable[Property], parts: int) -> dict[str, int]:
    """Gives each property's name a part, from 1, so that the parts take about equally long."""
    loads, part_of = [0.0] * parts, {}
    for each in longest_first(properties):
        lightest = loads.index(min(loads))
        loads[lightest] += each.seconds
        part_of[each.name] = lightest + 1
    return part_of


def share_of_budget(
    current: Property,
    following: Property | None,
    *,
    unstarted: Iterable[Property],
    busy_for: Mapping[str, float],
    workers: int,
    left: float,
) -> float:
    """The seconds that `current` may use of those that are `left`.

    `following` is this worker's next property. `busy_for` has the seconds that the properties in
    progress on other workers still plan to take.
    """
    if following is None:
        return left
    capacity = workers * left - sum(max(0.0, seconds) for seconds in busy_for.values())
    fair = capacity * current.seconds / (current.seconds + sum(each.seconds for each in unstarted))
    return min(fair, left * current.seconds / (current.seconds + following.seconds))
