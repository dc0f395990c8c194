"""`mirofish-contracts merge`"""

import argparse
from pathlib import Path

from mirofish_contracts.commands.options import add_report_dir, add_settings
from mirofish_contracts.files import read_text, write_atomically
from mirofish_contracts.gate.baseline import load_baseline
from mirofish_contracts.gate.locating import report_file
from mirofish_contracts.gate.merging import merge
from mirofish_contracts.reporting import write_reports
from mirofish_contracts.reporting.terminal import summary_lines
from mirofish_contracts.results import RunReport, load_report
from mirofish_contracts.settings import load_settings
from mirofish_contracts.suite import load_contracts

HELP = "join the reports of a run's shards into one"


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
    folder = args.report_dir or settings.report_dir
    paths = {report_file(each).resolve(): report_file(each) for each in args.reports}
    parts = {path: load_report(path) for path in paths.values()}
    report = merge(parts)
    if baseline := args.baseline or settings.baseline:
        load_contracts(settings.extensions)
        load_baseline(baseline, other_contracts=report.contracts).apply(report)
    _gather_replays(parts, folder / "replays")
    print(*summary_lines(write_reports(report, folder)), sep="\n")
    return report.exit_status()


def _gather_replays(parts: dict[Path, RunReport], target: Path) -> None:
    for path in parts:
        for file in sorted((path.parent / "replays").glob("*.json")):
            write_atomically(target / file.name, read_text(file, what="replay file", megabytes=100))
