"""The HTTP API. Importing a module of routes adds them to the app."""

from reference.api import graphs, page, reports, runs, simulations  # noqa: F401
from reference.api.routing import app

__all__ = ["app"]
