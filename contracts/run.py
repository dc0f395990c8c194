"""What a run says about itself is true."""

import json
from collections.abc import Iterator

from contracts.support.canaries import has_canaries
from contracts.support.crashes import refusal_of_input
from contracts.support.disclosure import admits_trouble, unless_admitted
from contracts.support.interrupted_jobs import held_jobs
from contracts.support.runs import (
    commitment,
    crash_by_option,
    ended_run,
    is_overbooked,
    is_undisturbed,
    work_of,
)
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.json_values import number
from mirofish_contracts.core.observations import Before
from mirofish_contracts.core.outcomes import LIVE
from mirofish_contracts.core.script import ANSWER_WORD, POST_FACT
from mirofish_contracts.core.steps import AwaitEnd, AwaitGraphUpdate, Close, Interview, Start, Stop
from mirofish_contracts.core.steps.canaries import Question
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.transitions import agent_calls, fold, run_state, turns


@contract(
    "run.progress-truthful",
    "Rounds, hours, actions and status agree across views and with the provider's ledger.",
    boundary="runner -> api",
    behind="run",
    causes=(
        *("round-wrong", "completed-early", "hours-wrong", "actions-wrong"),
        *("never-ends", "status-stale"),
    ),
    judges_stored=True,
    help=Help(
        harm="misleads",
        tries="It plays short runs on one platform and on both, and compares each view with the "
        "calls that agents made.",
        why="The user decides by these figures whether to wait, stop or report.",
        fix="Derive every view from what the runner really did.",
        steps=("await-end", "start", "await-agents"),
        causes={"status-stale": Help(harm="untidy")},
    ),
)
def progress_truthful(history: History) -> Iterator[Finding]:
    script = history.scenario.script
    yield from _while_a_call_is_held(history)
    yield from _after_a_crash(history)
    is_ordinary = is_undisturbed(history) and not is_overbooked(history) and not script.window
    if not (is_ordinary and history.scenario.has(AwaitEnd)) or crash_by_option(history):
        return
    run = ended_run(history)
    if not (run and run[2].data(routes.RUN_STATUS) and (history.stored or agent_calls(history))):
        yield Unsure(history.obstacle())
        return
    start, _, end = run
    place = "both platforms" if start.platform == "parallel" else "one platform"
    yield Held(place)
    for cause, seen, error in _wrong_claims(history, end):
        case = f"off by, with {script.agents} agents and {start.max_rounds} rounds"
        yield Broken(cause, seen, place, extent={case: error} if error else {})


def _while_a_call_is_held(history: History) -> Iterator[Finding]:
    """A run is not completed while one of its agents waits for the model."""
    place, first = "while a call is unanswered", history.act(Start)
    for job in held_jobs(history):
        if first in job.inner and (state := run_state(history, job.act)):
            seen = "the run is completed, and one of its agents still waits for the model"
            is_early = state == "completed"
            yield Broken("completed-early", seen, place, act=job.act) if is_early else Held(place)


def _after_a_crash(history: History) -> Iterator[Finding]:
    """A run that outlives its backend is tracked again, or is called failed or stopped."""
    place = "after a backend crash"
    for end in fold(history, AwaitEnd):
        has_only_crashed = len(end.starts) == 1 and end.events - {"agents awaited"} == {"crash"}
        if not has_only_crashed or end.act.outcome != "done" or any(c.fault for c in history.calls):
            continue
        status, state = end.act.data(routes.RUN_STATUS), run_state(history, end.act)
        played, claimed = work_of(history, end.act).rounds or 0, number(status.get("current_round"))
        seen = f"{played} rounds were played, and run-status says {state!r} at round {claimed}"
        yield Held(place)
        if state in LIVE:
            yield Broken("never-ends", seen, place, act=end.act)
        elif state == "completed" and claimed is not None and abs(claimed - played) > 1:
            yield Broken("round-wrong", seen, place, act=end.act)


def _wrong_claims(history: History, end: Act) -> Iterator[tuple[str, str, float]]:
    """Yields a cause, a message, and the size of the error where that is the same in every run."""
    status, plan, work = end.data(routes.RUN_STATUS), commitment(history), work_of(history, end)
    claimed, hours = number(status.get("current_round")), number(status.get("simulated_hours"))
    state, simulation_state = run_state(history, end), history.state(end.last(routes.SIMULATION))
    # After a stop or a crash, the status may rightly lag behind the work.
    ran_to_end = state not in ("failed", "stopped") and not history.act(Stop)
    rounds = work.rounds if ran_to_end and work.rounds is not None else claimed
    # A stack may count a round at its start or at its end, and round hours down.
    if claimed is not None and rounds is not None:
        total = number(status.get("total_rounds")) or 0
        is_early = ran_to_end and state == "completed" and claimed + 1 < total
        if abs(claimed - rounds) > 1:
            yield "round-wrong", f"run-status says round {claimed:g} after {rounds:g} rounds", 0
        elif is_early and admits_trouble(history, end) is False:
            yield "completed-early", f"the run is completed at round {claimed:g} of {total:g}", 0
    if plan and hours is not None and rounds is not None:
        passed = rounds * plan.minutes / 60
        if abs(hours - passed) > 1 + abs(plan.minutes) / 60:
            yield "hours-wrong", f"run-status says {hours:g} simulated hours after {passed:g}", 0
    counted = number(status.get("total_actions_count"))
    if ran_to_end and counted is not None and work.action_counts:
        error = min(max(least - counted, counted - most) for least, most in work.action_counts)
        if error > 0:
            actual = " to ".join(map(str, dict.fromkeys(work.action_counts[0])))
            yield "actions-wrong", f"run-status counts {counted:g} actions, not {actual}", error
    if state in LIVE:
        yield "never-ends", f"the last round is over, and run-status still says {state!r}", 0
    elif simulation_state in LIVE and state != "failed":
        yield "status-stale", f"run-status says {state!r}, the simulation {simulation_state!r}", 0


@contract(
    "run.options-take-effect",
    "An option that is reported as on has its effect.",
    boundary="runner -> graph",
    behind="run",
    causes=("no-effect", "run-crashes"),
    help=Help(
        harm="misleads",
        tries="It starts runs on one platform and with graph memory, and looks for each effect.",
        why="The report is then written without the posts that the user believes it has.",
        fix="Make the option work, or report it as off.",
        steps=("start", "await-end"),
        causes={"run-crashes": Help(harm="crashes", why="No run with that option can be played.")},
    ),
)
def options_take_effect(history: History) -> Iterator[Finding]:
    run = ended_run(history)
    if run and (error := crash_by_option(history)):
        place = "graph memory" if run.step.platform == "parallel" else "platform"
        yield Broken("run-crashes", f"{run.step} was accepted, and ended in {error}", place)
        return
    calls = agent_calls(history, before=run.end.ended) if run else []
    taken = turns(calls)
    if not run or not taken or not is_undisturbed(history):
        if history.scenario.has(AwaitGraphUpdate):
            yield Unsure(history.obstacle())
        return
    start, started, _ = run
    if start.platform != "parallel":
        yield Held("platform")
        others = {call.platform for call in calls} - {start.platform, None}
        if others or len(taken) > history.scenario.script.agents:
            seen = f"only {start.platform} was asked for, and agents acted on another platform"
            yield Broken("no-effect", seen, "platform", "user -> runner")
    if update := history.act(AwaitGraphUpdate):
        is_on = started.data(routes.START).get("graph_memory_update_enabled")
        graph = json.dumps([update.data(routes.GRAPH), update.data(routes.ENTITIES)])
        if not is_on or POST_FACT in graph:
            yield Held("graph memory")
        elif update.outcome == "done":
            seen = f"graph memory was reported as on, and 0 of {taken.total()} posts reached it"
            yield Broken("no-effect", seen, "graph memory")
        else:
            yield Unsure(history.obstacle())


@contract(
    "run.interview-answers",
    "An interview answers or fails promptly, and closing frees the runner.",
    boundary="user -> runner",
    behind="run",
    causes=("hangs", "crashed", "no-answer", "runner-stays"),
    must_reach=("interview",),
    help=Help(
        harm="crashes",
        tries="It interviews an agent in a run, after it and with its runner dead, and closes it.",
        why="An interview that hangs blocks its user, and a runner that stays holds its memory.",
        fix="Return the answer or an error, and exit on close.",
        causes={"no-answer": Help(harm="misleads")},
        input="occasional",
    ),
)
def interview_answers(history: History) -> Iterator[Finding]:
    for act in history.acts:
        if isinstance(act.step, Interview | Close) and act.runners_before == 0:
            yield from _with_no_runner(history, act)
    for act in history.acts_of(Question) if has_canaries(history) else ():
        yield from _to_a_waiting_run(act)
    for act in (move.act for move in fold(history) if move.is_plain):
        if isinstance(act.step, Interview) and (answer := act.last(routes.INTERVIEW)):
            yield Held("interview")
            if answer.status is None:
                yield Broken("hangs", f"the interview gave {answer.problem}", "interview")
            elif act.crashed and is_undisturbed(history):
                yield refusal_of_input(history, act, "interview")
            # A model that never ends its reasoning gives no answer to pass on.
            is_due = all(call.fault != "think-unclosed" for call in history.calls_at("interview"))
            if answer.accepted and is_due and ANSWER_WORD not in json.dumps(answer.body):
                seen = "the interview succeeded without the agent's answer"
                yield unless_admitted(history, Broken("no-answer", seen, "interview"), act)
        elif isinstance(act.step, Close) and act.saw(Before).waiting_before and act.runners_before:
            yield Held("close")
            if act.runners_after:
                seen = f"the runner was alive {act.ended - act.began:.0f} s after close-env"
                yield Broken("runner-stays", seen, "close")


def _with_no_runner(history: History, act: Act) -> Iterator[Finding]:
    """A request for a runner that is gone is answered at once."""
    if answer := act.last(routes.INTERVIEW) or act.last(routes.CLOSE):
        place, waited = f"{act.step.name} with no runner", answer.ended - answer.at
        seen = f"there was no runner, and {answer.route} took {waited:.0f} s to say {answer.status}"
        has_waited = waited >= max(1, int(history.timing.halt))
        # Only load could explain so late a refusal.
        is_refusal = answer.refused
        yield (
            Broken("hangs", seen, place, act=act, tentative=is_refusal)
            if has_waited
            else Held(place)
        )


def _to_a_waiting_run(act: Act) -> Iterator[Finding]:
    """A run that says that it takes interviews turns no valid question down."""
    # A fork need not have every route.
    if act.outcome in ("done", "failed") and (answer := act.exchanges[-1]).status not in (404, 405):
        seen = f"the run was waiting for interviews, and {act.detail}"
        yield (
            Broken("no-answer", seen, answer.route, act=act)
            if answer.refused
            else Held(answer.route)
        )
