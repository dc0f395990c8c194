"""The steps of the scenarios that follow canaries through the stack."""

from typing import Literal

from mirofish_contracts.core.steps import CrashBackend, Step


class Neighbour(Step):
    """Adds two other projects: one with an entity named like ours, and one with a report."""

    name = "neighbour"
    stays: bool = True
    """If false, they are deleted at once."""


class ReadViews(Step):
    """Reads every view of what exists so far: lists, details, filters, pages and downloads."""

    name = "read-views"


class Question(Step):
    """Interviews agents, each with a question of its own. With no `agents`, it asks them all."""

    name = "question"
    agents: tuple[int, ...] = ()
    platform: Literal["twitter", "reddit"] | None = None
    first_on: Literal["twitter", "reddit"] | None = None
    """A platform for the first of several agents, which overrides `platform`."""


class Converse(Step):
    """Chats about the report, and sends the earlier turns along."""

    name = "converse"
    turns: int = 3


class Reset(Step):
    """Resets the project to its state before the build, and reads it."""

    name = "reset"


class ShutDownBackend(CrashBackend):
    """Ends the backend with SIGTERM, gives its runners time to exit, and starts it again."""

    name = "shut-down-backend"


class ReadReportPage(Step):
    """Notes the canaries that the report's page shows."""

    name = "read-report-page"


class StartCapped(Step):
    """Sets a cap on the rounds, if the set-up page offers one, and starts the run there."""

    name = "start-capped"


class Search(Step):
    """Searches the graph with each of the queries."""

    name = "search"
    queries: tuple[str, ...]
    limit: int = 2

    def __str__(self) -> str:
        return f"search({self.queries[0]!r})" if len(self.queries) == 1 else "several searches"


class Crowd(Step):
    """Builds another project, whose many facts are all about one topic."""

    name = "crowd"
    topic: str
    facts: int = 24
