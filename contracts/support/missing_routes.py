"""Judges whether the stack's own UI calls routes that its backend lacks."""

from collections.abc import Collection, Iterator

from mirofish_contracts.core.contract import Broken, Finding, Held
from mirofish_contracts.core.history import Act
from mirofish_contracts.core.route_checks import RouteChecks
from mirofish_contracts.core.scenario import Scenario

ROUTE_MISSING = "route-missing"


def calls_to_missing_routes(
    act: Act, missing: Collection[str], place: str, smallest: Scenario | None = None
) -> Iterator[Finding]:
    """The routes are the extent, not places: a misspelt one is never tried once it is fixed."""
    called = {
        route: check for route, check in act.saw(RouteChecks).by_route.items() if check.caller
    }
    wrong = {route: check for route, check in sorted(called.items()) if route in missing}
    if wrong:
        seen = "; ".join(
            f"{check.caller} calls {route}, which the backend lacks: "
            f"{check.evidence or 'it was not found even for things that exist'}"
            for route, check in wrong.items()
        )
        extent = dict.fromkeys(wrong, 1)
        yield Broken(ROUTE_MISSING, seen, place, act=act, smallest=smallest, extent=extent)
    elif called:
        yield Held(place)
