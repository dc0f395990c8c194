"""Judges a report folder's histories again, with today's contracts and no stack."""

from collections.abc import Iterator
from pathlib import Path

from mirofish_contracts.core.contract import CONTRACTS
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.history import History
from mirofish_contracts.core.results import RunReport
from mirofish_contracts.engine import journal
from mirofish_contracts.engine.judge import Judgement, Knows
from mirofish_contracts.engine.run_report import Run, gather
from mirofish_contracts.engine.tally import Tally
from mirofish_contracts.tools.past_runs.verdicts import judge_past_runs


def judge_again(run: Run, folder: Path, knows: Knows) -> RunReport:
    if unknown := sorted({*run.contracts, *run.switched_off} - CONTRACTS.keys()):
        raise InputError(
            f"The run in {folder} had the contract {unknown[0]!r}, which is not loaded. "
            "Name its settings file with --settings."
        )
    # A contract that is newer than the run has no property in it, and judges what it can.
    added = sorted(CONTRACTS.keys() - {*run.contracts, *run.switched_off, *run.heading.left_out})
    run = run.model_copy(update={"contracts": [*run.contracts, *added]})
    if run.heading.stack.kind == "stored":
        return judge_past_runs(run, _past_runs(folder))
    evidence = RunReport()
    tallies = [_tally_of(path, run, knows) for path in journal.journals_in(folder)]
    for tally in sorted(tallies, key=lambda each: each.name):
        evidence.absorb(tally.evidence)
    for name in evidence.contracts.keys() & added:
        evidence.contracts[name].properties_run = ["stored histories"]
    return gather(run, evidence)


def _tally_of(path: Path, run: Run, knows: Knows) -> Tally:
    entries = journal.read_journal(path)
    begun = next(entries, None)
    if not isinstance(begun, journal.Begun):
        raise InputError(f"The histories in {path} are damaged: they have no heading. Run again.")
    tally = Tally(begun.property, set(begun.intended), run.contracts, knows)
    judgements: list[Judgement] = []
    for entry in entries:
        match entry:
            case journal.Ran():
                judgements.append(tally.judge(entry.history, origin=entry.origin))
            case journal.Entered() | journal.Amended() | journal.Located() if (
                not 0 <= entry.number < len(judgements)
            ):
                raise InputError(f"The histories in {path} are damaged: one is missing. Run again.")
            case journal.Entered():
                tally.enter(judgements[entry.number], doubts=entry.doubts, without=entry.without)
            case journal.Amended():
                tally.amend(judgements[entry.number], entry.key, entry.changes)
            case journal.Located():
                entry.apply(judgements[entry.number])
            case journal.Ended():
                tally.conclude(entry)
    return tally


def _past_runs(folder: Path) -> Iterator[tuple[str, History]]:
    for path in journal.journals_in(folder):
        entries = journal.read_journal(path)
        yield from ((each.place, each.history) for each in entries if isinstance(each, journal.Ran))
