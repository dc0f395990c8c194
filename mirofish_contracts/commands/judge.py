"""`mirofish-contracts judge`"""

import argparse
import shutil
from pathlib import Path

from mirofish_contracts.commands.options import add_report_dir, add_settings
from mirofish_contracts.explore import journal
from mirofish_contracts.explore.gathering import load_run, publish
from mirofish_contracts.explore.rejudging import judge_again
from mirofish_contracts.explore.suite import load_contracts
from mirofish_contracts.model.redaction import register
from mirofish_contracts.plugin.settings_file import load_settings
from mirofish_contracts.reporting.baseline import load_baseline
from mirofish_contracts.reporting.files import require_writable
from mirofish_contracts.reporting.redaction import STAND_INS
from mirofish_contracts.reporting.terminal import summary_lines


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a run's report folder")
    parser.add_argument(
        "--baseline", type=Path, metavar="FILE", help="known violations (default: the run's)"
    )
    add_report_dir(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args.settings)
    target = args.report_dir or settings.report_dir
    register(STAND_INS)
    stored = load_run(args.folder)
    require_writable(target)
    load_contracts(settings.extensions)
    file = args.baseline or stored.baseline
    baseline = load_baseline(file) if file else None
    report = judge_again(stored, args.folder, baseline.knows if baseline else lambda *_: False)
    if target.resolve() != args.folder.resolve():
        journal.discard_histories(target)
        shutil.copytree(args.folder / journal.FOLDER, target / journal.FOLDER, dirs_exist_ok=True)
    report = publish(stored, report, target, baseline)
    print(*summary_lines(report), sep="\n")
    return report.exit_status()
