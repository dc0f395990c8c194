"""`mirofish-contracts inspect`"""

import argparse
import shlex
from pathlib import Path

from mirofish_contracts.commands.options import add_report_dir, add_settings
from mirofish_contracts.explore.gathering import publish
from mirofish_contracts.explore.inspecting import inspect_folder
from mirofish_contracts.explore.suite import load_contracts
from mirofish_contracts.model.errors import InputError
from mirofish_contracts.plugin.settings_file import load_settings
from mirofish_contracts.reporting.files import require_writable
from mirofish_contracts.reporting.terminal import summary_lines


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="an uploads folder, or a folder of them"
    )
    add_report_dir(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args.settings)
    report_dir = args.report_dir or settings.report_dir
    if report_dir.resolve().is_relative_to(args.folder.resolve()):
        raise InputError(
            f"The report folder {report_dir} is inside {args.folder}, which inspect only reads. "
            "Name another with --report-dir."
        )
    load_contracts(settings.extensions)
    require_writable(report_dir)
    stored, report = inspect_folder(
        args.folder, settings.model_copy(update={"report_dir": report_dir})
    )
    words = ["mirofish-contracts", "inspect", str(args.folder)]
    stored.command = shlex.join(words + [f"--settings={args.settings}"] * bool(args.settings))
    stored.save(report_dir)
    print(*summary_lines(publish(stored, report, report_dir, None)), sep="\n")
    return report.exit_status()
