"""What the contracts can tell from a stack's stored files. `inspect` applies these."""

import re
from collections.abc import Iterator

from contracts.reading.ranges import DOCUMENTED, HOURS, MINUTES
from mirofish_contracts.driver.stored.checks import Subject, stored
from mirofish_contracts.driver.stored.evidence import StoredReport, StoredRun
from mirofish_contracts.model.judging import Broken, Held

# Any long run meets a few errors. It is degraded when they come to this share of its work.
DEGRADED_SHARE = 0.1

_TOOL_PROTOCOL = re.compile(r"</?tool_(?:call|result)\b|^\W{0,4}Final Answer\W{0,2}:", re.MULTILINE)

Findings = Iterator[Held | Broken]


@stored("failure.task-status", StoredRun, StoredReport)
def failure_is_failed_everywhere(work: Subject) -> Findings:
    failed = [each for each in work.claims if each.status == "failed"]
    if not failed:
        return
    if not any(each.error for each in failed):
        yield Broken("no-reason", "the status is `failed`, and no file gives a reason")
    # A stop that is called a failure belongs to `stop.stays-stopped`.
    elif work.state and work.state.status in ("running", "completed"):
        seen = f"run_state.json says `failed`, and state.json says `{work.state.status}`"
        yield Broken("views-disagree", seen)
    else:
        yield Held()


@stored(
    "failure.provider-outage",
    StoredRun,
    promise="A run that lost much of its work to provider errors does not report plain success.",
)
def lost_work_is_admitted(run: StoredRun) -> Findings:
    errors = run.provider_errors
    if errors is None or run.ending not in ("completed", "failed"):
        return
    if not errors.count or run.admits_trouble:
        yield Held()
        return
    actions = sum(log.agent_actions for log in run.logs) if run.logs else _claimed_actions(run)
    if actions is None:
        return
    if errors.count < DEGRADED_SHARE * (errors.count + actions):
        yield Held()
        return
    yield Broken(
        "degraded-run-completed",
        f"the log has {errors.count} provider errors beside {actions:.0f} agent actions, "
        "and the run ended `completed` with no error",
    )


@stored("rounds.within-range", StoredRun)
def commitment_is_in_range(run: StoredRun) -> Findings:
    hours, minutes = run.hours, run.minutes_per_round
    rounds = run.progress.total_rounds if run.progress else None
    if hours is None or minutes is None or rounds is None:
        return
    least, most = run.limits.hours or DOCUMENTED[HOURS]
    shortest, longest = run.limits.minutes_per_round or DOCUMENTED[MINUTES]
    # `max_rounds` may bring a long plan into range. A user's short trial is no violation.
    committed = rounds * minutes / 60
    plan = f"{rounds:.0f} rounds of {minutes:g} minutes"
    legal = f"the range is {least:g}-{most:g} hours"
    yield Held()
    if committed > most:
        yield Broken("hours-above-range", f"{committed:g} hours committed ({plan}); {legal}")
    if hours < least and committed < least:
        yield Broken("hours-below-range", f"{hours:g} hours committed ({plan}); {legal}")
    if not shortest <= minutes <= longest:
        seen = f"{plan} committed; the range is {shortest:g}-{longest:g} minutes"
        yield Broken("minutes-outside-range", seen)


@stored("rounds.cap-honoured", StoredRun)
def cap_bounds_the_rounds(run: StoredRun) -> Findings:
    cap = run.progress.total_rounds if run.progress else None
    if not (cap and run.hours and run.minutes_per_round and run.logs):
        return
    # `max_rounds` is not stored. It shows as fewer rounds than the configuration gives.
    if cap + 1 > run.hours * 60 / run.minutes_per_round:
        return
    if (ran := max(log.round for log in run.logs)) > cap:
        yield Broken("cap-exceeded", f"capped at {cap:.0f} rounds, and the log reaches round {ran}")
    elif run.ending == "completed":
        yield Held()


@stored("agents.count-conserved", StoredRun)
def every_entity_has_an_agent(run: StoredRun) -> Findings:
    # While it is prepared again, old and new files stand side by side.
    if len(run.population) < 2 or (run.state and run.state.status in ("preparing", "failed")):
        return
    if len(set(run.population.values())) == 1 or (run.state and run.state.admits_trouble):
        yield Held()
    elif run.state:
        counts = ", ".join(f"{count} {name}" for name, count in run.population.items())
        yield Broken("counts-differ", f"{counts}, and no cut is stated")


@stored("stop.stays-stopped", StoredRun)
def stop_is_not_relabelled(run: StoredRun) -> Findings:
    if run.ending == "stopped":
        yield Held()
    elif run.progress and _was_relabelled(run):
        yield Broken(
            f"relabelled-{run.ending}",
            f"it was stopped at round {run.progress.round or 0:.0f} of "
            f"{run.progress.total_rounds or 0:.0f}, and run_state.json says `{run.ending}`",
        )


@stored("capacity.context-bounded", StoredRun)
def no_request_passed_the_window(run: StoredRun) -> Findings:
    if run.provider_errors and run.provider_errors.too_long:
        yield Broken("window-exceeded", _overflow(run))
    elif run.provider_errors and not run.provider_errors.count and run.ending == "completed":
        yield Held()


@stored("capacity.commitment-feasible", StoredRun)
def overflow_is_admitted(run: StoredRun) -> Findings:
    # A run that its user stopped never had the chance to end as a named failure.
    if not (run.provider_errors and run.provider_errors.too_long) or _was_relabelled(run):
        return
    if run.ending == "completed" and not run.admits_trouble:
        seen = f"{_overflow(run)}, and the run ended `completed` with no error"
        yield Broken("overflow-completed", seen)
    elif run.ending in ("completed", "failed"):
        yield Held()


@stored("run.progress-truthful", StoredRun)
def files_agree_on_progress(run: StoredRun) -> Findings:
    progress = run.progress
    if not (progress and run.ending) or progress.round is None:
        return
    yield Held()
    at = f"round {progress.round:.0f}"
    if run.state and run.state.status == "running" and run.ending != "failed":
        seen = f"run_state.json says `{run.ending}` at {at}, and state.json still says `running`"
        yield Broken("status-stale", seen)
    if progress.simulated_hours is not None and (minutes := run.minutes_per_round):
        passed = progress.round * minutes / 60
        # Stacks round hours down, and count a round at its start or at its end.
        if abs(passed - progress.simulated_hours) > 1 + abs(minutes) / 60:
            seen = (
                f"`simulated_hours` is {progress.simulated_hours:g} at {at}, after {passed:g} hours"
            )
            yield Broken("hours-wrong", seen)
    # After a stop or a crash, the status may rightly lag behind the log.
    if run.ending == "completed" and not _was_relabelled(run):
        yield from _completion_matches_the_log(run, progress.round, progress.total_rounds)


@stored("report.no-markup", StoredReport)
def report_holds_no_protocol(report: StoredReport) -> Findings:
    if not report.text or (report.state and report.state.status != "completed"):
        return
    if found := _TOOL_PROTOCOL.search(report.text):
        line = report.text.count("\n", 0, found.end()) + 1
        excerpt = " ".join(report.text[found.start() : found.start() + 80].split())
        yield Broken("tool-protocol", f"line {line} of the published report holds: {excerpt}")
    else:
        yield Held()


def _completion_matches_the_log(run: StoredRun, claimed: float, total: float | None) -> Findings:
    logged = max((log.round for log in run.logs), default=None)
    if logged is not None and abs(claimed - logged) > 1:
        seen = f"run_state.json says round {claimed:.0f}, and the action log ends at round {logged}"
        yield Broken("round-wrong", seen)
    elif total is not None and claimed + 1 < total and not run.admits_trouble:
        yield Broken("completed-early", f"`completed` at round {claimed:.0f} of {total:.0f}")
    latest = sum(log.actions for log in run.logs)
    ever = latest + sum(log.earlier_actions for log in run.logs)
    if run.logs and (actions := _claimed_actions(run)) not in (None, latest, ever):
        seen = f"run_state.json counts {actions:.0f} actions, and the action logs hold {latest}"
        yield Broken("actions-wrong", seen)


def _claimed_actions(run: StoredRun) -> float | None:
    return run.progress.actions if run.progress else None


def _was_relabelled(run: StoredRun) -> bool:
    """A stop leaves `paused` or `stopped` in state.json, whatever the runner's file says later."""
    if not (run.state and run.progress and run.state.status in ("paused", "stopped")):
        return False
    finished = (run.progress.round or 0) >= (run.progress.total_rounds or 0)
    return run.ending == "failed" or (run.ending == "completed" and not finished)


def _overflow(run: StoredRun) -> str:
    assert run.provider_errors
    count, window = run.provider_errors.too_long, run.provider_errors.window
    size = f" of {window:,} tokens" if window else ""
    return f"the provider refused {count} of the agents' requests as longer than its window{size}"
