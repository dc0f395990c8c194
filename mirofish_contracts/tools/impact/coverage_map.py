"""The coverage map: which code each scenario of a gate ran, and what that gate was run with."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from mirofish_contracts.core.data import Record
from mirofish_contracts.core.files import FileFormat, write_atomically
from mirofish_contracts.core.plan import Plan
from mirofish_contracts.core.source_limit import Limit
from mirofish_contracts.engine import suite
from mirofish_contracts.engine.plays import Plays
from mirofish_contracts.reporting.ownership import LAST_GATE, MAP_FILE
from mirofish_contracts.stack.checkout import find_checkout
from mirofish_contracts.stack.limits import limits_in
from mirofish_contracts.stack.outline import Outline
from mirofish_contracts.stack.tracing import Trace
from mirofish_contracts.tools.locate.sources import Sources

_FORMAT = FileFormat("coverage map", 1, megabytes=256)
# These decide neither which scenarios there are, nor what the stack does in them.
_OF_NO_EFFECT = {"stack", "stack_python", "baseline", "report_dir", "example_database", "budget"}
_OF_NO_EFFECT |= {"coverage", "shrink", "contracts", "disabled", "seed"}
_NAMING_FILES = ("pins", "extensions", "openapi_overlay")
# So short that a secret in a setting cannot be guessed from it.
_DIGITS_FOR_A_SETTING = 4


class CoverageMap(Record):
    format: int = _FORMAT.version
    suite: str
    conditions: dict[str, str]
    """Hashes of the settings, the options and the installed packages."""
    contracts: list[str]
    files: dict[str, str]
    """A hash of each of the stack's files."""
    commit: str | None = None
    """None if the checkout differed from its commit."""
    failed_with: str | None = None
    """If the gate failed for a loss: the hash of its baseline."""
    outlines: dict[str, Outline] = {}
    limits: dict[str, list[Limit]] = {}
    scenarios: Plays = Plays()

    @classmethod
    def of(cls, plan: Plan, sources: Sources) -> "CoverageMap":
        """Describes the stack as it is now, without outlines or scenarios."""
        return cls(
            suite=suite.version(),
            conditions=_conditions(plan),
            contracts=list(plan.contracts),
            files={name: hash_of([sources.root / name]) for name in sources.every_name},
        )

    def complete(self, sources: Sources, scenarios: Plays, unattributed: Path) -> None:
        """Adds what a gate has played. A file that was edited meanwhile gets no outline."""
        for name in sources.named(".py"):
            is_same = hash_of([sources.root / name]) == self.files.get(name)
            if is_same and (outline := sources[name].outline):
                self.outlines[name], self.limits[name] = outline, limits_in([sources[name].text])
        trace = Trace(unattributed.read_bytes() if unattributed.exists() else b"")
        ran = {(each.frames[0], bool(each.route)) for each in trace.events if each.kind == "ran"}
        scenarios.at_start = sorted(line for line, in_request in ran if not in_request)
        scenarios.elsewhere = sorted({*scenarios.elsewhere, *(line for line, _ in ran)})
        self.scenarios = scenarios

    def save(self, report_dir: Path) -> None:
        write_atomically(report_dir / LAST_GATE / MAP_FILE, self.model_dump_json())

    @classmethod
    def load(cls, report_dir: Path) -> "CoverageMap | None":
        return _FORMAT.read_cache(cls, report_dir / LAST_GATE / MAP_FILE)


def _conditions(plan: Plan) -> dict[str, str]:
    settings = plan.settings
    values = settings.model_dump(mode="json", exclude=_OF_NO_EFFECT)
    for name in _NAMING_FILES:
        named = getattr(settings, name)
        paths = named if isinstance(named, tuple) else [named] if named else []
        values[name] = hash_of(f for path in paths for f in (path, *sorted(path.rglob("*"))))
    values = {f"the setting `{name}`": value for name, value in values.items()}
    values |= {"the seed": plan.seed, "--scale": plan.scale, "--no-pinned": plan.pinned}
    values["the kind of stack"] = settings.stack_kind
    if settings.stack_kind == "checkout":
        venv = find_checkout(settings).python.parents[1]
        installed = venv.glob("lib/*/site-packages/*.dist-info")
        values["the set of installed packages"] = sorted(each.name for each in installed)
    return {k: _hash(json.dumps(v).encode())[:_DIGITS_FOR_A_SETTING] for k, v in values.items()}


def hash_of(paths: Iterable[Path]) -> str:
    content = b""
    for path in filter(os.path.isfile, paths):
        with contextlib.suppress(OSError):
            content += path.read_bytes()
    return _hash(content)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
