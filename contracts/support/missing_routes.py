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
    """Yields one finding for all of the UI's calls that the act checked."""
    called = {route: each for route, each in act.saw(RouteChecks).by_route.items() if each.caller}
    if wrong := sorted(called.keys() & missing):
        seen = "; ".join(
            f"{called[route].caller} calls {route}, which the backend lacks: "
            f"{called[route].evidence or 'it was not found even with ids that exist'}"
            for route in wrong
        )
        # The routes are no places, because a misspelt one is never tried again once it is fixed.
        extent = dict.fromkeys(wrong, 1)
        yield Broken(ROUTE_MISSING, seen, place, act=act, smallest=smallest, extent=extent)
    elif called:
        yield Held(place)
