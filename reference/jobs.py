"""Runs jobs in the background, each with a task that records its status."""

import contextvars
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from reference.defects import Defect, active
from reference.errors import reason_for
from reference.store import Json, projects, reports, simulations, tasks

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_WORKERS = 6
_project = contextvars.ContextVar[str]("project")

DEFECTS = {
    "jobs-outlive-project": Defect("stop.halts-jobs", "A job goes on when its project is deleted."),
    "failed-task-says-completed": Defect(
        "failure.task-status", "A failed preparation's task says completed."
    ),
    "forgets-interrupted-jobs": Defect(
        "failure.restart-recovers", "Jobs that died with the backend stay in progress."
    ),
}


def create(task_type: str, **metadata: str) -> str:
    task = tasks.create(
        task_type=task_type,
        status="processing",
        progress=0,
        message="Working",
        progress_detail={},
        result=None,
        error=None,
        metadata=metadata,
    )
    return str(task["task_id"])


def launch(task_id: str, project_id: str, work: Callable[[], Json]) -> None:
    def run() -> None:
        _project.set(project_id)
        try:
            result = work()
        except Exception as error:
            _fail(tasks.get(task_id), reason_for(error))
        else:
            tasks.update(task_id, status="completed", progress=100, message="Done", result=result)

    threading.Thread(target=run, daemon=True).start()


def require_project() -> None:
    """Ends the calling job if its project has been deleted."""
    if (project_id := _project.get("")) and not active("jobs-outlive-project"):
        projects.folder(project_id)


def fail_interrupted() -> None:
    """Ends the jobs that died with an earlier backend."""
    for task in [] if active("forgets-interrupted-jobs") else tasks.all(status="processing"):
        _fail(task, "The backend was restarted during this job. Ask for it again.")


def _fail(task: Json, reason: str) -> None:
    # The task is updated last, so that every other view already agrees when it fails.
    table = {"graph_build": projects, "simulation_prepare": simulations, "report_generate": reports}
    subject = table[task["task_type"]]
    failure = {"status": "failed", "error": reason}
    subject.update_if_present(task["metadata"][f"{subject.kind}_id"], **failure)
    if subject is simulations and active("failed-task-says-completed"):
        tasks.update(task["task_id"], status="completed", progress=100, result=failure)
    else:
        tasks.update(task["task_id"], message=reason, **failure)


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int = MOST_WORKERS
) -> list[Result]:
    """Returns the results in order. The first error cancels the items that have not begun."""
    with ThreadPoolExecutor(max_workers=min(workers, MOST_WORKERS)) as pool:
        context = contextvars.copy_context()
        return list(pool.map(lambda item: context.copy().run(work, item), items))
