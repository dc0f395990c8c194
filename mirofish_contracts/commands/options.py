"""The options that several commands share."""

import argparse
from pathlib import Path

from mirofish_contracts.core.settings import FILE_NAME


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--settings", type=Path, metavar="FILE", help=f"the settings file (default: {FILE_NAME})"
    )


def add_report_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report-dir",
        type=Path,
        metavar="DIR",
        help="where to write the reports (default: the settings' report_dir, or reports; "
        "inspect, estimate and judge use a subfolder if a gate's report is there)",
    )
