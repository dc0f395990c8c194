"""Checks whether the requests that failed on a page went to routes that the backend lacks."""

import re

from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.history import Exchange
from mirofish_contracts.core.route_checks import RouteCheck, RouteChecks
from mirofish_contracts.drivers.openapi.route_probe import Prober
from mirofish_contracts.drivers.session import Session

_NO_VALUE = ("undefined", "null")


def check_routes(session: Session, traffic: list[Exchange], first: int, page: str) -> RouteChecks:
    """For the requests from number `first` on."""
    prober, checks = Prober(session), dict[str, RouteCheck]()
    bodies = (values_in(each.body) for each in traffic)
    values = {value for body in bodies for value in body if isinstance(value, str)}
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
    """The path with `{id}` for each part that is data. The page was sent the `values`."""

    def is_data(part: str) -> bool:
        return part in (*session.ids.values(), *_NO_VALUE) or bool(re.search(r"(?<!^v)\d|%", part))

    parts = path.split("/")
    # `/api/report` is never data, even if some answer holds the word `report`.
    return "/".join(
        "{id}" if is_data(part) or (index > 2 and part and part in values) else part
        for index, part in enumerate(parts)
    )
