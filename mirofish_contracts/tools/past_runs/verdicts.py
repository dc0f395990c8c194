"""Judges the histories of past runs. A violation's places are the runs' folders."""

from collections.abc import Iterable
from typing import Any

from mirofish_contracts.core.contract import CONTRACTS
from mirofish_contracts.core.history import History
from mirofish_contracts.core.observations import Work
from mirofish_contracts.core.results import MOST_REASONS, RunReport, Violation
from mirofish_contracts.core.script import HOURS
from mirofish_contracts.core.text import number
from mirofish_contracts.engine.judge import contract_of, judge
from mirofish_contracts.engine.run_report import Run, blank_result
from mirofish_contracts.pipeline import routes
from mirofish_contracts.reporting.summary import RUNS_TABLE
from mirofish_contracts.tools.past_runs.config import clock_in


def judge_past_runs(run: Run, histories: Iterable[tuple[str, History]]) -> RunReport:
    results = {name: blank_result(name) for name in sorted((*run.contracts, *run.switched_off))}
    contracts = [CONTRACTS[name] for name in run.contracts if CONTRACTS[name].judges_stored]
    judged, rows = {each.id for each in contracts}, {}
    # `RunReport.absorb` would copy every earlier place for each run.
    violations: dict[str, Violation] = {}
    for place, history in histories:
        judgement = judge(history, contracts, judged, lambda *_: False)
        for name, found in judgement.evidence.contracts.items():
            results[name].examples += found.examples
            results[name].checked += [place] if found.examples else []
            results[name].doubts += [f"{place}: {doubt}" for doubt in found.doubts]
        for (name, _), each in judgement.violations.items():
            first = Violation(id=name, message=each.message, place=place)
            violations.setdefault(name, first).places[place] = each.message
        broken = sorted(set(map(contract_of, judgement.violations)))
        rows[place] = _cells(history) | {"violated": ", ".join(broken)}
    for name, violation in sorted(violations.items()):
        results[name.partition("/")[0]].violations.append(violation)
    for name, result in results.items():
        if result.checked:
            result.properties_run = ["inspect"]
        elif name in judged:
            result.skips = ["it applies to none of the stored runs"]
        else:
            result.skips = [run.switched_off.get(name, "stored files cannot decide it")]
        del result.doubts[MOST_REASONS:]
        result.settle()
    return run.heading.model_copy(update={"contracts": results, "tables": {RUNS_TABLE: rows}})


def _cells(history: History) -> dict[str, Any]:
    """The run's row in the report's table of runs."""
    views = {each.route: each.data for each in history.exchanges()}
    progress = views.get(routes.RUN_STATUS, {})
    claims = [progress, views.get(routes.SIMULATION, {}), views.get(routes.REPORT, {})]
    status = next(filter(None, (c.get("runner_status") or c.get("status") for c in claims)), None)
    if routes.REPORT in views:
        return {"status": status}
    played, total = number(progress.get("current_round")), number(progress.get("total_rounds"))
    hours = number(clock_in(views.get(routes.CONFIG, {})).get(HOURS))
    errors = [error for each in claims if (error := str(each.get("error") or "").strip())]
    return {
        "status": status,
        "hours": int(hours) if hours is not None and hours.is_integer() else hours,
        "rounds": None if played is None or total is None else f"{played:.0f} of {total:.0f}",
        "provider_errors": history.acts[-1].saw(Work).lost_turns if history.acts else None,
        # A runner's error is the end of its log, whose last line names the cause.
        "error": errors[-1].splitlines()[-1] if errors else None,
    }
