"""`mirofish-contracts merge`"""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path

from mirofish_contracts.commands.options import add_report_dir, add_settings
from mirofish_contracts.core.results import RunReport
from mirofish_contracts.core.settings_file import load_settings
from mirofish_contracts.engine.run_report import write_replays
from mirofish_contracts.engine.suite import load_contracts
from mirofish_contracts.reporting import write_reports
from mirofish_contracts.reporting.baseline import load_baseline
from mirofish_contracts.reporting.folder import ReportFolder
from mirofish_contracts.reporting.merge import merge
from mirofish_contracts.reporting.ownership import COVERAGE_FILE
from mirofish_contracts.reporting.reader import load_report, report_file
from mirofish_contracts.reporting.terminal import summary_lines

_AFTER_THE_FILE = re.compile(r"replays/[\w.-]+\.json'? (.*)")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "reports",
        nargs="+",
        type=Path,
        metavar="REPORT",
        help="a shard's report.json or its folder",
    )
    add_report_dir(parser)
    add_settings(parser)
    parser.add_argument("--baseline", type=Path, metavar="FILE", help="known violations")


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args.settings)
    target = args.report_dir or settings.report_dir
    paths = {report_file(each).resolve(): report_file(each) for each in args.reports}
    parts = {path: load_report(path) for path in paths.values()}
    load_contracts(settings.extensions)
    report = merge(parts)
    if baseline := args.baseline or settings.baseline:
        load_baseline(baseline, other_contracts=report.contracts).apply(report)
    with ReportFolder(target).claimed() as folder:
        if target.resolve() in (path.parent for path in paths):
            folder.set_aside_reports(keep=[COVERAGE_FILE])
        else:
            folder.set_aside_reports()
            folder.set_aside_histories()
        write_replays(report, target, _stack_options(parts.values()))
        report = write_reports(report, target)
        folder.discard_previous(report)
    print(*summary_lines(report, target), sep="\n")
    return report.exit_status()


def _stack_options(parts: Iterable[RunReport]) -> str:
    """What follows the file in the shards' `replay` commands."""
    results = (result for part in parts for result in part.contracts.values())
    commands = (violation.reproduce for result in results for violation in result.violations)
    return next((found[1] for each in commands if (found := _AFTER_THE_FILE.search(each))), "")
