"""Collects which routes a property's scenarios have tried, for `routes` in the report."""

from collections import defaultdict

from mirofish_contracts.core.history import History
from mirofish_contracts.core.served import Parameter, Route, route_pattern
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.drivers.openapi.overlay import load_api
from mirofish_contracts.pipeline.openapi import SCHEMA, mirofish_api
from mirofish_contracts.stack.served_routes import ServedRoutes, described_routes


class RouteUse:
    def __init__(self) -> None:
        self._asked: dict[str, dict[str, Parameter]] = defaultdict(dict)
        self._worked: set[str] = set()

    def note(self, history: History) -> None:
        for each in history.exchanges():
            pattern = route_pattern(each.route)
            self._asked[pattern] |= {f"{p.location} {p.name}": p for p in each.asked}
            if each.accepted and each.content_type != "text/html":
                self._worked.add(each.route)

    def routes(self, served: ServedRoutes, settings: Settings) -> list[Route]:
        described = load_api(SCHEMA, settings.openapi_overlay).operations
        known = set(map(route_pattern, described))
        answered = [each for each in described_routes(mirofish_api()) if each.name in self._worked]
        found = []
        for route in served.routes or answered:
            pattern = route_pattern(route.name)
            route = route.with_parameters(self._asked.get(pattern, {}).values())
            route.known, route.tried = route.known or pattern in known, pattern in self._asked
            # The OpenAPI file has the parameters of the known ones.
            route.parameters = [] if route.known else route.parameters
            found.append(route)
        return found
