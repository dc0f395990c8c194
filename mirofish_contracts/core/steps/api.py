"""The steps of an API scenario."""

import json
from typing import Literal, get_args
from urllib.parse import urlencode

from pydantic import JsonValue

from mirofish_contracts.core.data import stored_as
from mirofish_contracts.core.steps import Step

Fixture = Literal[
    "nothing", "project", "graph", "simulation", "prepared", "started", "run", "report"
]
FIXTURES: tuple[Fixture, ...] = get_args(Fixture)

# The values that only the stack can choose, and the first fixture that has each.
SEEDED: dict[str, Fixture] = {
    "project_id": "project",
    "graph_id": "graph",
    "task_id": "graph",
    "entity_uuid": "graph",
    "entity_type": "graph",
    "simulation_id": "simulation",
    "report_id": "report",
}
UNKNOWN = "{unknown}"
NO_ID = "there was no"
"""How an act's detail begins when its request was skipped because an id was missing."""

Input = Literal["example", "valid", "doubtful", "invalid", "malformed", "unknown-id", "deleted-id"]
"""`example` is an operation's simplest request. `doubtful` input may be taken or refused."""


def rank(fixture: Fixture) -> int:
    """A fixture's position in the order of seeding."""
    return FIXTURES.index(fixture)


def seeded(name: str) -> str:
    return f"{{{name}}}"


def deleted(name: str) -> str:
    return f"{{deleted {name}}}"


class Seed(Step):
    """Provides unchanged fixtures up to that one. `nothing` forgets the earlier ones."""

    name = "seed"
    fixture: Fixture = stored_as("stage")

    def __str__(self) -> str:
        return f"seed({self.fixture})"


class CheckRoutes(Step):
    """Asks whether the backend has each of these routes, and each that its frontend calls."""

    name = "check-routes"
    routes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.name


class CallRoutes(Step):
    """Calls each route that the backend lists, and finds its parameters on the way."""

    name = "call-routes"
    state: str
    """What the simulation is like, in words. It names the step in baselines."""
    own: bool = True
    """Whether it calls the fork's own routes. If not, it reads those of MiroFish."""
    depth: Literal["reads", "writes", "all"] = "reads"
    """With `all`, it also deletes, tries each parameter, and makes mistakes."""

    def __str__(self) -> str:
        return f"{self.name}({self.state})"


class Request(Step):
    """Sends one request, and waits for a job that it starts.

    A value such as `{project_id}`, `{deleted project_id}` or `{unknown}` stands for an id.
    """

    name = "request"
    route: str
    input: Input = "valid"
    field: str = ""
    """The parameter or field that is wrong."""
    path: dict[str, str] = {}
    query: dict[str, str] = {}
    body: dict[str, JsonValue] | None = None
    form: dict[str, str] | None = None
    files: tuple[str, ...] = ()
    """The names under which the scenario's document is attached to the form."""
    file_field: str = "files"
    raw: tuple[str, str] | None = None
    """A content type and a body, sent as they are."""
    needs: Fixture | None = None
    """What is seeded first. None leaves it to the earlier steps."""
    writes: bool = False
    unscoped: bool = False
    """A write that takes no id, and so could change what the suite did not make."""
    one_run_only: bool = stored_as("thrifty", default=False)
    """Skipped if it would start the scenario's second run."""
    drawn: bool = False
    """Chosen by the seed, so another run may not send it."""
    guessed: bool = False
    """Whether `CallRoutes` made it up, for a route that no schema describes."""
    keeps: dict[str, str] = {}
    """Ids to take from the answer for later requests, each with its JSON pointer."""

    def placeholders(self) -> set[str]:
        values = [*self.path.values(), *self.query.values(), *(self.body or {}).values()]
        known = {UNKNOWN, *map(seeded, SEEDED), *map(deleted, SEEDED)}
        return {value for value in values if isinstance(value, str) and value in known}

    @property
    def names_a_fixture(self) -> bool:
        """Whether it names something that was seeded, and is not deleted."""
        return not self.placeholders().isdisjoint(map(seeded, SEEDED))

    def __str__(self) -> str:
        text = self.route
        for name, value in self.path.items():
            text = text.replace(seeded(name), value)
        if self.query:
            text += f"?{urlencode(self.query, safe='{}')}"
        if self.raw:
            return f"{text} with {self.raw[1]!r} as {self.raw[0]}"
        if self.form is not None:
            return f"{text} with the form {self.form} and the files {list(self.files)}"
        return text if self.body is None else f"{text} with {json.dumps(self.body)}"
