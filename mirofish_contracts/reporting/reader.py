"""Finds and reads the report that a command's argument names."""

from pathlib import Path

from mirofish_contracts.core.migrations import read_report
from mirofish_contracts.core.results import RunReport


def report_file(path: Path) -> Path:
    """Returns the `report.json` in a folder, or a file's own path."""
    return path / "report.json" if path.is_dir() else path


def load_report(path: Path) -> RunReport:
    return read_report(report_file(path))
