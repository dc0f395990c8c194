"""Turns the lines that the probes saw into `coverage.xml` and the report's figures."""

import ast
import os
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import coverage

from mirofish_contracts.core.files import write_atomically
from mirofish_contracts.core.results import FileCoverage
from mirofish_contracts.reporting.ownership import COVERAGE_MARK
from mirofish_contracts.stack.injected.mirofish_probes import is_decision
from mirofish_contracts.tools.locate.sources import Sources

FOLDER = "coverage"


def measure(
    folder: Path, sources: Sources, changed: dict[str, set[int]] | None, target: Path
) -> dict[str, FileCoverage]:
    """Writes Cobertura XML to `target` and returns each file's figures, if any line ran."""
    ran: dict[str, set[int]] = defaultdict(set)
    taken: dict[str, set[str]] = defaultdict(set)
    for entry in {each for path in folder.iterdir() for each in path.read_bytes().splitlines()}:
        name, _, number = os.fsdecode(entry).rpartition(":")
        # A full disk may leave half a line.
        if number.isdecimal():
            ran[name].add(int(number))
        else:
            taken[name].add(number)
    if not ran:
        return {}
    files = {str(sources.root / name): ran[name] for name in sources.named(".py")}
    reporter = coverage.Coverage(data_file=None, config_file=False, source=[str(sources.root)])
    reporter.set_option("run:disable_warnings", ["couldnt-parse"])
    reporter.get_data().add_lines(files)
    reporter.xml_report(list(files), outfile=str(target), ignore_errors=True)
    declaration, _, rest = target.read_text(encoding="utf-8").partition("\n")
    write_atomically(target, f"{declaration}\n{COVERAGE_MARK}\n{rest}")
    measured = {}
    for file in ElementTree.parse(target).iter("class"):
        name = file.attrib["filename"]
        hits = {int(each.attrib["number"]): each.get("hits") != "0" for each in file.iter("line")}
        missed = [number for number, hit in hits.items() if not hit]
        decisions = filter(is_decision, ast.walk(ast.parse(sources[name].text)))
        branches = {f"{sign}{vars(node)['lineno']}" for node in decisions for sign in "+-"}
        measured[name] = FileCoverage(
            statements=len(hits),
            missed=missed,
            branches=len(branches),
            branches_taken=len(branches & taken[name]),
        )
        if changed is not None:
            # A change to a later line of a statement counts at its first.
            lines = changed.get(name, set())
            lines = lines | set(map(sources[name].statement_at, lines))
            measured[name].changed = sorted(lines & hits.keys())
    return measured
