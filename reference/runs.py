"""Reads the state of a simulation's latest run.

The status is worked out on each read from the run's files and the process table, so no monitor
can leave it stale, and a new backend finds it as the old one left it.
"""

from dataclasses import dataclass
from pathlib import Path

import psutil

from reference.defects import Defect, active
from reference.store import Json, lines, read, rows, simulations

PLATFORMS = ("twitter", "reddit")

DEFECTS = {
    "misses-runner-death": Defect("failure.runner-death", "A dead runner is still called running."),
    "single-platform-round-stuck": Defect(
        "run.progress-truthful", "Progress is read from Twitter, also in a Reddit-only run."
    ),
}


@dataclass(frozen=True)
class Run:
    folder: Path
    record: Json
    """What the backend stored when it started the run."""

    def process(self) -> psutil.Process | None:
        """The live runner. Its start time tells it from a later process with the same pid."""
        try:
            process = psutil.Process(self.record["pid"])
            same = abs(process.create_time() - self.record["process_began"]) < 2
            return process if same and process.status() != psutil.STATUS_ZOMBIE else None
        except psutil.Error:
            return None

    def progress(self) -> Json:
        # Check the process before the file: once it is gone, the file is final.
        alive = self.process() is not None or active("misses-runner-death")
        blank = {"status": "running", "round": 0, "error": None}
        progress: Json = read(self.folder / "progress.json") or {
            **blank,
            "updated_at": self.record["started_at"],
        }
        if stop := read(self.folder / "stopped.json"):
            return {**progress, "status": "stopped", "error": None, **stop}
        if progress["status"] == "running" and not alive:
            return {**progress, "status": "failed", "error": "The runner process died."}
        return progress

    @property
    def status(self) -> str:
        return str(self.progress()["status"])

    @property
    def takes_interviews(self) -> bool:
        return self.status == "completed" and self.process() is not None


def latest(simulation: Json) -> Run | None:
    if not (record := simulation["run"]):
        return None
    return Run(simulations.folder(simulation["simulation_id"]) / record["run_id"], record)


def actions(simulation: Json, platform: str | None = None) -> list[Json]:
    """The logged actions of the latest run, newest first."""
    if not (run := latest(simulation)):
        return []
    wanted = [each for each in PLATFORMS if platform in (None, each)]
    found = [action for each in wanted for action in rows(run.folder / f"{each}.jsonl")]
    return sorted(found, key=lambda action: action["timestamp"], reverse=True)


def status_view(simulation: Json) -> Json:
    run = latest(simulation)
    record = run.record if run else {}
    progress = run.progress() if run else {"status": "idle", "round": 0}
    status, total_rounds = progress["status"], record.get("total_rounds", 0)
    view: Json = {}
    for platform in PLATFORMS:
        used = platform in record.get("platforms", ())
        current = progress["round"] if used else 0
        view |= {
            f"{platform}_current_round": current,
            f"{platform}_simulated_hours": current * record.get("minutes_per_round", 0) // 60,
            f"{platform}_running": used and status == "running",
            f"{platform}_completed": used and status == "completed",
            f"{platform}_actions_count": len(lines(run.folder / f"{platform}.jsonl")) if run else 0,
        }
    counted = PLATFORMS[:1] if active("single-platform-round-stuck") else PLATFORMS
    current = max(view[f"{platform}_current_round"] for platform in counted)
    return view | {
        "simulation_id": simulation["simulation_id"],
        "runner_status": status,
        "current_round": current,
        "total_rounds": total_rounds,
        "simulated_hours": max(view[f"{platform}_simulated_hours"] for platform in counted),
        "total_simulation_hours": record.get("total_simulation_hours", 0),
        "progress_percent": min(round(100 * current / max(total_rounds, 1), 1), 100),
        "total_actions_count": view["twitter_actions_count"] + view["reddit_actions_count"],
        "started_at": record.get("started_at"),
        "updated_at": progress.get("updated_at", simulation["updated_at"]),
        "completed_at": None if status in ("idle", "running") else progress["updated_at"],
        "error": progress.get("error"),
        "warning": progress.get("warning"),
        "turns_missed": progress.get("turns_missed", 0),
        "process_pid": record.get("pid"),
    }


def simulation_view(simulation: Json) -> Json:
    """The stored simulation. Once it is started, its status is its run's."""
    view = {key: value for key, value in simulation.items() if key != "run"}
    view |= {"current_round": 0, "twitter_status": "not_started", "reddit_status": "not_started"}
    if simulation["status"] == "running" and (run := latest(simulation)):
        progress = run.progress()
        view |= {f"{platform}_status": progress["status"] for platform in run.record["platforms"]}
        view.update(
            status=progress["status"], current_round=progress["round"], error=progress["error"]
        )
    return view
