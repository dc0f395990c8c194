"""`mirofish-contracts merge`"""

import argparse
import re
import shlex
from pathlib import Path

from mirofish_contracts.commands.options import add_report_dir, add_settings
from mirofish_contracts.explore.journal import discard_histories
from mirofish_contracts.explore.suite import load_contracts
from mirofish_contracts.model.results import RunReport
from mirofish_contracts.plugin.settings_file import load_settings
from mirofish_contracts.reporting import write_reports
from mirofish_contracts.reporting.baseline import load_baseline
from mirofish_contracts.reporting.files import read_text, write_atomically
from mirofish_contracts.reporting.loading import load_report, report_file
from mirofish_contracts.reporting.merging import merge
from mirofish_contracts.reporting.terminal import summary_lines

_REPLAY_FILE = re.compile(r"replays/([\w.-]+\.json)'?")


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
    load_contracts(settings.extensions)
    report = merge(parts)
    if baseline := args.baseline or settings.baseline:
        load_baseline(baseline, other_contracts=report.contracts).apply(report)
    if all(folder.resolve() != path.parent.resolve() for path in parts):
        discard_histories(folder)
    _gather_replays(parts, report, folder / "replays")
    print(*summary_lines(write_reports(report, folder)), sep="\n")
    return report.exit_status()


def _gather_replays(parts: dict[Path, RunReport], merged: RunReport, target: Path) -> None:
    """Copies the replay file of each example that was kept, and points its command there."""
    kept = {each.id: each for result in merged.contracts.values() for each in result.violations}
    for path, part in parts.items():
        for own in (each for result in part.contracts.values() for each in result.violations):
            best = kept[own.id]
            if (own.place, own.scenario, own.tries) != (best.place, best.scenario, best.tries):
                continue
            named = _REPLAY_FILE.search(own.reproduce)
            if named and (file := path.parent / "replays" / named[1]).is_file():
                copy = target / file.name
                write_atomically(copy, read_text(file, what="replay file", megabytes=20))
                options = own.reproduce[named.end() :]
                best.reproduce = f"mirofish-contracts replay {shlex.quote(str(copy))}{options}"
