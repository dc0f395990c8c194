"""Writes a report in every format."""

import json
from collections.abc import Callable
from pathlib import Path

from mirofish_contracts.core.contract import help_for
from mirofish_contracts.core.files import replacing
from mirofish_contracts.core.results import RunReport
from mirofish_contracts.reporting import html, junit, markdown, overlay, sarif, screen
from mirofish_contracts.reporting.causes import groups_of
from mirofish_contracts.reporting.priorities import harm_of
from mirofish_contracts.reporting.redaction import redact_report


def write_reports(
    report: RunReport, folder: Path, before_replacing: Callable[[], None] = lambda: None
) -> RunReport:
    """Writes the files into a claimed folder, and returns the redacted copy that they show."""
    report = redact_report(report)
    for result in report.contracts.values():
        for violation in result.violations:
            violation.promised = violation.promised or result.promise
            violation.boundary = violation.boundary or result.boundary
            violation.harm = harm_of(violation)
            violation.fix = violation.fix or help_for(violation.id).fix
            violation.bug_report = markdown.bug_report(report, violation)
    report.groups = groups_of(report)
    texts = {
        "report.json": f"{json.dumps(report.model_dump(), ensure_ascii=False, indent=1)}\n",
        "junit.xml": junit.render(report),
        "report.md": markdown.render(report),
        "report-summary.md": screen.markdown_summary(report),
        "report.html": html.render(report),
        "report.sarif": sarif.sarif(report),
        "annotations.txt": sarif.annotations(report),
    }
    if draft := overlay.render(report.routes):
        texts[overlay.FILE_NAME] = draft
    with replacing({folder / name: text for name, text in texts.items()}):
        before_replacing()
    return report
