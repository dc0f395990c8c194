"""The `mirofish-contracts` command."""

import argparse
import gc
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
    "show": "print the details of the last run, or of one violation",
    "list": "list the contracts, and the reference stack's defects that they catch",
    "explain": "say what a contract tries, why it matters, and what counts as a fix",
    "init": "set up a fork: write its settings, baseline, CI workflow and .gitignore lines",
    "doctor": "check a stack, and say what is missing and how to fix it",
    "replay": "rerun violations' scenarios; exits 0 if fixed, 1 if still failing, 2 if unsure",
    "pin": "copy replay files or a corpus to the pins folder, so that every run replays them",
    "provider": "serve the scripted LLM provider for a stack that you start yourself, until Ctrl-C",
    "baseline": "record a report's violations as known, so that only new ones fail the gate",
    "compare": "show what is new, fixed and changed between two runs",
    "merge": "join the reports of a run's shards into one",
    "judge": "run the contracts on a report folder's stored histories, without a stack",
    "inspect": "run the contracts on the past runs in a stack's uploads folder",
    "estimate": "say what a request would cost: its hours, rounds, agents, calls and tokens",
}


def main(arguments: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # The default spends a tenth of a short run on the imports' objects.
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run(arguments)
    except SystemExit as ending:  # From argparse, which has said why.
        if ending.code:
            _report_failure(arguments, None)
        raise
    except BrokenPipeError:
        sys.stdout = io.StringIO()
    except (SuiteError, OSError) as error:
        _report_failure(arguments, describe(error))
    except KeyboardInterrupt:
        _report_failure(arguments, "interrupted")
    except Exception:
        # Python's own exit status would be 1, which means a regression.
        crash = f"the suite itself failed. Please report it.\n{traceback.format_exc()}"
        _report_failure(arguments, crash)
    return 2


def _run(arguments: list[str]) -> int:
    parser = _parser(arguments[:1])
    args, unknown = parser.parse_known_args(arguments)
    if args.command == "run":
        args.pytest_arguments = arguments[1:]
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return int(args.run(args))


def _report_failure(arguments: list[str], reason: str | None) -> None:
    """Prints the error, and replaces the earlier reports so that they do not look current."""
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
        epilog="Exit status: 0 no new violation, 1 a regression, 2 an error or no clear result.",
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
