"""The formats of stored files. A file of an earlier release is upgraded here, as it is read.

No other module knows an old format or an old id. Settings and histories have had only one format.
"""

import contextlib
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mirofish_contracts.core import results
from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import FileFormat
from mirofish_contracts.core.results import RANGES_TABLE, RunReport
from mirofish_contracts.core.scenario import Scenario

REPORT = FileFormat("report", results.FORMAT, megabytes=100)
BASELINE = FileFormat("baseline", 4, megabytes=5)
REPLAY = FileFormat("replay file", 4, megabytes=20)
CORPUS = FileFormat("corpus", 1, megabytes=50)
RUN = FileFormat("record of a run", 1, megabytes=20)
HISTORIES = FileFormat("file of histories", 1, megabytes=256)
"""Its limit is for one line, uncompressed."""

_RENAMED_IDS = {
    "stop.stays-stopped/relabelled-failed": "stop.stays-stopped/relabelled",
    "stop.stays-stopped/relabelled-completed": "stop.stays-stopped/relabelled",
}
# A property's name seeds its examples, and a baseline holds what those examples found.
_FIRST_PROPERTY_NAMES = {
    "test_conserved::test_canaries": "test_worlds::test_worlds",
    "test_failure::test_empty_results": "test_going_on::test_empty_results",
    "test_failure::test_endless_work": "test_going_on::test_endless_work",
    "test_failure::test_lasting_limits": "test_going_on::test_lasting_limits",
    "test_failure::test_restarts_in_a_job": "test_going_on::test_restarts_in_a_job",
    "test_providers::test_tool_calls_and_reasoning": "test_providers::test_two_tool_calls",
    "test_stop::test_stop_after_restart_or_crash": "test_stop::test_stop_after_upheaval",
}
_OPTIONAL_FLOWS = (
    ("the documents", "prepare: time-config", "document words"),
    ("the documents", "prepare: event-config", "document words"),
    ("the graph's facts", "report: outline", "facts"),
    ("the graph's facts", "converse: chat", "facts"),
    ("the report's title", "report: section", "report title and summary"),
    ("earlier sections", "report: section", "section lines"),
    ("the opening posts", "await-end: agent", "opening posts"),
    ("the persona", "question 3: interview", "personas"),
    ("the agents' posts", "question 3: interview", "posts"),
    ("the bios", "report: agent-selection", "bios"),
    ("the sub-queries", "report: embedding", "sub-queries"),
    ("the chat's search", "converse: embedding", "the chat's search"),
)


def seed_name(property_name: str) -> str:
    """Returns the name that a property had when it was first released."""
    return _FIRST_PROPERTY_NAMES.get(property_name, property_name)


def read_report(path: Path) -> RunReport:
    content = _with_current_ids(REPORT.read(path))
    if not isinstance(content.get("contracts"), dict):
        raise InputError(
            f"{path} is not a report: it has no `contracts`. Name a run's report.json."
        )
    report = REPORT.validate(RunReport, content, path)
    for result in report.contracts.values():
        # Two old ids may now be one.
        if len({each.id for each in result.violations}) < len(result.violations):
            violations, result.violations = result.violations, []
            for violation in violations:
                result.add(violation)
    # The first release recorded only the range of the hours, in the table of horizons.
    for row in report.tables.get("horizons", {}).values():
        hours = {"lowest": row.get("lowest_hours"), "highest": row.get("highest_hours")}
        report.tables.setdefault(RANGES_TABLE, {}).setdefault("total_simulation_hours", hours)
    return report


def read_baseline(path: Path) -> dict[str, Any]:
    """Returns the content, unchecked, since users edit it."""
    content = BASELINE.read(path)
    if content["format"] == 1 and "measured" in content:
        content["own_measured"] = content.pop("measured")  # The name was free for the user then.
    if content["format"] < 4 and isinstance(measured := content.get("measured"), dict):
        _move_flows(measured)
    entries = content.get("violations")
    if isinstance(entries, list) and (upgraded := _with_current_ids(entries)) != entries:
        content["violations"] = _without_duplicates(upgraded)
    return content | {"format": BASELINE.version}


def _move_flows(measured: dict[str, Any]) -> None:
    """Turns the optional flows that formats 2 and 3 list under `reaches` into learned claims."""
    if isinstance(reaches := measured.get("reaches"), list):
        places: dict[str, dict[str, str]] = {}
        for flow, place, noun in _OPTIONAL_FLOWS:
            if (name := f"passing {flow} to {place.split()[-1]} calls") in reaches:
                reaches.remove(name)
                places.setdefault(f"{place} prompts", {})[noun] = "arrives"
        measured |= {"claims_version": 1, "learned": {"a whole run": places}} if places else {}


def read_replay(path: Path) -> dict[str, Any]:
    """Returns the content. Format 1 lacks the stack's kind, and 1 and 2 have only one place.

    What is missing is taken from the report, if the file is still in that report's folder.
    """
    content, folder = _with_current_ids(REPLAY.read(path)), path.resolve().parent
    if content["format"] < 3 and folder.name == "replays":
        with contextlib.suppress(InputError, ValidationError):
            _complete_replay(content, read_report(folder.parent / "report.json"))
    if content["format"] < 4:
        _keep_small_window(content)
    return {**content, "format": REPLAY.version}


def _keep_small_window(content: dict[str, Any]) -> None:
    """Renames the preset `ollama`, which had the window that `ollama-small` has now."""
    for each in values_in(content):
        if isinstance(each, dict) and each.get("provider") == "ollama":
            each["provider"] = "ollama-small"
        if isinstance(each, dict) and isinstance(place := each.get("place"), str):
            each["place"] = re.sub(r"^ollama(?=:|$)", "ollama-small", place)


def _complete_replay(content: dict[str, Any], report: RunReport) -> None:
    if content.get("stack", "unknown") == "unknown":
        content["stack"] = report.stack.kind
    content["elsewhere"] = [
        {"place": place, "hits": example.hits, "tries": example.tries, "scenario": example.scenario}
        for violation in report.violations
        if violation.id == content.get("violation")
        for place, example in violation.examples().items()
        if place != content.get("place", "")
        and example.scenario is not None
        and Scenario.model_validate(example.scenario)
    ]


def _with_current_ids(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _with_current_ids(each) for key, each in data.items()}
    if isinstance(data, list):
        return [_with_current_ids(each) for each in data]
    return _RENAMED_IDS.get(data.strip(), data) if isinstance(data, str) else data


def _without_duplicates(entries: list[Any]) -> list[Any]:
    """Where a rename gave entries the same id and place, keeps the one that expires first."""
    others, renamed = [], dict[tuple[str, str], Any]()
    for entry in entries:
        if isinstance(entry, dict) and entry.get("id") in _RENAMED_IDS.values():
            key = entry["id"], str(entry.get("place") or "")
            same = (renamed.get(key, entry), entry)
            renamed[key] = min(same, key=lambda each: str(each.get("expires") or "never"))
        else:
            others.append(entry)
    return [*others, *renamed.values()]
