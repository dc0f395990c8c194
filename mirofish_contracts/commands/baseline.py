"""`mirofish-contracts baseline`"""

import argparse
from pathlib import Path

from mirofish_contracts.commands import options
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.text import line
from mirofish_contracts.reporting.baseline import FILE_NAME, Baseline, load_baseline, parse_date
from mirofish_contracts.reporting.reader import load_report
from mirofish_contracts.reporting.summary import by_id, problems, stack_name
from mirofish_contracts.reporting.terminal import sections


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    report_help = "a report.json or its folder (default: the settings' report_dir, or reports)"
    file_help = f"the file to create or update (default: the settings' baseline, or {FILE_NAME})"
    expires_help = "the last day on which the added entries pass; also renews expired ones"
    add("report", nargs="?", type=Path, metavar="REPORT", help=report_help)
    add("--baseline", "-o", type=Path, metavar="FILE", help=file_help)
    add("--prune", action="store_true", help="remove the entries that are fixed, and add none")
    add("--reason", metavar="TEXT", help="why the added entries are accepted")
    add("--expires", metavar="YYYY-MM-DD", help=expires_help)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    if args.prune and (args.reason or args.expires):
        raise InputError("--prune adds no entry, so use --reason or --expires in a separate call.")
    settings = options.load_settings_and_contracts(args)
    path = args.report or settings.report_dir
    report = load_report(path)
    if not report.judged:
        raise InputError(f"The run in {path} judged no contract. Fix its errors, and run again.")
    file = args.baseline or settings.baseline or Path(FILE_NAME)
    if file.exists() or args.prune:
        baseline = load_baseline(file, other_contracts=report.contracts)
    else:
        baseline = Baseline(file)
    expires = parse_date(args.expires) if args.expires else None
    if expires and expires < baseline.today:
        raise InputError(f"--expires {expires} has already passed. Give a later date.")

    errors = len(report.errors)
    improved = baseline.apply(report).improved
    if refusals := report.errors[errors:]:
        raise InputError(refusals[0])
    recorded = [] if args.prune else baseline.record(report, reason=args.reason, expires=expires)
    gate = baseline.apply(report)
    if args.prune:
        baseline.prune(report)
    baseline.save()

    changes = {
        "Recorded": recorded,
        "Removed as fixed" if args.prune else "Fixed (remove them with --prune)": gate.fixed,
        "Now reported by the stack, so their entries were renamed": improved,
        "Races that did not show, kept since they may recur (remove by hand)": gate.not_recurred,
        "Expired, and still violated (renew them with --expires)": gate.expired,
        "New, and not recorded": [key for key in gate.new if key not in gate.expired],
        "Kept, since this run did not check them": [] if report.is_selective else gate.not_checked,
    }
    lines = sections({title: by_id(keys) for title, keys in changes.items()})
    doubts = problems(report).get("Inconclusive", [])
    if report.interrupted:
        doubts.append("the run was interrupted")
    lines += sections({"Inconclusive, so violations may be missing": doubts})
    total = len(baseline.entries)
    entries = "entry" if total == 1 else "entries"
    lines.append(line(f"{file} holds {total} {entries}. Stack: {stack_name(report.stack)}."))
    print(*lines, sep="\n")
    return 0
