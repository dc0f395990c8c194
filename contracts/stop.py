"""A stop always halts: no runner process is left, and no new provider call arrives."""

from collections.abc import Callable, Iterator

from contracts.support.crashes import follows_a_race, unprovoked_crashes
from contracts.support.runs import (
    agent_calls,
    had_finished,
    happened_before,
    is_plain,
    starts_before,
)
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Before, Shutdown, Watched
from mirofish_contracts.core.outcomes import LIVE
from mirofish_contracts.core.steps import (
    AwaitAgents,
    CrashBackend,
    KillRunner,
    SetFaults,
    Start,
    StartAgain,
    Stop,
    Together,
    Watch,
)
from mirofish_contracts.core.steps.canaries import ShutDownBackend
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.transitions import run_state

_RELABELS = ("completed", "failed", "running", "starting")


def _stops_of_live_runs(history: History) -> list[Act]:
    def is_live(stop: Act) -> bool:
        if stop.runners_before is not None:
            return stop.runners_before > 0
        # Without a process table, a run is live until it is stopped.
        started = starts_before(history, stop)[-1].began
        return not any(started < other.began < stop.began for other in history.acts_of(Stop))

    stops = [s for s in history.acts_of(Stop) if starts_before(history, s) and s.last(routes.STOP)]
    alone = [stop for stop in stops if not _overlaps_a_start(history, stop)]
    return [stop for stop in alone if is_live(stop) and not had_finished(history, stop)]


def _overlaps_a_start(history: History, stop: Act) -> bool:
    """Then the start may rightly have come second."""
    return any(s.began < stop.ended and stop.began < s.ended for s in history.acts_of(Start))


def _survival(history: History, stop: Act) -> str:
    """How the run outlived the stop, or nothing."""
    answer = stop.last(routes.STOP)
    assert answer
    later = agent_calls(history, answer.ended, stop.ended)
    if stop.runners_after is None:
        quiet = stop.saw(Before).quiet or history.timing.quiet
        survived = bool(later) and later[-1].at > stop.ended - quiet
    else:
        survived = stop.runners_after > 0
    if not survived:
        return ""
    said = f"said {answer.data.get('runner_status')!r}" if answer.accepted else "failed"
    alive = f"{stop.runners_after} runner(s) were alive and " if stop.runners_after else ""
    waited = stop.ended - answer.ended
    return f"/stop {said}; {waited:.0f} s later {alive}{len(later)} more agent calls had come"


def _halting(history: History, concerns: Callable[[Act], bool]) -> Iterator[Finding]:
    live = _stops_of_live_runs(history)
    for stop in filter(concerns, history.acts_of(Stop)):
        awaited = happened_before(history, AwaitAgents, stop)
        acted = agent_calls(history, before=stop.began)
        if stop in live and (survival := _survival(history, stop)):
            yield Broken("still-running", survival, extent={_moment(history, stop): 1})
        elif stop in live and acted:
            yield Held()
        elif awaited and not acted:
            yield Unsure(f"no agent had called the provider before the stop: {history.obstacle()}")
        elif acted and not had_finished(history, stop) and not stop.runners_after:
            yield Held()  # It had halted already, as when a crash takes the runner along.


def _moment(history: History, stop: Act) -> str:
    """By the scenario's plan, so that it is the same in every run."""
    if not happened_before(history, AwaitAgents, stop):
        return "while the runner loads"
    faults = [
        f for step in history.scenario.steps if isinstance(step, SetFaults) for f in step.faults
    ]
    return "while the provider stalls" if any(f.kind == "stall" for f in faults) else "in mid-run"


def _after_forced_start(history: History, act: Act) -> bool:
    forced = [s for s in history.acts_of(Start)[1:] if getattr(s.step, "force", False)]
    return any(start.began < act.began for start in forced)


@contract(
    "stop.halts",
    "A stop halts the run at any moment, whatever the provider is doing.",
    boundary="user -> runner",
    behind="run",
    causes=("still-running",),
    help=Help(
        harm="spends",
        tries="It stops a run while it loads, in mid-run and while the provider stalls, and then "
        "watches processes and calls.",
        why="A run that goes on after a stop spends money unseen.",
        fix="End the runner's whole process group, by force if needed.",
        steps=("stop",),
        clues=("killpg", "terminate", ".poll("),
    ),
)
def halts(history: History) -> Iterator[Finding]:
    yield from _halting(history, lambda stop: is_plain(history, stop))


@contract(
    "stop.halts-after-restart",
    "A stop also halts a run that was started again with `force`.",
    boundary="user -> runner",
    behind="run",
    causes=("still-running",),
    help=Help(
        harm="spends",
        tries="It starts a live run again with `force`, stops it, and watches processes and calls.",
        why="The stack says `stopped` about a runner that it has lost hold of.",
        fix="Keep the old run's clean-up from dropping the new runner.",
        steps=("stop", "start", "await-agents"),
        clues=(".poll(", ".pop(", "Popen"),
    ),
)
def halts_after_restart(history: History) -> Iterator[Finding]:
    if not history.scenario.has(CrashBackend) and not history.scenario.has(Together):
        yield from _halting(history, lambda stop: _after_forced_start(history, stop))


@contract(
    "stop.halts-after-crash",
    "A stop also halts a run whose backend was killed and started again.",
    boundary="user -> runner",
    behind="run",
    causes=("still-running",),
    help=Help(
        harm="spends",
        tries="It kills the backend in mid-run, starts it again, and asks for a stop.",
        why="Runners outlive the backend, and nothing can stop them afterwards.",
        fix="Find the runner by its stored id, and end it.",
        steps=("stop",),
        clues=("killpg", "terminate", ".poll("),
    ),
)
def halts_after_crash(history: History) -> Iterator[Finding]:
    if len(history.acts_of(Start)) == 1:
        yield from _halting(history, lambda stop: happened_before(history, CrashBackend, stop))


def _clean_stops(history: History) -> list[Act]:
    stops = [stop for stop in _stops_of_live_runs(history) if stop.outcome == "done"]
    return [stop for stop in stops if is_plain(history, stop) and not _survival(history, stop)]


def _may_have_failed_first(history: History, until: float, statuses: list[str]) -> bool:
    """The provider's errors can end a run while the stop is on its way, and it stays failed."""
    calls = agent_calls(history, before=until)
    return statuses[-1] == "failed" and any(call.fault not in (None, "stall") for call in calls)


@contract(
    "stop.stays-stopped",
    "A stopped run is not later called something else.",
    boundary="runner -> api",
    behind="run",
    causes=("relabelled",),
    judges_stored=True,
    help=Help(
        harm="misleads",
        tries="It stops a run, and goes on reading its status and its simulation's.",
        why="A run that was cut short passes for a finished or a failed one.",
        fix="Keep `stopped` when the runner's exit is noticed.",
        steps=("stop", "watch"),
        clues=("returncode", ".COMPLETED", ".FAILED"),
    ),
)
def stays_stopped(history: History) -> Iterator[Finding]:
    for stop in _clean_stops(history):
        answer = stop.last(routes.STOP)
        assert answer
        until = min((s.began for s in history.acts_of(Start) if s.began > stop.began), default=1e9)
        reads = [e for e in history.exchanges() if e.route == routes.RUN_STATUS and e.accepted]
        later = [each for each in reads if answer.ended <= each.at < until]
        statuses = [history.state(each) for each in (answer, *later)]
        if "stopped" not in statuses and _may_have_failed_first(history, answer.ended, statuses):
            continue
        # Until it first says `stopped`, the status may lag.
        first = statuses.index("stopped") if "stopped" in statuses else len(statuses) - 1
        wrong = [e for e in (answer, *later)[first:] if history.state(e) in _RELABELS]
        if wrong:
            data = wrong[0].data
            yield Broken(
                "relabelled",
                f"after the stop, the run is called "
                f"{data.get('runner_status')!r}, at round {data.get('current_round')} of "
                f"{data.get('total_rounds')}",
                extent={"as ended (1) or as live (2)": 1 + (history.state(wrong[0]) in LIVE)},
            )
        elif later and (history.stored or agent_calls(history, before=stop.began)):
            yield Held()
        if own := history.state(stop.last(routes.SIMULATION)):
            seen = f"the run has halted, and the simulation's own view still says {own!r}"
            place = "the simulation's view"
            is_stale = own in LIVE and run_state(history, stop) not in LIVE
            yield Broken("relabelled", seen, place) if is_stale else Held(place)


@contract(
    "stop.leaves-usable",
    "A stopped simulation can be started again.",
    boundary="user -> runner",
    behind="run",
    causes=("cannot-start-again",),
    help=Help(
        harm="crashes",
        tries="It stops a run and starts it again, plainly and then with `force`.",
        why="Otherwise a stop costs the whole preparation, and users learn not to stop.",
        fix="Accept a start from the state that a stop leaves.",
        steps=("start-again",),
        clues=("status",),
    ),
)
def leaves_usable(history: History) -> Iterator[Finding]:
    again = history.act(StartAgain)
    if not again or not any(stop.began < again.began for stop in _clean_stops(history)):
        return
    if again.outcome == "done":
        yield Held()
    elif again.outcome == "failed":
        seen = f"with or without force, {shorten(again.detail)}"
        yield Broken(
            "cannot-start-again", seen, extent={"refused (1) or crashed (2)": 1 + again.crashed}
        )
    else:
        yield Unsure(history.obstacle())


@contract(
    "stop.any-sequence",
    "After any sequence of lifecycle calls there is at most one runner, the status matches it, "
    "and a stop halts.",
    boundary="user -> runner",
    behind="run",
    causes=(
        "two-runners",
        "status-mismatch",
        "stop-leaves-runner",
        "crashed",
    ),
    one_fault_a_place=True,
    races=("two-runners", "after concurrent calls"),
    help=Help(
        harm="spends",
        tries="It generates sequences of starts, stops, kills and crashes, some of them at the "
        "same moment.",
        why="A second runner, or one that the status hides, spends money unseen.",
        fix="Serialise lifecycle calls, and keep hold of the one runner.",
        steps=("stop", "start", "watch"),
        clues=(".poll(", "Popen"),
        causes={
            "crashed": Help(harm="crashes"),
            "two-runners": Help(steps=("start",), clues=("Popen", ".RUNNING")),
        },
    ),
)
def any_sequence(history: History) -> Iterator[Finding]:
    yield from _racing_starts(history)
    for watch in history.acts_of(Watch):
        if watch.runners_after is None or not starts_before(history, watch):
            continue
        place = _circumstance(history, watch)
        yield Held(place)
        # The status is refreshed every few seconds, so only a lasting difference counts.
        lasted = watch.saw(Watched).disagreed_for
        if lasted < history.timing.halt:
            continue
        status, runners = run_state(history, watch), watch.runners_after
        seen = f"for {lasted:.0f} s the status was {status!r} with {runners} runner(s) alive"
        if runners > 1:
            yield Broken("two-runners", seen, place)
        elif status and not _has_a_lost_runner(history):
            yield Broken("status-mismatch", seen, place)
    for stop in _stops_of_live_runs(history):
        if stop.runners_after is not None and (survival := _survival(history, stop)):
            yield Broken("stop-leaves-runner", survival, _circumstance(history, stop))
    for act, answer in unprovoked_crashes(history):
        if follows_a_race(history, act) and not _has_a_lost_runner(history):
            seen = f"during {act.step}, {answer.route} crashed: {shorten(answer.reason)}"
            yield Broken("crashed", seen, _circumstance(history, act), act=act, tentative=True)


def _racing_starts(history: History) -> Iterator[Finding]:
    """Two runners soon ruin each other's files and end, so here a moment of them counts."""
    for race in history.acts_of(Together):
        assert isinstance(race.step, Together)
        are_plain = all(isinstance(step, Start) and not step.force for step in race.step.steps)
        if race.runners_before != 0 or not are_plain:
            continue
        starts = [s for s in history.acts_of(Start) if race.began <= s.began <= race.ended]
        accepted = sum(start.outcome == "done" for start in starts)
        most = max(
            (c.runners for c in history.census if race.began <= c.at <= race.ended), default=0
        )
        place = _circumstance(history, race)
        if accepted > 1 and most > 1:
            seen = f"{accepted} starts at one moment were accepted, and {most} runners were alive"
            yield Broken("two-runners", seen, place, act=race)
        elif accepted:
            yield Held(place)


def _has_a_lost_runner(history: History) -> bool:
    """That is one fault, and these symptoms of it are graver and surer than the others."""
    raced = any(isinstance(each, Broken) for each in _racing_starts(history))
    return raced or any(_survival(history, stop) for stop in _stops_of_live_runs(history))


def _circumstance(history: History, act: Act) -> str:
    """The gravest thing that the run had been through."""
    if happened_before(history, CrashBackend, act):
        return "after a backend crash"
    if follows_a_race(history, act):
        return "after concurrent calls"
    if _after_forced_start(history, act):
        return "after a forced start"
    return "after a runner's death" if happened_before(history, KillRunner, act) else ""


@contract(
    "stop.halts-on-shutdown",
    "A backend that is shut down in the normal way takes its runners along.",
    boundary="user -> runner",
    behind="run",
    causes=("still-running", "backend-stays"),
    help=Help(
        harm="spends",
        tries="It sends the backend SIGTERM in mid-run, and watches processes and calls.",
        why="Calls go on with nobody watching.",
        fix="End the runners when the backend is told to end.",
        steps=("shut-down-backend", "start"),
        clues=("signal.signal", "atexit", "killpg"),
    ),
)
def halts_on_shutdown(history: History) -> Iterator[Finding]:
    for act in history.acts_of(ShutDownBackend):
        seen = act.saw(Shutdown)
        if not (act.runners_before and agent_calls(history, before=act.began)):
            yield Unsure(f"no agent had acted before the shutdown: {history.obstacle()}")
        elif not seen.exited:
            yield Broken(
                "backend-stays", f"the backend outlived SIGTERM by {history.timing.request:g} s"
            )
        elif seen.runners_left:
            yield Broken(
                "still-running",
                f"{history.timing.halt:g} s after the backend had ended, {seen.runners_left} "
                f"runner(s) were alive and {seen.calls_after} more agent calls had come",
            )
        else:
            yield Held()
