"""Writes a report as Markdown, with every detail."""

from collections.abc import Iterable, Sequence

from mirofish_contracts.core.results import RunReport, Verdict, Violation
from mirofish_contracts.core.text import cell, code, count
from mirofish_contracts.reporting import summary

# GitHub refuses a comment of over 65,536 characters, and a job summary of over 1 MiB.
LONGEST_COMMENT = 60_000
LONGEST_SUMMARY = 240_000

_MARKS = {"held": "✅", "violated": "❌", "inconclusive": "❔", "skipped": "➖"}


def render(report: RunReport) -> str:
    promises = [(each.title, _mark(each.verdict), each.tally) for each in summary.promises(report)]
    verdicts = [
        (cell(name), _mark(each.verdict), str(each.examples), str(len(each.violations)))
        for name, each in report.contracts.items()
    ]
    lines = _findings(report, known="Known") + _sections(summary.coverage(report))
    lines += _table(("Promise", "Verdict", "Contracts"), promises)
    lines += [*_sections(summary.remarks(report)), "", "### Contracts"]
    lines += _table(("Contract", "Verdict", "Examples", "Violations"), verdicts)
    runs = report.tables.get(summary.RUNS_TABLE, {})
    columns = summary.columns(runs)
    rows = [
        (cell(name), *(cell(summary.shown(cells.get(each))) for each in columns))
        for name, cells in runs.items()
    ]
    lines += _table(("Run", *(cell(summary.label(each)) for each in columns)), rows)
    return _join(lines, LONGEST_SUMMARY)


def render_comparison(report: RunReport, caveats: list[str]) -> str:
    lines = _findings(report, known="Unchanged") + _sections(summary.problems(report, caveats))
    return _join(lines, LONGEST_COMMENT)


def bug_report(report: RunReport, violation: Violation) -> str:
    """Returns text to paste into an issue."""
    stack = f"**Stack:** {code(summary.stack_name(report.stack))}"
    lines = [f"### Broken contract {code(violation.id)}", "", stack]
    if violation.steps:
        steps = (f"{number}. {code(step)}" for number, step in enumerate(violation.steps, start=1))
        lines += ["", "**Steps:**", "", *steps]
    renamed = {"promised": "expected", "happened": "seen"}
    for label, value in summary.facts(violation):
        lines += ["", _fact(renamed.get(label, label), value)]
    lines += ["", f"Found by mirofish-contracts ({code(summary.run_details(report))}).\n"]
    return "\n".join(lines)


def _mark(verdict: Verdict) -> str:
    return f"{_MARKS[verdict]} {verdict}"


def heading(report: RunReport) -> list[str]:
    mark = _MARKS[("held", "violated", "inconclusive")[report.exit_status()]]
    against = f", against {code(report.gate.baseline)}" if report.gate else ""
    return [
        f"## {mark} MiroFish contracts: {summary.headline(report)}",
        "",
        f"{code(summary.stack_name(report.stack))}{against} ({code(summary.run_details(report))})",
    ]


def _findings(report: RunReport, *, known: str) -> list[str]:
    lines = heading(report) + _sections(summary.alarms(report) | summary.fix_first(report))
    if summary.violations(report, new=True):
        lines += ["", "### New violations" if report.gate else "### Violations"]
    for violation, evidence in summary.new_with_evidence(report):
        lines += ["", f"#### {code(violation.id)}", ""]
        lines += [f"- {_fact(*each)}" for each in (*summary.facts(violation), *evidence)]
    lines += _sections(summary.changes(report))
    if old := summary.fixes(report).known:
        lines += ["", f"<details><summary>{known}: {count(len(old), 'violation')}</summary>", ""]
        lines += [f"- {code(each.id)}: {code(each.message, limit=160)}" for each in old]
        lines += ["", "</details>"]
    return lines


def _fact(label: str, value: str) -> str:
    shown = code(value, limit=None) if label == "reproduce" else code(value)
    return f"**{label.capitalize()}:** {shown}"


def _sections(items: summary.Sections) -> list[str]:
    lines = []
    for title, phrases in items.items():
        lines += ["", f"### {title}", "", *(f"- {code(each)}" for each in phrases)]
    return lines


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    if not rows:
        return []
    return ["", *(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))]


def _join(lines: Iterable[str], limit: int) -> str:
    """Joins whole lines up to the limit. A cut inside one could leave a code span open."""
    kept = []
    for each in lines:
        if (limit := limit - len(each) - 1) < 0:
            kept += ["", "The rest is in `report.html` and `report.json`."]
            break
        kept.append(each)
    return "\n".join(kept) + "\n"
