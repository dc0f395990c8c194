"""Marks the report folder of a command that could not begin, so that no old report looks current.

The options or the settings may be what is wrong, so the folder is found without trusting either.
"""

import argparse
import contextlib
import difflib
import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from mirofish_contracts.core.errors import SuiteError
from mirofish_contracts.core.files import read_text
from mirofish_contracts.core.results import RunReport
from mirofish_contracts.core.settings import FILE_NAME, Settings
from mirofish_contracts.pytest_plugin.addopts import addopts
from mirofish_contracts.reporting.folder import Purpose, ReportFolder, default_folder
from mirofish_contracts.reporting.writers import write_reports

NOT_BEGUN = "The command did not begin. Its output names the cause, such as a mistyped option."
_PURPOSES: dict[str, Purpose] = {
    "run": "gate",
    "merge": "gate",
    "judge": "judge",
    "inspect": "inspect",
    "estimate": "estimate",
}


def record_refusal(command: str, arguments: Sequence[str], reason: str) -> None:
    """Sets the folder's reports aside, and writes one that gives the reason. Histories stay."""
    if command not in _PURPOSES:
        return
    with contextlib.suppress(SuiteError, OSError, ValueError):
        if command == "run":
            with contextlib.suppress(SuiteError):
                arguments = [*addopts(), *arguments]
        options, others = _parse(arguments)
        saved = _settings_by_line(Path(os.path.expanduser(options.settings or FILE_NAME)))
        purpose, usual = _PURPOSES[command], saved.get("report_dir") or Settings().report_dir
        path = Path(os.path.expanduser(options.report_dir or default_folder(usual, purpose)))
        folder = ReportFolder(path)
        is_input = any(Path(each).resolve().is_relative_to(path.resolve()) for each in others)
        if command != "run" and (is_input or folder.purpose() != purpose):
            return
        stack = options.stack or saved.get("stack") or _named_stack(others, path)
        with folder.locked(checkout=stack and str(stack)):
            folder.set_aside_reports()
            folder.refuse_foreign_files()
            write_reports(RunReport(profile=purpose, errors=[reason]), path)


def _parse(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--report-dir", "--settings", "--stack", "--base"):
        parser.add_argument(flag, nargs="?")
    return parser.parse_known_args(arguments)


def _named_stack(words: Sequence[str], folder: Path) -> str | None:
    """The folder itself, if it was also given as in `run PATH`."""
    return next((each for each in words if Path(each).resolve() == folder.resolve()), None)


def _settings_by_line(path: Path) -> dict[str, Path]:
    """The paths in `stack` and `report_dir`, from the lines that can be read by themselves."""
    found = {}
    with contextlib.suppress(SuiteError):
        text = read_text(path, what="settings file", megabytes=1)
        for line in re.findall(r"""(?m)^[ \t]*[\w-]+[ \t]*=[ \t]*["'].*$""", text):
            with contextlib.suppress(ValueError):
                [(key, value)] = tomllib.loads(line).items()
                close = difflib.get_close_matches(key, ("stack", "report_dir"), 1, cutoff=0.8)
                if close and "\0" not in value:
                    found[close[0]] = path.parent / os.path.expanduser(value)
    return found
