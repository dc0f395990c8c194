"""Joins the workers' records of a run, and stores them for later comparisons and selections."""

from typing import get_args

from mirofish_contracts.core.contract import Phase
from mirofish_contracts.core.plan import Plan
from mirofish_contracts.core.results import RunReport
from mirofish_contracts.engine import suite
from mirofish_contracts.engine.plays import Plays
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder
from mirofish_contracts.reporting.ownership import LAST_GATE
from mirofish_contracts.tools.diff import Digest
from mirofish_contracts.tools.impact.coverage_map import CoverageMap, hash_of


def digest_of(shared: SharedFolder) -> Digest | None:
    """Returns the digest of the run's behaviour, unless a part of it is missing."""
    whole = Digest(suite=suite.version())
    for name in sorted(each.name for each in shared.properties() if each.selected):
        if not (part := shared.posted(Digest, name)):
            return None
        whole.absorb(part)
    return whole


def plays_of(shared: SharedFolder) -> Plays:
    whole = Plays()
    for name in sorted(each.name for each in shared.properties()):
        whole.absorb(shared.posted(Plays, name) or Plays())
    # They were added as they ended, and a selection must not depend on that.
    whole.plays.sort(key=lambda each: (each.property, each.scenario))
    return whole


def is_whole_gate(plan: Plan, report: RunReport, shared: SharedFolder) -> bool:
    """Whether every scenario of the selected contracts was played, and as far as it goes."""
    is_complete = all(each.selected for each in shared.properties()) and shared.time_left() > 0
    is_blocked = report.errors or report.refused.keys() & {*get_args(Phase)}
    is_sound = report.judged and not (is_blocked or report.is_selective)
    is_gate = plan.settings.profile == "gate" and not plan.settings.stack_url
    return bool(is_complete and is_sound and is_gate)


def keep_as_last_gate(new: CoverageMap, digest: Digest, plan: Plan, report: RunReport) -> None:
    """Stores what `--changed` needs, unless the folder has that for more contracts."""
    folder, baseline = plan.settings.report_dir, plan.settings.baseline
    old = CoverageMap.load(folder) if report.left_out else None
    is_alike = old and (old.suite, old.conditions) == (new.suite, new.conditions)
    if old and is_alike and {*old.contracts} > {*new.contracts}:
        return
    new.commit = None if report.stack.modified else report.stack.commit
    if baseline and report.gate and report.gate.regressions:
        new.failed_with = hash_of([baseline])
    digest.save(folder / LAST_GATE)
    new.save(folder)
