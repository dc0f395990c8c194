"""`mirofish-contracts judge`"""

import argparse
import shutil
from pathlib import Path

from mirofish_contracts.commands import options
from mirofish_contracts.core.redaction import register
from mirofish_contracts.engine.journal import journals_in
from mirofish_contracts.engine.run_report import load_run, publish
from mirofish_contracts.reporting.baseline import load_baseline
from mirofish_contracts.reporting.folder import ReportFolder, default_folder
from mirofish_contracts.reporting.ownership import HISTORIES
from mirofish_contracts.reporting.redaction import STAND_INS
from mirofish_contracts.reporting.screen import terminal_lines
from mirofish_contracts.tools.past_runs.rejudge import judge_again


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a run's report folder")
    add("--baseline", type=Path, metavar="FILE", help="known violations (default: the run's)")
    options.add_report_dir(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = options.load_settings_and_contracts(args)
    source = args.folder.resolve()
    target = args.report_dir or settings.report_dir
    if not args.report_dir and target.resolve() != source:
        target = default_folder(target, "judge")
    register(STAND_INS)
    stored = load_run(args.folder)
    file = args.baseline or stored.baseline
    baseline = load_baseline(file) if file else None
    with ReportFolder(target).claimed() as folder:
        report = judge_again(stored, args.folder, baseline.knows if baseline else lambda *_: False)
        in_place = target.resolve() == source
        folder.set_aside_results(in_place=in_place)
        if not in_place:
            stored.model_copy(update={"rejudged": True}).save(target)
            for path in journals_in(args.folder):
                shutil.copyfile(path, target / HISTORIES / path.name)
        report = publish(stored, report, target, baseline)
        folder.discard_previous(report)
    print(*terminal_lines(report, target), sep="\n")
    return report.exit_status()
