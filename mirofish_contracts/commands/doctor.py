"""`mirofish-contracts doctor`"""

import argparse

from mirofish_contracts.commands.examining import examine
from mirofish_contracts.plugin.options import STACK_OPTIONS, add_options, settings_from
from mirofish_contracts.plugin.planning import make_plan
from mirofish_contracts.reporting.redaction import redact
from mirofish_contracts.reporting.text import line


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", metavar="PATH|URL", help="the same as --stack")
    add_options(parser.add_argument, STACK_OPTIONS)


def run(args: argparse.Namespace) -> int:
    args.stack = args.stack or args.path
    settings = make_plan(settings_from(args)).settings
    status = 0
    for check in examine(settings):
        first, *rest = redact(check.detail, settings.secrets()).splitlines() or [""]
        print(f"{check.outcome:<8}{check.subject:<16}{line(first)}")
        for each in rest:
            print(f"{'':<24}{line(each)}")
        status = 2 if check.outcome == "missing" else status
    return status
