"""Sums up a run's logs a line at a time, so that their size costs no memory."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from mirofish_contracts.driver.stored.evidence import ActionLog, ProviderErrors
from mirofish_contracts.model.errors import InputError
from mirofish_contracts.reporting.files import MEGABYTE

LONGEST_LINE = 4 * MEGABYTE

# The last line of a traceback from the `openai` client, which it raises after its own retries.
_PROVIDER_ERROR = re.compile(rb"openai\.\w+Error\b")
# These words are the providers', not the stack's.
_TOO_LONG = re.compile(
    rb"context[ _](?:length|window|size)|(?:prompt|input) is too long|range of input length", re.I
)
_WINDOW = re.compile(rb"maximum context length is (\d{1,9}) ")


def read_provider_errors(path: Path) -> ProviderErrors:
    errors = ProviderErrors()
    for line in _lines(path):
        if _PROVIDER_ERROR.match(line):
            errors.count += 1
            errors.too_long += bool(_TOO_LONG.search(line))
            if window := _WINDOW.search(line):
                errors.window = int(window[1])
    return errors


def read_action_log(path: Path) -> ActionLog:
    log = ActionLog()
    for number, line in enumerate(_lines(path), start=1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict) or not isinstance(at := row.get("round", 0), int):
            raise InputError(f"The file {path} is damaged: line {number} is not a whole record.")
        if row.get("event_type") == "simulation_start":
            log = ActionLog(earlier_actions=log.earlier_actions + log.actions)
        elif row.get("event_type") == "round_end":
            log.round = max(log.round, at)
        elif "action_type" in row:
            log.actions += 1
            log.agent_actions += at > 0
    return log


def _lines(path: Path) -> Iterator[bytes]:
    """Of a line that is too long, only the beginning."""
    try:
        with path.open("rb") as file:
            while line := file.readline(LONGEST_LINE):
                yield line
                while line and not line.endswith(b"\n"):
                    line = file.readline(LONGEST_LINE)
    except OSError as error:
        raise InputError(f"Cannot read the file {path}: {error.strerror}.") from None
