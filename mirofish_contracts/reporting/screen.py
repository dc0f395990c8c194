"""Fits a report on one screen, for the terminal and for a pull request."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from mirofish_contracts.core.results import Gate, RunReport
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.text import code, count, line, listed
from mirofish_contracts.reporting import markdown, summary
from mirofish_contracts.reporting.causes import groups_of
from mirofish_contracts.reporting.priorities import HARMS

# With the line of pytest's own count and a blank one, the terminal's last 40 lines hold it all.
TERMINAL_LINES, MARKDOWN_LINES = 38, 25
_WIDTH, _WIDTH_OF_A_REMEDY = 200, 600
_LINES_OF_AN_ERROR, _FEW = 10, 3

Item = list[str]
"""A line, and the lines that belong under it."""


@dataclass
class Section:
    title: str
    items: list[Item]
    share: int = 1
    """How many more items it gets whenever the other sections get one."""
    width: int = _WIDTH
    most: int | None = None
    shown: int = 0

    @property
    def heading(self) -> str:
        total = len(self.items)
        return self.title + (f" ({self.shown} of {total})" if self.shown < total else "")


class _Style(NamedTuple):
    room: int
    lines_of_a_heading: int
    lines_of_an_item: int
    """At most. Further ones are joined to the last."""


def terminal_lines(
    report: RunReport, folder: Path | None, caveats: Iterable[str] = ()
) -> list[str]:
    """`folder` holds the reports. A comparison has none."""
    stack = f"Stack: {summary.stack_name(report.stack)} ({summary.run_details(report)})"
    lines = [line(f"{summary.headline(report)}."), line(stack)]
    ending = ["", *map(line, _ways_to_details(folder))]
    style = _Style(TERMINAL_LINES - len(lines) - len(ending), 2, _LINES_OF_AN_ERROR)
    for section in _fitted(_sections(report, caveats, has_room=True), style):
        lines += ["", f"{section.heading}:"]
        for first, *rest in section.items[: section.shown]:
            lines.append(f"  {line(_cut(first, section.width))}")
            lines += [f"    {line(_cut(each, section.width))}" for each in rest]
    return lines + ending


def markdown_summary(report: RunReport) -> str:
    lines, ending = markdown.heading(report), ["", "`report.html` has the details."]
    style = _Style(MARKDOWN_LINES - len(lines) - len(ending), 1, 3)
    for section in _fitted(_sections(report, (), has_room=False), style):
        lines.append(f"- **{section.heading}**")
        for item in section.items[: section.shown]:
            first, *rest = (code(_cut(each, section.width)) for each in item)
            under = rest if len(rest) < style.lines_of_an_item else [rest[0], " ".join(rest[1:])]
            lines += [f"  - {first}", *(f"    - {each}" for each in under)]
    return "\n".join(lines + ending) + "\n"


def _cut(text: str, width: int) -> str:
    """Drops the end of a description. A longer text ends with a remedy, and `line` keeps that."""
    is_kept = len(text) <= width or width == _WIDTH_OF_A_REMEDY or text.startswith("reproduce: ")
    return text if is_kept else f"{text[: width - 1]}…"


def _ways_to_details(folder: Path | None) -> list[str]:
    if folder is None:
        return ["Details: add --details, or --format markdown"]
    option = "" if folder == Settings().report_dir else f" --report-dir {shlex.quote(str(folder))}"
    return [f"Details: mirofish-contracts show [ID]{option}", f"Reports: {folder / 'report.html'}"]


def _fitted(sections: list[Section], style: _Style) -> list[Section]:
    """Gives the sections an item each, in order, and goes round again until the room is used."""
    room, is_first_round, has_grown = style.room, True, True
    while has_grown:
        has_grown = False
        for section in sections:
            for item in section.items[section.shown : section.most][
                : 1 if is_first_round else section.share
            ]:
                needed = min(len(item), style.lines_of_an_item)
                needed += 0 if section.shown else style.lines_of_a_heading
                if needed > room:
                    break
                room, section.shown, has_grown = room - needed, section.shown + 1, True
        is_first_round = False
    return [each for each in sections if each.shown]


def _sections(report: RunReport, caveats: Iterable[str], *, has_room: bool) -> list[Section]:
    """The first item of each fits. Where there is room, one or two causes get more lines."""
    if failure := report.start_failure:
        item = [failure.location.address, failure.error, failure.location.code]
        return [Section("Error", [[*filter(None, item)]]), _plain("Not checked", ["everything"])]
    gate, fixes = report.gate or Gate(baseline=""), summary.fixes(report)
    causes = summary.causes(report)
    conventions = [each for each in causes if each.harm == HARMS["convention"]]
    is_roomy = has_room and len(causes) < _FEW and not report.errors
    urgent = [_item(each, is_roomy) for each in causes if each not in conventions]
    urgent += [[f"A documented range now allows more: {each}"] for each in gate.widened]
    urgent += [[f"A test failed: {each}"] for each in report.failed_tests]
    fixed = [*fixes.fixed, *(f"partly: {each}" for each in fixes.partly)]
    fixed += [f"now reported by the stack: {each}" for each in summary.by_id(gate.improved)]
    changed = [
        *report.flags,
        *(f"expired in the baseline: {e}" for e in summary.by_id(gate.expired)),
    ]
    changed += [each.message for each in report.changed]
    changed += [f"with the fixes: {each}" for each in gate.changed_by_fixes]
    longest = 3 if report.judged else _LINES_OF_AN_ERROR
    errors = [_ends(each.splitlines() or [""], longest) for each in report.errors]
    # Beside something worse, their names will do.
    named = [[listed([each.name for each in conventions], _FEW)]] if conventions else []
    return [
        Section("Errors", errors, width=_WIDTH_OF_A_REMEDY),
        Section("New causes" if report.gate else "Fix first", urgent, share=2),
        Section(
            "Conventions", named if urgent else [_item(e, is_roomy) for e in conventions], share=2
        ),
        _plain("Fixed", fixed),
        # Beside a failure, most differences follow from it.
        replace(_plain("Changed", changed, share=2), most=_FEW if urgent else None),
        _plain("Not checked", _not_checked(report, caveats), share=3, width=_WIDTH_OF_A_REMEDY),
    ]


def _plain(title: str, texts: list[str], *, share: int = 1, width: int = _WIDTH) -> Section:
    return Section(title, [[each] for each in texts], share, width)


def _item(cause: summary.Cause, is_roomy: bool) -> Item:
    follows = cause.follows and f"with it: {cause.follows}"
    title = f"{cause.name or 'Worked before, and fails now'} ({cause.harm})"
    more = [f"{label}: {text}" for label, text in cause.more if is_roomy]
    return [*filter(None, (title, cause.happened, cause.where, follows)), *more]


def _ends(lines: list[str], most: int) -> Item:
    """An error begins with its cause, and may end with a log."""
    return lines if len(lines) <= most else [lines[0], *lines[1 - most :]]


def _not_checked(report: RunReport, caveats: Iterable[str]) -> list[str]:
    gate, problems = report.gate or Gate(baseline=""), summary.problems(report, caveats)
    texts = [f"inconclusive: {each}" for each in problems.get("Inconclusive", ())]
    # They are listed under their cause.
    is_explained = any(each.inconclusive for each in groups_of(report))
    texts += [] if is_explained else gate.lost_checks
    texts += [*problems.get("Caveats", ()), *summary.selection(report)]
    texts += [f"never run: {each}" for each in summary.coverage(report).get(summary.UNRUN, ())]
    if report.judged and not report.is_selective:
        unchecked, races = (len(summary.by_id(e)) for e in (gate.not_checked, gate.not_recurred))
        texts += [count(unchecked, "known violation")] if unchecked else []
        texts += [f"{count(races, 'known race')}, which did not show"] if races else []
    skipped = [f"skipped: {each}" for each in summary.skipped(report, by_choice=False)]
    return [*texts, *gate.advice, *skipped]
