"""Projects and judges what the estimator has found, and makes the report of it."""

from mirofish_contracts.core.contract import CONTRACTS, Contract, switched_off_by
from mirofish_contracts.core.results import RunReport
from mirofish_contracts.engine.judge import judge
from mirofish_contracts.engine.replay_file import Replay
from mirofish_contracts.engine.run_report import blank_result
from mirofish_contracts.tools.estimate.estimator import Estimator
from mirofish_contracts.tools.estimate.memory import Memory
from mirofish_contracts.tools.estimate.projection import Prices, project
from mirofish_contracts.tools.estimate.replies import remarks_on

# The contracts at this boundary are about what a run is committed to.
_COMMITMENT = "prepare -> runner"


def conclude(estimator: Estimator, report: RunReport, prices: Prices | None) -> None:
    """Adds to the report, and saves a replay file for each estimate with a real reply."""
    settings, off = estimator.settings, switched_off_by(estimator.settings.disabled)
    contracts = [
        each
        for each in CONTRACTS.values()
        if each.boundary == _COMMITMENT and each.id not in off
        if each.judges_stored or report.stack.kind != "stored"
    ]
    # Those that can judge a stored run need no more than a plan.
    owed = [each for each in contracts if each.judges_stored]
    for draft in estimator.drafts:
        estimate = draft.estimate
        estimate.window = settings.limits.context_window
        estimate.notes += remarks_on(estimate.answers)
        if prices and estimate.answers:
            costs = (prices.of(each.input_tokens, each.output_tokens) for each in estimate.answers)
            estimate.planning_cost = round(sum(costs), 6)
        if draft.plan:
            project(estimate, draft.plan, estimator.memory or Memory(), prices)
            estimate.notes.append(_about(estimator.memory))
        if history := draft.history:
            trial = judge(history, contracts, {each.id for each in owed}, lambda *_: False)
            found = list(trial.violations.values())
            for each in found:
                each.scenario = None if history.stored else each.scenario
                trial.evidence.contracts[each.id.partition("/")[0]].add(each)
                estimate.violations.append(f"{each.id}: {each.message}")
            report.absorb(trial.evidence)
            if history.scenario.script.verbatim and (found or owed):
                replay = Replay(
                    stack=report.stack.kind,
                    violation=found[0].id if found else owed[0].id,
                    place=found[0].place if found else "",
                    scenario=history.scenario,
                )
                folder = settings.report_dir / "estimates"
                estimate.replay = str(replay.save_in(folder, replace=False))
        if estimate.problem:
            report.errors.append(f"{estimate.label}: {estimate.problem}")
        report.estimates.append(estimate.model_dump(mode="json"))
    _settle(report, [each for each in contracts if each in owed or each.id in report.contracts])
    report.errors += estimator.errors
    report.absorb(RunReport.model_validate(estimator.oddities))
    report.stack.notes = sorted(estimator.notes)


def _settle(report: RunReport, contracts: list[Contract]) -> None:
    for contract in contracts:
        result = blank_result(contract.id)
        result.properties_run = ["estimate"]
        result.absorb(report.contracts.get(contract.id, result))
        report.contracts[contract.id] = result


def _about(memory: Memory | None) -> str:
    if not memory:
        return "The growth of requests was not measured. MiroFish's is assumed, which never trims."
    trimming = "trimmed its memory" if memory.is_trimmed else "never trimmed its memory"
    return (
        f"A scripted agent's request began at {memory.first:,.0f} tokens and grew by "
        f"{memory.growth:,.0f} a turn. The stack {trimming}."
    )
