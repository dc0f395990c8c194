"""Removes secrets from text.

Secrets are registered once for the whole process, so that any code can redact text before it
shortens it. A secret that has been cut may no longer be recognised.
"""

import base64
import functools
import html
import itertools
import json
import re
import threading
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

MASK = "[redacted]"
# A shorter value, such as `1`, would be masked all over the text and hide nothing.
SHORTEST_SECRET = 4
# A stack may print only a part of a secret. A part counts from the first length if it mixes
# letters and digits, and from the second in any case. A shorter one may be an ordinary word.
_SHORTEST_MIXED_PART, _SHORTEST_PART = 8, 16

_QUOTE = r"""\\{0,3}["']?"""
# Each slow pattern follows the words of which it needs one. Group 1 is kept. Repeats before a
# required suffix are bounded, so that time stays linear.
_KEY_PATTERNS = tuple(
    (hints.split(), re.compile(pattern, re.ASCII))
    for hints, pattern in (
        ("@", r"(://[^\s/:@]{0,200}:)[^\s/]{1,200}(?=@)"),
        ("bearer", r"(?i)(\bbearer\s+)(?=[\w.~+/=-]{0,200}[\d_-]|[a-z]{20})[\w.~+/=-]{6,}"),
        (
            "authorization",
            rf"(?i)(authorization{_QUOTE}[:=] ?{_QUOTE}(?:basic|token|api-key) )[\w.+/=-]+",
        ),
        (
            "sk- gsk_ hf_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ xai- xox aiza",
            # Short words and numbers between hyphens are a name, as in `sk-hynix-forecast-2026`.
            r"()(?<![A-Za-z0-9])(?:sk-|gsk_|hf_|gh[pousr]_|github_pat_|xai-|xox[abps]-|AIza)"
            r"(?!(?:(?:[a-z]{1,14}|[a-z]?\d{1,8})[-_]){1,12}(?:[a-z]{1,14}|[a-z]?\d{1,8})(?![\w-]))"
            r"[\w-]{12,}",
        ),
        ("akia", r"()\bAKIA[A-Z0-9]{16}\b"),
        ("z_", r"()\bz_[\w-]{20,}\.[\w.-]{20,}"),
        ("eyj", r"()(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
        (
            "key secret passw pwd token",
            rf"(?i)((?:api[_-]?key|secret(?:[_-]?key)?|passw(?:or)?d|pwd|token){_QUOTE}"
            r"""(?:=| ?[:=] ?\\{0,3}["']|: (?=\S{0,200}\d)))[^\s"'\\&,;\[]{4,}""",
        ),
    )
)
_LONGEST_CACHED = 200
_SURROGATE = re.compile("[\ud800-\udfff]")

_secrets: frozenset[str] = frozenset()
_lock = threading.Lock()


def register(secrets: Iterable[str]) -> None:
    """Adds values for `redact` to mask."""
    global _secrets
    with _lock:
        _secrets |= {each for each in secrets if len(each) >= SHORTEST_SECRET}


def registered() -> frozenset[str]:
    return _secrets


def redact(text: str) -> str:
    """Masks the registered secrets, and anything that looks like a key."""
    return (_redact_short if len(text) <= _LONGEST_CACHED else _redact)(text, _secrets)


def _redact(text: str, secrets: frozenset[str]) -> str:
    spellings, long_secrets = _prepared(secrets)
    text = spellings.sub(MASK, text)
    if long_secrets:
        text = _masked(text, (span for each in long_secrets for span in _parts(text, each)))
    lowered = text.lower()
    for hints, pattern in _KEY_PATTERNS:
        if any(map(lowered.__contains__, hints)):
            text = pattern.sub(rf"\1{MASK}", text)
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


# Histories repeat the same keys and routes.
_redact_short = functools.lru_cache(maxsize=1 << 15)(_redact)


@functools.lru_cache(maxsize=1)
def _prepared(secrets: frozenset[str]) -> tuple[re.Pattern[str], list[str]]:
    """Returns a pattern for every spelling, and the secrets whose parts are masked too."""
    # The mask is among them, so that text can be redacted twice.
    spellings = {MASK, *(spelling for each in secrets for spelling in _spellings(each))}
    pattern = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    # A part of a path or an address is no secret.
    long_secrets = [
        each
        for each in secrets
        if len(each) > _SHORTEST_MIXED_PART and not re.search("^/|://", each)
    ]
    return re.compile(pattern), long_secrets


def _spellings(secret: str) -> set[str]:
    """Returns the ways in which logs, JSON, URLs, pages and headers write a secret."""
    raw = secret.encode(errors="replace")
    spellings = {
        *(secret, " ".join(secret.split()), repr(secret)[1:-1], html.escape(secret)),
        *(json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]),
        *(quote(raw), quote(raw, safe=""), quote_plus(raw)),
    }
    if len(secret) >= _SHORTEST_MIXED_PART and not secret.startswith("/"):
        spellings.add(base64.b64encode(raw).decode().rstrip("="))
    return {each for each in spellings if len(each) >= SHORTEST_SECRET}


def _parts(text: str, secret: str) -> Iterator[tuple[int, int]]:
    """Yields the spans of the text that are a long enough part of the secret."""
    # Each part that is long enough covers one of these blocks.
    size = _SHORTEST_MIXED_PART // 2
    for offset in range(0, len(secret) - size + 1, size):
        at = -1
        while (at := text.find(secret[offset : offset + size], at + 1)) >= 0:
            before = text[max(0, at - offset) : at]
            first = at - _prefix_length(before[::-1], secret[:offset][::-1])
            part = text[first : at + _prefix_length(text[at : at + len(secret)], secret[offset:])]
            is_mixed = any(map(str.isdigit, part)) and any(map(str.isalpha, part))
            if len(part) >= (_SHORTEST_MIXED_PART if is_mixed else _SHORTEST_PART):
                yield first, first + len(part)


def _prefix_length(one: str, other: str) -> int:
    """Returns the length of their common beginning."""
    return sum(itertools.takewhile(bool, map(str.__eq__, one, other)))


def _masked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Masks each span. Spans that overlap become one mask."""
    pieces, end = [], 0
    for first, last in sorted(spans):
        if first >= end:
            pieces += [text[end:first], MASK]
        end = max(end, last)
    return "".join([*pieces, text[end:]])
