"""A stop always halts: no runner process is left, and no new provider call arrives."""

import math
from collections.abc import Callable, Iterator

from contracts.support.canaries import has_canaries
from contracts.support.crashes import unprovoked_crashes
from contracts.support.interrupted_jobs import held_jobs, is_last_work, was_done_twice
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.observations import Shutdown, Watched
from mirofish_contracts.core.outcomes import LIVE
from mirofish_contracts.core.steps import Start, StartAgain, Stop, Together, Watch
from mirofish_contracts.core.steps.canaries import ShutDownBackend
from mirofish_contracts.core.steps.disruptions import Begin, Cancel, DeleteProject
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.halting import MOST_LATE_CALLS, job_of, requests_in
from mirofish_contracts.pipeline.transitions import Event, Move, agent_calls, fold, run_state

# The places of `stop.any-sequence`, most serious first.
_PLACES: dict[Event, str] = {
    "crash": "after a backend crash",
    "race": "after concurrent calls",
    "forced restart": "after a forced start",
    "kill": "after a runner's death",
}


def _stops_a_live_run(history: History, stop: Move) -> bool:
    """Whether the stop had a run to halt. A concurrent start may rightly have come after it."""
    act = stop.act
    raced = any(s.began < act.ended and act.began < s.ended for s in history.acts_of(Start))
    return stop.state == "running" and bool(act.last(routes.STOP)) and not raced


def _clean_stops(history: History) -> list[Move]:
    """The accepted stops that halted a plain run."""
    live = [stop for stop in fold(history, Stop) if _stops_a_live_run(history, stop)]
    return [s for s in live if s.act.outcome == "done" and s.is_plain and not s.kept_running]


def _describe_survival(history: History, stop: Act) -> str:
    answer = stop.all(routes.STOP)[-1]
    said = f"said {answer.data.get('runner_status')!r}" if answer.accepted else "failed"
    alive = f"{stop.runners_after} runner(s) were alive and " if stop.runners_after else ""
    calls, waited = agent_calls(history, answer.ended, stop.ended), stop.ended - answer.ended
    return f"/stop {said}; {waited:.0f} s later {alive}{len(calls)} more agent calls had come"


def _check_halts(history: History, applies: Callable[[Move], bool]) -> Iterator[Finding]:
    for stop in filter(applies, fold(history, Stop)):
        is_live, awaited = _stops_a_live_run(history, stop), "agents awaited" in stop.events
        acted = agent_calls(history, before=stop.act.began)
        # As when a backend crash also ends the runner.
        had_halted = stop.state != "completed" and not stop.act.runners_after
        if is_live and stop.kept_running:
            # Named by the steps and not by their timing, so that it is the same in every run.
            moment = "while the provider stalls" if "stall" in stop.events else "in mid-run"
            extent = {moment if awaited else "while the runner loads": 1}
            yield Broken("still-running", _describe_survival(history, stop.act), extent=extent)
        elif acted and (is_live or had_halted):
            yield Held()
        elif awaited and not acted:
            yield Unsure(f"no agent had called the provider before the stop: {history.obstacle()}")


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
        why="A run that goes on after a stop spends money unnoticed.",
        fix="End the runner's whole process group, by force if needed.",
        steps=("stop",),
    ),
)
def halts(history: History) -> Iterator[Finding]:
    return _check_halts(history, lambda stop: stop.is_plain)


@contract(
    "stop.halts-after-restart",
    "A stop also halts a run that was started again with `force`.",
    boundary="user -> runner",
    behind="run",
    causes=("still-running",),
    help=Help(
        harm="spends",
        tries="It starts a live run again with `force`, stops it, and watches processes and calls.",
        why="The stack says `stopped` about a runner that it no longer tracks.",
        fix="Keep the old run's clean-up from dropping the new runner.",
        steps=("stop", "start", "await-agents"),
        input="occasional",
    ),
)
def halts_after_restart(history: History) -> Iterator[Finding]:
    return _check_halts(history, lambda stop: _place(stop) == _PLACES["forced restart"])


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
        input="occasional",
    ),
)
def halts_after_crash(history: History) -> Iterator[Finding]:
    return _check_halts(history, lambda s: "crash" in s.events and "restart" not in s.events)


@contract(
    "stop.stays-stopped",
    "A stopped run does not get another status later.",
    boundary="runner -> api",
    behind="run",
    causes=("relabelled",),
    judges_stored=True,
    help=Help(
        harm="misleads",
        tries="It stops a run, and keeps reading its status and its simulation's.",
        why="A run that was cut short looks like a finished or a failed one.",
        fix="Keep `stopped` when the runner's exit is noticed.",
        steps=("watch", "stop"),
    ),
)
def stays_stopped(history: History) -> Iterator[Finding]:
    reads = [e for e in history.exchanges() if e.route == routes.RUN_STATUS and e.accepted]
    for stop in _clean_stops(history):
        act, answer = stop.act, stop.act.all(routes.STOP)[-1]
        restarts = [start.began for start in history.acts_of(Start) if start.began > act.began]
        views = [answer, *(e for e in reads if answer.ended <= e.at < min([*restarts, math.inf]))]
        statuses = [history.state(view) for view in views]
        faults = {call.fault for call in agent_calls(history, before=answer.ended)}
        if "stopped" not in statuses and statuses[-1] == "failed" and faults - {None, "stall"}:
            continue  # Provider errors may have ended the run just before the stop arrived.
        # The status may lag until it first says `stopped`.
        settled = views[statuses.index("stopped") if "stopped" in statuses else -1 :]
        if wrong := next((view for view in settled if not stop.allows(history.state(view))), None):
            yield Broken(
                "relabelled",
                f"after the stop, the status is {wrong.data.get('runner_status')!r}, at round "
                f"{wrong.data.get('current_round')} of {wrong.data.get('total_rounds')}",
                extent={"as ended (1) or as live (2)": 2 if history.state(wrong) in LIVE else 1},
            )
        elif views[1:] and (history.stored or agent_calls(history, before=act.began)):
            yield Held()
        if simulation := history.state(act.last(routes.SIMULATION)):
            seen = f"the run has halted, and the simulation's own view still says {simulation!r}"
            place = "the simulation's view"
            is_stale = simulation in LIVE and run_state(history, act) not in LIVE
            yield Broken("relabelled", seen, place) if is_stale else Held(place)


@contract(
    "stop.leaves-usable",
    "A stopped simulation can be started again.",
    boundary="user -> runner",
    behind="run",
    causes=("cannot-start-again",),
    help=Help(
        harm="crashes",
        tries="It stops a run and starts it again, first without `force` and then with it.",
        why="Otherwise a stop costs the whole preparation, and users learn not to stop.",
        fix="Accept a start from the state that a stop leaves.",
        steps=("start-again",),
    ),
)
def leaves_usable(history: History) -> Iterator[Finding]:
    stopped_at = min((stop.act.began for stop in _clean_stops(history)), default=math.inf)
    again = next((act for act in history.acts_of(StartAgain) if act.began > stopped_at), None)
    if again and again.outcome == "failed":
        seen = f"with or without force, {shorten(again.detail)}"
        extent = {"refused (1) or crashed (2)": 2 if again.crashed else 1}
        yield Broken("cannot-start-again", seen, extent=extent)
    elif again:
        yield Held() if again.outcome == "done" else Unsure(history.obstacle())


@contract(
    "stop.any-sequence",
    "After any sequence of calls there is at most one runner and one job of a kind, the status "
    "matches, and a stop halts.",
    boundary="user -> runner",
    behind="run",
    causes=("two-runners", "two-jobs", "status-mismatch", "stop-leaves-runner", "crashed"),
    one_fault_a_place=True,
    races=("two-runners", _PLACES["race"]),
    help=Help(
        harm="spends",
        tries="It generates sequences of jobs, starts, stops, kills and crashes, some concurrent.",
        why="A second runner, or one that the status hides, spends money unnoticed.",
        fix="Serialise lifecycle calls, and keep track of the one runner.",
        steps=("stop", "start", "watch"),
        causes={
            "crashed": Help(harm="crashes"),
            "two-jobs": Help(
                input="rare",
                why="The work is paid for twice, and the two jobs overwrite each other's files.",
                fix="Let the second request join the first job or replace it, or refuse it.",
                steps=("begin",),
            ),
            "two-runners": Help(input="rare", steps=("start",)),
        },
        input="occasional",
    ),
)
def any_sequence(history: History) -> Iterator[Finding]:
    races = list(_check_concurrent_starts(history))
    survived = [s for s in fold(history, Stop) if s.kept_running and _stops_a_live_run(history, s)]
    # An untracked runner also causes wrong statuses and crashes. That is one bug, reported once.
    is_untracked = bool(survived) or any(isinstance(each, Broken) for each in races)
    yield from races
    yield from _check_jobs(history)
    for watch in fold(history, Watch):
        status, runners = run_state(history, watch.act), watch.act.runners_after
        if runners is None or not watch.starts:
            continue
        yield Held(_place(watch))
        # The status is refreshed every few seconds, so only a lasting difference counts.
        lasted = watch.act.saw(Watched).disagreed_for
        if lasted >= history.timing.halt and (runners > 1 or (status and not is_untracked)):
            seen = f"for {lasted:.0f} s the status was {status!r} with {runners} runner(s) alive"
            yield Broken("two-runners" if runners > 1 else "status-mismatch", seen, _place(watch))
    for stop in survived:
        if stop.act.runners_after is not None:
            yield Broken("stop-leaves-runner", _describe_survival(history, stop.act), _place(stop))
    for act, answer in unprovoked_crashes(history):
        move = next(each for each in fold(history) if each.act is act)
        if "race" in move.events and move.starts and not is_untracked:
            seen = f"during {act.step}, {answer.route} crashed: {shorten(answer.reason)}"
            yield Broken("crashed", seen, _place(move), act=act, tentative=True)


def _check_jobs(history: History) -> Iterator[Finding]:
    """A job that is asked for again runs once, and an undisturbed one does not crash."""
    for job in held_jobs(history):
        if again := [act for act in job.inner if isinstance(act.step, Begin)]:
            place = f"a {job.name} that is asked for again"
            seen = f"two {job.name} jobs ran side by side, and made {len(job.calls)} calls"
            is_twice = was_done_twice(history, job)
            yield Broken("two-jobs", seen, place, act=again[-1]) if is_twice else Held(place)
    for act in history.acts if has_canaries(history) else ():
        if (name := job_of(act.step)) and not isinstance(act.step, Start):
            place, seen = f"an undisturbed {name}", f"{act.step} crashed: {shorten(act.detail)}"
            yield (
                Broken("crashed", seen, place, act=act, tentative=True)
                if act.crashed
                else Held(place)
            )


def _check_concurrent_starts(history: History) -> Iterator[Finding]:
    """Counts runners during concurrent starts, since two soon corrupt each other and exit."""
    for move in fold(history, Together):
        race = move.act
        assert isinstance(race.step, Together)
        are_unforced = all(isinstance(step, Start) and not step.force for step in race.step.steps)
        if race.runners_before != 0 or not are_unforced:
            continue
        starts = [s for s in history.acts_of(Start) if race.began <= s.began <= race.ended]
        accepted = sum(start.outcome == "done" for start in starts)
        most = max(
            [0, *(c.runners for c in history.runner_counts if race.began <= c.at <= race.ended)]
        )
        if accepted > 1 and most > 1:
            seen = f"{accepted} concurrent starts were accepted, and {most} runners were alive"
            yield Broken("two-runners", seen, _place(move), act=race)
        elif accepted:
            yield Held(_place(move))


def _place(move: Move) -> str:
    """Names the most serious thing that has happened to the run."""
    return next((place for event, place in _PLACES.items() if event in move.events), "")


@contract(
    "stop.halts-jobs",
    "A build, prepare or report can be ended, and deleting a project ends all of its calls.",
    boundary="user -> api",
    behind="report",
    causes=("cannot-be-ended", "outlives-project"),
    must_reach=("prepare", "report"),
    help=Help(
        harm="spends",
        tries="While the provider holds one of a job's calls, it deletes the project, or tries "
        "every stop, cancel route and deletion. It then counts the calls that follow.",
        why="A job on a large document spends for hours, and only killing the server ends it.",
        fix="Check before each call whether the job is still wanted. A deletion may be refused "
        "during a job, if something else ends it.",
        steps=("delete-project", "cancel"),
        input="occasional",
    ),
)
def halts_jobs(history: History) -> Iterator[Finding]:
    for job in held_jobs(history):
        halt = next((a for a in job.inner if isinstance(a.step, Cancel | DeleteProject)), None)
        if not halt:
            continue
        has_finished = any(is_last_work(history, job.name, call) for call in job.later)
        late = requests_in(job.later)
        went_on = late > MOST_LATE_CALLS or (has_finished and late > 2)
        calls = f"the {job.name} made {late} more calls"
        if halt.outcome != "done":
            yield Held(job.name)  # The deletion was refused. `api.*` judges one that crashed.
        elif went_on and isinstance(halt.step, Cancel):
            seen = f"after every stop, cancel route and deletion that was found, {calls}"
            yield Broken("cannot-be-ended", seen, job.name, act=halt)
        elif went_on:
            yield Broken(
                "outlives-project", f"the project was deleted, and {calls}", job.name, act=halt
            )
        elif not has_finished:
            yield Held(job.name)


@contract(
    "stop.halts-on-shutdown",
    "A backend that is shut down in the normal way ends its runners too.",
    boundary="user -> runner",
    behind="run",
    causes=("still-running", "backend-stays"),
    help=Help(
        harm="spends",
        tries="It sends the backend SIGTERM in mid-run, and watches processes and calls.",
        why="Calls go on with nobody watching.",
        fix="End the runners when the backend is told to end.",
        steps=("shut-down-backend", "start"),
    ),
)
def halts_on_shutdown(history: History) -> Iterator[Finding]:
    for move in fold(history, ShutDownBackend):
        shutdown, timing = move.act.saw(Shutdown), history.timing
        if not (move.act.runners_before and agent_calls(history, before=move.act.began)):
            yield Unsure(f"no agent had acted before the shutdown: {history.obstacle()}")
        elif not shutdown.exited:
            yield Broken("backend-stays", f"the backend outlived SIGTERM by {timing.request:g} s")
        elif move.kept_running:
            yield Broken(
                "still-running",
                f"{timing.halt:g} s after the backend had ended, {shutdown.runners_left} "
                f"runner(s) were alive and {shutdown.calls_after} more agent calls had come",
            )
        else:
            yield Held()
