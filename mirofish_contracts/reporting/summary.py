"""The text of a report without markup, which all the writers share."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import groupby
from typing import Any, NamedTuple

from mirofish_contracts.core import results
from mirofish_contracts.core.results import ContractResult, Gate, RunReport, Verdict, Violation
from mirofish_contracts.core.text import count, listed, number
from mirofish_contracts.reporting import overlay
from mirofish_contracts.reporting.priorities import HARMS, grouped, harm_of

WORST_FIRST: tuple[Verdict, ...] = ("violated", "inconclusive", "held", "skipped")
RUNS_TABLE = "runs"
FOLDED = "↳ "
"""Begins a sentence that belongs under the one before it."""
_MOST_FOLDED = 3
_TOP_FEW = 5
_MAX_LOCATIONS = 3
_LONGEST_CELL = 200
_PROMISES = {
    "Failures surface as failures": ("failure.",),
    "Rounds stay within the documented range": ("rounds.", "agents."),
    "A stop always halts": ("stop.",),
}

Sections = dict[str, list[str]]
"""Lists of sentences, by heading."""
Facts = list[tuple[str, str]]
"""Labels and their values."""


class Promise(NamedTuple):
    title: str
    verdict: Verdict
    tally: str
    contracts: dict[str, ContractResult]


def promises(report: RunReport) -> Iterator[Promise]:
    for title, prefixes in _PROMISES.items():
        own = {name: each for name, each in report.contracts.items() if name.startswith(prefixes)}
        verdict = worst(each.verdict for each in own.values())
        yield Promise(title, verdict, tally(own.values()) or "not in this run", own)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=WORST_FIRST.index, default="skipped")


def tally(contracts: Iterable[ContractResult]) -> str:
    counts = Counter(result.verdict for result in contracts)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in WORST_FIRST if counts[verdict])


def violations(report: RunReport, *, new: bool | None = None) -> list[Violation]:
    """Returns the new or the known ones, or else both in that order, the most severe first."""
    if new is None:
        return violations(report, new=True) + violations(report, new=False)
    by_name = {each.id: each for each in report.violations if each.is_new == new}
    return [by_name[name] for group in grouped(by_name.values()) for name in group.ids]


def headline(report: RunReport) -> str:
    parts = [_outcome(report)]
    if report.gate:
        known, fixed = len(violations(report, new=False)), len(by_id(report.gate.fixed))
        parts += [f"{size} {name}" for size, name in ((known, "known"), (fixed, "fixed")) if size]
    if report.changed:
        parts.append(f"{count(len(report.changed), 'change')} of behaviour")
    if unrun := sum(map(len, unrun_changes(report).values())):
        parts.append(f"{count(unrun, 'changed line')} never run")
    review = "; review the change to the gate" if report.flags else ""
    return ", ".join(parts) + _partial_note(report) + review


def _outcome(report: RunReport) -> str:
    status, gate = report.exit_status(), report.gate or Gate(baseline="")
    noun = "new violation" if report.gate else "violation"
    if status == 1:
        broken = [each.partition(":")[0] for each in gate.regressions[:1]]
        more = f" and {len(gate.regressions) - 1} more" if gate.regressions[1:] else ""
        reasons = [f"Regression at {name}{more}" for name in broken]
        failing: dict[str, Sized] = {
            "widened range": gate.widened,
            noun: violations(report, new=True),
            "failed test": report.failed_tests,
        }
        reasons += [count(len(items), name) for name, items in failing.items() if items]
        return ", ".join(reasons) or "Violated"
    if not report.errors and {each.verdict for each in report.contracts.values()} == {"skipped"}:
        return "Nothing was checked"
    return "Could not tell" if status == 2 else f"No {noun}"


def _partial_note(report: RunReport) -> str:
    if report.interrupted:
        return " (interrupted, so the results are partial)"
    contracts = report.contracts.items()
    partial = {name for name, each in contracts if each.properties_left and not each.skips}
    if not partial and not report.left_out:
        return ""
    whole, total = len({*report.judged} - partial), len({*report.contracts, *report.left_out})
    return f" (partial: {whole} of {total} contracts were checked in full)"


def stack_name(stack: results.StackInfo) -> str:
    commit = f" at {stack.commit[:12]}" if stack.commit else ""
    modified = " (modified)" if stack.modified else ""
    defects = f" with the defect {', '.join(stack.defects)}" if stack.defects else ""
    return f"{stack.name}{commit}{modified}{defects}"


def run_details(report: RunReport) -> str:
    if report.stack.kind == "stored":
        return f"{count(len(report.tables.get(RUNS_TABLE, {})), 'folder')} inspected"
    shard = f", shard {report.shard[0]}/{report.shard[1]}" if report.shard else ""
    return f"{report.profile} profile, seed {report.seed}{shard}, {report.seconds:.0f} s"


def facts(violation: Violation, *, max_places: int = 10) -> Facts:
    rows = [
        ("boundary", violation.boundary),
        ("smallest input" if violation.shrunk else "input", violation.input),
        ("promised", violation.promised),
        ("happened", violation.message),
        ("harm", HARMS[harm_of(violation)]),
    ]
    for each in violation.locations[:_MAX_LOCATIONS]:
        rows.append(("where", f"{each.address}: {each.why}" if each.why else each.address))
    rows.append(("to fix it", violation.fix))
    rows += [("worse", growth) for growth in violation.worse[:max_places]]
    places, new = violation.messages(), set(violation.new_places or ())
    if set(places) != {""}:
        for place in sorted(places, key=lambda each: each not in new)[:max_places]:
            seen = "" if places[place] == violation.message else f": {places[place]}"
            rows.append(("new place" if place in new else "place", f"{place or '(general)'}{seen}"))
            if (own := violation.inputs.get(place, violation.input)) != violation.input:
                rows.append(("its input", own))
        if len(places) > max_places:
            rows.append(("places", f"and {len(places) - max_places} more, in report.json"))
    if violation.warm_only:
        rows.append(("only warm", "it showed on a forked runner, but not on a freshly started one"))
    if violation.hits < violation.tries:
        rows.append(("hit rate", f"{violation.hits} of {violation.tries} tries"))
    rows.append(("reproduce", violation.reproduce))
    return [(label, value) for label, value in rows if value]


def evidence(violation: Violation) -> Facts:
    if not (found := violation.evidence):
        return []
    rows = [("request", found.request), ("answer", found.answer), ("model call", found.stage)]
    rows += [("prompt", found.prompt), ("reply", found.reply), ("log", "\n".join(found.log))]
    return [(label, value) for label, value in rows if value]


def new_with_evidence(report: RunReport) -> Iterator[tuple[Violation, Facts]]:
    """Yields each new violation. Only the first few have evidence: the HTML page has it all."""
    for index, violation in enumerate(violations(report, new=True)):
        yield violation, evidence(violation) if index < _TOP_FEW else []


def top_groups(report: RunReport) -> list[tuple[Violation, list[str]]]:
    """Returns the violations to fix first, each with the ids that may share its cause."""
    new = {each.id: each for each in violations(report, new=True)}
    groups = grouped(new.values())[:_TOP_FEW] if len(new) > 1 else []
    return [(new[each.ids[0]], each.ids[1:]) for each in groups]


def fix_first(report: RunReport) -> Sections:
    sentences = []
    for first, others in top_groups(report):
        where = f", at {first.locations[0].address}" if first.locations else ""
        also = f" The same fix may resolve {', '.join(others)}." if others else ""
        sentences.append(f"{first.id} ({HARMS[harm_of(first)]}){where}. {first.fix}{also}".strip())
    return non_empty({"Fix first": sentences})


def alarms(report: RunReport) -> Sections:
    """Returns what is shown before any violation."""
    gate = report.gate or Gate(baseline="")
    sections = {
        "Worked before, and fails now": gate.regressions,
        "Documented ranges that now allow more": gate.widened,
        "Checked before, but not in this run": gate.lost_checks,
        "Failed tests": report.failed_tests,
        "Changes to the gate itself": report.flags,
    }
    return non_empty(sections)


def changes(report: RunReport) -> Sections:
    """Returns what differs from the baseline or the base run, beside the new violations."""
    gate = report.gate or Gate(baseline="")
    sections = {
        "Fixed": by_id(gate.fixed),
        "Improved: the stack now reports these failures": by_id(gate.improved),
        "Known races that did not show in this run": by_id(gate.not_recurred),
        "Expired in the baseline, so new again": by_id(gate.expired),
        "Changed along with the fixes": gate.changed_by_fixes,
        "Changed behaviour": [*_behaviour(report)],
        "The baseline can check more": gate.advice,
        "Known before, and not checked in this run": by_id(gate.not_checked),
    }
    return non_empty(sections)


def _behaviour(report: RunReport) -> Iterator[str]:
    for change in report.changed:
        yield change.message
        yield from (f"{FOLDED}{each}" for each in change.follows[:_MOST_FOLDED])
        if rest := change.follows[_MOST_FOLDED:]:
            yield f"{FOLDED}and {len(rest)} more, in the JSON report"


def remarks(report: RunReport) -> Sections:
    """Returns what limits the verdicts."""
    skipped = {name: each for name, each in report.contracts.items() if each.verdict == "skipped"}
    sections = {
        "Skipped": _by_reason(skipped),
        "Routes that no schema describes": _unknown_routes(report),
        "Model calls that no stage rule recognised": report.unrecognised_calls,
        "Model calls that fit several stages": report.ambiguous_calls,
        "Outbound requests that were blocked": report.refused_outbound,
        "How the suite ran the stack": report.stack.notes,
    }
    return problems(report) | non_empty(sections)


def _unknown_routes(report: RunReport) -> list[str]:
    unknown = [each for each in report.routes if not each.known]
    if not (tried := [each.name for each in unknown if each.tried]):
        return []
    return [
        f"{len(tried)} of {len(unknown)} were called with guessed parameters: {listed(tried, 3)}. "
        f"{overlay.FILE_NAME} in the report folder describes them, for you to refine."
    ]


def problems(report: RunReport, caveats: Iterable[str] = ()) -> Sections:
    """Returns why the result may be incomplete."""
    doubted = {
        name: each
        for name, each in report.contracts.items()
        if each.verdict == "inconclusive" or (each.doubts and each.verdict != "skipped")
    }
    sections = {"Errors": report.errors, "Inconclusive": _by_reason(doubted), "Caveats": [*caveats]}
    return non_empty(sections)


def coverage(report: RunReport) -> Sections:
    files, unrun = report.coverage.values(), unrun_changes(report)
    if not (total := sum(each.statements for each in files)):
        return {}
    ran = total - sum(len(each.missed) for each in files)
    figures = [f"Scenarios ran {ran:,} of the stack's {total:,} statements ({ran / total:.0%})."]
    if branches := sum(each.branches for each in files):
        taken = sum(each.branches_taken for each in files)
        figures.append(
            f"They took {taken:,} of its {branches:,} branches ({taken / branches:.0%})."
        )
    if any(each.changed is not None for each in files):
        changed = sum(len(each.changed or ()) for each in files)
        ran = changed - sum(map(len, unrun.values()))
        figures.append(f"They ran {ran:,} of the {count(changed, 'changed statement')}.")
    lines = [f"{name}: {_spans(numbers)}" for name, numbers in unrun.items()]
    return non_empty({"Changed lines that no scenario ran": lines, "Coverage": figures})


def unrun_changes(report: RunReport) -> dict[str, list[int]]:
    """Returns the changed lines that no scenario ran, by file."""
    return {
        name: lines
        for name, each in sorted(report.coverage.items())
        if (lines := sorted({*(each.changed or ())} & {*each.missed}))
    }


def non_empty(sections: Sections) -> Sections:
    return {title: items for title, items in sections.items() if items}


def by_id(keys: Iterable[results.Key]) -> list[str]:
    """Returns a phrase for each violation id, with its places."""
    phrases = []
    for violation_id, group in groupby(sorted(keys), key=lambda key: key[0]):
        places = [place for _, place in group if place]
        phrases.append(f"{violation_id} at {listed(places, 3)}" if places else violation_id)
    return phrases


def columns(rows: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for cells in rows.values() for name in cells))


def label(column: str) -> str:
    return column.replace("_", " ")


def shown(value: Any) -> str:
    """Formats a table's cell."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float) and (size := number(value)) is not None:
        return f"{size:.2g}" if abs(size) >= 1e12 else f"{round(size, 2):,.12g}"
    if isinstance(value, list):
        cells = [shown(each) for each in value]
        return "; ".join(cells if len(cells) <= 8 else [*cells[:2], "…", cells[-1]])
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"


def _spans(numbers: list[int]) -> str:
    """Formats sorted numbers as "3-5, 9"."""
    runs = groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{each[0]}-{each[-1]}" if each[1:] else str(each[0]) for each in spans)


def _by_reason(contracts: Mapping[str, ContractResult]) -> list[str]:
    names: dict[str, list[str]] = {}
    for name, each in contracts.items():
        reason = each.reason or next(iter(each.doubts), "no reason was given")
        names.setdefault(reason, []).append(name)
    return [f"{listed(same, 4)}: {reason}" for reason, same in names.items()]
