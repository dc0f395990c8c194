"""The file of known violations: one entry, on one line, for each violation at each place."""

import difflib
import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from mirofish_contracts.model.errors import InputError
from mirofish_contracts.model.judging import CONTRACTS
from mirofish_contracts.model.results import RunReport
from mirofish_contracts.model.wording import suggestion
from mirofish_contracts.reporting.files import MEGABYTE, read_versioned_json, write_atomically
from mirofish_contracts.reporting.sorting import Key, sort_against, violations_in

FILE_NAME = "mirofish-baseline.json"
FORMAT = 1
MEGABYTES = 5

_FILE_KEYS = ("format", "violations")
_ENTRY_KEYS = ("id", "place", "contract", "reason", "expires")

# A plain dictionary, so that keys of the user's own are written back as they were.
Entry = dict[str, Any]


@dataclass
class Baseline:
    path: Path
    entries: dict[Key, Entry] = field(default_factory=dict)
    other_keys: dict[str, Any] = field(default_factory=dict)
    today: date = field(default_factory=lambda: datetime.now(UTC).date())

    def knows(self, violation_id: str, place: str) -> bool:
        """Whether the gate lets this violation pass."""
        key = (violation_id, place)
        return key in self.entries and not self._has_expired(key)

    def apply(self, report: RunReport) -> None:
        """Sets the report's `gate`, and each violation's `new_places`."""
        before = {key: _contract_of(entry) for key, entry in self.entries.items()}
        expired = set(filter(self._has_expired, self.entries))
        sort_against(report, before, name=str(self.path), expired=expired)

    def record(
        self, report: RunReport, *, reason: str | None = None, expires: date | None = None
    ) -> list[Key]:
        """Adds the violations that have no entry, and returns them.

        An entry that exists is left as it is, except that a new date renews an expired one.
        """
        recorded = []
        for key, contract_id in sorted(violations_in(report).items()):
            if key in self.entries and not (expires and self._has_expired(key)):
                continue
            entry = self.entries.setdefault(key, {"id": key[0]})
            values = {
                "place": key[1],
                "contract": contract_id if contract_id != _contract_of(entry) else None,
                "reason": entry.get("reason") or reason,
                "expires": expires and expires.isoformat(),
            }
            entry |= {name: value for name, value in values.items() if value}
            recorded.append(key)
        return recorded

    def remove(self, keys: Iterable[Key]) -> None:
        for key in keys:
            del self.entries[key]

    def save(self) -> None:
        head = {"format": FORMAT} | self.other_keys
        lines = [f"  {_json(name)}: {_json(value)}," for name, value in head.items()]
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


def _contract_of(entry: Entry) -> str:
    return str(entry.get("contract") or entry["id"].strip().partition("/")[0])


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
