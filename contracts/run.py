"""What a run says about itself is true."""

import json
from collections.abc import Iterator

from contracts.reading.runs import (
    agent_calls,
    commitment,
    ended_run,
    is_overbooked,
    is_plain,
    is_undisturbed,
    stored_config,
    turns,
)
from contracts.reading.values import admits_trouble, mapping, number, rows
from mirofish_contracts.model import routes
from mirofish_contracts.model.history import Act, History
from mirofish_contracts.model.judging import Broken, Finding, Held, Unsure, contract
from mirofish_contracts.model.script import ANSWER_WORD, POST_FACT
from mirofish_contracts.model.steps import AwaitEnd, AwaitGraphUpdate, Close, Interview, Start


@contract(
    "run.progress-truthful",
    "Rounds, hours, actions and status agree across views and with the provider's ledger.",
    boundary="runner -> api",
    behind="run",
)
def progress_truthful(history: History) -> Iterator[Finding]:
    script = history.scenario.script
    if not history.scenario.has(AwaitEnd) or not is_undisturbed(history):
        return
    if is_overbooked(history) or script.window:
        return
    run, taken = ended_run(history), turns(agent_calls(history))
    if not run or not taken or not run[2].data(routes.RUN_STATUS):
        yield Unsure(history.obstacle())
        return
    start, _, end = run
    place = "both platforms" if start.platform == "parallel" else "one platform"
    yield Held(place)
    for cause, seen in _untruths(history, start, end, max(taken.values()), taken.total()):
        yield Broken(cause, seen, place)


def _untruths(
    history: History, start: Start, end: Act, rounds: int, posts: int
) -> Iterator[tuple[str, str]]:
    status, committed = end.data(routes.RUN_STATUS), commitment(history)
    claimed, hours = number(status.get("current_round")), number(status.get("simulated_hours"))
    # A stack may count a round at its start or at its end, and round hours down.
    if claimed is not None and abs(claimed - rounds) > 1:
        yield "round-wrong", f"run-status says round {claimed:g} after {rounds} rounds"
    if committed and hours is not None:
        passed = rounds * committed.minutes / 60
        if abs(hours - passed) > 1 + committed.minutes / 60:
            yield "hours-wrong", f"run-status says {hours:g} simulated hours after {passed:g}"
    counted = number(status.get("total_actions_count"))
    opening = rows(mapping(stored_config(history).get("event_config")).get("initial_posts"))
    most = posts + len(opening) * (2 if start.platform == "parallel" else 1)
    if counted is not None and not posts <= counted <= most:
        yield (
            "actions-wrong",
            f"run-status counts {counted:g} actions; agents made {posts} posts, "
            f"and there were {most - posts} opening posts",
        )
    run_says, simulation_says = (
        status.get("runner_status"),
        end.data(routes.SIMULATION).get("status"),
    )
    if run_says in routes.LIVE:
        yield "never-ends", f"the last round is over, and run-status still says {run_says!r}"
    elif simulation_says in routes.LIVE:
        yield "status-stale", f"run-status says {run_says!r}, the simulation {simulation_says!r}"


@contract(
    "run.options-take-effect",
    "An option that is reported as on has its effect.",
    boundary="runner -> graph",
    behind="run",
)
def options_take_effect(history: History) -> Iterator[Finding]:
    run, update = ended_run(history), history.act(AwaitGraphUpdate)
    taken = turns(agent_calls(history))
    if not run or not taken or not is_undisturbed(history):
        if history.scenario.has(AwaitGraphUpdate):
            yield Unsure(history.obstacle())
        return
    start, begun, _ = run
    if start.platform != "parallel":
        yield Held("platform")
        if len(taken) > history.scenario.script.agents:
            seen = f"only {start.platform} was asked for, and agents acted on both platforms"
            yield Broken("no-effect", seen, "platform", "user -> runner")
    if not update:
        return
    place = "graph memory"
    promised = begun.data(routes.START).get("graph_memory_update_enabled")
    if not promised or POST_FACT in json.dumps(update.data(routes.GRAPH)):
        yield Held(place)
    elif update.outcome == "done":
        seen = (
            f"graph memory was reported as on, and none of {taken.total()} posts reached the graph"
        )
        yield Broken("no-effect", seen, place)
    else:
        yield Unsure(history.obstacle())


@contract(
    "run.interview-answers",
    "An interview answers or fails promptly, and closing frees the runner.",
    boundary="user -> runner",
    behind="run",
)
def interview_answers(history: History) -> Iterator[Finding]:
    for interview in history.acts_of(Interview):
        answer = interview.last(routes.INTERVIEW)
        if not answer or not is_plain(history, interview):
            continue
        yield Held("interview")
        if answer.status is None:
            yield Broken("hangs", f"the interview gave {answer.problem}", "interview")
        silent = ANSWER_WORD not in json.dumps(answer.body) and not admits_trouble(interview)
        if answer.accepted and silent:
            yield Broken("no-answer", "it succeeded without the agent's answer", "interview")
    for close in history.acts_of(Close):
        if close.seen.get("waiting_before") and close.runners_before and is_plain(history, close):
            yield Held("close")
            if close.runners_after:
                seen = f"the runner was alive {close.ended - close.began:.0f} s after close-env"
                yield Broken("runner-stays", seen, "close")
