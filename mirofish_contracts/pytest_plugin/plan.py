"""Checks a run's settings against each other, and makes its plan."""

import ipaddress
import re
import secrets
import time
from urllib.parse import urlsplit

from mirofish_contracts.core.contract import CONTRACTS, matching, switched_off_by
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.messages import suggestion
from mirofish_contracts.core.plan import Plan
from mirofish_contracts.core.results import MOST_SHARDS
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.drivers.openapi.overlay import load_api
from mirofish_contracts.engine import suite
from mirofish_contracts.pipeline.stages import STAGES

_NIGHTLY_BUDGET = "30m"
_UNITS = {"h": 3600, "m": 60, "s": 1, "": 1}


def make_plan(
    settings: Settings, *, shard: str | None = None, pinned: bool = True, scale: int = 1
) -> Plan:
    began = time.monotonic()
    suite.load_contracts(settings.extensions)
    _check_stack(settings)
    _check_stage_names(settings)
    if settings.openapi_overlay:
        load_api(suite.ROOT / "contracts/openapi.yaml", settings.openapi_overlay)
    selected = matching(settings.contracts) if settings.contracts else set(CONTRACTS)
    switched_off = {
        name: why for name, why in switched_off_by(settings.disabled).items() if name in selected
    }
    nightly = settings.profile == "nightly"
    budget = settings.budget or (_NIGHTLY_BUDGET if nightly else None)
    fresh_seed = secrets.randbits(31) if nightly else 0
    if scale < 1:
        raise InputError(f"--scale is {scale}. Give a whole number from 1.")
    return Plan(
        settings=settings,
        seed=fresh_seed if settings.seed is None else settings.seed,
        contracts=tuple(sorted(selected - switched_off.keys())),
        switched_off=switched_off,
        deadline=began + parse_duration(budget) if budget else None,
        shard=_parse_shard(shard) if shard else None,
        pinned=pinned,
        scale=scale,
    )


def parse_duration(text: str) -> float:
    compact = "".join(text.lower().split())
    parts = re.findall(r"(\d+(?:\.\d+)?)([hms]?)", compact)
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in parts)
    if "".join(map("".join, parts)) != compact or seconds <= 0:
        raise InputError(f"The budget {text!r} is not a duration. Write it as 90s, 30m or 1h30m.")
    return seconds


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MOST_SHARDS:
        raise InputError(
            f"--shard is {text!r}. Write it as 1/3, 2/3 or 3/3, of {MOST_SHARDS} at most."
        )
    return int(found[1]), int(found[2])


def _check_stack(settings: Settings) -> None:
    for name in settings.defects:
        if name not in (defects := suite.reference_defects()):
            raise InputError(f"There is no defect {name!r}. {suggestion(name, defects)}")
    if settings.defects and settings.stack:
        raise InputError("--defect breaks the reference stack only. Drop it, or drop --stack.")
    if settings.stack_python and not settings.stack:
        raise InputError("--stack-python needs a checkout. Name it with --stack.")
    if settings.stack_url:
        _check_address("stack", settings.stack_url, settings)
    if settings.browser.url:
        _check_address("UI", settings.browser.url, settings)


def _check_address(what: str, url: str, settings: Settings) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"The {what}'s address is {url!r}. Write it as http://127.0.0.1:5001.")
    if not is_loopback(parts.hostname or "") and not settings.allow_remote:
        raise InputError(
            f"The {what} at {parts.hostname} is not on loopback. The suite sends it malformed "
            "input and starts runs on it. If it is yours to test, pass --allow-remote."
        )


def _check_stage_names(settings: Settings) -> None:
    known = {*STAGES, *(rule.name for rule in settings.stages)}
    for stage in settings.replies.keys() - known:
        raise InputError(f"`replies` names the unknown stage {stage!r}. {suggestion(stage, known)}")
