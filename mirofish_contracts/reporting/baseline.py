"""The file of known violations: one entry, on one line, for each violation at each place."""

import difflib
import json
import re
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import Any

from mirofish_contracts.core import claims
from mirofish_contracts.core.contract import CONTRACTS
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import MEGABYTE, write_atomically
from mirofish_contracts.core.messages import suggestion
from mirofish_contracts.core.migrations import BASELINE, read_baseline
from mirofish_contracts.core.results import Extent, Gate, Key, RunReport, StackKind
from mirofish_contracts.reporting import gate
from mirofish_contracts.reporting.gate import Occurrence, violations_in
from mirofish_contracts.reporting.losses import learned_from
from mirofish_contracts.reporting.measured import Measured, failures, measure

FILE_NAME = "mirofish-baseline.json"

_FILE_KEYS = ("format", "violations")
_ENTRY_KEYS = ("id", "place", "contract", "reason", "expires")
# How deep each part of `measured` has a line for each item, so that a change gives a short diff.
_DEPTHS = {"routes": 1, "learned": 3}
_json = partial(json.dumps, ensure_ascii=False)

Entry = dict[str, Any]
"""A plain dictionary, so that the user's own keys are written back as they were."""


@dataclass
class Baseline:
    path: Path
    entries: dict[Key, Entry] = field(default_factory=dict)
    other_keys: dict[str, Any] = field(default_factory=dict)
    measured: Measured = field(default_factory=Measured)
    today: date = field(default_factory=lambda: datetime.now(UTC).date())

    def knows(self, violation_id: str, place: str) -> bool:
        """Whether the gate lets this violation pass."""
        there = [key for key in self.entries if key[1] == place and not self._read(key).expired]
        return gate.is_covered((violation_id, place), there)

    def require_kind(self, kind: StackKind) -> None:
        gate.require_same_kind(f"The baseline {self.path}", self.measured.stack, kind)

    def apply(self, report: RunReport) -> Gate:
        """Sets and returns the report's `gate`, and sets each violation's `new_places`."""
        self.require_kind(report.stack.kind)
        known = {key: self._read(key) for key in self.entries}
        result = gate.apply_gate(report, str(self.path), known, self.measured)
        if result.fixed and (self.measured.stack, report.stack.kind) == ("unknown", "reference"):
            result.fixed, result.not_checked = [], sorted([*result.fixed, *result.not_checked])
            report.errors.append(
                f"The baseline {self.path} does not say which stack it is about, and the reference "
                "stack lacks its violations. Name your stack with --stack, or record a new file."
            )
        return result

    def record(
        self, report: RunReport, *, reason: str | None = None, expires: date | None = None
    ) -> list[Key]:
        """Adds the violations that have no entry or have grown, and returns them.

        Any other entry is left as it is, except that a new date renews an expired one.
        """
        self._rename_improved(report)
        recorded = []
        for key, found in sorted(violations_in(report).items()):
            needs_date = key not in self.entries or (expires and self._read(key).expired)
            entry = self.entries.setdefault(key, {"id": key[0]})
            known = self._read(key)
            if not needs_date and not gate.growth_of(known.extent, found.extent):
                _set_extent(entry, known.extent or found.extent)
                continue
            values = {
                "place": key[1],
                "contract": found.contract if found.contract != known.contract else None,
                "reason": entry.get("reason") or reason,
                "expires": needs_date and expires and expires.isoformat(),
                "flaky": found.flaky and "flaky" not in entry,
            }
            entry |= {name: value for name, value in values.items() if value}
            _set_extent(entry, known.extent | found.extent)
            recorded.append(key)
        self._record_measured(report)
        return recorded

    def prune(self, report: RunReport) -> None:
        """Removes what is fixed, and records extents that shrank, so that they cannot grow back."""
        assert report.gate
        self._rename_improved(report)
        for key in report.gate.fixed:
            del self.entries[key]
        found = violations_in(report)
        for key in self.entries.keys() & report.gate.known:
            if report.contracts[found[key].contract].clears(key[1]):
                _set_extent(self.entries[key], found[key].extent)

    def save(self) -> None:
        measured = _indented(self.measured.model_dump(mode="json"), _DEPTHS, "  ")
        lines = [f'  "format": {BASELINE.version},\n  "measured": {measured},']
        lines += [f"  {_json(name)}: {_json(value)}," for name, value in self.other_keys.items()]
        rows = ",\n".join(f"    {_json(self.entries[key])}" for key in sorted(self.entries))
        lines.append(f'  "violations": [\n{rows}\n  ]' if rows else '  "violations": []')
        text = "\n".join(["{", *lines, "}\n"])
        if len(text.encode(errors="backslashreplace")) > BASELINE.megabytes * MEGABYTE:
            raise InputError(
                f"The baseline {self.path} would be over the limit of {BASELINE.megabytes} MB, so "
                "it is left as it was. Prune it, or record fewer contracts."
            )
        write_atomically(self.path, text)

    def _read(self, key: Key) -> Occurrence:
        entry = self.entries[key]
        expired = bool(entry.get("expires")) and parse_date(entry["expires"]) < self.today
        extent = entry["extent"] if _is_extent(entry.get("extent")) else {}
        return Occurrence(_contract_of(entry), extent, entry.get("flaky") is True, expired)

    def _rename_improved(self, report: RunReport) -> None:
        """Renames the entry of a silent failure that is now reported, so it cannot go back."""
        found = violations_in(report)
        for key in self.entries.keys() & (report.gate.improved if report.gate else ()):
            reported = next(each for each in gate.reported_forms(key) if each in found)
            self.entries.setdefault(reported, self.entries.pop(key) | {"id": reported[0]})

    def _record_measured(self, report: RunReport) -> None:
        """Adds to what was measured before. A run without a browser must drop no contract."""
        old, now = self.measured, measure(report)
        failed = failures(report, old.routes).keys()
        checked, is_current = old.checked, report.claims_version == claims.VERSION
        if report.profile == "gate":
            loaded = {*report.contracts, *report.left_out}
            checked = checked or {_contract_of(each): [] for each in self.entries.values()}
            checked = {name: places for name, places in checked.items() if name in loaded}
            for name, places in now.checked.items():
                kept = [] if report.contracts[name].is_whole else checked.get(name, [])
                checked[name] = sorted({*kept, *places})
        self.measured = Measured(
            stack=now.stack,
            reaches=sorted({*old.reaches, *now.reaches} - failed),
            routes=sorted({*old.routes, *now.routes} - failed),
            checked=dict(sorted(checked.items())),
            ranges=old.ranges | now.ranges,
            disabled=sorted({*now.disabled, *({*old.disabled} & {*report.left_out})}),
            learned=learned_from(report.plays if is_current else {}, old.claims),
        )


def _indented(value: Any, depths: dict[str, int] | int, margin: str) -> str:
    """Returns JSON with a line for each item, down to a depth, which may depend on the key."""
    if not (depths and value and isinstance(value, dict | list)):
        return _json(value)
    inner = f"{margin}  "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _json(each) for each in value) + f"\n{margin}]"
    items = (
        f"{inner}{_json(key)}: "
        + _indented(each, depths - 1 if isinstance(depths, int) else depths.get(key, 0), inner)
        for key, each in value.items()
    )
    return "{\n" + ",\n".join(items) + f"\n{margin}}}"


def load_baseline(path: Path, *, other_contracts: Collection[str] = ()) -> Baseline:
    """Reads and checks the file. Load the contracts first, so that their ids are checked too."""
    content = read_baseline(path)
    measured = BASELINE.validate(Measured, content.pop("measured", {}), path)
    others = {name: value for name, value in content.items() if name not in _FILE_KEYS}
    baseline = Baseline(path, other_keys=others, measured=measured)
    contracts = {*CONTRACTS, *other_contracts} if CONTRACTS else set()
    where = f"The baseline {path}"
    try:
        _refuse_misspelt_keys(content, _FILE_KEYS)
        if not isinstance(content.get("violations"), list):
            raise InputError(
                "it needs a list of `violations`. Make one with `mirofish-contracts baseline`."
            )
        for number, entry in enumerate(content["violations"], start=1):
            where = f"The baseline {path}, entry {number}"
            key = _checked_key(entry, contracts)
            if baseline.entries.setdefault(key, entry) != entry:
                raise InputError(f"{key[0]!r} is already listed at that place. Keep one of them.")
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return baseline


def parse_date(text: str) -> date:
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text.strip()):
        with suppress(ValueError):
            return date.fromisoformat(text.strip())
    raise InputError(f"the expiry {text!r:.40} is not a date. Write it as YYYY-MM-DD.")


def _checked_key(entry: object, contracts: Collection[str]) -> Key:
    if not isinstance(entry, dict):
        raise InputError('it must be an object, such as {"id": "contract/cause"}.')
    _refuse_misspelt_keys(entry, _ENTRY_KEYS)
    for name in _ENTRY_KEYS:
        if not isinstance(entry.get(name), str | None):
            raise InputError(f"{name!r} is {entry[name]!r:.40}. It must be text, in quotes.")
    if not entry.get("id"):
        raise InputError("it has no `id`. Copy the violation's id from the report.")
    sizes = entry["extent"].values() if _is_extent(entry.get("extent")) else ()
    if any(abs(size) > sys.float_info.max for size in sizes):
        raise InputError("its `extent` is not a finite number. Remove it, and run `baseline`.")
    if entry.get("expires"):
        parse_date(entry["expires"])
    if contracts and (name := _contract_of(entry)) not in contracts:
        raise InputError(f"no contract is called {name!r}. {suggestion(name, contracts)}")
    return entry["id"].strip(), entry.get("place") or ""


def _refuse_misspelt_keys(content: dict[str, Any], known: tuple[str, ...]) -> None:
    """A user's own keys are allowed, but an entry with a misspelt `expires` would never expire."""
    for name in content.keys() - known:
        word = name.strip().lower()
        close = difflib.get_close_matches(word, known, n=1, cutoff=0.75)
        close += [each for each in known if each == "expires" and word.startswith("expir")]
        if close:
            raise InputError(f"unknown key {name!r}. Did you mean {close[0]!r}?")


def _is_extent(value: object) -> bool:
    """Whether it maps cases to numbers. Any other `extent` is the user's own key."""
    return isinstance(value, dict) and all(type(each) in (int, float) for each in value.values())


def _set_extent(entry: Entry, extent: Extent) -> None:
    if extent and _is_extent(entry.get("extent", {})):
        entry["extent"] = {
            case: int(size) if size == int(size) else size for case, size in sorted(extent.items())
        }


def _contract_of(entry: Entry) -> str:
    return str(entry.get("contract") or entry["id"].strip().partition("/")[0])
