"""Reads a stack's JSON without trusting its shape."""

from typing import Any

from mirofish_contracts.core.contract import Broken, Held
from mirofish_contracts.core.history import Act


def number(value: Any) -> float | None:
    is_number = type(value) in (int, float) and abs(value) < 1e300
    return value if is_number else None


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def rows(value: Any) -> list[dict[str, Any]]:
    return [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []


def refusal(act: Act, place: str = "") -> Held | Broken:
    """Judges a failed step where the promise allows a refusal, but not a crash."""
    if not act.crashed:
        return Held(place)
    seen = f"the {act.step.name} was not refused, it crashed: {act.detail}"
    return Broken("crashed", seen, place, tentative=True)
