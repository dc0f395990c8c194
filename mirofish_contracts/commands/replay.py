"""`mirofish-contracts replay`"""

import argparse
import contextlib
from pathlib import Path

from mirofish_contracts.explore.control import Control
from mirofish_contracts.explore.lab import Lab
from mirofish_contracts.explore.replays import Replay, load_replay
from mirofish_contracts.explore.trial import judge
from mirofish_contracts.model.errors import InputError
from mirofish_contracts.model.judging import CONTRACTS
from mirofish_contracts.model.results import ContractResult, StackKind
from mirofish_contracts.plugin.options import STACK_OPTIONS, add_options, settings_from
from mirofish_contracts.plugin.planning import make_plan
from mirofish_contracts.plugin.preflight import identify_stack, prove_running_stack
from mirofish_contracts.reporting.loading import load_report
from mirofish_contracts.reporting.outline import stack_name
from mirofish_contracts.reporting.redaction import redact
from mirofish_contracts.reporting.sorting import require_same_kind
from mirofish_contracts.reporting.text import line

HELP = "run a violation's scenario again: still failing (1), fixed (0), or could not tell (2)"
_ANSWERS = ("fixed", "still failing", "could not tell")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="from a report's replays/ folder")
    add_options(parser.add_argument, STACK_OPTIONS)


def run(args: argparse.Namespace) -> int:
    settings = make_plan(settings_from(args)).settings
    replay = load_replay(args.file)
    stack = identify_stack(settings)
    origin = replay.stack if replay.stack != "unknown" else _kind_of_its_report(args.file)
    if stack.kind == "reference" and origin != "unknown":
        require_same_kind(str(args.file), origin, stack.kind)
    if settings.stack_url:
        prove_running_stack(settings)
    with contextlib.closing(Lab(settings)) as lab:
        status, detail = _answer(replay, lab)
    if status == 0 and (origin, stack.kind) == ("unknown", "reference"):
        status, detail = (
            2,
            (
                f"{args.file} does not say which stack it came from. Name yours with --stack, or "
                'add "stack": "reference" to the file'
            ),
        )
    print(line(f"{_ANSWERS[status]}: {replay.violation}"))
    print(f"  {line(redact(detail, lab.secrets | settings.secrets()))}")
    print(f"  {line(redact(f'Stack: {stack_name(stack)}'))}")
    return status


def _kind_of_its_report(file: Path) -> StackKind:
    """A file of format 1 names no stack, but may still lie in its report's folder."""
    with contextlib.suppress(InputError):
        if file.resolve().parent.name == "replays":
            return load_report(file.resolve().parents[1] / "report.json").stack.kind
    return "unknown"


def _answer(replay: Replay, lab: Lab) -> tuple[int, str]:
    if replay.scenario.needs_processes and lab.settings.stack_url:
        return 2, "it must own the stack's processes: pass --stack a checkout instead of a URL"
    contract, control = CONTRACTS[replay.contract], Control(lab)
    result, others = ContractResult(), []
    for _ in range(replay.runs_needed):
        if obstacle := control.known_obstacle(contract.behind):
            return 2, obstacle
        history = lab.run(replay.scenario)
        control.annotate(history)
        trial = judge(history, [contract], {contract.id}, lambda *_: False)
        if obstacle := control.obstacle(contract.behind):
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
