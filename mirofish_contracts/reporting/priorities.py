"""Which violations belong together, and which to fix first."""

from collections.abc import Iterable
from typing import get_args

from mirofish_contracts.core.contract import help_for
from mirofish_contracts.core.results import Group, Harm, Location, Violation

HARMS: dict[Harm, str] = {
    "spends": "spends money",
    "misleads": "wrong result",
    "crashes": "crash",
    "untidy": "untidy answer",
}
_LEADING = ("stop.", "rounds.", "failure.")


def harm_of(violation: Violation) -> Harm:
    """Reports of the first release name none."""
    return violation.harm or help_for(violation.id).harm


def grouped(violations: Iterable[Violation]) -> list[Group]:
    """By harm. Of equals, the three promises lead, and then the larger group."""

    def gravity(violation: Violation) -> tuple[int, int]:
        leads = [violation.id.startswith(each) for each in _LEADING]
        return get_args(Harm).index(harm_of(violation)), [*leads, True].index(True)

    together: dict[object, list[Violation]] = {}
    for each in sorted(violations, key=lambda each: (gravity(each), each.id)):
        first = each.locations[0] if each.locations else None
        cause = (first.file, first.function or first.line) if first else each.id
        together.setdefault(cause, []).append(each)
    return [
        Group(
            harm=harm_of(own[0]),
            ids=[each.id for each in own],
            location=next(iter(own[0].locations), None),
        )
        for own in sorted(together.values(), key=lambda own: (gravity(own[0]), -len(own)))
    ]


def address(location: Location) -> str:
    return f"{location.file}:{location.line}" + f" in {location.function}" * bool(location.function)
