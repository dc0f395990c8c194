"""The `mirofish-contracts` command."""

import argparse
import importlib
import io
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version

from mirofish_contracts.core.errors import SuiteError, describe

COMMANDS = {
    "run": "run the suite against a stack; any other option goes to pytest",
    "list": "show the contracts, and the reference stack's defects that they catch",
    "explain": "say what a contract tries, why it matters, and what counts as a fix",
    "init": "write a fork's settings, baseline, workflow and ignore lines",
    "doctor": "check a stack, and say what is missing and how to fix it",
    "replay": "run violations' scenarios again: still failing (1), fixed (0), could not tell (2)",
    "pin": "keep replay files in the pins folder, so that every run replays them",
    "provider": "serve the scripted provider for a stack that you start yourself, until Ctrl-C",
    "baseline": "record a report's violations as known, so that only new ones fail the gate",
    "compare": "show what is new, fixed and changed between two runs",
    "merge": "join the reports of a run's shards into one",
    "judge": "judge the histories in a report folder again, with no stack",
    "inspect": "judge the past runs in a stack's uploads folder, with nothing running",
    "estimate": "say what a request would cost: its hours, rounds, agents, calls and tokens",
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run(arguments)
    except SystemExit as ending:  # From argparse, which has said why.
        if ending.code:
            _refuse(arguments, None)
        raise
    except BrokenPipeError:
        sys.stdout = io.StringIO()
    except (SuiteError, OSError) as error:
        _refuse(arguments, describe(error))
    except KeyboardInterrupt:
        _refuse(arguments, "interrupted")
    except Exception:
        # Python's own exit status would be 1, which means a regression.
        _refuse(arguments, f"the suite itself failed. Please report it.\n{traceback.format_exc()}")
    return 2


def _run(arguments: list[str]) -> int:
    parser = _parser(arguments[:1])
    args, unknown = parser.parse_known_args(arguments)
    if args.command == "run":
        args.pytest_arguments = arguments[1:]
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return int(args.run(args))


def _refuse(arguments: list[str], reason: str | None) -> None:
    # Imported only now, so that `--help` is quick.
    from mirofish_contracts.core.redaction import redact
    from mirofish_contracts.core.text import line
    from mirofish_contracts.pytest_plugin.failed_start import NOT_BEGUN, record_refusal

    for each in redact(f"mirofish-contracts: {reason}").splitlines() if reason else ():
        print(line(each, limit=None), file=sys.stderr)
    if arguments:
        record_refusal(arguments[0], arguments[1:], reason or NOT_BEGUN)


def _parser(first: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mirofish-contracts",
        description="Contract tests for MiroFish and its forks.",
        epilog="Exit status: 0 nothing new is violated, 1 a new violation, 2 could not tell.",
    )
    parser.add_argument("--version", action="version", version=version("mirofish-contracts"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Loading only the command that was asked for keeps the small ones quick.
        if name in first:
            module = importlib.import_module(f"mirofish_contracts.commands.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser
