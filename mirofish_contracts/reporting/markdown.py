"""A report as Markdown, for a job summary or a pull request."""

from collections.abc import Iterable, Mapping, Sequence

from mirofish_contracts.core.results import RunReport, Violation
from mirofish_contracts.core.text import cell, code, count
from mirofish_contracts.reporting import summary

# GitHub refuses a comment of over 65,536 characters, and a job summary of over 1 MiB.
LONGEST_COMMENT = 60_000
LONGEST_SUMMARY = 240_000

_MARKS = {"held": "✅", "violated": "❌", "inconclusive": "❔", "skipped": "➖"}


def render(report: RunReport) -> str:
    promises = [
        (each.title, f"{_MARKS[each.verdict]} {each.verdict}", each.tally)
        for each in summary.promises(report)
    ]
    verdicts = [
        (
            cell(name),
            f"{_MARKS[each.verdict]} {each.verdict}",
            str(each.examples),
            str(len(each.violations)),
        )
        for name, each in report.contracts.items()
    ]
    runs = report.tables.get(summary.RUNS_TABLE, {})
    columns = summary.columns(runs)
    return _join(
        [
            *_heading(report),
            *_findings(report, known="Known"),
            *_sections(summary.coverage(report)),
            *_table(("Promise", "Verdict", "Contracts"), promises),
            *_sections(summary.remarks(report)),
            "",
            "### Contracts",
            *_table(("Contract", "Verdict", "Examples", "Violations"), verdicts),
            *_table(
                ("Run", *(cell(summary.label(each)) for each in columns)),
                [
                    (cell(name), *(cell(summary.shown(cells.get(each))) for each in columns))
                    for name, cells in runs.items()
                ],
            ),
        ],
        LONGEST_SUMMARY,
    )


def render_comparison(report: RunReport, caveats: list[str]) -> str:
    notes = summary.remarks(report)
    notes = {title: notes[title] for title in ("Errors", "Could not tell") if title in notes}
    lines = [
        *_heading(report),
        *_findings(report, known="Unchanged"),
        *_sections(notes | {"Take care": caveats}),
    ]
    return _join(lines, LONGEST_COMMENT)


def bug_report(report: RunReport, violation: Violation) -> str:
    """Text to paste into an issue."""
    stack = report.stack
    commit = f", commit {code(stack.commit)}" if stack.commit else ""
    lines = [
        f"### Broken contract {code(violation.id)}",
        "",
        f"**Stack:** {code(stack.name)}{commit}{', with local changes' * stack.modified}",
    ]
    if stack.defects:
        lines[-1] += f", with the defect {code(', '.join(stack.defects))}"
    if violation.steps:
        steps = (f"{number}. {code(step)}" for number, step in enumerate(violation.steps, start=1))
        lines += ["", "**Steps:**", "", *steps]
    renamed = {"promised": "expected", "happened": "seen"}
    for label, value in summary.facts(violation):
        lines += ["", _fact(renamed.get(label, label), value)]
    return "\n".join(
        [*lines, "", f"Found by mirofish-contracts ({code(summary.run_details(report))}).\n"]
    )


def _heading(report: RunReport) -> list[str]:
    mark = _MARKS[("held", "violated", "inconclusive")[report.exit_status()]]
    against = f", against {code(report.gate.baseline)}" if report.gate else ""
    return [
        f"## {mark} MiroFish contracts: {summary.headline(report)}",
        "",
        f"{code(summary.stack_name(report.stack))}{against} ({code(summary.run_details(report))})",
        *_sections(summary.alarms(report)),
    ]


def _findings(report: RunReport, *, known: str) -> list[str]:
    lines = _sections(summary.fix_first(report))
    if new := summary.violations(report, new=True):
        lines += ["", "### New violations" if report.gate else "### Violations"]
    for number, violation in enumerate(new):
        lines += ["", f"#### {code(violation.id)}", ""]
        shown = summary.evidence(violation) if number < summary.FIRST_FEW else []
        rows = (*summary.facts(violation), *shown)
        lines += [f"- {_fact(label, value)}" for label, value in rows]
    lines += _sections(summary.changes(report))
    if old := summary.violations(report, new=False):
        lines += ["", f"<details><summary>{known}: {count(len(old), 'violation')}</summary>", ""]
        lines += [f"- {code(each.id)}: {code(each.message, limit=160)}" for each in old]
        lines += ["", "</details>"]
    return lines


def _fact(label: str, value: str) -> str:
    shown = code(value, limit=None) if label == "reproduce" else code(value)
    return f"**{label.capitalize()}:** {shown}"


def _sections(items: Mapping[str, list[str]]) -> list[str]:
    lines = []
    for title, phrases in items.items():
        if phrases:
            lines += ["", f"### {title}", "", *(f"- {code(each)}" for each in phrases)]
    return lines


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    if not rows:
        return []
    return ["", *(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))]


def _join(lines: Iterable[str], limit: int) -> str:
    """Cuts between lines, never inside one, where a code span would be left open."""
    kept = []
    for each in lines:
        if (limit := limit - len(each) - 1) < 0:
            kept += ["", "The rest is in `report.html` and `report.json`."]
            break
        kept.append(each)
    return "\n".join(kept) + "\n"
