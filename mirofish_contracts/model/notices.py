"""Finds where an answer admits that something went wrong, by its keys and in no language."""

import re
from typing import Any

_NOTICE_KEY = re.compile(
    "error|warn|notice|fail|degrad|fallback|partial|truncat|skipped|dropped|omitted|capped|coverage"
)
_NOTICE_STATUS = re.compile("fail|degrad|partial|warn|error")


def notices_in(body: Any, depth: int = 4) -> list[str]:
    """Each such field that holds something, as `key=value`."""
    if not isinstance(body, dict) or depth == 0:
        return []
    found = []
    for key, value in body.items():
        if key.endswith("status") and isinstance(value, str):
            if _NOTICE_STATUS.search(value):
                found.append(f"{key}={value}")
        elif isinstance(value, dict):
            inner = notices_in(value, depth - 1)
            found += inner or ([key] if _NOTICE_KEY.search(key) and any(value.values()) else [])
        elif value and _NOTICE_KEY.search(key):
            found.append(f"{key}={value}"[:200])
    return found
