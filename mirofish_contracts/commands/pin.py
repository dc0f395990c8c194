"""`mirofish-contracts pin`"""

import argparse
from pathlib import Path

from mirofish_contracts.commands import options
from mirofish_contracts.engine.replay_file import load_replay


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="a replay file")
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = options.load_settings_and_contracts(args)
    for replay in [load_replay(path) for path in args.files]:
        print(f"Pinned {replay.save_in(settings.pins, replace=False)}")
    return 0
