"""Groups violations by their likely cause, and ranks them by harm."""

from collections.abc import Iterable
from typing import get_args

from mirofish_contracts.core.contract import help_for
from mirofish_contracts.core.results import Group, Harm, Violation

HARMS: dict[Harm, str] = {
    "spends": "spends money",
    "misleads": "wrong result",
    "crashes": "crash",
    "untidy": "minor flaw",
}
_MAIN_PROMISES = ("stop.", "rounds.", "failure.")


def harm_of(violation: Violation) -> Harm:
    return violation.harm or help_for(violation.id).harm


def grouped(violations: Iterable[Violation]) -> list[Group]:
    """Ranks groups by harm. Among equals the three main promises lead, then the larger group."""
    by_cause: dict[object, list[Violation]] = {}
    for each in sorted(violations, key=lambda each: (_severity(each), each.id)):
        first = each.locations[0] if each.locations else None
        cause = (first.file, first.function or first.line) if first else each.id
        by_cause.setdefault(cause, []).append(each)
    groups = []
    for same in sorted(by_cause.values(), key=lambda same: (_severity(same[0]), -len(same))):
        ids, location = [each.id for each in same], next(iter(same[0].locations), None)
        groups.append(Group(harm=harm_of(same[0]), ids=ids, location=location))
    return groups


def _severity(violation: Violation) -> tuple[int, int]:
    matches = [violation.id.startswith(each) for each in _MAIN_PROMISES]
    return get_args(Harm).index(harm_of(violation)), [*matches, True].index(True)
