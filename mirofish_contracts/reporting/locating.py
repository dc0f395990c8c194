"""Finds the report that a command's argument means."""

from pathlib import Path


def report_file(path: Path) -> Path:
    """A report folder stands for the `report.json` in it."""
    return path / "report.json" if path.is_dir() else path
