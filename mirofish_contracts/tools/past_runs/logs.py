"""Sums up a run's logs a line at a time, so that their size costs no memory."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import MEGABYTE
from mirofish_contracts.core.observations import Work
from mirofish_contracts.core.text import number
from mirofish_contracts.tools.past_runs.folder import Folder

LONGEST_LINE = 4 * MEGABYTE

# The last line of a traceback from the `openai` client, which it raises after its own retries.
_PROVIDER_ERROR = re.compile(r"openai\.\w+Error\b")
# A log collector may put a time or a name before the error. A post that quotes it has a sentence.
_PROSE = re.compile(r"\b[a-z]+ [a-z]+ [a-z]+\b")
# These words are the providers', not the stack's.
_TOO_LONG = re.compile(
    r"context[ _](?:length|window|size)|(?:prompt|input) is too long|range of input length", re.I
)
_WINDOW = re.compile(r"maximum context length is (\d{1,9}) ")


@dataclass
class ActionLog:
    """One platform's `actions.jsonl`, from its latest start."""

    round: int = 0
    """The last round that ended."""
    actions: int = 0
    agent_actions: int = 0
    """Without the opening posts, which need no provider."""
    earlier_actions: int = 0
    """Those before the latest start."""


def work_in(folder: Folder, progress: dict[str, Any]) -> Work:
    """What the logs show that the run did. Its status, `progress`, tells which logs must exist."""
    claimed_actions = number(progress.get("total_actions_count"))
    has_played = bool(number(progress.get("current_round")) or claimed_actions)
    problems: list[str] = []
    work = Folder(folder.path, problems).read("simulation.log", _provider_errors, needed=has_played)
    # A runner that has not played yet may not have written a line.
    if problems and has_played:
        folder.problems.extend(problems)
        work = Work(unreadable=problems[0])
    work, before, logs = work or Work(), len(folder.problems), []
    for platform in ("twitter", "reddit"):
        needed = bool(number(progress.get(f"{platform}_actions_count")))
        if log := folder.read(f"{platform}/actions.jsonl", _action_log, needed=needed):
            logs.append(log)
    # With one log lost, the totals would be wrong.
    if logs and len(folder.problems) == before:
        latest = sum(log.actions for log in logs)
        ever = latest + sum(log.earlier_actions for log in logs)
        work.rounds = max(log.round for log in logs)
        work.turns = sum(log.agent_actions for log in logs)
        work.action_counts = [(latest, latest), (ever, ever)]
    elif claimed_actions is not None:
        work.turns = int(claimed_actions)
    return work


def _provider_errors(path: Path) -> Work:
    """Counts the calls in `simulation.log` that failed after all retries."""
    lost, work, is_blank = 0, Work(), True
    for line in _lines(path):
        if is_blank and line.startswith("version https://git-lfs"):
            raise InputError(f"The file {path} is a Git LFS pointer. Run `git lfs pull`.")
        if is_blank and re.search("[\0-\x06]", line):
            raise InputError(f"The file {path} is damaged: it is not text.")
        is_blank = is_blank and not line.strip()
        if (error := _PROVIDER_ERROR.search(line)) and not _PROSE.search(line, 0, error.start()):
            lost += 1
            work.too_long += bool(_TOO_LONG.search(line))
            if window := _WINDOW.search(line):
                work.window = int(window[1])
    if is_blank:
        raise InputError(f"The file {path} is empty, so it cannot show that no call failed.")
    work.lost_turns = lost
    return work


def _action_log(path: Path) -> ActionLog:
    log = ActionLog()
    for line_number, line in enumerate(_lines(path), start=1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict) or not isinstance(at := row.get("round", 0), int):
            raise InputError(f"The file {path} is damaged: line {line_number} is no whole record.")
        if row.get("event_type") == "simulation_start":
            log = ActionLog(earlier_actions=log.earlier_actions + log.actions)
        elif row.get("event_type") == "round_end":
            log.round = max(log.round, at)
        elif "action_type" in row:
            log.actions += 1
            log.agent_actions += at > 0
    return log


def _lines(path: Path) -> Iterator[str]:
    """Yields the file's lines, each cut to `LONGEST_LINE`."""
    with path.open("rb") as raw:
        encoding = json.detect_encoding(raw.read(4))
    with path.open(encoding=encoding, errors="replace") as file:
        while line := file.readline(LONGEST_LINE):
            yield line
            while line and not line.endswith("\n"):
                line = file.readline(LONGEST_LINE)
