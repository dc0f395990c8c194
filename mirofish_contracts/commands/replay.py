"""`mirofish-contracts replay`"""

import argparse
import contextlib
import math
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mirofish_contracts.core.errors import InputError, SetupError
from mirofish_contracts.core.redaction import redact
from mirofish_contracts.core.results import ContractResult
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import Step
from mirofish_contracts.core.text import line
from mirofish_contracts.core.waiting import until
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.replay_file import FORMAT, Replay, load_replay, replay_files
from mirofish_contracts.engine.replayer import FAILING, FIXED, UNSURE, Answer, Replayer
from mirofish_contracts.pytest_plugin.options import STACK_OPTIONS, add_options, settings_from
from mirofish_contracts.pytest_plugin.plan import make_plan
from mirofish_contracts.pytest_plugin.preflight import identify_stack, prove_running_stack
from mirofish_contracts.reporting.gate import require_same_kind
from mirofish_contracts.reporting.reader import load_report
from mirofish_contracts.reporting.summary import stack_name
from mirofish_contracts.stack.checkout import Checkout, find_checkout
from mirofish_contracts.stack.services.oasis import fork_server
from mirofish_contracts.stack.tracing import Tracing
from mirofish_contracts.stack.workspace import Workspace
from mirofish_contracts.stores.neo4j.server import Database

_AT_ONCE = 6
_ANSWERS = ("fixed", "still failing", "could not tell")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", type=Path, nargs="+", metavar="FILE|DIR", help="a replay file, or a folder of them"
    )
    parser.add_argument(
        "--watch", action="store_true", help="replay whenever the checkout changes, until Ctrl-C"
    )
    add_options(parser.add_argument, STACK_OPTIONS)


def run(args: argparse.Namespace) -> int:
    settings = make_plan(settings_from(args)).settings
    if args.watch and settings.stack_kind != "checkout":
        raise InputError("--watch needs files to watch. Name a checkout with --stack.")
    replays = {path: _load(path, settings) for given in args.files for path in _files_in(given)}
    if settings.stack_url:
        prove_running_stack(settings)
    with fork_server(settings) as server, contextlib.closing(Workspace()) as workspace:
        database = Database(workspace, settings.timing.start)

        def replay_all() -> int:
            # The probes keep concurrent calls abreast, as in the run that found the race.
            executor = Executor(settings, fork_server=server, database=database, tracing=Tracing())
            with contextlib.closing(executor):
                return _replay_all(replays, executor, shows_steps=args.watch or sys.stderr.isatty())

        return _watch(find_checkout(settings), replay_all) if args.watch else replay_all()


def _watch(checkout: Checkout, replay_all: Callable[[], int]) -> int:
    """Returns the last answer's status, on Ctrl-C."""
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
    stack, statuses = identify_stack(executor.settings), set()

    def show(violation_id: str, step: Step) -> None:
        print(line(f"  {violation_id}: {step}", limit=160), file=sys.stderr)

    replayer = Replayer(executor, show if shows_steps else None)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            asked = {
                path: [pool.submit(replayer.answer, replay, case) for case in replay.cases]
                for path, replay in replays.items()
            }
            for path, replay in replays.items():
                answers = [each.result() for each in asked[path]]
                is_unnamed = (replay.stack, stack.kind) == ("unknown", "reference")
                if is_unnamed and _worst(each.status for each in answers) == FIXED:
                    remedy = 'Name yours with --stack, or add "stack": "reference" to the file'
                    doubt = f"{path} does not say which stack it came from. {remedy}"
                    answers = [Answer(UNSURE, doubt)]
                statuses.add(_tell(replay.violation, answers))
        except BaseException:
            executor.close()
            raise
    print(line(redact(f"Stack: {stack_name(stack)}")))
    return _worst(statuses)


def _tell(violation_id: str, answers: list[Answer]) -> int:
    """Prints what became of a violation at each of its places, and returns its status."""
    status = _worst(each.status for each in answers)
    print(line(f"{_ANSWERS[status]}: {violation_id}"))
    for each in sorted(answers, key=lambda each: each.status == FIXED):
        where = f"{_ANSWERS[each.status]} at {each.place or '(general)'}: " if answers[1:] else ""
        print(f"  {line(redact(where + each.detail))}")
    return status


def _worst(statuses: Iterable[int]) -> int:
    return max(statuses, key=(FIXED, UNSURE, FAILING).index)


def _files_in(path: Path) -> list[Path]:
    """A report folder stands for its `replays`."""
    if not path.is_dir():
        return [path]
    if files := replay_files(path / "replays" if (path / "report.json").exists() else path):
        return files
    raise InputError(f"{path} holds no replay file. Name a report's replays folder.")


def _load(path: Path, settings: Settings) -> Replay:
    replay = load_replay(path)
    if replay.format < FORMAT:
        replay = _completed_from_its_report(replay, path)
    if settings.stack_kind == "reference":
        require_same_kind(str(path), replay.stack, settings.stack_kind)
    return replay


def _completed_from_its_report(replay: Replay, file: Path) -> Replay:
    """Adds what earlier formats lack, if the file still lies in its report's folder."""
    if file.resolve().parent.name != "replays":
        return replay
    with contextlib.suppress(InputError):
        report = load_report(file.resolve().parents[1] / "report.json")
        if replay.stack == "unknown":
            replay = replay.model_copy(update={"stack": report.stack.kind})
        for violation in report.contracts.get(replay.contract, ContractResult()).violations:
            if violation.id == replay.violation and violation.scenario is not None:
                cases = Replay.of(violation, replay.stack).cases
                others = tuple(each for each in cases if each.place != replay.place)
                replay = replay.model_copy(update={"elsewhere": others})
    return replay
