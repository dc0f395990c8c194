"""A report as lines for a terminal or a CI log."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from mirofish_contracts.core.results import RunReport, Violation
from mirofish_contracts.core.text import count, line
from mirofish_contracts.reporting import summary


def summary_lines(report: RunReport, folder: Path | None = None) -> list[str]:
    """`folder` is where the reports were written."""
    lines = [line(f"Stack: {summary.stack_name(report.stack)} ({summary.run_details(report)})"), ""]
    lines += sections(summary.alarms(report) | summary.fix_first(report))
    if report.contracts:
        lines += _columns(
            (each.verdict.upper(), each.title, each.tally) for each in summary.promises(report)
        )
        lines.append("")
        lines += _columns(
            (
                result.verdict,
                line(name),
                count(result.examples, "example") if result.examples else "",
                count(len(result.violations), "violation") if result.violations else "",
            )
            for name, result in report.contracts.items()
            # Stored files leave most contracts skipped.
            if result.verdict != "skipped" or report.stack.kind != "stored"
        )
        lines.append("")
    lines += _findings(report, known="Known")
    if runs := report.tables.get(summary.RUNS_TABLE):
        lines.append("Runs:")
        for name, cells in runs.items():
            lines.append(f"  {line(name)}")
            for key, value in cells.items():
                if text := summary.shown(value):
                    lines.append(f"    {line(f'{summary.label(key)}: {text}')}")
        lines.append("")
    lines += sections(summary.coverage(report) | summary.remarks(report))
    if folder:
        lines.append(line(f"Reports: {folder / 'report.html'}"))
    return [*lines, _verdict(report)]


def comparison_lines(report: RunReport, caveats: list[str]) -> list[str]:
    notes = summary.remarks(report)
    notes = {title: notes[title] for title in ("Errors", "Could not tell") if title in notes}
    return [
        *sections(summary.alarms(report)),
        *_findings(report, known="Unchanged"),
        *sections(notes | {"Take care": caveats}),
        _verdict(report),
    ]


def describe(violation: Violation) -> list[str]:
    rows = [
        # A command that is cut short is of no use.
        (f"{label}:", line(value, limit=None) if label == "reproduce" else line(value))
        for label, value in summary.facts(violation)
    ]
    title = f"{'New violation' if violation.new_places else 'Violation'} {line(violation.id)}"
    return [title, *(f"  {label:<16}{value}" for label, value in rows)]


def sections(items: Mapping[str, list[str]]) -> list[str]:
    lines = []
    for title, phrases in items.items():
        if phrases:
            lines += [f"{title}:", *(f"  {line(each, limit=4000)}" for each in phrases), ""]
    return lines


def _verdict(report: RunReport) -> str:
    return line(f"{summary.headline(report)}. Stack: {summary.stack_name(report.stack)}.")


def _findings(report: RunReport, *, known: str) -> list[str]:
    lines = []
    for number, violation in enumerate(summary.violations(report, new=True)):
        lines += describe(violation)
        # The page has the evidence for all of them.
        for label, value in summary.evidence(violation) if number < summary.FIRST_FEW else ():
            lines.append(f"  {f'{label}:':<16}{line(value, limit=300)}")
        lines.append("")
    old = [
        line(f"{each.id}: {each.message}", limit=160)
        for each in summary.violations(report, new=False)
    ]
    return lines + sections({known: old} | summary.changes(report))


def _columns(table: Iterable[tuple[str, ...]]) -> list[str]:
    rows = list(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows]
