"""Writes a report with every detail, as lines for a terminal or a CI log."""

from collections.abc import Iterable
from pathlib import Path

from mirofish_contracts.core.results import ContractResult, RunReport, Violation
from mirofish_contracts.core.text import LONGEST_LINE, count, line
from mirofish_contracts.reporting import summary


def summary_lines(report: RunReport, folder: Path | None = None) -> list[str]:
    """`folder` is where the reports were written."""
    lines = [line(f"Stack: {summary.stack_name(report.stack)} ({summary.run_details(report)})"), ""]
    lines += sections(summary.alarms(report) | summary.fix_first(report))
    if report.contracts:
        promises = summary.promises(report)
        lines += _columns((each.verdict.upper(), each.title, each.tally) for each in promises)
        lines += _columns(
            (each.verdict, line(name), _counts(each))
            for name, each in report.contracts.items()
            # `inspect` skips most contracts.
            if each.verdict != "skipped" or report.stack.kind != "stored"
        )
    lines += _findings(report, known="Known")
    if runs := report.tables.get(summary.RUNS_TABLE):
        lines.append("Runs:")
        for name, cells in runs.items():
            texts = {summary.label(key): summary.shown(value) for key, value in cells.items()}
            lines.append(f"  {line(name)}")
            lines += [f"    {line(f'{label}: {text}')}" for label, text in texts.items() if text]
        lines.append("")
    lines += sections(summary.coverage(report) | summary.remarks(report))
    if folder:
        lines.append(line(f"Reports: {folder / 'report.html'}"))
    return [*lines, _verdict(report)]


def comparison_lines(report: RunReport, caveats: list[str]) -> list[str]:
    lines = sections(summary.alarms(report)) + _findings(report, known="Unchanged")
    return [*lines, *sections(summary.problems(report, caveats)), _verdict(report)]


def describe(violation: Violation, evidence: summary.Facts | None = None) -> list[str]:
    title = f"{'New violation' if violation.new_places else 'Violation'} {line(violation.id)}"
    facts = _labelled(summary.facts(violation), LONGEST_LINE)
    return [title, *facts, *_labelled(evidence or [], 300)]


def sections(items: summary.Sections) -> list[str]:
    lines = []
    for title, phrases in summary.non_empty(items).items():
        lines += [f"{title}:", *(f"  {line(each, limit=4000)}" for each in phrases), ""]
    return lines


def _verdict(report: RunReport) -> str:
    return line(f"{summary.headline(report)}. Stack: {summary.stack_name(report.stack)}.")


def _findings(report: RunReport, *, known: str) -> list[str]:
    lines = []
    for violation, evidence in summary.new_with_evidence(report):
        lines += [*describe(violation, evidence), ""]
    old = summary.fixes(report).known
    messages = [f"{line(each.id)}: {line(each.message, limit=160)}" for each in old]
    return lines + sections({known: messages} | summary.changes(report))


def _labelled(facts: summary.Facts, limit: int) -> list[str]:
    # A command is of no use if it is cut short.
    return [
        f"  {label + ':':<16}{line(value, limit=None if label == 'reproduce' else limit)}"
        for label, value in facts
    ]


def _counts(result: ContractResult) -> str:
    amounts = {"example": result.examples, "violation": len(result.violations)}
    return ", ".join(count(amount, noun) for noun, amount in amounts.items() if amount)


def _columns(table: Iterable[tuple[str, ...]]) -> list[str]:
    rows = list(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [*(f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows), ""]
