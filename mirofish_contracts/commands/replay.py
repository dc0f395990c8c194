"""`mirofish-contracts replay`"""

import argparse
import contextlib
import math
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mirofish_contracts.core.errors import InputError, SetupError
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.steps import Step
from mirofish_contracts.core.text import line
from mirofish_contracts.core.waiting import until
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.replay_file import Replay, load_replay, replay_files
from mirofish_contracts.engine.replayer import Answer, Replayer, Status
from mirofish_contracts.pytest_plugin.options import STACK_OPTIONS, add_options, settings_from
from mirofish_contracts.pytest_plugin.plan import make_plan
from mirofish_contracts.pytest_plugin.preflight import identify_stack, prove_running_stack
from mirofish_contracts.reporting.gate import require_same_kind
from mirofish_contracts.reporting.summary import stack_name
from mirofish_contracts.stack.checkout import Checkout, find_checkout
from mirofish_contracts.stack.services.oasis import fork_server
from mirofish_contracts.stack.tracing import Tracing
from mirofish_contracts.stack.workspace import Workspace
from mirofish_contracts.stores.base import StoreServers

_THREADS = 6
_EXIT_STATUSES: dict[Status, int] = {"still failing": 1, "could not tell": 2, "fixed": 0}
_WORST_FIRST = list(_EXIT_STATUSES)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE|DIR", help="replay files, or their folder")
    add("--watch", action="store_true", help="replay whenever the checkout changes, until Ctrl-C")
    add_options(add, STACK_OPTIONS)


def run(args: argparse.Namespace) -> int:
    settings = make_plan(settings_from(args)).settings
    if args.watch and settings.stack_kind != "checkout":
        raise InputError("--watch needs files to watch. Name a checkout with --stack.")
    replays = {path: load_replay(path) for given in args.files for path in _files_in(given)}
    if settings.stack_kind == "reference":
        for path, replay in replays.items():
            require_same_kind(str(path), replay.stack, "reference")
    if settings.stack_url:
        prove_running_stack(settings)
    with fork_server(settings) as server, contextlib.closing(Workspace()) as workspace:
        stores = StoreServers(workspace, settings.timing.start)

        def replay_all() -> int:
            # Tracing keeps concurrent requests in step, as in the run that found the race.
            executor = Executor(settings, fork_server=server, database=stores, tracing=Tracing())
            with contextlib.closing(executor):
                return _replay_all(replays, executor, shows_steps=args.watch or sys.stderr.isatty())

        return _watch(find_checkout(settings), replay_all) if args.watch else replay_all()


def _watch(checkout: Checkout, replay_all: Callable[[], int]) -> int:
    """Replays after each change of the checkout. Returns the last exit status, on Ctrl-C."""
    status = 2
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            status, files = 2, checkout.modification_times()
            try:
                status = replay_all()
            except SetupError as error:  # A half-written fix may not even start.
                print(*(line(each) for each in redact(str(error)).splitlines()), sep="\n")
            print(line(f"Watching {checkout.path}. Ctrl-C ends it."))
            _await_change(checkout, files)
    return status


def _await_change(checkout: Checkout, before: dict[Path, int]) -> None:
    until(lambda: checkout.modification_times() != before, math.inf)


def _replay_all(replays: dict[Path, Replay], executor: Executor, *, shows_steps: bool) -> int:
    stack, statuses = identify_stack(executor.settings), list[Status]()

    def show(violation_id: str, step: Step) -> None:
        print(line(f"  {violation_id}: {step}", limit=160), file=sys.stderr)

    replayer = Replayer(executor, show if shows_steps else None)
    with ThreadPoolExecutor(_THREADS) as pool:
        try:
            asked = {
                path: [pool.submit(replayer.answer, replay, case) for case in replay.cases]
                for path, replay in replays.items()
            }
            for path, replay in replays.items():
                answers = [each.result() for each in asked[path]]
                is_fixed = all(each.status == "fixed" for each in answers)
                if is_fixed and (replay.stack, stack.kind) == ("unknown", "reference"):
                    advice = 'Name yours with --stack, or add "stack": "reference" to the file'
                    doubt = f"{path} does not say which stack it came from. {advice}"
                    answers = [Answer("could not tell", doubt)]
                statuses.append(_print_answers(replay.violation, answers))
        except BaseException:
            executor.close()
            raise
    print(line(redact(f"Stack: {stack_name(stack)}")))
    return _EXIT_STATUSES[min(statuses, key=_WORST_FIRST.index)]


def _print_answers(violation_id: str, answers: list[Answer]) -> Status:
    """Prints the answer at each place of a violation, and returns the worst status."""
    answers = sorted(answers, key=lambda each: _WORST_FIRST.index(each.status))
    print(line(f"{answers[0].status}: {violation_id}"))
    for each in answers:
        where = f"{each.status} at {each.place or '(general)'}: " if len(answers) > 1 else ""
        print(f"  {line(redact(where + each.detail))}")
    return answers[0].status


def _files_in(path: Path) -> list[Path]:
    """Returns the file itself, or the replay files in a folder or a report folder."""
    if not path.is_dir():
        return [path]
    if files := replay_files(path / "replays" if (path / "report.json").exists() else path):
        return files
    raise InputError(f"{path} holds no replay file. Name a report's replays folder.")
