"""Performs the steps that start, watch and end a run."""

import contextlib
import itertools
import json
from collections.abc import Callable
from typing import Any

import psutil

from mirofish_contracts.core import steps
from mirofish_contracts.core.history import Act
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Before, CutShort, Watched
from mirofish_contracts.core.outcomes import ENDED, LIVE
from mirofish_contracts.core.script import MINUTES, POST_FACT
from mirofish_contracts.drivers.errors import StepFailed, StepSkipped, StepTimedOut, require
from mirofish_contracts.drivers.jobs import RUN
from mirofish_contracts.drivers.session import Session, performs, settle
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.memory_growth import has_stopped_growing
from mirofish_contracts.pipeline.round_count import answer_to_check, most_turns
from mirofish_contracts.pipeline.transitions import run_state
from mirofish_contracts.stack import reaper

# A run of more turns than this would take too long to count.
_MAX_TURNS_TO_COUNT = 200


def _require_run(session: Session, otherwise: str = "no run was started") -> None:
    starts = [each.last(routes.START) for each in session.own_acts]
    if not (any(start and start.accepted for start in starts) or session.runners()):
        raise StepSkipped(otherwise)


def _was_restarted(session: Session) -> bool:
    return len(session.acts_of(steps.Start)) > 1


def _is_over(session: Session, state: str) -> bool:
    """Whether the run has ended and its runner is gone. The status alone can be stale."""
    return state in ENDED and not session.runners()


def _await_last_round(session: Session, act: Act, has_ended: Callable[[], bool]) -> None:
    if not session.while_at_work(has_ended, session.timing.runner_load + session.timing.job):
        raise StepTimedOut(f"the run had not ended after {session.now() - act.began:.0f} s")


@performs(steps.Start)
def _start(session: Session, step: steps.Start, act: Act) -> None:
    options = {"platform": step.platform, "force": step.force, "max_rounds": step.max_rounds}
    options["enable_graph_memory_update"] = step.graph_memory
    options = {name: value for name, value in options.items() if value}
    answer = RUN.start(session, **options)
    if isinstance(step, steps.StartAgain) and answer.refused:
        answer = RUN.start(session, **options | {"force": True})
    started = require(answer)
    session.runners()  # Counted at once, because a second runner may not live long.
    check_round_count(session, started)


def check_round_count(session: Session, started: dict[str, Any]) -> None:
    """Counts the rounds that are really played, if a start claims other ones than the model's."""
    # Read again, because a stack may correct the configuration as it starts.
    times = mapping(session.read(routes.CONFIG).data.get("time_config"))
    claim: list[Any] = [started.get("total_rounds"), times.get(MINUTES)]
    answer = answer_to_check(session.scenario)
    if not answer or not all(type(each) in (int, float) and 1 <= each < 1e9 for each in claim):
        return
    rounds, minutes = map(int, claim)
    is_changed = (rounds, minutes) != (answer.rounds, answer.minutes)
    if is_changed and answer.turns_in(rounds, minutes) <= _MAX_TURNS_TO_COUNT:
        session.act_out(steps.CountRounds(rounds=rounds, minutes=minutes))


@performs(steps.CountRounds)
def _count_rounds(session: Session, step: steps.CountRounds, act: Act) -> None:
    def is_decided() -> bool:
        if most_turns(session.calls("agent")) > step.rounds + 1:
            return True
        # A status that is based on the claimed total can say `completed` while the runner goes on.
        is_idle = session.silence(act.began) > session.timing.quiet
        return (session.state() in ENDED and is_idle) or session.answers_interviews()

    _await_last_round(session, act, is_decided)


def _count_earlier_calls(session: Session, act: Act) -> int:
    """Counts the agent calls before the act, or before the answer to a start just before it."""
    previous, since = session.history.acts[session.history.acts.index(act) - 1], act.began
    if isinstance(previous.step, steps.Start) and previous.outcome == "done":
        # A runner's first calls can arrive while the start still reads its views.
        since = previous.all(routes.START)[-1].ended
    return sum(call.at <= since for call in session.calls("agent"))


@performs(steps.AwaitAgents)
def _await_agents(session: Session, step: steps.AwaitAgents, act: Act) -> None:
    _require_run(session)
    timing, alive_at = session.timing, act.began
    wanted = _count_earlier_calls(session, act) + step.calls

    def takes_interviews() -> bool:
        # After a restart, the answer may be the earlier run's.
        return not _was_restarted(session) and session.answers_interviews()

    def has_finished() -> bool:
        status = act.data(routes.RUN_STATUS)
        both_done = status.get("twitter_completed") and status.get("reddit_completed")
        is_completed = run_state(session.history, act) == "completed" or bool(both_done)
        return is_completed and takes_interviews()

    def has_died_silently() -> bool:
        # A stack may miss its runner's death, and a runner may hide its own crash.
        nonlocal alive_at
        is_gone = session.history.runner_counts and session.runners() == 0
        is_idle = session.now() - act.began > timing.halt and not session.calls("agent")
        if not (is_gone or (is_idle and takes_interviews())):
            alive_at = session.now()
        return session.now() - alive_at > timing.notice

    def is_decided() -> bool:
        state = session.state()
        if len(session.calls("agent")) >= wanted:
            return True
        if not session.stack.owned and session.now() - act.began < timing.notice:
            # With no process table, only time shows that an ended status is not the last run's.
            return state == "failed" and not _was_restarted(session)
        return _is_over(session, state) or has_finished() or has_died_silently()

    if not session.until(is_decided, timing.runner_load):
        raise StepTimedOut(f"no agent called the provider within {timing.runner_load:g} s")
    if len(session.calls("agent")) < wanted:
        view = act.data(routes.RUN_STATUS)
        error = shorten(str(view.get("error") or "").strip().rpartition("\n")[2], 300)
        raise StepFailed(f"the run was {view.get('runner_status')} before an agent acted. {error}")


@performs(steps.AwaitEnd)
def _await_end(session: Session, step: steps.AwaitEnd, act: Act) -> None:
    _require_run(session)

    def status_has_ended() -> bool:
        # The monitor of an earlier run may write that run's end over this one's status.
        view, starts = session.read(routes.RUN_STATUS), session.acts_of(steps.Start)
        times = filter(None, (each.data(routes.START).get("started_at") for each in starts))
        earlier = list(dict.fromkeys(times))[:-1]
        return session.history.state(view) in ENDED and view.data.get("started_at") not in earlier

    def has_ended() -> bool:
        if step.or_level and has_stopped_growing(session.provider.calls(session.marker)):
            act.note(CutShort(levelled_off=True))
            return True
        if status_has_ended():
            return True
        if session.runners() == 0 and session.silence(act.began) > session.timing.notice:
            return True  # The runner is gone, and the status has had its time to show that.
        # Some runners never report their end, and just begin to wait for interviews.
        is_idle = session.silence() > session.timing.quiet
        is_this_run = bool(session.calls("agent")) or not _was_restarted(session)
        return is_idle and is_this_run and session.answers_interviews()

    _await_last_round(session, act, has_ended)
    if act.saw(CutShort).levelled_off:
        return
    # Views that lag get time to catch up with the ledger.
    session.until(status_has_ended, session.timing.halt)
    session.until(lambda: session.state(routes.SIMULATION) not in LIVE, session.timing.quiet)
    status = session.state()
    session.read(routes.ACTIONS, params={"limit": 1000})
    may_have_failed = step.or_level or any(fault.stage == "agent" for fault in session.faults)
    if may_have_failed and status in LIVE:
        # Some stacks give a run its final status only once it is closed.
        session.act_out(steps.Close())


@performs(steps.AwaitGraphUpdate)
def _await_graph_update(session: Session, _: steps.AwaitGraphUpdate, act: Act) -> None:
    def has_arrived() -> bool:
        views = (routes.GRAPH, routes.ENTITIES)  # Either may come from a cache.
        return any(POST_FACT in json.dumps(session.read(each).body) for each in views)

    def has_begun() -> bool:
        return any(POST_FACT in call.facts for call in session.calls("extraction")) or has_arrived()

    # Only an update that has begun is worth the longer wait.
    timing = session.timing
    if session.until(has_begun, timing.halt) and not session.until(has_arrived, timing.request):
        raise StepTimedOut("posts went to extraction but not into the graph")


@performs(steps.Watch)
def _watch(session: Session, _: steps.Watch, act: Act) -> None:
    agreed_before: bool | None = None
    since = 0.0

    def is_steady() -> bool:
        nonlocal agreed_before, since
        status, runners = session.state(), session.runners()
        agrees = runners is None or runners == (status in LIVE)
        if runners == 1 and status == "completed":
            agrees = session.answers_interviews()
        if agrees != agreed_before:
            agreed_before, since = agrees, session.now()
        act.note(Watched(disagreed_for=0 if agrees else session.now() - since))
        return agrees and session.now() - since >= session.timing.quiet

    session.until(is_steady, session.timing.halt + session.timing.quiet, soon=False)


@performs(steps.Stop)
def _stop(session: Session, _: steps.Stop, act: Act) -> None:
    timing, quiet = session.timing, session.timing.quiet
    if not session.stack.owned:
        # Only calls show a surviving runner, so the silence must be long for this run's pace.
        gaps = (b.at - a.at for a, b in itertools.pairwise(session.calls("agent")))
        quiet = min(max(2 * quiet, 3 * max(gaps, default=0)), timing.notice)
    act.note(Before(status_before=session.state(), quiet=quiet))
    settle(act, answer := session.call(routes.STOP, json=session.simulation))
    if not session.stack.owned:
        session.provider.set_faults(session.marker, ())  # A stalled runner would make no call.
    alive_at = answer.ended

    def has_halted() -> bool:
        nonlocal alive_at
        session.state()  # For the history.
        seen_at = session.now() if session.runners() else session.last_call_at("agent")
        alive_at = max(alive_at, seen_at)
        return session.now() - alive_at >= quiet

    def needs_longer() -> bool:
        started = max((each.began for each in session.acts_of(steps.Start)), default=0)
        is_loading = session.last_call_at("agent") <= started
        return is_loading or session.state() == "stopping"

    if not session.until(has_halted, timing.halt + quiet, soon=False):
        session.until(lambda: has_halted() or not needs_longer(), timing.request)
    if answer.accepted and has_halted() and len(session.acts_of(steps.Start)) == 1:
        session.until(lambda: session.state(routes.SIMULATION) not in LIVE, timing.halt)


@performs(steps.KillRunner)
def _kill_runner(session: Session, step: steps.KillRunner, act: Act) -> None:
    _require_run(session, no_runner := "there was no runner to kill")
    if not session.until(session.runner_processes, session.timing.quiet):
        raise StepSkipped(no_runner)
    if step.signal == "SIGTERM":
        # A runner handles the signal only once it has loaded, and chance must not decide that.
        session.act_out(steps.AwaitAgents())
    act.note(Before(status_before=session.state()))
    if step.signal == "SIGTERM":
        for process in session.runner_processes():
            with contextlib.suppress(psutil.Error):
                process.terminate()
        session.until(lambda: not session.runners(), session.timing.halt)
    reaper.kill(reaper.with_descendants(session.runner_processes()))

    def is_noticed_or_replaced() -> bool:
        state = session.state()
        if state and state not in LIVE and not session.runners():
            return True
        return session.last_call_at() > act.began + session.timing.quiet and bool(session.runners())

    session.until(is_noticed_or_replaced, session.timing.notice)


@performs(steps.Close)
def _close(session: Session, _: steps.Close, act: Act) -> None:
    was_waiting = session.answers_interviews()
    act.note(Before(waiting_before=was_waiting))
    patience = {"timeout": int(session.timing.halt) or 1} if act.runners_before == 0 else {}
    require(session.call(routes.CLOSE, json=session.simulation | patience))
    if was_waiting:
        session.until(lambda: not session.runners(), session.timing.request)
        session.until(lambda: _is_over(session, session.state()), session.timing.halt)


@performs(steps.Together)
def _together(session: Session, step: steps.Together, act: Act) -> None:
    session.act_together(step.steps)
