"""Redacts whole reports and histories, and leaves their structure as it is."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

from mirofish_contracts.core.redaction import MASK, redact
from mirofish_contracts.core.results import RunReport

STAND_INS = (f"{MASK}#key", f"/{MASK}#folder")
"""They replace the suite's own key and folder, so that a contract can still see which leaked."""
# A shorter number that equals a secret is more likely a count.
_SHORTEST_SECRET_NUMBER = 6

# A violation's identity must be the same in every run, whatever that run's secrets are.
_IDENTITY = {"id", "ids", "place", "extents", "inconclusive", "new_places", "checked"}
_IDENTITY |= {"properties_run", "properties_left"}
# `reproduce` is built from redacted options, and any further change would break it.
_NOT_PROSE = {"verdict", "lane", "kind", "boundary", "commit", "screenshot", "harm"}
_NOT_PROSE |= {"file", "folder", "coverage", "unreached", "reproduce"}
_NOT_PROSE |= {"method", "path", "inherited"}
_FREE_FORM = {"tables", "scenario", "plays"}


def redact_report(report: RunReport) -> RunReport:
    return RunReport.model_validate(_field("", report.model_dump()))


def _field(name: str, value: Any) -> Any:
    if name in _IDENTITY or name in _NOT_PROSE or (name == "location" and isinstance(value, str)):
        return value
    if name in _FREE_FORM:
        return _free_form(value)
    if name == "blamed":
        return {redact(key): _field("", each) for key, each in value.items()}
    if isinstance(value, dict):
        keyed = name in ("contracts", "places", "inputs", "elsewhere")
        return {key: _field("" if keyed else key, each) for key, each in value.items()}
    if isinstance(value, list):
        return [_field(name, each) for each in value]
    # A pair of an id and a place is a tuple, and stays too.
    return redact(value) if isinstance(value, str) else value


def _free_form(value: Any) -> Any:
    if isinstance(value, dict):
        cleaned: dict[str, Any] = {}
        for key, each in value.items():
            name = redact(str(key))
            while name in cleaned:
                name += "'"
            cleaned[name] = _free_form(each)
        return cleaned
    if isinstance(value, list | tuple):
        return [_free_form(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no such number.
    return _number(value) if isinstance(value, int | float | None) else redact(str(value))


def redact_stored(data: Any, own_secrets: Iterable[str] = ()) -> Any:
    """Redacts a history or another entry of a journal. `own_secrets` become `STAND_INS`."""
    stand_ins = {each: STAND_INS[each.startswith("/")] for each in own_secrets}

    @functools.cache
    def clean(text: str) -> str:
        for secret, stand_in in stand_ins.items():
            text = text.replace(secret, stand_in)
        return redact(text)

    return _cleaned(data, clean, is_body=False)


def _cleaned(value: Any, clean: Callable[[str], str], *, is_body: bool) -> Any:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, dict):
        return {
            clean(str(key)): each
            if key == "screenshot" and not is_body
            else _cleaned(each, clean, is_body=is_body or key in ("body", "answers"))
            for key, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [_cleaned(each, clean, is_body=is_body) for each in value]
    return _number(value) if is_body else value


def _number(value: Any) -> Any:
    """Masks a secret of digits that the stack parsed, and echoed as a number."""
    is_long = type(value) is int and 10 ** (_SHORTEST_SECRET_NUMBER - 1) <= value < 10**100
    return MASK if is_long and redact(str(value)) == MASK else value
