"""Takes keys, tokens and passwords out of text and reports."""

import functools
import json
import math
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

from mirofish_contracts.model.results import RunReport

MASK = "[redacted]"
# A shorter value, such as `1`, would be masked all over the text and hide nothing.
SHORTEST_SECRET = 4
STAND_INS = (f"{MASK}#key", f"/{MASK}#folder")
"""For the given secrets in a stored history, where a contract must still see which kind leaked."""

_QUOTE = r"""\\{0,3}["']?"""
# Group 1 is kept. Repeats before a required suffix are bounded, so that time stays linear.
_SHAPES = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(://[^\s/:@]{0,200}:)[^\s/]{1,200}(?=@)",
        r"(?i)(\bbearer\s+)(?=[\w.~+/=-]{0,200}[\d_-]|[a-z]{20})[\w.~+/=-]{6,}",
        rf"(?i)(authorization{_QUOTE}[:=] ?{_QUOTE}(?:basic|token|api-key) )[\w.+/=-]+",
        # Short words and numbers between hyphens are a name, as in `sk-hynix-forecast-2026`.
        r"()(?<![A-Za-z0-9])(?:sk-|gsk_|hf_|gh[pousr]_|github_pat_|xai-|xox[abps]-|AIza)"
        r"(?!(?:(?:[a-z]{1,14}|[a-z]?\d{1,8})[-_]){1,12}(?:[a-z]{1,14}|[a-z]?\d{1,8})(?![\w-]))[\w-]{12,}",
        r"()\bAKIA[A-Z0-9]{16}\b",
        r"()\bz_[\w-]{20,}\.[\w.-]{20,}",
        r"()(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        rf"(?i)((?:api[_-]?key|secret(?:[_-]?key)?|passw(?:or)?d|token){_QUOTE}"
        r"""(?:=| ?[:=] ?\\{0,3}["']|: (?=\S{0,200}\d)))[^\s"'\\&,;\[]{4,}""",
    )
)
# Every shape holds one of these. Looking for them first spares most text the shapes.
_HINTS = (
    *(
        "@",
        "bearer",
        "authorization",
        "sk-",
        "gsk_",
        "hf_",
        "ghp_",
        "gho_",
        "ghu_",
        "ghs_",
        "ghr_",
        "github_pat_",
        "xai-",
        "xox",
    ),
    *("aiza", "akia", "z_", "eyj", "api", "secret", "passw", "token"),
)
_SURROGATE = re.compile("[\ud800-\udfff]")

# What identifies a violation must be the same in every run, whatever that run's secrets are.
_IDENTITY = frozenset(
    {
        "id",
        "ids",
        "place",
        "extents",
        "new_places",
        "checked",
        "gate",
        "properties_run",
        "properties_left",
    }
)
_NOT_PROSE = frozenset(
    {
        "verdict",
        "lane",
        "kind",
        "boundary",
        "commit",
        "screenshot",
        "harm",
        "file",
        "folder",
        "coverage",
    }
)
_FREE_FORM = frozenset({"tables", "scenario"})


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """The text without the given secrets, and without anything shaped like one."""
    return _redactor(secrets)(text)


def redact_report(report: RunReport, secrets: Iterable[str] = ()) -> RunReport:
    secrets = set(secrets)
    clean = _redactor(secrets)

    def data(value: Any) -> Any:
        if isinstance(value, dict):
            cleaned: dict[str, Any] = {}
            for key, each in value.items():
                name = clean(str(key))
                while name in cleaned:
                    name += "'"
                cleaned[name] = data(each)
            return cleaned
        if isinstance(value, list | tuple):
            return [data(each) for each in value]
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)  # JSON has no such number.
        return value if isinstance(value, int | float | None) else clean(str(value))

    def field(name: str, value: Any) -> Any:
        if name in _IDENTITY or name in _NOT_PROSE:
            return value
        # It was put together from redacted options, and any further change would break it.
        if name == "reproduce":
            return _redactor(secrets, shapes=_SHAPES[:1])(value)
        if name in _FREE_FORM:
            return data(value)
        if isinstance(value, dict):
            keyed = name in ("contracts", "places", "inputs", "elsewhere")
            return {key: field("" if keyed else key, each) for key, each in value.items()}
        if isinstance(value, list):
            return [field(name, each) for each in value]
        return clean(value) if isinstance(value, str) else value

    return RunReport.model_validate(field("", report.model_dump()))


def masked(data: Any, secrets: Iterable[str]) -> Any:
    """Redacts the text in plain data, and leaves its shape as it is."""
    clean = _redactor(secrets, mask=lambda secret: STAND_INS[secret[0] == "/"])
    return _cleaned(data, functools.cache(clean))


def _cleaned(value: Any, clean: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, dict):
        return {clean(k): v if k == "screenshot" else _cleaned(v, clean) for k, v in value.items()}
    return [_cleaned(each, clean) for each in value] if isinstance(value, list | tuple) else value


def _redactor(
    secrets: Iterable[str],
    *,
    shapes: Iterable[re.Pattern[str]] = _SHAPES,
    mask: Callable[[str], str] = lambda _: MASK,
) -> Callable[[str], str]:
    masks = {MASK: MASK} | {
        spelling: mask(secret)
        for secret in secrets
        if len(secret) >= SHORTEST_SECRET
        for spelling in (secret, quote(secret, safe="", errors="replace"), json.dumps(secret)[1:-1])
    }
    given = re.compile("|".join(map(re.escape, sorted(masks, key=len, reverse=True))))

    def clean(text: str) -> str:
        text = given.sub(lambda found: masks[found[0]], text)
        lowered = text.lower()
        for shape in shapes if any(hint in lowered for hint in _HINTS) else ():
            text = shape.sub(rf"\1{MASK}", text)
        return text if text.isascii() else _SURROGATE.sub("\ufffd", text)

    return clean
