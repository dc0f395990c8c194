"""Records whether the backend serves a route."""

from typing import Literal

from mirofish_contracts.core.data import Record

Presence = Literal["served", "missing", "swallowed", "unknown"]
"""`swallowed` is missing too, but a sibling such as `GET /things/{id}` answers with a success."""


class RouteCheck(Record):
    presence: Presence = "unknown"
    evidence: str = ""
    methods: list[str] = []
    """The other methods that the path takes."""
    caller: str = ""
    """Where the stack's own UI calls it, if it does."""

    @property
    def is_lacking(self) -> bool:
        return self.presence in ("missing", "swallowed")


class RouteChecks(Record):
    by_route: dict[str, RouteCheck] = {}
