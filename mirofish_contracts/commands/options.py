"""The options that several commands share."""

import argparse
from pathlib import Path

from mirofish_contracts.core.settings import FILE_NAME, Settings
from mirofish_contracts.core.settings_file import load_settings
from mirofish_contracts.engine.suite import load_contracts


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--settings", type=Path, metavar="FILE", help=f"the settings file (default: {FILE_NAME})"
    )


def load_settings_and_contracts(args: argparse.Namespace) -> Settings:
    """Reads the settings, and loads the suite's contracts and those of their extensions."""
    settings = load_settings(args.settings)
    load_contracts(settings.extensions)
    return settings


def add_report_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report-dir",
        type=Path,
        metavar="DIR",
        help="where to write the reports (default: the settings' report_dir, or reports; "
        "inspect, estimate and judge use a subfolder if a gate's report is there)",
    )
