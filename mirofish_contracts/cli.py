"""The `mirofish-contracts` command."""

import argparse
import importlib
import io
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from mirofish_contracts.model.errors import SuiteError
from mirofish_contracts.reporting.redaction import redact
from mirofish_contracts.reporting.text import line

COMMANDS = (
    *("run", "list", "doctor", "replay", "pin", "provider"),
    *("baseline", "compare", "merge", "judge", "inspect"),
)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    parser = _parser(arguments[:1])
    args, unknown = parser.parse_known_args(arguments)
    if args.command == "run":
        args.pytest_arguments = arguments[1:]
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        return int(args.run(args))
    except SuiteError as error:
        for each in redact(f"mirofish-contracts: {error}").splitlines():
            print(line(each, limit=None), file=sys.stderr)
    except KeyboardInterrupt:
        print("mirofish-contracts: interrupted", file=sys.stderr)
    except BrokenPipeError:
        sys.stdout = io.StringIO()
    return 2


def _parser(first: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mirofish-contracts",
        description="Contract tests for MiroFish and its forks.",
        epilog="Exit status: 0 nothing new is violated, 1 a new violation, 2 could not tell.",
    )
    parser.add_argument("--version", action="version", version=version("mirofish-contracts"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    # Loading only the command that was asked for keeps the small ones quick.
    for name in [each for each in COMMANDS if each in first] or COMMANDS:
        module = importlib.import_module(f"mirofish_contracts.commands.{name}")
        command = commands.add_parser(
            name, help=module.HELP, description=module.HELP, allow_abbrev=False
        )
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser
