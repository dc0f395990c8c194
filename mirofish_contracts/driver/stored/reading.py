"""Reads one simulation's or report's folder. A damaged file costs only its own evidence."""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from mirofish_contracts.driver.stored.evidence import Claim, Progress, StoredReport, StoredRun
from mirofish_contracts.driver.stored.logs import read_action_log, read_provider_errors
from mirofish_contracts.model.errors import InputError
from mirofish_contracts.model.notices import notices_in
from mirofish_contracts.model.settings import Limits
from mirofish_contracts.reporting.files import MEGABYTE, read_text
from mirofish_contracts.reporting.text import number

MEGABYTES = 50

Content = TypeVar("Content")


@dataclass(frozen=True)
class Folder:
    path: Path
    problems: list[str]

    def read(
        self, name: str, reader: Callable[[Path], Content], *, needed: bool = False
    ) -> Content | None:
        path = self.path / name
        try:
            if path.is_file():
                return reader(path)
            if needed or path.exists() or path.is_symlink():
                self.problems.append(f"The file {path} is missing, or is no ordinary file.")
        except InputError as error:
            self.problems.append(str(error))
        except OSError as error:
            self.problems.append(f"Cannot read the file {path}: {error.strerror}.")
        return None


def read_run(folder: Folder, limits: Limits) -> StoredRun:
    run = StoredRun(limits)
    state = folder.read("state.json", _object, needed=True)
    if state is not None:
        run.state = _claim(state, "status")
    if (progress := folder.read("run_state.json", _object)) is not None:
        run.progress = Progress(
            **asdict(_claim(progress, "runner_status")),
            round=number(progress.get("current_round")),
            total_rounds=number(progress.get("total_rounds")),
            simulated_hours=number(progress.get("simulated_hours")),
            actions=number(progress.get("total_actions_count")),
        )
    if config := folder.read("simulation_config.json", _object, needed=bool(run.progress)):
        if isinstance(clock := config.get("time_config"), dict):
            run.hours = number(clock.get("total_simulation_hours"))
            run.minutes_per_round = number(clock.get("minutes_per_round"))
        run.population = _population(folder, state or {}, config)
    before = len(folder.problems)
    logs = [folder.read(f"{each}/actions.jsonl", read_action_log) for each in ("twitter", "reddit")]
    if len(folder.problems) == before:
        run.logs = [each for each in logs if each]
    run.provider_errors = folder.read("simulation.log", read_provider_errors)
    return run


def read_report(folder: Folder) -> StoredReport:
    meta = folder.read("meta.json", _object)
    text = folder.read("full_report.md", _text)
    if text is None and meta and isinstance(meta.get("markdown_content"), str):
        text = meta["markdown_content"]
    return StoredReport(None if meta is None else _claim(meta, "status"), text)


def _claim(content: dict[str, Any], status_key: str) -> Claim:
    status, error = (str(content.get(key) or "").strip() for key in (status_key, "error"))
    return Claim(status.lower(), error, bool(notices_in(content)))


def _population(folder: Folder, state: dict[str, Any], config: dict[str, Any]) -> dict[str, int]:
    agents = config.get("agent_configs")
    counts = {
        "entities": number(state.get("entities_count")),
        "Reddit profiles": folder.read("reddit_profiles.json", lambda path: len(_json(path, list))),
        "Twitter profiles": folder.read("twitter_profiles.csv", _count_rows),
        "agent configs": len(agents) if isinstance(agents, list) else None,
    }
    return {name: int(count) for name, count in counts.items() if count is not None}


def _text(path: Path) -> str:
    return read_text(path, what="file", megabytes=MEGABYTES)


def _object(path: Path) -> dict[str, Any]:
    return _json(path, dict)


def _json(path: Path, kind: type[Content]) -> Content:
    try:
        content = json.loads(_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"The file {path} is damaged: it is not JSON ({error}).") from None
    if not isinstance(content, kind):
        shape = "list" if kind is list else "object"
        raise InputError(f"The file {path} is damaged: it holds no JSON {shape}.")
    return content


def _count_rows(path: Path) -> int:
    csv.field_size_limit(MEGABYTES * MEGABYTE)
    try:
        rows = sum(map(any, csv.reader(io.StringIO(_text(path)), strict=True)))
    except csv.Error as error:
        raise InputError(f"The file {path} is damaged: it is not CSV ({error}).") from None
    if not rows:
        raise InputError(f"The file {path} is damaged: it is empty.")
    return rows - 1
