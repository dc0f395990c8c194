"""The steps of a scenario: what a user does, as data. Each has a performer in `drivers/`."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, JsonValue, SerializeAsAny, model_serializer

from mirofish_contracts.core.data import Value
from mirofish_contracts.core.messages import suggestion
from mirofish_contracts.core.script import Fault

_STEP_BY_NAME: dict[str, type["Step"]] = {}


class Step(Value):
    name: ClassVar[str]
    """Stored in replay files, so it never changes."""
    ends_scenario_on_failure: ClassVar[bool] = False
    needs_processes: ClassVar[bool] = False
    """Whether it works only on a stack that the suite started."""
    ends_backend: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        """Lets stored scenarios name the new step, also if an extension defines it."""
        super().__init_subclass__(**options)
        if "name" in vars(cls):
            _STEP_BY_NAME[cls.name] = cls

    @model_serializer(mode="wrap")
    def _with_name(self, fields: Any) -> dict[str, Any]:
        return {"do": self.name, **fields(self)}

    def inner_steps(self) -> tuple["Step", ...]:
        return ()

    def every_step(self) -> Iterator["Step"]:
        """Yields this step, and all those inside it."""
        yield self
        for inner in self.inner_steps():
            yield from inner.every_step()

    def has(self, kind: Any) -> bool:
        """Whether it is of that class or union of classes, or holds a step that is."""
        return any(isinstance(step, kind) for step in self.every_step())

    @property
    def is_needed_later(self) -> bool:
        """Whether it makes something without which the simulation's later steps cannot run."""
        return any(step.ends_scenario_on_failure for step in self.every_step())

    def __str__(self) -> str:
        fields = self.model_dump(exclude_defaults=True, by_alias=False)
        options = ", ".join(f"{key}={value}" for key, value in fields.items() if key != "do")
        return f"{self.name}({options})" if options else self.name


def _parse(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    name = str(stored.get("do"))
    if name not in _STEP_BY_NAME:
        raise ValueError(f"there is no step {name!r}. {suggestion(name, _STEP_BY_NAME)}")
    return _STEP_BY_NAME[name](**{key: value for key, value in stored.items() if key != "do"})


AnyStep = Annotated[SerializeAsAny[Step], BeforeValidator(_parse)]


class Upload(Step):
    """Sends the documents and the request, and gets an ontology."""

    name = "upload"
    ends_scenario_on_failure = True
    context: str = ""


class Build(Step):
    """Builds the graph, waits for the job, and reads the result."""

    name = "build"
    ends_scenario_on_failure = True
    chunk_size: int | None = None
    chunk_overlap: int | None = None
    force: bool = False


class Prepare(Step):
    """Creates and prepares the simulation, waits for the job, and reads the result."""

    name = "prepare"
    ends_scenario_on_failure = True
    entity_types: tuple[str, ...] = ()
    """Only entities of these types become agents."""
    use_llm_for_profiles: bool = True


class PrepareAgain(Step):
    name = "prepare-again"


class Start(Step):
    """Asks for a run, and does not wait for it."""

    name = "start"
    force: bool = False
    platform: Literal["parallel", "twitter", "reddit"] = "parallel"
    max_rounds: int | None = None
    graph_memory: bool = False
    trusted: bool = Field(default=False, exclude=True)
    """Skips `CountRounds`, to save a runner. It is never stored, so a replay always counts."""


class StartAgain(Start):
    """Starts the run, and forces the start if it is refused."""

    name = "start-again"


class AwaitAgents(Step):
    """Waits for new agent calls at the provider. Right after a start, all of that run's count."""

    name = "await-agents"
    calls: int = 1


class AwaitEnd(Step):
    """Waits for the run's last round, and reads its status and actions."""

    name = "await-end"
    or_level: bool = False
    """Also ends once every agent's requests have stopped growing."""


class CountRounds(Step):
    """Lets a run play until it ends, or until the ledger shows more rounds than its start claimed.

    The driver adds it after a scenario's final start, if the claim differs from the model's answer.
    """

    name = "count-rounds"
    rounds: int
    minutes: int
    """With `rounds`, the start's claim: how many rounds, and how long each is."""


class AwaitGraphUpdate(Step):
    """Waits for an agent's post to appear in the graph."""

    name = "await-graph-update"


class Watch(Step):
    """Watches the status and the runners until they agree and stay as they are."""

    name = "watch"


class Stop(Step):
    """Asks for a stop, then watches until the run has halted or its time is up."""

    name = "stop"


class KillRunner(Step):
    """Kills the runner, then waits for the status to show it."""

    name = "kill-runner"
    needs_processes = True
    signal: Literal["SIGKILL", "SIGTERM"] = "SIGKILL"


class CrashBackend(Step):
    """Kills the backend and starts it again on the same files."""

    name = "crash-backend"
    ends_backend = True
    needs_processes = True


class SetFaults(Step):
    """Replaces the provider's faults from now on."""

    name = "set-faults"
    faults: tuple[Fault, ...] = ()

    def __str__(self) -> str:
        return f"provider: {', '.join(map(str, self.faults)) or 'healthy'}"


class Interview(Step):
    """Asks an agent a question."""

    name = "interview"


class Close(Step):
    """Closes the finished run's environment and waits for its runner to exit."""

    name = "close"


class Report(Step):
    """Generates the report, waits for the job, and reads the result."""

    name = "report"
    force: bool = False


class Chat(Step):
    """Asks the report's chat a question."""

    name = "chat"


class Get(Step):
    """Reads any path. Ids such as `{simulation_id}` are filled in."""

    name = "get"
    path: str


class Post(Step):
    """Sends JSON to any path. Ids are filled into the path and the body's strings."""

    name = "post"
    path: str
    body: JsonValue = None


class Together(Step):
    """Performs its steps at the same moment."""

    name = "together"
    steps: tuple[AnyStep, ...]

    def inner_steps(self) -> tuple[Step, ...]:
        return self.steps

    def __str__(self) -> str:
        return f"together({' | '.join(map(str, self.steps))})"


class During(Step):
    """Performs `job`, and performs `steps` while the provider holds back one of the job's calls.

    Later calls of the same stage are held too. All are answered once `steps` are done.
    """

    name = "during"
    job: AnyStep
    steps: tuple[AnyStep, ...] = ()
    call: int = Field(default=1, ge=1)
    """Which of the job's calls is held, from 1."""
    platform: Literal["twitter", "reddit"] | None = None
    """Holds only this platform of a run, and lets the other one finish before `steps`."""

    def inner_steps(self) -> tuple[Step, ...]:
        return (self.job, *self.steps)

    def __str__(self) -> str:
        where = f" on {self.platform}" if self.platform else ""
        meanwhile = ", ".join(map(str, self.steps)) or "wait"
        return f"during(call {self.call} of {self.job}{where}: {meanwhile})"


class Switch(Step):
    """Makes the later steps act on another of the scenario's simulations, and ends any faults.

    The first has the number 0. A step that fails to make something skips to the next switch.
    """

    name = "switch"
    ends_scenario_on_failure = True
    to: int
    parent: int = 0
    shares: Literal["nothing", "project", "graph"] = "nothing"
    """What a new simulation has in common with its `parent`. With the graph comes the project."""


PREPARED: tuple[Step, ...] = (Upload(), Build(), Prepare())
