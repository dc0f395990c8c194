"""The steps that change the provider, interrupt a job, or risk work without end."""

from typing import Literal

from mirofish_contracts.core.data import Record
from mirofish_contracts.core.steps import Step

Job = Literal["build", "prepare", "report", "stop"]


class _EndsBackend(Step):
    ends_scenario_on_failure = True
    needs_processes = True
    ends_backend = True


class NameProvider(_EndsBackend):
    """Restarts the backend with the model name and the address of the script's preset."""

    name = "name-provider"


class PrepareJobByJob(Step):
    """Uploads, builds and prepares. A job that breaks a rule of the preset is repeated without the
    preset, so that the next job gets good input."""

    name = "prepare-job-by-job"
    ends_scenario_on_failure = True


class Interrupt(_EndsBackend):
    """Kills the backend in the middle of a job, starts it again, and asks for the job again."""

    name = "interrupt"
    job: Job
    call: int = 1
    """The job's call to the provider during which the backend dies."""


class Begin(Step):
    """Asks for a job, and does not wait for it. The `During` around it does."""

    name = "begin"
    job: Literal["build", "prepare", "report"]
    force: bool = False


class Cancel(Step):
    """Tries every way to end a job: a stop, a cancel route, and deleting what it works on."""

    name = "cancel"
    job: Literal["build", "prepare", "report"]


class DeleteProject(Step):
    name = "delete-project"


class Interrupted(Record):
    left: str = ""
    """The job's status once the new backend has had time to notice."""
    waited: float = 0
    blocked: str = ""
    """Why repeating the request did not finish the job."""
    forced: bool = False
    """Whether a forced request then finished it."""


class BuildInChunks(_EndsBackend):
    """Builds with these chunks. The backend is killed if it exceeds a cap on memory or work."""

    name = "build-in-chunks"
    size: int
    overlap: int


class Runaway(Record):
    excess: str = ""
    """The cap that the build exceeded, if any."""
