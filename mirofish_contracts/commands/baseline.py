"""`mirofish-contracts baseline`"""

import argparse
from pathlib import Path

from mirofish_contracts.commands.options import add_settings
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.settings_file import load_settings
from mirofish_contracts.core.text import line
from mirofish_contracts.engine.suite import load_contracts
from mirofish_contracts.reporting.baseline import FILE_NAME, Baseline, load_baseline, parse_date
from mirofish_contracts.reporting.reader import load_report, report_file
from mirofish_contracts.reporting.summary import by_id, remarks, stack_name
from mirofish_contracts.reporting.terminal import sections


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "report",
        nargs="?",
        type=Path,
        metavar="REPORT",
        help="a report.json or its folder (default: the settings' report_dir, or reports)",
    )
    parser.add_argument(
        "--baseline",
        "-o",
        type=Path,
        metavar="FILE",
        help=f"the file to create or update (default: the settings' baseline, or {FILE_NAME})",
    )
    parser.add_argument(
        "--prune", action="store_true", help="remove the entries that are fixed, and add none"
    )
    parser.add_argument("--reason", metavar="TEXT", help="why the added entries are accepted")
    parser.add_argument(
        "--expires",
        metavar="YYYY-MM-DD",
        help="the last day on which the added entries pass; also renews expired ones",
    )
    add_settings(parser)


def run(args: argparse.Namespace) -> int:
    if args.prune and (args.reason or args.expires):
        raise InputError(
            "--prune adds no entry, so it takes no --reason or --expires. Run the two apart."
        )
    settings = load_settings(args.settings)
    path = report_file(args.report or settings.report_dir)
    report = load_report(path)
    if not report.judged:
        raise InputError(
            f"The run in {path} judged no contract. Fix what stopped it, and run again."
        )
    load_contracts(settings.extensions)
    file = args.baseline or settings.baseline or Path(FILE_NAME)
    if file.exists() or args.prune:
        baseline = load_baseline(file, other_contracts=report.contracts)
    else:
        baseline = Baseline(file)
    expires = parse_date(args.expires) if args.expires else None
    if expires and expires < baseline.today:
        raise InputError(f"--expires {expires} has already passed. Give a later date.")

    errors = len(report.errors)
    baseline.apply(report)
    for refusal in report.errors[errors:]:
        raise InputError(refusal)
    assert report.gate
    improved = report.gate.improved
    recorded = [] if args.prune else baseline.record(report, reason=args.reason, expires=expires)
    baseline.apply(report)
    assert report.gate
    if args.prune:
        baseline.prune(report)
    baseline.save()

    fixed = "Removed as fixed" if args.prune else "Fixed (remove them with --prune)"
    news = {
        "Recorded": by_id(recorded),
        fixed: by_id(report.gate.fixed),
        "Now reported by the stack, so their entries were renamed": by_id(improved),
        "Kept, since one quiet run does not show a race fixed (remove them by hand)": by_id(
            report.gate.not_recurred
        ),
        "Expired, and still violated (renew them with --expires)": by_id(report.gate.expired),
        "New, and not recorded": by_id(set(report.gate.new) - set(report.gate.expired)),
        "Kept, since this run did not check them": by_id(report.gate.not_checked),
        "The run could not tell, so violations may be missing": remarks(report).get(
            "Could not tell", []
        )
        + ["it was interrupted"] * report.interrupted,
    }
    total = len(baseline.entries)
    print(*sections(news), sep="\n", end="\n" * any(news.values()))
    entries = "entry" if total == 1 else "entries"
    print(line(f"{baseline.path} holds {total} {entries}. Stack: {stack_name(report.stack)}."))
    return 0
