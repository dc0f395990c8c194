"""Every scenario has a marker. It travels with the scenario's text and attributes each call."""

import re
import secrets

# Lower-case letters and digits survive user names, Markdown and case folding.
_MARKER = re.compile(r"mfc[0-9a-f]{10}", re.IGNORECASE)
_RESIDENT = re.compile(r"resident(\d+)mfc", re.IGNORECASE)


def new_marker() -> str:
    return f"mfc{secrets.token_hex(5)}"


def markers_in(text: str) -> list[str]:
    return list(dict.fromkeys(marker.lower() for marker in _MARKER.findall(text)))


def entity_name(number: int, marker: str) -> str:
    return f"Resident{number}{marker}"


def first_entity_number(text: str) -> int | None:
    found = _RESIDENT.search(text)
    return int(found[1]) if found else None
