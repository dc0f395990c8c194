"""Gives each request a client address of its own, for a stack that limits each client's rate."""

import itertools
import ssl
import sys
from ipaddress import IPv4Address

import httpx

NOTE = (
    "The stack limits each client's rate of requests, so each request came from another "
    "loopback address."
)
IS_POSSIBLE = sys.platform == "linux"
"""Other systems route only 127.0.0.1."""
_FIRST = IPv4Address("127.1.0.0")


class ClientAddresses(httpx.HTTPTransport):
    """An ordinary transport until `vary` is set. Only for a stack that the suite has started."""

    def __init__(self, *, verify: bool) -> None:
        # One context for all connections, since making one loads the certificate store.
        self._context: ssl.SSLContext = httpx.create_ssl_context(verify=verify, trust_env=False)
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        super().__init__(verify=self._context, limits=limits)
        self._limits, self._numbers = limits, itertools.count(1)
        self.vary = False

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if not (self.vary and request.url.host == "127.0.0.1"):
            return super().handle_request(request)
        address = request.headers["X-Forwarded-For"] = str(_FIRST + next(self._numbers))
        own = httpx.HTTPTransport(verify=self._context, limits=self._limits, local_address=address)
        return own.handle_request(request)
