"""Patches Zep's SDK to call the stand-in, for a stack that hard-codes Zep Cloud's address."""

import os
from collections.abc import Iterator
from typing import Any

VARIABLE = "MIROFISH_CONTRACTS_ZEP_URL"
_URL = os.environ.get(VARIABLE)


def _redirect(module: Any) -> Iterator[None]:
    yield
    # Every client of the SDK, sync or async, asks this for the address of each request.
    module.BaseClientWrapper.get_base_url = lambda _: _URL


PATCHES = {"zep_cloud.core.client_wrapper": _redirect} if _URL else {}
