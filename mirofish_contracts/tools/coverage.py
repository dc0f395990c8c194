"""Turns the lines that the stack's processes ran into `coverage.xml` and the report's figures."""

import contextlib
import json
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import coverage

from mirofish_contracts.core.files import write_atomically
from mirofish_contracts.core.results import FileCoverage
from mirofish_contracts.reporting.ownership import COVERAGE_MARK
from mirofish_contracts.tools.locate.sources import Sources

FOLDER = "coverage"


def measure(
    folder: Path, sources: Sources, changed: dict[str, set[int]] | None, target: Path
) -> dict[str, FileCoverage]:
    """Writes coverage.py's XML to `target`. Nothing, if no process saved a line in `folder`."""
    ran: dict[str, set[int]] = defaultdict(set)
    for line in (each for path in folder.iterdir() for each in path.read_bytes().splitlines()):
        # A killed process may leave half a line.
        with contextlib.suppress(ValueError):
            for name, numbers in json.loads(line).items():
                ran[name].update(numbers)
    if not ran:
        return {}
    files = {str(sources.root / name): ran[name] for name in sources.named(".py")}
    measurer = coverage.Coverage(data_file=None, config_file=False, source=[str(sources.root)])
    measurer.set_option("run:disable_warnings", ["couldnt-parse"])
    measurer.get_data().add_lines(files)
    measurer.xml_report(list(files), outfile=str(target), ignore_errors=True)
    declaration, _, rest = target.read_text(encoding="utf-8").partition("\n")
    write_atomically(target, f"{declaration}\n{COVERAGE_MARK}\n{rest}")
    measured = {}
    for file in ElementTree.parse(target).iter("class"):
        name = file.attrib["filename"]
        hits = {int(each.attrib["number"]): each.get("hits") != "0" for each in file.iter("line")}
        edited = (
            None if changed is None else _statements(changed.get(name, set()), hits, sources, name)
        )
        missed = [number for number, hit in hits.items() if not hit]
        measured[name] = FileCoverage(statements=len(hits), missed=missed, changed=edited)
    return measured


def _statements(lines: set[int], hits: dict[int, bool], sources: Sources, name: str) -> list[int]:
    """A change to a later line of a statement counts at its first."""
    firsts = {sources[name].statement_at(number) for number in lines}
    return sorted((lines | firsts) & hits.keys())
