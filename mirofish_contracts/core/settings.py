"""The settings of a run, and their file `mirofish-contracts.toml`."""

import os.path
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue, PositiveFloat, PositiveInt, ValidationInfo

from mirofish_contracts.core.data import Value
from mirofish_contracts.core.messages import suggestion
from mirofish_contracts.core.results import StackKind

FILE_NAME = "mirofish-contracts.toml"
FORMAT = 1


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if not 0 < bounds[0] <= bounds[1]:
        raise ValueError("give [lowest, highest], both above zero")
    return bounds


def _relative_to_the_file(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "")) / os.path.expanduser(path)


Bounds = Annotated[tuple[float, float], AfterValidator(_ascending)]
LocalPath = Annotated[Path, AfterValidator(_relative_to_the_file)]
Text = Annotated[str, Field(min_length=1)]


class Limits(Value):
    hours: Bounds | None = None
    minutes_per_round: Bounds | None = None
    context_window: PositiveInt = 163_840
    memory_turns: PositiveInt = 100
    agents: PositiveInt = 1000
    agent_rounds: PositiveInt = 500_000


class Timing(Value):
    request: PositiveFloat = 60
    job: PositiveFloat = 240
    start: PositiveFloat = 60
    runner_load: PositiveFloat = 180
    halt: PositiveFloat = 12
    notice: PositiveFloat = 30
    quiet: PositiveFloat = 3
    stall: PositiveFloat = 960


class Launch(Value):
    command: tuple[str, ...] = ()
    directory: str | None = None
    env: dict[str, str] = {}


class Neo4j(Value):
    uri: Text
    user: str = "neo4j"
    password: str = ""


class StageRule(Value):
    name: Text
    contains: tuple[Text, ...] = Field(min_length=1)
    reply: JsonValue = None


LOCATORS = (
    *("stop", "start", "waiting", "question", "send"),
    *("agent-menu", "agent", "survey", "survey-agent"),
)


def _known_locators(locators: dict[str, str]) -> dict[str, str]:
    for name in locators.keys() - set(LOCATORS):
        raise ValueError(f"there is no locator {name!r}. {suggestion(name, LOCATORS)}")
    return locators


def _valid_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
            raise ValueError(f"the header {name!r} has a character that HTTP forbids. Retype it")
    return {name: value.strip() for name, value in headers.items()}


def _route_path(path: str) -> str:
    if not re.fullmatch(r"/[!-~]*", path):
        raise ValueError("give a path on the stack, such as /api/auth/login")
    return path


Headers = Annotated[dict[str, str], AfterValidator(_valid_headers)]
RoutePath = Annotated[str, AfterValidator(_route_path)]


class Login(Value):
    """In `headers` and `storage`, `{name}` is a field of the login's answer, or a cookie."""

    path: RoutePath
    body: dict[str, JsonValue] = {}
    form: bool = False
    sign_up: RoutePath | None = None
    headers: Headers = {}
    storage: dict[str, str] = {}


class Browser(Value):
    url: str | None = None
    chromium: LocalPath | None = None
    locators: Annotated[dict[str, Text], AfterValidator(_known_locators)] = {}


class Settings(Value):
    format: int = FORMAT
    stack: str | None = None
    stack_python: LocalPath | None = None
    provider: str | None = None
    allow_remote: bool = False
    cold: bool = False
    coverage: bool = False
    shrink: bool = True
    defects: tuple[str, ...] = ()
    contracts: tuple[str, ...] = ()
    profile: Literal["gate", "nightly"] = "gate"
    seed: int | None = None
    budget: str | None = None
    baseline: LocalPath | None = None
    report_dir: LocalPath = Path("reports")
    pins: LocalPath = Path("mirofish-pins")
    example_database: LocalPath = Path(".mirofish-contracts/examples")
    extensions: tuple[LocalPath, ...] = ()
    openapi_overlay: LocalPath | None = None
    skip_routes: tuple[Text, ...] = ()
    headers: Headers = {}
    login: Login | None = None
    failed_statuses: tuple[Text, ...] = ()
    providers: tuple[Text, ...] | None = None
    disabled: dict[str, Text] = {}
    replies: dict[str, dict[str, JsonValue]] = {}
    stages: tuple[StageRule, ...] = ()
    launch: Launch = Launch()
    neo4j: Neo4j | None = None
    limits: Limits = Limits()
    timing: Timing = Timing()
    browser: Browser = Browser()

    @property
    def stack_url(self) -> str | None:
        """The address of a running stack, if `stack` names one."""
        return self.stack.rstrip("/") if self.stack and "://" in self.stack else None

    @property
    def stack_kind(self) -> StackKind:
        return "running" if self.stack_url else "checkout" if self.stack else "reference"
