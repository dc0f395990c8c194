"""Collects drafts of estimates, and projects and judges them into a report."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from mirofish_contracts.core.contract import CONTRACTS, Contract, switched_off_by
from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.estimates import Estimate
from mirofish_contracts.core.history import History
from mirofish_contracts.core.results import RunReport, StackInfo
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.engine.judge import judge
from mirofish_contracts.engine.replay_file import Replay
from mirofish_contracts.engine.run_report import blank_result
from mirofish_contracts.tools.estimate.memory import MIROFISH, Memory
from mirofish_contracts.tools.estimate.projection import Billing, Plan, project
from mirofish_contracts.tools.estimate.replies import problems_in

# The contracts at this boundary judge a plan.
_BOUNDARY = "prepare -> runner"


@dataclass
class Draft:
    """An estimate before its projection, with the history for the contracts to judge."""

    estimate: Estimate
    plan: Plan | None = None
    history: History | None = None


@dataclass
class Results:
    """What has been found so far. It is reported even after an interruption."""

    drafts: list[Draft] = field(default_factory=list)
    memories: list[Memory] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)
    anomalies: dict[str, list[str]] = field(default_factory=dict)


def report_of(
    collect: Callable[[Results], None], stack: StackInfo, settings: Settings, billing: Billing
) -> RunReport:
    """Runs `collect`, and returns the report of all that it found."""
    began, results = time.monotonic(), Results()
    now = datetime.now(UTC).isoformat(timespec="seconds")
    report = RunReport(stack=stack, profile="estimate", started=now)
    try:
        collect(results)
    except KeyboardInterrupt:
        report.interrupted = True
    except SetupError as error:
        # Answers that were paid for are kept.
        if not any(each.estimate.answers or each.plan for each in results.drafts):
            raise
        results.errors.append(str(error))
    _conclude(results, report, settings, billing)
    report.seconds = time.monotonic() - began
    return report


def _conclude(results: Results, report: RunReport, settings: Settings, billing: Billing) -> None:
    """Adds the estimates and their verdicts to the report."""
    off = switched_off_by(settings.disabled)
    contracts = [c for c in CONTRACTS.values() if c.boundary == _BOUNDARY and c.id not in off]
    if report.stack.kind == "stored":
        contracts = [each for each in contracts if each.judges_stored]
    for draft in results.drafts:
        estimate = draft.estimate
        estimate.window = settings.limits.context_window
        estimate.notes += problems_in(estimate.answers)
        if (prices := billing.prices) and estimate.answers:
            costs = (
                prices.of(each.input_tokens, each.cached_tokens, each.output_tokens)
                for each in estimate.answers
            )
            estimate.planning_cost = round(sum(costs), 6)
        if draft.plan:
            project(estimate, draft.plan, results.memories or MIROFISH, billing)
            estimate.notes.append(_describe(results.memories))
        if draft.history:
            _judge(estimate, draft.history, contracts, report, settings.report_dir / "estimates")
        if estimate.problem:
            report.errors.append(f"{estimate.label}: {estimate.problem}")
        report.estimates.append(estimate.model_dump(mode="json"))
    for contract in contracts:
        if contract.judges_stored or contract.id in report.contracts:
            result = blank_result(contract.id)
            result.properties_run = ["estimate"]
            result.absorb(report.contracts.get(contract.id, result))
            report.contracts[contract.id] = result
    report.errors += results.errors
    report.absorb(RunReport.model_validate(results.anomalies))
    report.stack.notes = sorted(results.notes)


def _judge(
    estimate: Estimate, history: History, contracts: list[Contract], report: RunReport, folder: Path
) -> None:
    """Adds the history's findings to the report, and saves a replay file if it has a real reply."""
    # A contract that can judge a stored run needs only a plan, so it must reach a verdict.
    intended = [each.id for each in contracts if each.judges_stored]
    judgement = judge(history, contracts, set(intended), lambda *_: False)
    violations = list(judgement.violations.values())
    for each in violations:
        each.scenario = None if history.stored else each.scenario
        judgement.evidence.contracts[each.id.partition("/")[0]].add(each)
        estimate.violations.append(f"{each.id}: {each.message}")
    report.absorb(judgement.evidence)
    if history.scenario.script.verbatim and (violations or intended):
        name, place = (violations[0].id, violations[0].place) if violations else (intended[0], "")
        replay = Replay(
            stack=report.stack.kind, violation=name, place=place, scenario=history.scenario
        )
        estimate.replay = str(replay.save_in(folder, replace=False))


def _describe(memories: list[Memory]) -> str:
    if not memories:
        return "The growth of requests was not measured. MiroFish's is assumed, which never trims."
    sizes = "; ".join(
        f"began at {each.first:,.0f} tokens and grew by {each.growth:,.0f} a turn on "
        f"{each.platform or 'one platform'}"
        for each in memories
    )
    never = "" if any(each.is_trimmed for each in memories) else "never "
    return f"A scripted agent's request {sizes}. The stack {never}trimmed its memory."
