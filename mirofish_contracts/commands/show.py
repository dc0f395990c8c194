"""`mirofish-contracts show`"""

import argparse
from fnmatch import fnmatchcase

from mirofish_contracts.commands import options
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.messages import suggestion
from mirofish_contracts.reporting import summary, terminal
from mirofish_contracts.reporting.reader import load_report
from mirofish_contracts.reporting.redaction import redact_report


def configure(parser: argparse.ArgumentParser) -> None:
    about = "a violation's or a contract's id, or a glob (default: the whole report)"
    parser.add_argument("id", nargs="?", metavar="ID", help=about)
    options.add_report_dir(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = options.load_settings_and_contracts(args)
    folder = args.report_dir or settings.report_dir
    report = redact_report(load_report(folder))
    if not args.id:
        print(*terminal.summary_lines(report), sep="\n")
        return 0
    violations, pattern = summary.violations(report), args.id.strip()
    chosen = [e for e in violations if fnmatchcase(e.id, pattern) or e.id.startswith(f"{pattern}/")]
    if not chosen:
        advice = suggestion(pattern, [each.id for each in violations]) if violations else ""
        raise InputError(f"The report in {folder} has no violation {pattern!r}. {advice}".strip())
    for each in chosen:
        print(*terminal.describe(each, summary.evidence(each)), "", sep="\n")
    return 0
