"""Finds and reads the report that a command's argument means."""

from pathlib import Path

from pydantic import ValidationError

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import read_versioned_json
from mirofish_contracts.core.messages import explain
from mirofish_contracts.core.results import FORMAT, RunReport


def report_file(path: Path) -> Path:
    """A report folder stands for the `report.json` in it."""
    return path / "report.json" if path.is_dir() else path


def load_report(path: Path) -> RunReport:
    content = read_versioned_json(path, what="report", megabytes=100, newest=FORMAT)
    if not isinstance(content.get("contracts"), dict):
        raise InputError(
            f"{path} is not a report: it has no `contracts`. Name a run's report.json."
        )
    try:
        return RunReport.model_validate(content)
    except ValidationError as error:
        raise InputError(f"The report {path} is damaged: {explain(error, RunReport)}") from None
