"""Performs `CheckRoutes`: which of the schema's routes, and of the frontend's, the backend has."""

import re
import uuid

from mirofish_contracts.core.history import Act
from mirofish_contracts.core.route_checks import RouteCheck, RouteChecks
from mirofish_contracts.core.steps.api import SEEDED, CheckRoutes
from mirofish_contracts.drivers.openapi.frontend_calls import FrontendCall, frontend_calls
from mirofish_contracts.drivers.openapi.route_probe import Prober
from mirofish_contracts.drivers.session import Session, performs
from mirofish_contracts.pipeline.openapi import METHODS
from mirofish_contracts.stack.checkout import find_checkout
from mirofish_contracts.stack.source import Source

_PARAMETER = re.compile(r"{(\w+)}")


@performs(CheckRoutes)
def _check_routes(session: Session, step: CheckRoutes, act: Act) -> None:
    prober = Prober(session)
    checks = {route: prober.check(route, _path(route)) for route in step.routes}
    described = {_PARAMETER.sub("{id}", route): route for route in step.routes}
    for call in frontend_calls(session.stack.root) if session.stack.root else ():
        call = call._replace(path=session.stack.served.inherited_path(call.path))
        methods = [call.method] if call.method else [each.upper() for each in METHODS]
        asked = [f"{method} {call.path}" for method in methods]
        known = [described[each] for each in asked if each in described]
        # If the call may mean several routes, one that exists is enough.
        if route := min(known, key=lambda each: checks[each].is_lacking, default=None):
            checks[route].caller = checks[route].caller or call.where
        elif (route := f"{call.method} {call.path}".strip()) not in checks:
            checks[route] = _check_undescribed(session, prober, call, asked)
    act.note(RouteChecks(by_route=checks))


def unknown_id() -> str:
    """A new id that names nothing. Some stacks make a folder for any id that they are sent."""
    return f"unknown_{uuid.uuid4().hex[:12]}"


def _path(route: str) -> str:
    """The route's path, with ids that name nothing."""
    unknown, template = unknown_id(), route.partition(" ")[2]
    return _PARAMETER.sub(lambda name: unknown if name[1] in SEEDED else "1", template)


def _check_undescribed(
    session: Session, prober: Prober, call: FrontendCall, routes: list[str]
) -> RouteCheck:
    checks = (prober.check(route, _path(route)) for route in routes)
    first = next(checks)
    is_lacking = first.is_lacking and all(each.is_lacking for each in checks)
    if not is_lacking or (not first.methods and _backend_mentions(session, call.path)):
        return RouteCheck(caller=call.where)
    return first.model_copy(update={"caller": call.where})


def _backend_mentions(session: Session, path: str) -> bool:
    """Whether the backend's source names the path. A setting may turn such a route on."""
    source = Source(find_checkout(session.stack.settings))
    words = [re.escape(part) for part in path.split("/")[2:] if part != "{id}"]
    return all(source.find(rf"""["'][^"'\s]*/{word}["'/]""") for word in words)
