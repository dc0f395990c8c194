"""`mirofish-contracts inspect`: judges the runs that a stack has stored."""

import argparse
import shlex
from pathlib import Path

from mirofish_contracts.commands.options import add_report_dir, add_settings
from mirofish_contracts.core.settings_file import load_settings
from mirofish_contracts.engine.run_report import publish
from mirofish_contracts.engine.suite import load_contracts
from mirofish_contracts.reporting.folder import ReportFolder, default_folder
from mirofish_contracts.reporting.terminal import summary_lines
from mirofish_contracts.tools.past_runs.discovery import require_outside
from mirofish_contracts.tools.past_runs.inspector import inspect_folder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="an uploads folder, or one above")
    add_report_dir(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args.settings)
    target = args.report_dir or default_folder(settings.report_dir, "inspect")
    require_outside(target, args.folder)
    load_contracts(settings.extensions)
    with ReportFolder(target).claimed() as folder:
        stored, report = inspect_folder(args.folder, settings, folder)
        options = [f"--settings={args.settings}"] if args.settings else []
        stored.command = shlex.join(["mirofish-contracts", "inspect", str(args.folder), *options])
        stored.save(target)
        report = publish(stored, report, target, None)
        folder.discard_previous(report)
    print(*summary_lines(report, target), sep="\n")
    return report.exit_status()
