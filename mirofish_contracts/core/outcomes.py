"""Classifies a stack's answers and statuses, in one way for the drivers and all contracts."""

import re
from collections.abc import Collection, Mapping
from typing import Any, Literal

Outcome = Literal["accepted", "refused", "crashed", "unavailable", "unanswered"]

# Status values, by what they claim.
SUCCEEDED = ("completed", "ready", "graph_completed")
LIVE = ("starting", "running", "stopping")
ENDED = ("completed", "failed", "stopped")
WORKING = ("pending", "processing", "graph_building", "preparing", "planning", "generating")
_RESTING = ("idle", "not_started", "created", "ontology_generated", "paused")
KNOWN_STATUSES = frozenset((*SUCCEEDED, *LIVE, *ENDED, *WORKING, *_RESTING))

# The statuses that blame the provider or the runner, and not the backend.
_UPSTREAM = (502, 503, 504)
# The interpreter's own words, which are the same whatever language the stack speaks.
_PYTHON_ERROR = re.compile(
    r"object (has no attribute|is not (subscriptable|iterable|callable)|does not support"
    r"|cannot be interpreted)|object of type '\w+' has no len|indices must be integers"
    r"|unsupported operand type|not supported between instances|expected string or bytes-like"
    r"|can only concatenate|can't multiply sequence|(division|modulo) by zero|unhashable type"
    r"|index out of range|argument of type '\w+' is not iterable|invalid literal for int"
    r"|must be str, bytes or bytearray|expected str instance|argument must be a string"
    r"|name '\w+' is not defined|cannot access local variable|referenced before assignment"
    r"|required positional argument|unexpected keyword argument|values to unpack"
    r"|^could not convert string to float|^'[\w-]+' codec can't"
    r"|\b(Key|Type|Attribute|Index|Name|Assertion|Import|ModuleNotFound|Syntax)Error\b"
    r"|^'\w+'$"
)
# A KeyError after a prefix. A refusal that quotes the refused value looks the same.
_MISSING_KEY = re.compile(r": '\w+'$")


def is_python_error(reason: str, *, deliberate: bool = False) -> bool:
    """Whether the text is one of Python's errors. In a `deliberate` refusal, fewer signs count."""
    reason = reason.strip()
    return bool(_PYTHON_ERROR.search(reason) or (not deliberate and _MISSING_KEY.search(reason)))


def outcome_of(status: int | None, body: Any, reason: str) -> Outcome:
    if status is None:
        return "unanswered"
    if 200 <= status < 300 and not (isinstance(body, dict) and body.get("success") is False):
        return "accepted"
    if is_python_error(reason, deliberate=status < 500):
        return "crashed"
    return "refused" if status < 500 else "unavailable" if status in _UPSTREAM else "crashed"


def state_of(view: Mapping[str, Any], failed_statuses: Collection[str] = ()) -> str:
    """The status of a job or run in MiroFish's words. An unknown one is inferred if possible."""
    said = str(view.get("runner_status") or view.get("status") or "")
    if said in failed_statuses:
        return "failed"
    if said in KNOWN_STATUSES or not said:
        return said
    if 100 in (view.get("progress"), view.get("progress_percent")):
        return "completed"
    return "failed" if view.get("error") else said
