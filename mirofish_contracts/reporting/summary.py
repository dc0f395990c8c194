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
from mirofish_contracts.reporting.causes import groups_of
from mirofish_contracts.reporting.priorities import HARMS, harm_of, rank_of

WORST_FIRST: tuple[Verdict, ...] = ("violated", "inconclusive", "held", "skipped")
RUNS_TABLE = "runs"
UNRUN = "Changed lines that no scenario ran"
FOLDED = "↳ "
"""Begins a sentence that belongs under the one before it."""
_MOST_FOLDED = 3
_ON_THE_SCREEN = ("input", "smallest input", "only warm", "hit rate", "to fix it", "reproduce")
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
    if new:
        return [by_name[name] for group in groups_of(report) for name in group.ids]
    return sorted(by_name.values(), key=lambda each: (rank_of(each), each.id))


class Fixes(NamedTuple):
    """Each violation id of the baseline that passes is in one of these at most."""

    fixed: list[str]
    partly: list[str]
    """A phrase for each id that is gone from only some of its places."""
    known: list[Violation]


def fixes(report: RunReport) -> Fixes:
    gate = report.gate or Gate(baseline="")
    others = (*gate.new, *gate.known, *gate.not_checked, *gate.not_recurred)
    left, gone = (Counter(name for name, _ in keys) for keys in (others, gate.fixed))
    partly = [
        f"{name} at {gone[name]} of {gone[name] + left[name]} places: "
        + listed([place for own, place in gate.fixed if own == name and place], 3)
        for name in sorted(gone.keys() & left.keys())
    ]
    known = [each for each in violations(report, new=False) if each.id not in gone]
    return Fixes(sorted(gone.keys() - left.keys()), partly, known)


def start_failure(report: RunReport) -> str:
    failure = report.start_failure
    return f"{failure.location.address}: {failure.error}" if failure else ""


def headline(report: RunReport) -> str:
    if report.start_failure:
        return "The stack does not start"
    parts, (fixed, partly, known) = [_outcome(report)], fixes(report)
    counted: dict[str, Sized] = {"known": known, "fixed": fixed, "partly fixed": partly}
    parts += [f"{len(items)} {name}" for name, items in counted.items() if items]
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
        failing: dict[str, Sized] = {
            noun: [each for each in report.violations if each.is_new],
            "regression": gate.regressions,
            "widened range": gate.widened,
            "failed test": report.failed_tests,
        }
        reasons = [count(len(items), name) for name, items in failing.items() if items]
        return ", ".join(reasons) or "Violated"
    verdicts = {each.verdict for each in report.contracts.values()}
    if report.checked_nothing and not report.errors and verdicts == {"skipped"}:
        return "Nothing was checked"
    return "Could not tell" if status == 2 else f"No {noun}"


def _partial_note(report: RunReport) -> str:
    if report.interrupted:
        return " (interrupted, so the results are partial)"
    if (chosen := report.selection) and report.is_selective:
        return f" (--changed played {chosen.played} of {count(chosen.scenarios, 'scenario')})"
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


class Cause(NamedTuple):
    """A group in words."""

    name: str
    """The id of its first violation, if it has one."""
    harm: str
    happened: str
    where: str
    follows: str
    fix: str
    more: Facts
    """Its input and its command."""


def causes(report: RunReport) -> list[Cause]:
    """Returns what fails the run, the most urgent first."""
    by_name, found = {each.id: each for each in report.violations}, []
    for group in groups_of(report):
        first = by_name[group.ids[0]] if group.ids else None
        others, losses = group.ids[1:], group.losses[not first :]
        places = len(first.new_places or first.messages()) - 1 if first else 0
        follows = {
            count(places, "more place"): places,
            listed(others, 2): others,
            f"{count(len(losses), 'regression')} in what the baseline learned": losses,
            f"{count(len(group.inconclusive), 'contract')} left inconclusive": group.inconclusive,
        }
        at = group.location
        found.append(
            Cause(
                first.id if first else "",
                HARMS[group.harm],
                "; ".join([first.message, *first.worse[:1]]) if first else group.losses[0],
                (f"{at.address}: {at.why}" if at.why else at.address) if at else "",
                "; ".join(text for text, amount in follows.items() if amount),
                first.fix if first else "",
                [each for each in facts(first) if each[0] in _ON_THE_SCREEN] if first else [],
            )
        )
    return found


def top_causes(report: RunReport) -> list[Cause]:
    """Returns the causes to fix first, unless a single violation or loss says it all."""
    found = causes(report)
    return found[:_TOP_FEW] if found[1:] or any(each.follows for each in found) else []


def fix_first(report: RunReport) -> Sections:
    sentences = []
    for each in top_causes(report):
        where = f", at {each.where}" if each.where else ""
        follows = f" With it: {each.follows}." if each.follows else ""
        sentence = f"{each.name or each.happened} ({each.harm}){where}. {each.fix}{follows}"
        sentences.append(sentence.strip())
    return non_empty({"Fix first": sentences})


def alarms(report: RunReport) -> Sections:
    """Returns what is shown before any violation."""
    gate = report.gate or Gate(baseline="")
    sections = {
        "The error at its start": [start_failure(report)] if report.start_failure else [],
        "Worked before, and fails now": gate.regressions,
        "Documented ranges that now allow more": gate.widened,
        "Checked before, but not in this run": gate.lost_checks,
        "Failed tests": report.failed_tests,
        "Changes to the gate itself": report.flags,
    }
    return non_empty(sections)


def changes(report: RunReport) -> Sections:
    """Returns what differs from the baseline or the base run, beside the new violations."""
    gate, (fixed, partly, _) = report.gate or Gate(baseline=""), fixes(report)
    # Whatever was left out, it would list every known violation.
    unchecked = [] if report.start_failure or report.is_selective else gate.not_checked
    sections = {
        "Fixed": fixed,
        "Partly fixed": partly,
        "Improved: the stack now reports these failures": by_id(gate.improved),
        "Known races that did not show in this run": by_id(gate.not_recurred),
        "Expired in the baseline, so new again": by_id(gate.expired),
        "Changed along with the fixes": gate.changed_by_fixes,
        "Changed behaviour": [*_behaviour(report)],
        "The baseline can check more": gate.advice,
        "Known before, and not checked in this run": by_id(unchecked),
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
    sections = {
        "What --changed played": selection(report),
        "Skipped": skipped(report),
        "Routes that no schema describes": _unknown_routes(report),
        "Model calls that no stage rule recognised": report.unrecognised_calls,
        "Model calls that fit several stages": report.ambiguous_calls,
        "Outbound requests that were blocked": report.refused_outbound,
        "How the suite ran the stack": report.stack.notes,
    }
    return problems(report) | non_empty(sections)


def skipped(report: RunReport, *, by_choice: bool = True) -> list[str]:
    """Returns a sentence for each reason. `by_choice` includes what the user left out."""
    own = {
        name: each
        for name, each in report.contracts.items()
        if each.verdict == "skipped" and (each.skips or (by_choice and not report.is_selective))
    }
    return _by_reason(own)


def selection(report: RunReport) -> list[str]:
    """Returns what `--changed` left out, or why it left nothing out."""
    if not (chosen := report.selection):
        return []
    if chosen.whole_gate_because:
        return [f"It ran the whole gate, because {chosen.whole_gate_because}."]
    if not (chosen.edits or chosen.played):
        return ["Nothing that the stack runs has changed, so every scenario was left out."]
    left_out = {
        "that run none of it": chosen.scenarios - chosen.affected,
        "that run it, but came later in the ranking": chosen.affected - chosen.played,
    }
    parts = [f"{count(size, 'scenario')} {why}" for why, size in left_out.items() if size]
    drawn = f" {count(chosen.drawn, 'new scenario')} aimed at it." if chosen.drawn else ""
    return [
        f"The change: {listed(chosen.edits, 3) or 'none'}.{drawn}",
        f"Left out: {', and '.join(parts) or 'no scenario'}.",
    ]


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
    explained = {name for group in groups_of(report) for name in group.inconclusive}
    doubted = {
        name: each
        for name, each in report.contracts.items()
        if each.verdict == "inconclusive" or (each.doubts and each.verdict != "skipped")
        if name not in explained and not report.start_failure
    }
    sections = {"Errors": report.errors, "Inconclusive": _by_reason(doubted), "Caveats": [*caveats]}
    return non_empty(sections)


def coverage(report: RunReport) -> Sections:
    files, unrun = report.coverage.values(), unrun_changes(report)
    lines = {UNRUN: [f"{name}: {_spans(numbers)}" for name, numbers in unrun.items()]}
    if not (total := sum(each.statements for each in files)):
        return non_empty(lines)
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
    return non_empty(lines | {"Coverage": figures})


def unrun_changes(report: RunReport) -> dict[str, list[int]]:
    """Returns the changed lines that no scenario ran, by file."""
    if report.selection and not report.coverage:
        return report.selection.unreached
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
