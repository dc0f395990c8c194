"""Tells which known violations a selection of scenarios can call fixed."""

from collections.abc import Collection, Mapping

from mirofish_contracts.core.contract import is_race
from mirofish_contracts.engine.judge import Judgement, Key, Knows, contract_of
from mirofish_contracts.tools.impact.ranking import Choice

Judged = Mapping[Choice, Judgement]


def witnesses(
    every: Collection[Choice], affected: Collection[Choice], judged: Judged, knows: Knows
) -> list[Choice]:
    """Returns the unplayed scenarios that had shown a known violation which now seems gone."""
    tested = {key for each, own in judged.items() for key in each.showed if _tests(own, key)}
    gone = {key for key in tested - _shown(judged) if knows(*key) and not is_race(*key)}
    # It is still there wherever the change does not reach.
    gone -= {key for each in {*every} - {*affected} for key in each.showed}
    others = (each for each in affected if each not in judged and gone.intersection(each.showed))
    return sorted(others, key=lambda each: each.cost)


def retested(every: Collection[Choice], judged: Judged) -> list[Key]:
    """Returns the violations that are gone from every scenario that had shown them."""
    showed = [(judged.get(each), key) for each in every for key in each.showed]
    untested = {key for own, key in showed if not (own and _tests(own, key))}
    return sorted({key for _, key in showed} - untested - _shown(judged))


def _shown(judged: Judged) -> set[Key]:
    return {key for each in judged.values() for key in each.violations}


def _tests(judgement: Judgement, key: Key) -> bool:
    result = judgement.evidence.contracts.get(contract_of(key))
    return bool(result and key[1] in result.checked and not result.doubts)
