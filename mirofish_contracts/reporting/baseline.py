"""The file of known violations: one entry, on one line, for each violation at each place."""

import difflib
import json
import re
import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mirofish_contracts.core.contract import CONTRACTS
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import MEGABYTE, read_versioned_json, write_atomically
from mirofish_contracts.core.messages import explain, suggestion
from mirofish_contracts.core.results import Extent, RunReport, StackKind
from mirofish_contracts.reporting.gate import (
    Key,
    Known,
    extents_in,
    flaky_in,
    growth_of,
    is_covered,
    louder_forms,
    renamed,
    require_same_kind,
    sort_against,
    violations_in,
)
from mirofish_contracts.reporting.lost_checks import Measured, measure, unreached

FILE_NAME = "mirofish-baseline.json"
FORMAT = 3
MEGABYTES = 5

_FILE_KEYS = ("format", "violations")
_MEASURED = "measured"
_ENTRY_KEYS = ("id", "place", "contract", "reason", "expires")

# A plain dictionary, so that keys of the user's own are written back as they were.
Entry = dict[str, Any]


@dataclass
class Baseline:
    path: Path
    entries: dict[Key, Entry] = field(default_factory=dict)
    other_keys: dict[str, Any] = field(default_factory=dict)
    measured: Measured = field(default_factory=Measured)
    today: date = field(default_factory=lambda: datetime.now(UTC).date())

    def knows(self, violation_id: str, place: str) -> bool:
        """Whether the gate lets this violation pass."""
        there = [key for key in self.entries if key[1] == place and not self._has_expired(key)]
        return is_covered((violation_id, place), there)

    def require_kind(self, kind: StackKind) -> None:
        require_same_kind(f"The baseline {self.path}", self.measured.stack, kind)

    def apply(self, report: RunReport) -> None:
        """Sets the report's `gate`, and each violation's `new_places`."""
        self.require_kind(report.stack.kind)
        known = Known(
            str(self.path),
            {key: _contract_of(entry) for key, entry in self.entries.items()},
            self.measured,
            {key: extent for key, entry in self.entries.items() if (extent := _extent_of(entry))},
            set(filter(self._has_expired, self.entries)),
            {key for key, entry in self.entries.items() if entry.get("flaky") is True},
        )
        sort_against(report, known)
        gate = report.gate
        assert gate
        if gate.fixed and (self.measured.stack, report.stack.kind) == ("unknown", "reference"):
            gate.fixed, gate.not_checked = [], sorted([*gate.fixed, *gate.not_checked])
            report.errors.append(
                f"The baseline {self.path} does not say which stack it is about, and the reference "
                "stack lacks its violations. Name your stack with --stack, or record a new file."
            )

    def record(
        self, report: RunReport, *, reason: str | None = None, expires: date | None = None
    ) -> list[Key]:
        """Adds the violations that have no entry or have grown, and returns them.

        Any other entry is left as it is, except that a new date renews an expired one.
        """
        self.entries = {
            renamed(key): entry | {"id": renamed(key)[0]} if renamed(key) != key else entry
            for key, entry in self.entries.items()
        }
        self._rename_improved(report)
        extents, flaky, recorded = extents_in(report), flaky_in(report), []
        for key, contract_id in sorted(violations_in(report).items()):
            is_due = key not in self.entries or (expires and self._has_expired(key))
            entry = self.entries.setdefault(key, {"id": key[0]})
            if not is_due and not growth_of(_extent_of(entry), extents.get(key, {})):
                _set_extent(entry, _extent_of(entry) or extents.get(key))
                continue
            values = {
                "place": key[1],
                "contract": contract_id if contract_id != _contract_of(entry) else None,
                "reason": entry.get("reason") or reason,
                "expires": is_due and expires and expires.isoformat(),
                "flaky": key in flaky and "flaky" not in entry,
            }
            entry |= {name: value for name, value in values.items() if value}
            _set_extent(entry, (_extent_of(entry) or {}) | extents.get(key, {}))
            recorded.append(key)
        now, gone = measure(report), {*unreached(report)}
        self.measured = Measured(
            stack=now.stack,
            reaches=sorted({*self.measured.reaches, *now.reaches} - gone),
            routes=sorted({*self.measured.routes, *now.routes} - gone),
            checked=self._checked_with(report, now),
            ranges=self.measured.ranges | now.ranges,
            disabled=sorted({*now.disabled, *({*self.measured.disabled} & {*report.left_out})}),
        )
        return recorded

    def _checked_with(self, report: RunReport, now: Measured) -> dict[str, list[str]]:
        """Adds what the run checked. A machine without a browser must drop no contract."""
        if report.profile != "gate":
            return self.measured.checked
        loaded = {*report.contracts, *report.left_out}
        before = self.measured.checked or {_contract_of(each): [] for each in self.entries.values()}
        checked = {name: places for name, places in before.items() if name in loaded}
        for name, places in now.checked.items():
            kept = [] if report.contracts[name].is_whole else checked.get(name, [])
            checked[name] = sorted({*kept, *places})
        return dict(sorted(checked.items()))

    def _rename_improved(self, report: RunReport) -> None:
        """Gives a silent fault's entry its loud id, so that going silent again is a regression."""
        found = violations_in(report)
        for key in self.entries.keys() & (report.gate.improved if report.gate else ()):
            loud = next(each for each in louder_forms(key) if each in found)
            self.entries.setdefault(loud, self.entries.pop(key) | {"id": loud[0]})

    def prune(self, report: RunReport) -> None:
        """Removes what is fixed, and notes what has shrunk, so that it cannot grow back."""
        assert report.gate
        self._rename_improved(report)
        fixed, extents = set(report.gate.fixed), extents_in(report)
        self.entries = {
            key: each for key, each in self.entries.items() if renamed(key) not in fixed
        }
        for key in self.entries.keys() & report.gate.known:
            if report.contracts[_contract_of(self.entries[key])].clears(key[1]):
                _set_extent(self.entries[key], extents.get(key))

    def save(self) -> None:
        measured = (f"    {_json(name)}: {_json(value)}" for name, value in self.measured)
        lines = [f'  "format": {FORMAT},', f'  "{_MEASURED}": {{', ",\n".join(measured), "  },"]
        lines += [f"  {_json(name)}: {_json(value)}," for name, value in self.other_keys.items()]
        rows = ",\n".join(f"    {_json(self.entries[key])}" for key in sorted(self.entries))
        lines.append(f'  "violations": [\n{rows}\n  ]' if rows else '  "violations": []')
        text = "\n".join(["{", *lines, "}\n"])
        if len(text.encode(errors="backslashreplace")) > MEGABYTES * MEGABYTE:
            raise InputError(
                f"The baseline {self.path} would be over the limit of {MEGABYTES} MB, so it is "
                "left as it was. Prune it, or record fewer contracts."
            )
        write_atomically(self.path, text)

    def _has_expired(self, key: Key) -> bool:
        last_day = self.entries[key].get("expires")
        return bool(last_day) and parse_date(str(last_day)) < self.today


def load_baseline(path: Path, *, other_contracts: Collection[str] = ()) -> Baseline:
    """Reads and checks the file. Load the contracts first, so that their ids are checked too."""
    content = read_versioned_json(path, what="baseline", megabytes=MEGABYTES, newest=FORMAT)
    others = {name: value for name, value in content.items() if name not in _FILE_KEYS}
    baseline = Baseline(path, other_keys=others)
    if content["format"] > 1:
        try:
            baseline.measured = Measured.model_validate(others.pop(_MEASURED, {}))
        except ValidationError as error:
            raise InputError(
                f"The baseline {path}, under {_MEASURED!r}: {explain(error, Measured)}"
            ) from None
    contracts = {*CONTRACTS, *other_contracts} if CONTRACTS else set()
    where = f"The baseline {path}"
    try:
        _refuse_near_misses(content, _FILE_KEYS)
        if not isinstance(content.get("violations"), list):
            raise InputError(
                "it needs a list of `violations`. Make one with `mirofish-contracts baseline`."
            )
        for number, entry in enumerate(content["violations"], start=1):
            where = f"The baseline {path}, entry {number}"
            key = _check(entry, contracts)
            if baseline.entries.setdefault(key, entry) != entry:
                raise InputError(f"{key[0]!r} is already listed at that place. Keep one of them.")
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return baseline


def parse_date(text: str) -> date:
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text.strip()):
            return date.fromisoformat(text.strip())
    except ValueError:
        pass
    raise InputError(f"the expiry {text!r:.40} is not a date. Write it as YYYY-MM-DD.")


def _check(entry: object, contracts: Collection[str]) -> Key:
    if not isinstance(entry, dict):
        raise InputError('it must be an object, such as {"id": "contract/cause"}.')
    _refuse_near_misses(entry, _ENTRY_KEYS)
    for name in _ENTRY_KEYS:
        if not isinstance(entry.get(name), str | None):
            raise InputError(f"{name!r} is {entry[name]!r:.40}. It must be text, in quotes.")
    if not entry.get("id"):
        raise InputError("it has no `id`. Copy the violation's id from the report.")
    if any(abs(size) > sys.float_info.max for size in (_extent_of(entry) or {}).values()):
        raise InputError("its `extent` is no finite number. Remove it, and run `baseline`.")
    if entry.get("expires"):
        parse_date(entry["expires"])
    if contracts and (contract_id := _contract_of(entry)) not in contracts:
        raise InputError(
            f"no contract is called {contract_id!r}. {suggestion(contract_id, contracts)}"
        )
    return entry["id"].strip(), entry.get("place") or ""


def _refuse_near_misses(content: dict[str, Any], known: tuple[str, ...]) -> None:
    """A user's own keys are welcome, but a misspelt `expires` would silently never expire."""
    for name in content.keys() - known:
        word = name.strip().lower()
        close = difflib.get_close_matches(word, known, n=1, cutoff=0.75)
        close += [each for each in known if each == "expires" and word.startswith("expir")]
        if close:
            raise InputError(f"unknown key {name!r}. Did you mean {close[0]!r}?")


def _extent_of(entry: Entry) -> Extent | None:
    """In format 1, a key of that name is the user's own, and may hold anything."""
    extent = entry.get("extent")
    is_ours = isinstance(extent, dict) and all(
        type(each) in (int, float) for each in extent.values()
    )
    return extent if is_ours else None


def _set_extent(entry: Entry, extent: Extent | None) -> None:
    if extent and ("extent" not in entry or _extent_of(entry) is not None):
        entry["extent"] = {
            case: int(size) if size == int(size) else size for case, size in sorted(extent.items())
        }


def _contract_of(entry: Entry) -> str:
    return str(entry.get("contract") or entry["id"].strip().partition("/")[0])


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
