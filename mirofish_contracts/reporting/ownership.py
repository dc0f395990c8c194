"""Recognises the files that the suite wrote in a report folder, by their content."""

import contextlib
import gzip
import re
import zlib
from pathlib import Path
from xml.etree import ElementTree

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.reporting import overlay
from mirofish_contracts.reporting.reader import load_report

REPORT_FILE = "report.json"
COVERAGE_FILE = "coverage.xml"
COVERAGE_MARK = "<!-- Written by mirofish-contracts -->"
ESTIMATE_FILE = "estimate.html"
HISTORIES = "histories"
RUN_FILE = "run.json"
BEHAVIOUR_FILE = "behaviour.json"
MAP_FILE = "coverage-map.json"
LAST_GATE = "last-gate"
"""The folder with the coverage map and the behaviour of the last whole gate."""
JOURNAL_SUFFIX = ".jsonl.gz"
PREVIOUS = ".previous"

_HEAD = 1 << 16
_PAGE = r'(?s)<!doctype html>.*<p class="quiet">MiroFish contracts'
# How each file begins, in this release and in every earlier one.
_REPORTS = {
    REPORT_FILE: r'\{\s*"format":\s*\d+,\s*"stack":\s*\{',
    **dict.fromkeys(("report.md", "report-summary.md"), r"## \S+ MiroFish contracts: "),
    "report.html": _PAGE,
    "report.sarif": r'(?s).*"driver":\s*\{\s*"name":\s*"mirofish-contracts"',
    "junit.xml": r'<\?xml [^>]*>\s*<testsuites name="mirofish-contracts"',
    "annotations.txt": r"\Z|::error title=[^\n/]+/|::notice file=[^\n]*::No scenario ran ",
    overlay.FILE_NAME: overlay.HEADING,
}
_SIGNATURES = _REPORTS | {
    COVERAGE_FILE: rf"<\?xml [^>]*>\s*{COVERAGE_MARK}",
    ESTIMATE_FILE: _PAGE,
    RUN_FILE: r'\{\s*"format":\s*\d+,(\s*"rejudged":\s*\w+,)?\s*"heading":',
    **dict.fromkeys((BEHAVIOUR_FILE, MAP_FILE), r'\{"format":\d+,"suite":'),
    JOURNAL_SUFFIX: r'\Z|\{"event": "begun", "format":',
}
_REPLAY = r'\{\s*"format":\s*\d+,(\s*"stack":\s*"\w+",)?\s*"violation":'
REPORT_FILES = tuple(_REPORTS)


def is_ours(path: Path) -> bool:
    """Whether the suite wrote this file. One that is missing or unreadable is not ours."""
    name = path.name.removesuffix(PREVIOUS)
    signature = _SIGNATURES.get(JOURNAL_SUFFIX if name.endswith(JOURNAL_SUFFIX) else name, _REPLAY)
    if (text := head_of(path)) is None:
        return False
    return bool(re.match(signature, text)) or (name == COVERAGE_FILE and _matches_its_report(path))


def head_of(path: Path) -> str | None:
    """Returns the beginning of a file, or None if it cannot be read."""
    with contextlib.suppress(OSError, EOFError, zlib.error):
        if path.is_file():
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                # Only the first line of a journal is read, since a later one may be cut short.
                head = file.readline(_HEAD) if path.suffix == ".gz" else file.read(_HEAD)
            return head.decode("utf-8-sig", errors="replace")
    return None


def _matches_its_report(path: Path) -> bool:
    """Whether a coverage file without our mark has the figures of the report beside it."""
    report = path.with_name(path.name.replace(COVERAGE_FILE, REPORT_FILE))
    with contextlib.suppress(InputError, OSError, ElementTree.ParseError):
        if is_ours(report) and (files := load_report(report).coverage):
            missed = {
                each.get("filename"): sum(line.get("hits") == "0" for line in each.iter("line"))
                for each in ElementTree.parse(path).iter("class")
            }
            return missed == {name: len(each.missed) for name, each in files.items()}
    return False
