"""Gives one history to the contracts, and collects their findings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from mirofish_contracts.behaviour.learning import claims_of
from mirofish_contracts.core.contract import Broken, Contract, Held, Row, Unsure
from mirofish_contracts.core.history import History
from mirofish_contracts.core.results import ContractResult, RunReport, Violation
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps.api import Request
from mirofish_contracts.core.steps.browser import OpenBrowser
from mirofish_contracts.engine.timeline import timeline
from mirofish_contracts.pipeline.parts import parts_to_judge

# A violation's example should show a place that the baseline does not know.
_KNOWN_PLACE_PENALTY = 10**9

Key = tuple[str, str]
"""A violation id and a place."""
Knows = Callable[[str, str], bool]
"""Whether the baseline has a violation id at a place."""
Origin = Literal["fixed", "generated", "steady", "planned", "focused", "other"]
"""`steady` is generated, and varies too little to change a violation's extent. `planned` comes
from a state machine, and so did not set out to test any one contract. `focused` is fixed, and
judged only by the contracts that it is meant for.
"""
LEARNING: tuple[Origin, ...] = ("fixed", "focused")


@dataclass
class Judgement:
    """The findings of all contracts on one history."""

    scenario: Scenario
    number: int = 0
    """Which of its property's stored histories it is."""
    evidence: RunReport = field(default_factory=RunReport)
    violations: dict[Key, Violation] = field(default_factory=dict)
    history: History | None = None
    findings: dict[Key, Broken] = field(default_factory=dict)
    """Those of the violations that have not been located yet."""
    tentative: set[Key] = field(default_factory=set)
    worth_repeating: bool = False
    """Whether it left a doubt that a retry might clear, without waiting for a long deadline."""


def contract_of(key: Key) -> str:
    return key[0].partition("/")[0]


def judge(
    history: History,
    contracts: Iterable[Contract],
    intended: set[str],
    knows: Knows,
    *,
    origin: Origin = "other",
) -> Judgement:
    """Runs the contracts on a history. Only the `intended` ones can be left inconclusive.

    Extents are kept only where another seed cannot change them.
    """
    judgement = Judgement(history.scenario)
    has_drawn_steps = any(
        isinstance(step, Request) and step.drawn for step in history.scenario.steps
    )
    is_generated = origin in ("generated", "steady", "planned") or has_drawn_steps
    has_timed_out = any(act.outcome == "timeout" for act in history.acts)
    if origin == "planned" and not (history.harness_error or has_timed_out):
        intended = set()
    parts = [] if history.harness_error else list(parts_to_judge(history))
    if history.scenario.title and origin in LEARNING:
        _learn(history, judgement.evidence)
    for contract in (each for each in contracts if origin != "focused" or each.id in intended):
        result = ContractResult()
        try:
            findings = [finding for part in parts for finding in contract(part)]
            findings += [Unsure(history.harness_error)] if history.harness_error else []
        except Exception as error:
            result.doubts.append(f"the contract's own check failed: {error!r}. Fix the contract")
            findings = []
        for finding in findings:
            if isinstance(finding, Row):
                judgement.evidence.tables.setdefault(finding.table, {})[finding.key] = finding.cells
            elif isinstance(finding, Unsure):
                result.doubts += [_with_remedy(finding, history)] if contract.id in intended else []
            elif isinstance(finding, Held | Broken):
                result.examples, result.generated = 1, int(is_generated)
                result.checked.append(finding.place)
            if isinstance(finding, Broken):
                key = (f"{contract.id}/{finding.cause}", finding.place)
                if key not in judgement.violations:
                    judgement.violations[key] = _violation(key, contract, finding, history, knows)
                    judgement.history, judgement.findings[key] = history, finding
                    if finding.tentative:
                        judgement.tentative.add(key)
                if finding.extent and origin in (*LEARNING, "steady") and contract.id in intended:
                    judgement.violations[key].extents.setdefault(finding.place, {}).update(
                        finding.extent
                    )
        was_stopped = any(act.outcome != "done" for act in history.acts)
        if contract.id in intended and was_stopped and not (result.examples or result.doubts):
            result.obstacles.append(_with_remedy(Unsure(history.obstacle()), history))
        if result.examples or result.doubts or result.obstacles:
            judgement.evidence.contracts[contract.id] = result
    doubted = any(result.doubts for result in judgement.evidence.contracts.values())
    # Only the browser's deadlines are short enough to wait for twice.
    waited = has_timed_out and not history.act(OpenBrowser)
    judgement.worth_repeating = doubted and (bool(history.harness_error) or not waited)
    return judgement


def _learn(history: History, evidence: RunReport) -> None:
    title = history.scenario.title
    try:
        evidence.plays = {title: [claims_of(history)]}
    except Exception as error:
        evidence.errors.append(f"The suite could not read what the stack did in {title}: {error!r}")


def _with_remedy(doubt: Unsure, history: History) -> str:
    """The doubt's reason, with advice added if it is the history's own obstacle."""
    causes = filter(None, (history.obstacle(), history.harness_error))
    if any(doubt.reason.endswith(each) for each in causes):
        return f"{doubt.reason.rstrip('. ')}. {history.remedy()}"
    return doubt.reason


def _violation(
    key: Key, contract: Contract, broken: Broken, history: History, knows: Knows
) -> Violation:
    scenario = broken.smallest or history.scenario
    steps = [str(step) for step in scenario.steps]
    stopped = next((act for act in history.acts if act.outcome != "done"), None)
    return Violation(
        id=key[0],
        message=broken.seen,
        place=broken.place,
        places={broken.place: broken.seen},
        boundary=broken.boundary or contract.boundary,
        promised=contract.promise,
        input=str(scenario),
        steps=steps,
        scenario=scenario.model_dump(mode="json", exclude_defaults=True),
        size=len(str(scenario)) + _KNOWN_PLACE_PENALTY * knows(*key),
        warm_only=None if history.warm else False,
        canary=broken.canary,
        obstacle=history.obstacle() if broken.act and broken.act is stopped else "",
        timeline=timeline(history, broken.smallest),
        screenshot=broken.act.screenshot if broken.act else None,
    )
