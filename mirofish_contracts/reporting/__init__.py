"""Turns a `RunReport` into the files that people and CI systems read."""

import json
from pathlib import Path

from mirofish_contracts.model.judging import help_for
from mirofish_contracts.model.results import RunReport
from mirofish_contracts.reporting import junit, markdown, outline, page, review
from mirofish_contracts.reporting.files import write_atomically
from mirofish_contracts.reporting.priorities import grouped
from mirofish_contracts.reporting.redaction import redact_report

__all__ = ["write_reports"]


def write_reports(report: RunReport, folder: Path) -> RunReport:
    """Writes every format into a claimed folder, and returns the redacted copy that they show."""
    report = redact_report(report)
    for result in report.contracts.values():
        for violation in result.violations:
            violation.promised = violation.promised or result.promise
            violation.boundary = violation.boundary or result.boundary
            help = help_for(violation.id)
            violation.harm, violation.fix = violation.harm or help.harm, violation.fix or help.fix
            violation.bug_report = markdown.bug_report(report, violation)
    report.groups = grouped(outline.violations(report, new=True))
    write_atomically(folder / "junit.xml", junit.render(report))
    write_atomically(folder / "report.md", markdown.render(report))
    write_atomically(folder / "report.html", page.render(report))
    write_atomically(folder / "report.sarif", review.sarif(report))
    write_atomically(folder / "annotations.txt", review.annotations(report))
    # Last, so that it says nothing better than the exit status when the disk fills up.
    content = json.dumps(report.model_dump(), ensure_ascii=False, indent=1)
    write_atomically(folder / "report.json", f"{content}\n")
    return report
