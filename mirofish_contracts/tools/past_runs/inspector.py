"""Reads a folder of past runs one run at a time, and stores and judges each one's history."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from mirofish_contracts.core.contract import CONTRACTS, switched_off_by
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.history import HappyPathAnswers, History
from mirofish_contracts.core.observations import Work
from mirofish_contracts.core.results import RunReport, StackInfo
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import AwaitEnd
from mirofish_contracts.core.text import printable
from mirofish_contracts.engine.journal import Begun, Journal
from mirofish_contracts.engine.run_report import Run
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.transitions import run_state
from mirofish_contracts.reporting.folder import ReportFolder
from mirofish_contracts.tools.past_runs.discovery import stored_folders
from mirofish_contracts.tools.past_runs.folder import Folder
from mirofish_contracts.tools.past_runs.histories import report_history, run_history
from mirofish_contracts.tools.past_runs.verdicts import judge_past_runs

# Healthy runs show what the stack says when nothing is wrong.
_HEALTHY_RUNS, _RUNS_SEARCHED = 2, 50


def inspect_folder(root: Path, settings: Settings, folder: ReportFolder) -> tuple[Run, RunReport]:
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Name the stack's uploads folder.")
    problems: list[str] = []
    if not next(stored_folders(root, problems), None) and not problems:
        raise InputError(
            f"{root} holds no stored simulation or report. Name the stack's uploads folder, "
            "which has simulations/ID/state.json in it."
        )
    began, off = time.monotonic(), switched_off_by(settings.disabled)
    heading = RunReport(
        stack=StackInfo(kind="stored", name=printable(str(root))),
        profile="inspect",
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    folder.set_aside_reports()
    folder.set_aside_histories()
    journal = Journal(folder.path, Begun(property="inspect"))

    def stored() -> Iterator[tuple[str, History]]:
        try:
            healthy = _healthy_answers(root, settings)
            for place, history in _histories(root, settings, heading.errors):
                history.healthy = healthy
                journal.store(history, place=place)
                yield place, history
        except KeyboardInterrupt:
            heading.interrupted = True
        heading.seconds = time.monotonic() - began

    run = Run(heading=heading, contracts=sorted(CONTRACTS.keys() - off), switched_off=off)
    return run, judge_past_runs(run, stored())


def _histories(root: Path, settings: Settings, errors: list[str]) -> Iterator[tuple[str, History]]:
    for kind, path in stored_folders(root, errors):
        place = path.relative_to(root).as_posix() if path != root else root.resolve().name
        read = run_history if kind == "simulations" else report_history
        yield printable(place), read(Folder(path, errors), settings)


def _healthy_answers(root: Path, settings: Settings) -> HappyPathAnswers:
    answers = HappyPathAnswers()
    searched = (history for _, history in islice(_histories(root, settings, []), _RUNS_SEARCHED))
    for history in islice(filter(_is_healthy, searched), _HEALTHY_RUNS):
        for act in history.acts:
            answers.learn(act)
    return answers


def _is_healthy(history: History) -> bool:
    """Whether the run completed with every agent, and lost no turn."""
    if not (end := history.act(AwaitEnd)) or run_state(history, end) != "completed":
        return False
    work, agents = end.saw(Work), history.scenario.script.agents
    personas = [e.data["profiles"] for e in history.exchanges() if e.route == routes.PROFILES]
    return bool(work.turns) and work.lost_turns == 0 and all(len(p) == agents for p in personas)
