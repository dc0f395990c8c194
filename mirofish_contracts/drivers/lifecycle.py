"""Performs the steps of a run's life: start, watch, stop, kill, interview, close."""

import itertools
import json
from typing import Any

from mirofish_contracts.core.history import Act
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Before, CutShort, Watched
from mirofish_contracts.core.outcomes import ENDED, LIVE
from mirofish_contracts.core.script import GRAPH_READ, GRAPH_WRITE, MINUTES, POST_FACT
from mirofish_contracts.core.steps import (
    AwaitAgents,
    AwaitEnd,
    AwaitGraphUpdate,
    Close,
    CountRounds,
    CrashBackend,
    Interview,
    KillRunner,
    SetFaults,
    Start,
    StartAgain,
    Stop,
    Together,
    Watch,
)
from mirofish_contracts.drivers.session import Session, performs, settle
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.memory_growth import has_stopped_growing
from mirofish_contracts.pipeline.round_count import answer_to_check, most_turns
from mirofish_contracts.pipeline.transitions import run_state
from mirofish_contracts.stack import reaper

# A run that is meant to take more turns than this would take too long to count.
_MOST_TURNS_TO_COUNT = 200


def _is_started(session: Session, act: Act) -> bool:
    """Whether there is a run to wait for. If not, the act is skipped."""
    starts = [each.last(routes.START) for each in session.history.acts]
    if any(start and start.accepted for start in starts) or session.runners():
        return True
    act.outcome, act.detail = "skipped", "no run was started"
    return False


def _is_over(session: Session, state: str) -> bool:
    """A stale status can call a live run ended, so the process table has the last word."""
    return state in ENDED and not session.runners()


@performs(StartAgain)
@performs(Start)
def _start(session: Session, step: Start, act: Act) -> None:
    request: dict[str, Any] = session.simulation | {"platform": step.platform}
    options = {
        "force": step.force,
        "max_rounds": step.max_rounds,
        "enable_graph_memory_update": step.graph_memory,
    }
    request |= {name: value for name, value in options.items() if value}
    answer = session.call(routes.START, json=request)
    if isinstance(step, StartAgain) and answer.refused:
        answer = session.call(routes.START, json=request | {"force": True})
    if settle(act, answer):
        session.runners()  # One too many may not live long.
        # A stack may fix the configuration as it starts.
        check_claim(session, answer.data)


def check_claim(session: Session, started: dict[str, Any]) -> None:
    """Reads the configuration, and counts the rounds if a start claims to have changed the plan."""
    clock = session.read(routes.CONFIG).data.get("time_config")
    claim: list[Any] = [started.get("total_rounds"), isinstance(clock, dict) and clock.get(MINUTES)]
    answer = answer_to_check(session.scenario)
    if not answer or not all(type(each) in (int, float) and 1 <= each < 1e9 for each in claim):
        return
    rounds, minutes = map(int, claim)
    is_changed = (rounds, minutes) != (answer.rounds, answer.minutes)
    if is_changed and answer.turns_in(rounds, minutes) <= _MOST_TURNS_TO_COUNT:
        session.act_out(CountRounds(rounds=rounds, minutes=minutes))


@performs(CountRounds)
def _count_rounds(session: Session, step: CountRounds, act: Act) -> None:
    def is_decided() -> bool:
        if most_turns(session.calls("agent")) > step.rounds + 1:
            return True
        # A status that goes by the claimed total can say `completed` while the runner plays on.
        idle = session.now() - max(session.last_call_at(), act.began) > session.timing.quiet
        return (session.state() in ENDED and idle) or session.answers_interviews()

    if not session.while_at_work(is_decided, session.timing.runner_load + session.timing.job):
        waited = session.now() - act.began
        act.outcome, act.detail = "timeout", f"the run had not ended after {waited:.0f} s"


@performs(AwaitAgents)
def _await_agents(session: Session, step: AwaitAgents, act: Act) -> None:
    if not _is_started(session, act):
        return
    wanted = len(session.calls("agent")) + step.calls
    busy_at = session.now()

    def gave_up() -> bool:
        """A stack may miss its runner's death, and a runner may swallow its own crash."""
        nonlocal busy_at
        is_gone = session.history.census and session.runners() == 0
        is_idle = session.now() - act.began > session.timing.halt and not session.calls("agent")
        if not (is_gone or (is_idle and not _was_forced(session) and session.answers_interviews())):
            busy_at = session.now()
        return session.now() - busy_at > session.timing.notice

    def acted_or_over() -> bool:
        state = session.state()
        if len(session.calls("agent")) >= wanted:
            return True
        if not session.stack.owned and session.now() - act.began < session.timing.notice:
            # With no process table, only time shows that an ended status is not the last run's.
            return state == "failed" and not _was_forced(session)
        return _is_over(session, state) or _is_waiting(session, act) or gave_up()

    seconds = session.timing.runner_load
    if not session.until(acted_or_over, seconds):
        act.outcome, act.detail = "timeout", f"no agent called the provider within {seconds:g} s"
    elif len(session.calls("agent")) < wanted:
        status = act.data(routes.RUN_STATUS)
        error = shorten(str(status.get("error") or "").strip().rpartition("\n")[2], 300)
        act.outcome = "failed"
        act.detail = f"the run was {status.get('runner_status')} before an agent acted. {error}"


def _was_forced(session: Session) -> bool:
    return len(session.history.acts_of(Start)) > 1


def _is_waiting(session: Session, act: Act) -> bool:
    """Whether the runner has done its rounds, and stays only for interviews."""
    status = act.data(routes.RUN_STATUS)
    platforms_done = status.get("twitter_completed") and status.get("reddit_completed")
    done = run_state(session.history, act) == "completed" or platforms_done
    return bool(done) and not _was_forced(session) and session.answers_interviews()


def _has_ended(session: Session) -> bool:
    """The monitor of an earlier run may write that run's end over the status of this one."""
    view = session.read(routes.RUN_STATUS)
    starts = (each.data(routes.START).get("started_at") for each in session.history.acts_of(Start))
    earlier = list(dict.fromkeys(filter(None, starts)))[:-1]
    return session.history.state(view) in ENDED and view.data.get("started_at") not in earlier


@performs(AwaitEnd)
def _await_end(session: Session, step: AwaitEnd, act: Act) -> None:
    if not _is_started(session, act):
        return

    def ended() -> bool:
        if step.or_level and has_stopped_growing(session.provider.calls(session.marker)):
            act.note(CutShort(levelled_off=True))
            return True
        if _has_ended(session):
            return True
        # Some runners never report their end, and just begin to wait for interviews.
        idle = session.now() - session.last_call_at() > session.timing.quiet
        its_own = bool(session.calls("agent")) or not _was_forced(session)
        return idle and its_own and session.answers_interviews()

    if not session.while_at_work(ended, session.timing.runner_load + session.timing.job):
        waited = session.now() - act.began
        act.outcome, act.detail = "timeout", f"the run had not ended after {waited:.0f} s"
        return
    if act.saw(CutShort).levelled_off:
        return
    # Views that lag get time to catch up with the ledger.
    session.until(lambda: _has_ended(session), session.timing.halt)
    session.until(
        lambda: session.state(routes.SIMULATION) not in LIVE,
        session.timing.quiet,
    )
    status = session.state()
    session.read(routes.ACTIONS, params={"limit": 1000})
    is_troubled = step.or_level or any(fault.stage == "agent" for fault in session.faults)
    if is_troubled and status in LIVE:
        # Some stacks give a run its last status only once it is closed.
        session.act_out(Close())


@performs(AwaitGraphUpdate)
def _await_graph_update(session: Session, _: AwaitGraphUpdate, act: Act) -> None:
    def arrived() -> bool:
        # Either view may come from a cache.
        views = (routes.GRAPH, routes.ENTITIES)
        return any(POST_FACT in json.dumps(session.read(each).body) for each in views)

    def posts_were_sent() -> bool:
        return any(POST_FACT in call.facts for call in session.calls("extraction"))

    # The ledger shows early whether an update is under way, and only then is it worth the wait.
    under_way = session.until(lambda: posts_were_sent() or arrived(), session.timing.halt)
    if under_way and not session.until(arrived, session.timing.request):
        act.outcome, act.detail = "timeout", "posts went to extraction but not into the graph"


@performs(Watch)
def _watch(session: Session, _: Watch, act: Act) -> None:
    timing = session.timing
    agreeing: bool | None = None
    since = 0.0

    def agreed() -> bool:
        nonlocal agreeing, since
        status, runners = session.state(), session.runners()
        agrees = runners is None or runners == (status in LIVE)
        if not agrees and runners == 1 and status == "completed":
            agrees = session.answers_interviews()
        if agrees != agreeing:
            agreeing, since = agrees, session.now()
        act.note(Watched(disagreed_for=0 if agrees else session.now() - since))
        return agrees and session.now() - since >= timing.quiet

    session.until(agreed, timing.halt + timing.quiet, soon=False)


@performs(Stop)
def _stop(session: Session, _: Stop, act: Act) -> None:
    timing = session.timing
    quiet = timing.quiet if session.stack.owned else _telling_silence(session)
    act.note(Before(status_before=session.state(), quiet=quiet))
    answer = session.call(routes.STOP, json=session.simulation)
    settle(act, answer)
    if not session.stack.owned:
        # Only calls can show a surviving runner, and it makes none while it is stalled.
        session.provider.set_faults(session.marker, ())
    last_sign_of_life = answer.ended

    def halted() -> bool:
        nonlocal last_sign_of_life
        session.state()
        alive_at = session.now() if session.runners() else session.last_call_at("agent")
        last_sign_of_life = max(last_sign_of_life, alive_at)
        return session.now() - last_sign_of_life >= quiet

    def undecided() -> bool:
        """A stack that says it is still stopping gets longer, and so does a loading runner."""
        started = max((each.began for each in session.history.acts_of(Start)), default=0)
        loading = session.last_call_at("agent") <= started
        return loading or session.state() == "stopping"

    if not session.until(halted, timing.halt + quiet, soon=False):
        session.until(lambda: halted() or not undecided(), timing.request)
    if answer.accepted and halted() and len(session.history.acts_of(Start)) == 1:
        session.until(lambda: session.state(routes.SIMULATION) not in LIVE, timing.halt)


def _telling_silence(session: Session) -> float:
    """How long no call must come before a run is believed halted, given its own pace."""
    times = [call.at for call in session.calls("agent")]
    longest_gap = max((b - a for a, b in itertools.pairwise(times)), default=0)
    return min(max(2 * session.timing.quiet, 3 * longest_gap), session.timing.notice)


@performs(KillRunner)
def _kill_runner(session: Session, _: KillRunner, act: Act) -> None:
    def victims() -> list[Any]:
        return session.stack.runners(session.ids["simulation_id"]) or []

    if not _is_started(session, act) or not session.until(victims, session.timing.quiet):
        act.outcome, act.detail = "skipped", "there was no runner to kill"
        return
    act.note(Before(status_before=session.state()))
    reaper.kill(reaper.with_descendants(victims()))

    def noticed() -> bool:
        state = session.state()
        return bool(state) and state not in LIVE and not session.runners()

    session.until(lambda: noticed() or _was_revived(session, act), session.timing.notice)


def _was_revived(session: Session, act: Act) -> bool:
    return session.last_call_at() > act.began + session.timing.quiet and bool(session.runners())


@performs(CrashBackend)
def _crash_backend(session: Session, _: CrashBackend, act: Act) -> None:
    session.stack.restart()


@performs(SetFaults)
def _set_faults(session: Session, step: SetFaults, act: Act) -> None:
    session.faults = step.faults
    session.provider.set_faults(session.marker, step.faults)
    if any(fault.stage in (GRAPH_READ, GRAPH_WRITE) for fault in step.faults):
        marks = (session.marker, session.ids.get("graph_id", ""))
        session.defer(session.stack.watch_store(session.marker, marks))


@performs(Interview)
def _interview(session: Session, _: Interview, act: Act) -> None:
    patience = session.timing.notice
    # The status can say `completed` a moment before the runner listens.
    if session.state() == "completed" and session.runners() != 0:
        session.until(session.answers_interviews, session.timing.quiet)
    question = {
        "agent_id": 0,
        "prompt": f"Why stay in {session.marker}?",
        "timeout": int(patience) or 1,
    }
    request = session.simulation | question
    settle(
        act, session.call(routes.INTERVIEW, json=request, seconds=patience + session.timing.request)
    )


@performs(Close)
def _close(session: Session, _: Close, act: Act) -> None:
    waiting = session.answers_interviews()
    act.note(Before(waiting_before=waiting))
    closed = settle(act, session.call(routes.CLOSE, json=session.simulation))
    if closed and waiting:
        session.until(lambda: not session.runners(), session.timing.request)
        session.until(lambda: _is_over(session, session.state()), session.timing.halt)


@performs(Together)
def _together(session: Session, step: Together, act: Act) -> None:
    session.act_together(step.steps)
