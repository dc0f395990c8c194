"""`mirofish-contracts doctor`"""

import argparse

from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.text import line
from mirofish_contracts.pytest_plugin.options import STACK_OPTIONS, add_options, settings_from
from mirofish_contracts.pytest_plugin.plan import make_plan
from mirofish_contracts.pytest_plugin.preflight import prove_running_stack
from mirofish_contracts.tools.doctor.checks import Check, check_stack


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", metavar="PATH|URL", help="the same as --stack")
    add_options(parser.add_argument, STACK_OPTIONS)


def run(args: argparse.Namespace) -> int:
    args.stack = args.stack or args.path
    checks = diagnose(make_plan(settings_from(args)).settings)
    return 2 if any(each.outcome == "missing" for each in checks) else 0


def diagnose(settings: Settings) -> list[Check]:
    """Checks a stack, and prints each result as it comes."""
    if settings.stack_url:
        try:
            prove_running_stack(settings)
        except SetupError as error:
            return [_printed(Check("missing", "provider", str(error)))]
        _printed(Check("ok", "provider", "the stack is using the scripted provider"))
    return [_printed(each) for each in check_stack(settings)]


def _printed(check: Check) -> Check:
    first, *rest = redact(check.detail).splitlines() or [""]
    print(f"{check.outcome:<8}{check.subject:<16}{line(first)}")
    for each in (*rest, *(check.suggestion.toml.splitlines() if check.suggestion else ())):
        print(f"{'':<24}{line(each)}".rstrip())
    return check
