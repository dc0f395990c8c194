"""`mirofish-contracts replay`"""

import argparse
import contextlib
import math
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mirofish_contracts.explore.control import Control
from mirofish_contracts.explore.lab import Lab
from mirofish_contracts.explore.replays import Replay, load_replay, replay_files
from mirofish_contracts.explore.trial import judge
from mirofish_contracts.model.errors import InputError, SetupError
from mirofish_contracts.model.judging import CONTRACTS
from mirofish_contracts.model.redaction import redact
from mirofish_contracts.model.results import ContractResult, StackKind
from mirofish_contracts.model.settings import Settings
from mirofish_contracts.model.steps import Step
from mirofish_contracts.plugin.options import STACK_OPTIONS, add_options, settings_from
from mirofish_contracts.plugin.planning import make_plan
from mirofish_contracts.plugin.preflight import identify_stack, prove_running_stack
from mirofish_contracts.reporting.loading import load_report
from mirofish_contracts.reporting.outline import stack_name
from mirofish_contracts.reporting.sorting import require_same_kind
from mirofish_contracts.reporting.text import line
from mirofish_contracts.stack.checkout import Checkout, find_checkout
from mirofish_contracts.stack.services.database import Database
from mirofish_contracts.stack.services.engine import fork_server
from mirofish_contracts.stack.tracing import Tracing
from mirofish_contracts.stack.waiting import until
from mirofish_contracts.stack.workspace import Workspace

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
            lab = Lab(settings, fork_server=server, database=database, tracing=Tracing())
            with contextlib.closing(lab):
                return _replay_all(replays, lab, shows_steps=args.watch or sys.stderr.isatty())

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


def _replay_all(replays: dict[Path, Replay], lab: Lab, *, shows_steps: bool) -> int:
    control, stack, statuses = Control(lab), identify_stack(lab.settings), set()

    def answer(path: Path) -> tuple[int, str]:
        replay = replays[path]

        def show(step: Step) -> None:
            print(line(f"  {replay.violation}: {step}", limit=160), file=sys.stderr)

        status, detail = _answer(replay, lab, control, show if shows_steps else None)
        if status == 0 and (replay.stack, stack.kind) == ("unknown", "reference"):
            remedy = 'Name yours with --stack, or add "stack": "reference" to the file'
            return 2, f"{path} does not say which stack it came from. {remedy}"
        return status, detail

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            for replay, (status, detail) in zip(
                replays.values(), pool.map(answer, replays), strict=True
            ):
                statuses.add(status)
                print(line(f"{_ANSWERS[status]}: {replay.violation}"))
                print(f"  {line(redact(detail))}")
        except BaseException:
            lab.close()
            raise
    print(line(redact(f"Stack: {stack_name(stack)}")))
    return 1 if 1 in statuses else max(statuses)


def _files_in(path: Path) -> list[Path]:
    """A report folder stands for its `replays`."""
    if not path.is_dir():
        return [path]
    if files := replay_files(path / "replays" if (path / "report.json").exists() else path):
        return files
    raise InputError(f"{path} holds no replay file. Name a report's replays folder.")


def _load(path: Path, settings: Settings) -> Replay:
    replay = load_replay(path)
    if replay.stack == "unknown":
        replay = replay.model_copy(update={"stack": _kind_of_its_report(path)})
    if settings.stack_kind == "reference":
        require_same_kind(str(path), replay.stack, settings.stack_kind)
    return replay


def _kind_of_its_report(file: Path) -> StackKind:
    """A file of format 1 names no stack, but may still lie in its report's folder."""
    with contextlib.suppress(InputError):
        if file.resolve().parent.name == "replays":
            return load_report(file.resolve().parents[1] / "report.json").stack.kind
    return "unknown"


def _answer(
    replay: Replay, lab: Lab, control: Control, on_step: Callable[[Step], None] | None
) -> tuple[int, str]:
    if replay.scenario.needs_processes and lab.settings.stack_url:
        return 2, "it must own the stack's processes: pass --stack a checkout instead of a URL"
    contract = CONTRACTS[replay.contract]
    result, others = ContractResult(), []
    for _ in range(replay.runs_needed):
        if obstacle := control.known_obstacle(contract.behind):
            return 2, obstacle
        history = lab.run(replay.scenario, on_step=on_step)
        control.annotate(history)
        trial = judge(history, [contract], {contract.id}, lambda *_: False)
        if obstacle := control.quick_obstacle(contract.behind):
            return 2, obstacle
        if violation := trial.violations.get((replay.violation, replay.place)):
            return 1, violation.message
        others += [each for (_, place), each in trial.violations.items() if place == replay.place]
        result.absorb(trial.evidence.contracts.get(contract.id, ContractResult()))
    if others:
        return 1, f"it now fails as {others[0].id}: {others[0].message}"
    if result.doubts or not result.checked:
        return 2, result.doubts[0] if result.doubts else history.obstacle()
    return 0, f"{contract.id} held there in {replay.runs_needed} run(s) of: {replay.scenario}"
