"""Sends a request again if the stack refused it for our credentials or our rate.

Such a refusal says nothing about the request, so no contract should see it.
"""

import re
from collections.abc import Callable

from mirofish_contracts.core import waiting
from mirofish_contracts.core.history import Exchange
from mirofish_contracts.pipeline.routes import UPLOAD
from mirofish_contracts.stack import client_addresses
from mirofish_contracts.stack.base import Stack
from mirofish_contracts.stack.credentials import CSRF

WAITED = "Requests had to wait for the stack's rate limit"
_RATE = re.compile(r"\brate|per (second|minute)|too many requests", re.IGNORECASE)
_LONGEST_WAIT = 1.1
"""Times `timing.request`. By default that outlasts a limit by the minute."""


def send_until_admitted(
    stack: Stack,
    exchange: Exchange,
    send: Callable[[], None],
    may_repeat: Callable[[], bool],
    time_left: Callable[[], float],
) -> None:
    """`send` fills in the exchange. `may_repeat` says whether its refusal is the stack's own."""
    credentials = stack.credentials
    send()
    lacks_token = exchange.status in (400, 401, 403, 419, 422) and CSRF.search(str(exchange.body))
    has_expired = exchange.status == 401 and stack.settings.login
    if (lacks_token or has_expired) and may_repeat():
        # Both expire with time, and on some stacks with a restart.
        stack.renew(credentials, needs_csrf=bool(lacks_token))
        send()
    if exchange.status != 429 or not may_repeat():
        return
    if stack.owned and client_addresses.IS_POSSIBLE:
        stack.transport.vary = True
        send()
        if exchange.status != 429:
            stack.note(client_addresses.NOTE)
            return
        stack.transport.vary = client_addresses.NOTE in stack.notes
    # Another 429 may be a fair answer, such as to one run too many.
    is_for_rate = exchange.route == UPLOAD or _RATE.search(exchange.reason)
    if not is_for_rate or stack.limit_lasts:
        return
    variables = " or ".join(stack.rate_variables) or "a variable that you add"
    stack.note(
        f"{WAITED}, which makes a run very slow. Lift the limit for tests, with {variables} in "
        "launch.env."
    )

    def is_admitted() -> bool:
        send()
        return exchange.status != 429 or not may_repeat()

    seconds = min(stack.settings.timing.request * _LONGEST_WAIT, time_left())
    stack.limit_lasts = not waiting.until(is_admitted, seconds, soon=False)
