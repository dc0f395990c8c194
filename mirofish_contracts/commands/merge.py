"""`mirofish-contracts merge`"""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path

from mirofish_contracts.commands import options
from mirofish_contracts.core.results import RunReport
from mirofish_contracts.engine.run_report import write_replays
from mirofish_contracts.reporting.baseline import load_baseline
from mirofish_contracts.reporting.folder import ReportFolder
from mirofish_contracts.reporting.merge import merge
from mirofish_contracts.reporting.reader import load_report, report_file
from mirofish_contracts.reporting.screen import terminal_lines
from mirofish_contracts.reporting.writers import write_reports

_AFTER_THE_FILE = re.compile(r"replays/[\w.-]+\.json'? (.*)")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("reports", nargs="+", type=Path, metavar="REPORT", help="a shard's report, or its folder")
    add("--baseline", type=Path, metavar="FILE", help="known violations")
    options.add_report_dir(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = options.load_settings_and_contracts(args)
    target = args.report_dir or settings.report_dir
    paths = {report_file(each).resolve(): report_file(each) for each in args.reports}
    parts = {path: load_report(path) for path in paths.values()}
    report = merge(parts)
    if baseline := args.baseline or settings.baseline:
        load_baseline(baseline, other_contracts=report.contracts).apply(report)
    with ReportFolder(target).claimed() as folder:
        folder.set_aside_results(in_place=target.resolve() in (path.parent for path in paths))
        write_replays(report, target, _stack_options(parts.values()))
        report = write_reports(report, target)
        folder.discard_previous(report)
    print(*terminal_lines(report, target), sep="\n")
    return report.exit_status()


def _stack_options(parts: Iterable[RunReport]) -> str:
    """Returns the options that follow the file in the shards' `replay` commands."""
    commands = (violation.reproduce for part in parts for violation in part.violations)
    return next((found[1] for each in commands if (found := _AFTER_THE_FILE.search(each))), "")
