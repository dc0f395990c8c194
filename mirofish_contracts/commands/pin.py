"""`mirofish-contracts pin`"""

import argparse
from pathlib import Path

from mirofish_contracts.commands.options import add_settings
from mirofish_contracts.core.settings_file import load_settings
from mirofish_contracts.engine import suite
from mirofish_contracts.engine.replay_file import load_replay


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="a replay file")
    add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args.settings)
    suite.load_contracts(settings.extensions)
    for replay in [load_replay(path) for path in args.files]:
        print(f"Pinned {replay.save_in(settings.pins, replace=False)}")
    return 0
