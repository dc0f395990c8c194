"""What every writer says about a report, before any markup."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from mirofish_contracts.core.results import (
    ContractResult,
    Gate,
    RunReport,
    StackInfo,
    Verdict,
    Violation,
)
from mirofish_contracts.core.text import count, number
from mirofish_contracts.reporting.gate import Key, places_of
from mirofish_contracts.reporting.priorities import HARMS, address, grouped, harm_of

MOST_PLACES = 10
FIRST_FEW = 5
_MOST_LOCATIONS = 3
LONGEST_CELL = 200
WORST_FIRST: tuple[Verdict, ...] = ("violated", "inconclusive", "held", "skipped")
RUNS_TABLE = "runs"

_PROMISES = {
    "Failures surface as failures": ("failure.",),
    "Rounds stay within the documented range": ("rounds.", "agents."),
    "A stop always halts": ("stop.",),
}


@dataclass(frozen=True)
class Promise:
    title: str
    contracts: dict[str, ContractResult]

    @property
    def verdict(self) -> Verdict:
        return worst(result.verdict for result in self.contracts.values())

    @property
    def tally(self) -> str:
        return tally(self.contracts.values()) or "not in this run"


def promises(report: RunReport) -> list[Promise]:
    return [
        Promise(
            title,
            {name: each for name, each in report.contracts.items() if name.startswith(families)},
        )
        for title, families in _PROMISES.items()
    ]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=WORST_FIRST.index, default="skipped")


def tally(results: Iterable[ContractResult]) -> str:
    counts = Counter(result.verdict for result in results)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in WORST_FIRST if counts[verdict])


def is_new(violation: Violation) -> bool:
    """Whether it fails the run. Without a baseline, every violation does."""
    return violation.new_places is None or bool(violation.new_places)


def violations(report: RunReport, *, new: bool) -> list[Violation]:
    """The gravest first, and those of one cause together."""
    found = (each for result in report.contracts.values() for each in result.violations)
    by_name = {each.id: each for each in found if is_new(each) == new}
    return [by_name[name] for group in grouped(by_name.values()) for name in group.ids]


@dataclass(frozen=True)
class Task:
    """One thing to fix."""

    harm: str
    lead: Violation
    others: list[str]
    where: str


def first_tasks(report: RunReport) -> list[Task]:
    """Nothing where there is only one thing to fix."""
    failing = {each.id: each for each in violations(report, new=True)}
    groups = grouped(failing.values()) if len(failing) > 1 else []
    return [
        Task(
            HARMS[each.harm],
            failing[each.ids[0]],
            each.ids[1:],
            address(each.location) if each.location else "",
        )
        for each in groups[:FIRST_FEW]
    ]


def fix_first(report: RunReport) -> dict[str, list[str]]:
    def phrase(task: Task) -> str:
        also = f" It may also end {', '.join(task.others)}." * bool(task.others)
        where = f", at {task.where}" * bool(task.where)
        return f"{task.lead.id} ({task.harm}){where}. {task.lead.fix}{also}".strip()

    return {"Fix first": [phrase(each) for each in first_tasks(report)]}


def headline(report: RunReport) -> str:
    status, failing, gate = report.exit_status(), len(violations(report, new=True)), report.gate
    reasons = []
    if gate and gate.lost_ground:
        reasons.append(f"Lost ground: {gate.lost_ground[0].partition(':')[0]} no longer works")
    reasons += [count(len(gate.widened), "widened range")] if gate and gate.widened else []
    reasons += [count(failing, "new violation" if gate else "violation")] * bool(failing)
    reasons += [count(len(report.failed_tests), "failed test")] * bool(report.failed_tests)
    if status == 1:
        text = ", ".join(reasons) or "Violated"
    elif (
        report.contracts
        and not report.errors
        and worst(each.verdict for each in report.contracts.values()) == "skipped"
    ):
        text = "Nothing was checked"
    elif status == 2:
        text = "Could not tell"
    else:
        text = "No new violation" if gate else "No violation"
    if gate:
        known, fixed = len(violations(report, new=False)), len(by_id(gate.fixed))
        text += f", {known} known" * bool(known) + f", {fixed} fixed" * bool(fixed)
    if report.changed:
        text += f", {count(len(report.changed), 'change')} of behaviour"
    if unrun := sum(map(len, unrun_changes(report).values())):
        text += f", {count(unrun, 'changed line')} never run"
    return text + _partiality(report) + "; review the change to the gate" * bool(report.flags)


def _partiality(report: RunReport) -> str:
    if report.interrupted:
        return " (interrupted, so the results are partial)"
    cut = {
        name for name, each in report.contracts.items() if each.properties_left and not each.skips
    }
    if not cut and not report.left_out:
        return ""
    whole, total = len({*report.judged} - cut), len({*report.contracts, *report.left_out})
    return f" (partial: {whole} of {total} contracts were checked in full)"


def alarms(report: RunReport) -> dict[str, list[str]]:
    """What comes before any violation, under a heading for each kind."""
    gate = report.gate or Gate(baseline="")
    sections = {
        "Lost ground: this worked, and the stack now fails it": gate.lost_ground,
        "Ranges that were widened": gate.widened,
        "Checked before, and this run could not": gate.lost_checks,
        "Failed tests": report.failed_tests,
        "Changes to the gate itself": report.flags,
    }
    return {title: items for title, items in sections.items() if items}


def stack_name(stack: StackInfo) -> str:
    commit = f" at {stack.commit[:12]}" if stack.commit else ""
    defects = f" with the defect {', '.join(stack.defects)}" if stack.defects else ""
    return f"{stack.name}{commit}{' (modified)' * stack.modified}{defects}"


def run_details(report: RunReport) -> str:
    if report.stack.kind == "stored":
        return f"{count(len(report.tables.get(RUNS_TABLE, {})), 'folder')} inspected"
    shard = f", shard {report.shard[0]}/{report.shard[1]}" if report.shard else ""
    return f"{report.profile} profile, seed {report.seed}{shard}, {report.seconds:.0f} s"


def facts(violation: Violation, *, most_places: int = MOST_PLACES) -> list[tuple[str, str]]:
    """A label and a value for each thing that there is to say about it."""
    rows = [
        ("boundary", violation.boundary),
        ("smallest input" if violation.shrunk else "input", violation.input),
        ("promised", violation.promised),
        ("happened", violation.message),
        ("harm", HARMS[harm_of(violation)]),
    ]
    for each in violation.locations[:_MOST_LOCATIONS]:
        rows.append(("where", address(each) + f": {each.why}" * bool(each.why)))
    rows.append(("to fix it", violation.fix))
    rows += [("worse", growth) for growth in violation.worse[:most_places]]
    places = places_of(violation)
    new = set(violation.new_places or ())
    if set(places) != {""}:
        for place in sorted(places, key=lambda each: each not in new)[:most_places]:
            seen = "" if places[place] == violation.message else f": {places[place]}"
            rows.append(("new place" if place in new else "place", f"{place or '(general)'}{seen}"))
            if (own := violation.inputs.get(place, violation.input)) != violation.input:
                rows.append(("its input", own))
        if len(places) > most_places:
            rows.append(("places", f"and {len(places) - most_places} more, in report.json"))
    if violation.warm_only:
        rows.append(("only warm", "it showed on a forked runner, and not on an ordinary one"))
    if violation.hits < violation.tries:
        rows.append(("hit rate", f"{violation.hits} of {violation.tries} tries"))
    rows.append(("reproduce", violation.reproduce))
    return [(label, value) for label, value in rows if value]


def evidence(violation: Violation) -> list[tuple[str, str]]:
    """A label and an excerpt for each thing that decided it."""
    if not (found := violation.evidence):
        return []
    rows = [
        ("request", found.request),
        ("answer", found.answer),
        ("model call", found.stage),
        ("prompt", found.prompt),
        ("reply", found.reply),
        ("log", "\n".join(found.log)),
    ]
    return [(label, value) for label, value in rows if value]


def coverage(report: RunReport) -> dict[str, list[str]]:
    """What the verdicts do not speak for."""
    files = report.coverage
    if not (total := sum(each.statements for each in files.values())):
        return {}
    ran = total - sum(len(each.missed) for each in files.values())
    figures = [f"Scenarios ran {ran:,} of the stack's {total:,} statements ({ran / total:.0%})."]
    unrun = unrun_changes(report)
    if any(each.changed is not None for each in files.values()):
        changed = sum(len(each.changed or ()) for each in files.values())
        ran = changed - sum(map(len, unrun.values()))
        figures.append(f"They ran {ran:,} of the {count(changed, 'changed statement')}.")
    lines = [f"{name}: {_spans(numbers)}" for name, numbers in unrun.items()]
    sections = {"Changed lines that no scenario ran": lines, "Coverage": figures}
    return {title: items for title, items in sections.items() if items}


def unrun_changes(report: RunReport) -> dict[str, list[int]]:
    unrun = {
        name: sorted({*(each.changed or ())} & {*each.missed})
        for name, each in sorted(report.coverage.items())
    }
    return {name: numbers for name, numbers in unrun.items() if numbers}


def _spans(numbers: list[int]) -> str:
    runs = groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{each[0]}-{each[-1]}" if each[1:] else str(each[0]) for each in spans)


def by_id(keys: Iterable[Key]) -> list[str]:
    """A phrase for each violation id, with its places."""
    phrases = []
    for violation_id, group in groupby(sorted(keys), key=lambda key: key[0]):
        places = [place for _, place in group if place]
        more = f" and {len(places) - 3} more" if len(places) > 3 else ""
        phrases.append(
            f"{violation_id} at {', '.join(places[:3])}{more}" if places else violation_id
        )
    return phrases


def changes(report: RunReport) -> dict[str, list[str]]:
    """What is otherwise than in the baseline or the base run, beside the new violations."""
    gate = report.gate or Gate(baseline="")
    sections = {
        "Fixed": by_id(gate.fixed),
        "Improved: the stack now reports these faults": by_id(gate.improved),
        "Known races that did not show in this run": by_id(gate.not_recurred),
        "Expired in the baseline, so new again": by_id(gate.expired),
        "Changed behaviour": [each.message for each in report.changed],
        "Known before, and not checked in this run": by_id(gate.not_checked),
    }
    return {title: items for title, items in sections.items() if items}


def remarks(report: RunReport) -> dict[str, list[str]]:
    """What limits the verdicts, under a heading for each kind."""
    doubts: dict[str, list[str]] = {}
    skips: dict[str, list[str]] = {}
    for name, result in report.contracts.items():
        if result.verdict == "skipped":
            skips.setdefault(result.reason, []).append(name)
        elif result.verdict == "inconclusive" or result.doubts:
            doubts.setdefault(result.reason or next(iter(result.doubts), ""), []).append(name)
    sections = {
        "Errors": report.errors,
        "Could not tell": _by_reason(doubts),
        "Skipped": _by_reason(skips),
        "Provider calls that no stage rule recognised": report.unrecognised_calls,
        "Provider calls that fit several stages": report.ambiguous_calls,
        "Outbound requests that were refused": report.refused_outbound,
        "Notes on the stack": report.stack.notes,
    }
    return {title: items for title, items in sections.items() if items}


def columns(rows: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for cells in rows.values() for name in cells))


def label(column: str) -> str:
    return column.replace("_", " ")


def shown(value: Any) -> str:
    """A table's cell in words."""
    if value is None or value == "" or value == []:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float) and (size := number(value)) is not None:
        return f"{size:.2g}" if abs(size) >= 1e12 else f"{round(size, 2):,.12g}"
    if isinstance(value, list):
        cells = [shown(each) for each in value]
        return "; ".join(cells if len(cells) <= 8 else [*cells[:2], "…", cells[-1]])
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}…"


def _by_reason(groups: dict[str, list[str]]) -> list[str]:
    phrases = []
    for reason, names in groups.items():
        more = f" and {len(names) - 4} more" if len(names) > 4 else ""
        phrases.append(f"{', '.join(names[:4])}{more}: {reason or 'no reason was given'}")
    return phrases
