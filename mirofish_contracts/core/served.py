"""The routes that a backend serves, and the parameters that their handlers take."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any, Literal

from mirofish_contracts.core.claims import ANY
from mirofish_contracts.core.data import Record


class Parameter(Record):
    name: str
    location: Literal["path", "query", "body", "form", "file"]
    type: str = ""
    """A JSON Schema type, where it is known."""
    default: Any = None
    choices: list[Any] = []
    required: bool = False


class Route(Record):
    method: str
    path: str
    """As the backend serves it, with `{name}` for each parameter."""
    known: bool = False
    """Whether the suite's OpenAPI file or the overlay describes it."""
    tried: bool = False
    inherited: str = ""
    """The route of MiroFish that it is, under any prefix. Empty for one of the fork's own."""
    parameters: list[Parameter] = []

    @property
    def name(self) -> str:
        """Its name in histories, violations and baselines."""
        return self.inherited or f"{self.method} {self.path}"

    def with_parameters(self, more: Iterable[Parameter]) -> "Route":
        """Returns a copy that also has those of the parameters that are new."""
        by_key = {
            (each.location, each.name): each
            for each in (*more, *self.parameters)
            if each.name != ANY
        }
        return self.model_copy(update={"parameters": [by_key[key] for key in sorted(by_key)]})


def joined(*lists: Iterable[Route]) -> list[Route]:
    """Merges what several parts of a run found out about the routes."""
    by_key: dict[tuple[str, str], Route] = {}
    for route in (each for routes in lists for each in routes):
        if earlier := by_key.get(key := (route.path, route.method)):
            route = earlier.with_parameters(route.parameters).model_copy(
                update={"tried": earlier.tried or route.tried}
            )
        by_key[key] = route
    return [by_key[key] for key in sorted(by_key)]


@cache
def route_pattern(route: str) -> str:
    """Returns the route without its parameters' names, which a stack is free to choose."""
    return re.sub(r"<[^>]*>|\{[^}]*\}", "*", route)


@cache
def path_matcher(template: str) -> re.Pattern[str]:
    """Returns a pattern for the paths that a template stands for."""
    return re.compile(re.escape(route_pattern(template)).replace(r"\*", "[^/]+"))
