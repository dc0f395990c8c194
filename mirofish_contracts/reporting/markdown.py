"""A report as Markdown, for a job summary or a pull request."""

from collections.abc import Iterable, Mapping, Sequence

from mirofish_contracts.model.results import RunReport, Violation
from mirofish_contracts.reporting import outline
from mirofish_contracts.reporting.text import cell, code, count

# GitHub refuses a comment of over 65,536 characters, and a job summary of over 1 MiB.
LONGEST_COMMENT = 60_000
LONGEST_SUMMARY = 240_000

_MARKS = {"held": "✅", "violated": "❌", "inconclusive": "❔", "skipped": "➖"}


def render(report: RunReport) -> str:
    promises = [
        (each.title, f"{_MARKS[each.verdict]} {each.verdict}", each.tally)
        for each in outline.promises(report)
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
    runs = report.tables.get(outline.RUNS_TABLE, {})
    columns = outline.columns(runs)
    return _join(
        [
            *_heading(report),
            *_findings(report, known="Known"),
            *_sections(outline.coverage(report)),
            *_table(("Promise", "Verdict", "Contracts"), promises),
            *_sections(outline.remarks(report)),
            "",
            "### Contracts",
            *_table(("Contract", "Verdict", "Examples", "Violations"), verdicts),
            *_table(
                ("Run", *(cell(outline.label(each)) for each in columns)),
                [
                    (cell(name), *(cell(outline.shown(cells.get(each))) for each in columns))
                    for name, cells in runs.items()
                ],
            ),
        ],
        LONGEST_SUMMARY,
    )


def render_comparison(report: RunReport, caveats: list[str]) -> str:
    notes = outline.remarks(report)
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
    for label, value in outline.facts(violation):
        lines += ["", _fact(renamed.get(label, label), value)]
    return "\n".join(
        [*lines, "", f"Found by mirofish-contracts ({code(outline.run_details(report))}).\n"]
    )


def _heading(report: RunReport) -> list[str]:
    mark = _MARKS[("held", "violated", "inconclusive")[report.exit_status()]]
    against = f", against {code(report.gate.baseline)}" if report.gate else ""
    return [
        f"## {mark} MiroFish contracts: {outline.headline(report)}",
        "",
        f"{code(outline.stack_name(report.stack))}{against} ({code(outline.run_details(report))})",
        *_sections(outline.alarms(report)),
    ]


def _findings(report: RunReport, *, known: str) -> list[str]:
    lines = _sections(outline.fix_first(report))
    if new := outline.violations(report, new=True):
        lines += ["", "### New violations" if report.gate else "### Violations"]
    for number, violation in enumerate(new):
        lines += ["", f"#### {code(violation.id)}", ""]
        shown = outline.evidence(violation) if number < outline.FIRST_FEW else []
        rows = (*outline.facts(violation), *shown)
        lines += [f"- {_fact(label, value)}" for label, value in rows]
    lines += _sections(outline.changes(report))
    if old := outline.violations(report, new=False):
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
