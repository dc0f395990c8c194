"""Steps that put the stack in a harder place: another provider, a restart, work without end."""

from typing import Literal

from mirofish_contracts.core.data import Record
from mirofish_contracts.core.steps import Step

Job = Literal["build", "prepare", "report", "stop"]


class _OnItsOwnBackend(Step):
    ends_scenario_on_failure = True
    needs_processes = True
    ends_backend = True


class NameProvider(_OnItsOwnBackend):
    """Restarts the backend with the model name and the address that the provider's users give."""

    name = "name-provider"


class PrepareJobByJob(Step):
    """Uploads, builds and prepares. A job that the provider upset is done again without its
    rules, so that the next job is tried on sound input."""

    name = "prepare-job-by-job"
    ends_scenario_on_failure = True


class Interrupt(_OnItsOwnBackend):
    """Kills the backend in the middle of a job, starts it again, and asks for the job again."""

    name = "interrupt"
    job: Job
    call: int = 1
    """The job's call to the provider during which the backend dies."""


class Interrupted(Record):
    left: str = ""
    """The job's status once the new backend has had time to notice."""
    waited: float = 0
    blocked: str = ""
    """Why asking again in the plain way did not finish the job."""
    forced: bool = False
    """Whether asking with force then did."""


class BuildInChunks(_OnItsOwnBackend):
    """Builds with these chunks. The backend is killed if it passes a cap on memory or work."""

    name = "build-in-chunks"
    size: int
    overlap: int


class Runaway(Record):
    excess: str = ""
    """The cap that the work passed."""
