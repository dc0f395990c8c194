"""A scenario's marker is in all of its text, and tells whose call the provider is answering."""

import re
import secrets
from collections.abc import Iterator

# Lower-case letters and digits survive user names, Markdown and case folding.
_MARKER = re.compile(r"mfc[0-9a-f]{10}")
_ENTITY = re.compile(r"resident(\d+)mfc", re.IGNORECASE)


def new_marker() -> str:
    return f"mfc{secrets.token_hex(5)}"


def each_marker(text: str) -> Iterator[str]:
    return (found[0] for found in _MARKER.finditer(text.lower()))


def markers_in(text: str) -> list[str]:
    return list(dict.fromkeys(each_marker(text)))


def entity_name(number: int, marker: str) -> str:
    return f"Resident{number}{marker}"


def first_entity_number(text: str) -> int | None:
    found = _ENTITY.search(text)
    return int(found[1]) if found else None


def other_markers_in(text: str, own: str) -> list[str]:
    """Returns the markers of other scenarios."""
    return [each for each in markers_in(text) if each != own]
