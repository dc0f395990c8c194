"""`mirofish-contracts doctor`"""

import argparse

from mirofish_contracts.commands.doctor_checks import examine, show
from mirofish_contracts.pytest_plugin.options import STACK_OPTIONS, add_options, settings_from
from mirofish_contracts.pytest_plugin.plan import make_plan


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", metavar="PATH|URL", help="the same as --stack")
    add_options(parser.add_argument, STACK_OPTIONS)


def run(args: argparse.Namespace) -> int:
    args.stack = args.stack or args.path
    settings = make_plan(settings_from(args)).settings
    status = 0
    for check in examine(settings):
        show(check)
        status = 2 if check.outcome == "missing" else status
    return status
