"""Judges a folder of past runs, one run at a time."""

import itertools
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mirofish_contracts.core.contract import CONTRACTS, switched_off_by
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.history import HappyPathAnswers, History
from mirofish_contracts.core.observations import Work
from mirofish_contracts.core.results import MOST_REASONS, RunReport, StackInfo, Violation
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import AwaitEnd
from mirofish_contracts.core.text import number, printable
from mirofish_contracts.engine.journal import Begun, Journal
from mirofish_contracts.engine.judge import contract_of, judge
from mirofish_contracts.engine.run_report import Run, blank_result
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.transitions import run_state
from mirofish_contracts.reporting.folder import ReportFolder
from mirofish_contracts.reporting.summary import RUNS_TABLE
from mirofish_contracts.tools.past_runs.discovery import stored_folders
from mirofish_contracts.tools.past_runs.folder import Folder
from mirofish_contracts.tools.past_runs.histories import report_history, run_history

_HEALTHY_RUNS = 2
_SEARCHED_FOR_THEM = 50


def inspect_folder(root: Path, settings: Settings, folder: ReportFolder) -> tuple[Run, RunReport]:
    """A violation's places are the folders in which it shows."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Name the stack's uploads folder.")
    began, off = time.monotonic(), switched_off_by(settings.disabled)
    heading = RunReport(
        stack=StackInfo(kind="stored", name=printable(str(root))),
        profile="inspect",
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    problems: list[str] = []
    if not next(stored_folders(root, problems), None) and not problems:
        raise InputError(
            f"{root} holds no stored simulation or report. Name the stack's uploads folder, "
            "which has simulations/ID/state.json in it."
        )
    folder.set_aside_reports()
    folder.set_aside_histories()
    journal = Journal(folder.path, Begun(property="inspect"))

    def stored() -> Iterator[tuple[str, History]]:
        try:
            healthy = _healthy(root, settings)
            for place, history in _histories(root, settings, heading.errors):
                history.healthy = healthy
                journal.store(history, place=place)
                yield place, history
        except KeyboardInterrupt:
            heading.interrupted = True
        heading.seconds = time.monotonic() - began

    run = Run(heading=heading, contracts=sorted(CONTRACTS.keys() - off), switched_off=off)
    return run, judge_past_runs(run, stored())


def judge_past_runs(run: Run, histories: Iterable[tuple[str, History]]) -> RunReport:
    results = {name: blank_result(name) for name in sorted((*run.contracts, *run.switched_off))}
    contracts = [CONTRACTS[name] for name in run.contracts if CONTRACTS[name].judges_stored]
    judged, rows = {each.id for each in contracts}, {}
    # Not `RunReport.absorb`, which copies every earlier place each time.
    violations: dict[str, Violation] = {}
    for place, history in histories:
        trial = judge(history, contracts, judged, lambda *_: False)
        for name, found in trial.evidence.contracts.items():
            results[name].examples += found.examples
            results[name].checked += [place] * found.examples
            results[name].doubts += [f"{place}: {doubt}" for doubt in found.doubts]
        for (name, _), each in trial.violations.items():
            first = Violation(id=name, message=each.message, place=place)
            violations.setdefault(name, first).places[place] = each.message
        broken = sorted(set(map(contract_of, trial.violations)))
        rows[place] = _cells(history) | {"violated": ", ".join(broken)}
    for name, violation in sorted(violations.items()):
        results[name.partition("/")[0]].violations.append(violation)
    for name, result in results.items():
        why_not = (
            "no stored run puts it to the test"
            if name in judged
            else "stored files cannot decide it"
        )
        result.skips = [] if result.checked else [run.switched_off.get(name, why_not)]
        result.properties_run = ["inspect"] * bool(result.checked)
        del result.doubts[MOST_REASONS:]
        result.settle()
    return run.heading.model_copy(update={"contracts": results, "tables": {RUNS_TABLE: rows}})


def _histories(
    root: Path, settings: Settings, problems: list[str]
) -> Iterator[tuple[str, History]]:
    for kind, path in stored_folders(root, problems):
        place = path.relative_to(root).as_posix() if path != root else root.resolve().name
        read = run_history if kind == "simulations" else report_history
        yield printable(place), read(Folder(path, problems), settings)


def _healthy(root: Path, settings: Settings) -> HappyPathAnswers:
    """The answers of runs that completed and lost nothing, if the folder has any."""

    def is_healthy(history: History) -> bool:
        end, agents = history.act(AwaitEnd), history.scenario.script.agents
        profiles = [e.data["profiles"] for e in history.exchanges() if e.route == routes.PROFILES]
        whole = all(len(each) == agents for each in profiles)
        return bool(
            end
            and whole
            and run_state(history, end) == "completed"
            and end.saw(Work).lost_turns == 0
            and end.saw(Work).turns
        )

    healthy = HappyPathAnswers()
    searched = itertools.islice(_histories(root, settings, []), _SEARCHED_FOR_THEM)
    for history in itertools.islice(
        filter(is_healthy, (each for _, each in searched)), _HEALTHY_RUNS
    ):
        for act in history.acts:
            healthy.learn(act)
    return healthy


def _cells(history: History) -> dict[str, Any]:
    views = {each.route: each.data for each in history.exchanges()}
    claims = [
        views[route]
        for route in (routes.RUN_STATUS, routes.SIMULATION, routes.REPORT)
        if route in views
    ]
    status = next(
        filter(None, (each.get("runner_status") or each.get("status") for each in claims)), None
    )
    if routes.REPORT in views:
        return {"status": status}
    at, total = (
        number(views.get(routes.RUN_STATUS, {}).get(key))
        for key in ("current_round", "total_rounds")
    )
    clock = views.get(routes.CONFIG, {}).get("time_config")
    hours = number(clock.get("total_simulation_hours")) if isinstance(clock, dict) else None
    errors = [error for each in claims if (error := str(each.get("error") or "").strip())]
    return {
        "status": status,
        "hours": int(hours) if hours is not None and hours.is_integer() else hours,
        "rounds": None if at is None or total is None else f"{at:.0f} of {total:.0f}",
        "provider_errors": history.acts[-1].saw(Work).lost_turns if history.acts else None,
        # A runner's error is the end of its log, whose last line names the cause.
        "error": errors[-1].splitlines()[-1] if errors else None,
    }
