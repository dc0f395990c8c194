"""`mirofish-contracts run`"""

import argparse

import pytest

from mirofish_contracts.explore import suite
from mirofish_contracts.plugin.options import (
    RUN_OPTIONS,
    STACK_OPTIONS,
    add_options,
    with_values_joined,
)

HELP = "run the suite against a stack; any other option goes to pytest"


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument, STACK_OPTIONS | RUN_OPTIONS)
    parser.add_argument("-n", metavar="N|auto", help="the number of workers (default: none)")


def run(args: argparse.Namespace) -> int:
    root = suite.ROOT
    own = [f"--config-file={root / 'pytest.ini'}", f"--rootdir={root}", str(root / "tests")]
    return min(2, int(pytest.main([*own, *with_values_joined(args.pytest_arguments)])))
