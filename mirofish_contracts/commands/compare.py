"""`mirofish-contracts compare`"""

import argparse
import json
from pathlib import Path

from mirofish_contracts.engine.suite import load_contracts
from mirofish_contracts.reporting.comparison import as_data, caveats, compare
from mirofish_contracts.reporting.markdown import render_comparison
from mirofish_contracts.reporting.reader import load_report, report_file
from mirofish_contracts.reporting.redaction import redact_report
from mirofish_contracts.reporting.screen import terminal_lines
from mirofish_contracts.reporting.summary import stack_name
from mirofish_contracts.reporting.terminal import comparison_lines
from mirofish_contracts.tools import diff


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("base", type=Path, metavar="BASE", help="the earlier report, or its folder")
    add("head", type=Path, metavar="HEAD", help="the later report, or its folder")
    add("--format", choices=("text", "markdown", "json"), default="text", help="default: text")
    add("--markdown", dest="format", action="store_const", const="markdown", help="as Markdown")
    add("--details", action="store_true", help="print everything, and not one screen")
    add("--strict", action="store_true", help="fail on changed behaviour too")


def run(args: argparse.Namespace) -> int:
    base, head = (redact_report(load_report(each)) for each in (args.base, args.head))
    load_contracts()
    report = compare(base, head, name=stack_name(base.stack))
    notes = caveats(base, report)
    folders = [report_file(each).parent for each in (args.base, args.head)]
    if lacking := [str(each) for each in folders if not diff.has_histories(each)]:
        problem = f"Behaviour was not compared: {lacking[0]} holds no stored histories."
        (report.errors if args.strict else notes).append(problem)
    else:
        report.changed = diff.changes_between(*folders)
    report = redact_report(report)
    if args.format == "json":
        print(json.dumps(as_data(report, notes), indent=1))
    elif args.format == "markdown":
        print(render_comparison(report, notes), end="")
    elif args.details:
        print(*comparison_lines(report, notes), sep="\n")
    else:
        print(*terminal_lines(report, None, notes), sep="\n")
    return 1 if args.strict and report.changed else report.exit_status()
