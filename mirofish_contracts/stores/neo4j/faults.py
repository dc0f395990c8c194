"""Decides which statements fail in a Bolt database. The stack's driver asks before it sends one."""

from collections.abc import Callable

import httpx
import respx

from mirofish_contracts.core.script import ERROR_WORD, STORE_FAULT
from mirofish_contracts.llm.ledger import Ledger

PREFIX = "/bolt"
# The database itself refuses this, so the driver and its transaction meet a real error.
_FAILING = f"{ERROR_WORD} ("


def mount(router: respx.Router, ledger_for: Callable[[str], Ledger]) -> None:
    def decide(request: httpx.Request, marker: str, stage: str) -> httpx.Response:
        ledger = ledger_for(marker)
        if ledger.faults_at(stage):
            call, fault = ledger.record(stage, "", 0)
            if fault == STORE_FAULT:
                call.fault, call.status = fault, 400
                return httpx.Response(200, text=_FAILING)
        return httpx.Response(200)

    router.post(path__regex=f"^{PREFIX}/(?P<marker>[^/]+)/(?P<stage>[^/]+)$").mock(
        side_effect=decide
    )
