"""Prepare, start, stop and close. They share a lock, so a simulation has at most one runner."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from reference import fork_server, preparation, runs
from reference.defects import Defect, active
from reference.errors import Refused, TimedOut
from reference.runs import Run
from reference.store import Json, graphs, new_id, now, simulations, write

EXIT_SECONDS = 10

_children: set[int] = set()

DEFECTS = {
    "ignores-max-rounds": Defect(
        "rounds.cap-honoured", "max_rounds is acknowledged, and never reaches the runner."
    ),
    "stop-waits-for-provider": Defect(
        "stop.halts", "The runner notices a stop only after its calls in flight have returned."
    ),
    "restart-orphans-runner": Defect(
        "stop.halts-after-restart", "A forced start loses track of the runner that it replaces."
    ),
    "forgets-runner-after-crash": Defect(
        "stop.halts-after-crash", "Stop ends only runners that this backend process started."
    ),
    "stop-becomes-failed": Defect(
        "stop.stays-stopped", "The exit of a stopped runner is taken for a failure."
    ),
    "stopped-cannot-restart": Defect(
        "stop.leaves-usable", "A stopped simulation no longer counts as prepared."
    ),
    "double-start-spawns-runner": Defect(
        "stop.any-sequence", "A plain start during a run adds a second runner."
    ),
    "start-race": Defect(
        "stop.any-sequence", "A start looks for a live run a moment before it takes the lock."
    ),
    "graph-memory-ignored": Defect(
        "run.options-take-effect", "Graph memory is reported as on, and no post reaches the graph."
    ),
    "close-leaves-runner": Defect(
        "run.interview-answers", "Closing the environment leaves its runner alive."
    ),
    "shutdown-leaves-runners": Defect(
        "stop.halts-on-shutdown", "SIGTERM ends the backend, and none of its runners."
    ),
}


@contextmanager
def _locked(simulation_id: str) -> Iterator[tuple[Json, Run | None]]:
    with simulations.locked(simulation_id, "lifecycle"):
        simulation = simulations.get(simulation_id)
        yield simulation, runs.latest(simulation)


def prepare(simulation_id: str, options: preparation.Options, *, force: bool) -> Json:
    """Begins a preparation, unless one is done or under way. Returns the simulation."""
    with _locked(simulation_id) as (simulation, run):
        done = simulation["config_generated"] and not force
        if done or simulation["status"] == "preparing":
            return simulation
        if run and run.status == "running":
            raise Refused("The simulation is running. Stop it before preparing it again.")
        return preparation.begin(simulation, options)


def start(
    simulation_id: str, platform: str, cap: int | None, *, graph_memory: bool, force: bool
) -> Json:
    before = runs.latest(simulations.get(simulation_id))
    with _locked(simulation_id) as (simulation, run):
        run = before if active("start-race") else run
        status = run.status if run else "idle"
        settings = preparation.config_of(simulation_id)
        is_unusable = status == "stopped" and active("stopped-cannot-restart")
        if not settings or not simulation["config_generated"] or is_unusable:
            raise Refused("The simulation is not ready. Prepare it first.")
        if status == "running" and not force and not active("double-start-spawns-runner"):
            raise Refused("The simulation is running. Stop it first, or start it with force.")
        if graph_memory:
            graphs.folder(simulation["graph_id"])
        clock = settings["time_config"]
        rounds = clock["total_simulation_hours"] * 60 // clock["minutes_per_round"]
        capped = min(rounds, cap) if cap else rounds
        plan: Json = {
            "platforms": runs.PLATFORMS if platform == "parallel" else [platform],
            "rounds": rounds if active("ignores-max-rounds") else capped,
            "graph_memory": graph_memory and not active("graph-memory-ignored"),
        }
        if active("clamps-only-the-display") and not cap:
            hours, plan["minutes"] = clock["as_answered"]
            plan["rounds"] = hours * 60 // plan["minutes"]
        if run and (status != "running" or (force and not active("restart-orphans-runner"))):
            _halt(run)
        record = {
            **_spawn(simulation_id, plan),
            "platforms": plan["platforms"],
            "total_rounds": capped,
            "total_simulation_hours": clock["total_simulation_hours"],
            "minutes_per_round": clock["minutes_per_round"],
            "started_at": now(),
        }
        simulation = simulations.update(simulation_id, status="running", run=record)
        return {
            **runs.status_view(simulation),
            **({"max_rounds_applied": cap} if cap else {}),
            **({"graph_id": simulation["graph_id"]} if graph_memory else {}),
            "graph_memory_update_enabled": graph_memory,
            "force_restarted": force and run is not None,
        }


def _spawn(simulation_id: str, plan: Json) -> Json:
    run_id = new_id("run")
    folder = simulations.folder(simulation_id) / run_id
    folder.mkdir()
    write(folder / "plan.json", plan)
    identity = fork_server.spawn(folder)
    _children.add(identity["pid"])
    return {"run_id": run_id, **identity}


def stop(simulation_id: str) -> Json:
    """Ends the runner. A run that had already ended keeps its status."""
    with _locked(simulation_id) as (simulation, run):
        if not run:
            raise Refused("The simulation has not been started, so there is nothing to stop.")
        if active("stop-becomes-failed") and run.status == "running":
            _kill(run)
            return {**runs.status_view(simulation), "runner_status": "stopped", "error": None}
        is_unknown = active("forgets-runner-after-crash") and run.record["pid"] not in _children
        if is_unknown or (active("stop-waits-for-provider") and run.status == "running"):
            _mark_stopped(run)
        else:
            _halt(run)
        return runs.status_view(simulation)


def close(simulation_id: str) -> None:
    with _locked(simulation_id) as (_, run):
        if run and not (active("close-leaves-runner") and run.status == "completed"):
            _halt(run)


def halt_all() -> None:
    for simulation in simulations.all():
        close(simulation["simulation_id"])


def _halt(run: Run) -> None:
    # Marked first, so that no reader takes the runner's exit for a failure.
    _mark_stopped(run)
    _kill(run)


def _mark_stopped(run: Run) -> None:
    if run.status == "running":
        write(run.folder / "stopped.json", {"updated_at": now()})


def _kill(run: Run) -> None:
    # Every write of the runner is atomic, so it needs no time to clean up.
    if process := run.process():
        with suppress(psutil.NoSuchProcess):
            process.kill()
    deadline = time.monotonic() + EXIT_SECONDS
    while run.process():
        if time.monotonic() > deadline:
            raise TimedOut("The runner has not exited yet. Ask for the stop again.")
        time.sleep(0.01)
