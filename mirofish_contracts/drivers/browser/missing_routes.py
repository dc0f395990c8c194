"""Checks whether the requests that failed on a page went to routes that the backend lacks."""

import re

from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.history import Exchange
from mirofish_contracts.core.route_checks import RouteCheck, RouteChecks
from mirofish_contracts.drivers.openapi.route_probe import Prober
from mirofish_contracts.drivers.session import Session


def check_routes(session: Session, traffic: list[Exchange], first: int, page: str) -> RouteChecks:
    """Checks each route in `traffic[first:]`. `page` is the path of the page that called it."""
    prober, checks = Prober(session), dict[str, RouteCheck]()
    bodies = [each.body for each in traffic]
    values = {value for value in values_in(bodies) if value and isinstance(value, str)}
    for request in traffic[first:]:
        method, _, path = request.route.partition(" ")
        route = f"{method} {_template(session, path, values)}"
        if route in checks or request.status is None:
            continue
        if request.accepted and request.content_type != "text/html":
            checks[route] = RouteCheck(presence="served")
        elif request.status == 405:
            checks[route] = RouteCheck(presence="missing", evidence="it was answered with 405")
        else:
            checks[route] = prober.check(route, path)
        checks[route].caller = f"the page {_template(session, page, set())}"
    return RouteChecks(by_route=checks)


def _template(session: Session, path: str, values: set[str]) -> str:
    """Returns the path with `{id}` for each part that is data, such as one of the `values`."""
    parts, ids = path.split("/"), (*session.ids.values(), "undefined", "null")
    for index, part in enumerate(parts):
        # `/api/report` is never data, even if some answer holds the word `report`.
        if part in ids or re.search(r"(?<!^v)\d|%", part) or (index > 2 and part in values):
            parts[index] = "{id}"
    return "/".join(parts)
