"""Which properties a shard runs, in what order, and for how much of a nightly budget."""

from collections.abc import Iterable, Mapping

from mirofish_contracts.core.plan import Property


def longest_first(properties: Iterable[Property]) -> list[Property]:
    return sorted(properties, key=lambda each: (-each.seconds, each.name))


def shard_of(properties: Iterable[Property], index: int, total: int) -> set[str]:
    """The names in one of `total` shares of about equal length."""
    loads = [0.0] * total
    names = set()
    for each in longest_first(properties):
        lightest = loads.index(min(loads))
        loads[lightest] += each.seconds
        if lightest == index - 1:
            names.add(each.name)
    return names


def share_of_budget(
    current: Property,
    following: Property | None,
    *,
    unstarted: Iterable[Property],
    busy_for: Mapping[str, float],
    workers: int,
    left: float,
) -> float:
    """Seconds for `current`. `following` is this worker's next; `busy_for`, others' claims."""
    if following is None:
        return left
    capacity = workers * left - sum(max(0.0, seconds) for seconds in busy_for.values())
    fair = capacity * current.seconds / (current.seconds + sum(each.seconds for each in unstarted))
    return min(fair, left * current.seconds / (current.seconds + following.seconds))
