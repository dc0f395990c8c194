"""The scenarios from which a baseline learns. They never vary, and leave little to chance.

A change to one that has a title needs a new `claims.VERSION`.
"""

from pydantic import JsonValue

from mirofish_contracts.core import steps
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Canaries, Fault, Script
from mirofish_contracts.core.steps import AwaitEnd, Build, During, Prepare, Report, Start, Step
from mirofish_contracts.core.steps.api import CallRoutes
from mirofish_contracts.core.steps.browser import OpenBrowser, PageName, Walk
from mirofish_contracts.core.steps.canaries import Converse, Neighbour, Question
from strategies.conserved import UPLOAD, files, with_canaries

_PREPARED = (UPLOAD, Build(), Prepare())
_ASKED = (
    Question(agents=(1,)),
    Question(agents=(3, 0), platform="twitter", first_on="reddit"),
    Question(),
)
# The set-up page may close the run, and the chat needs it open.
_PAGES: tuple[PageName, ...] = ("interaction", "report", "run", "graph", "setup", "home")


def _steady(title: str, agents: int, *actions: Step, hours: int = 24) -> Scenario:
    """Each entity first shows in a chunk of its own, so that no tie decides the agents' order."""
    clock: dict[str, JsonValue] = {"total_simulation_hours": hours, "minutes_per_round": 120}
    scenario = with_canaries(range(agents), *actions, clock=clock)
    canaries = Canaries(consults=True, steady=True)
    return scenario.model_copy(
        update={
            "title": title,
            # Another scenario's odd data can break a route that lists everything.
            "alone": True,
            "documents": files(range(agents), (3 * agents, agents), width=260, kind="debut"),
            "script": scenario.script.model_copy(update={"canaries": canaries}),
        }
    )


def whole_run(*, owns_stack: bool) -> Scenario:
    """Every phase, and then each of MiroFish's reads with each of its parameters."""
    actions = (Start(max_rounds=6), AwaitEnd(), *_ASKED, Report(), Neighbour(), Converse())
    reads = CallRoutes(state="finished", own=False, depth="all")
    closed = (steps.Close(), CallRoutes(state="closed", own=False))
    restarted = (steps.CrashBackend(), CallRoutes(state="restarted", own=False)) * owns_stack
    return _steady("a whole run", 5, *_PREPARED, *actions, reads, *closed, *restarted)


def second_day() -> Scenario:
    """A run that passes midnight. It reads no list of everything, so it can share a stack."""
    scenario = _steady("a second day", 3, *_PREPARED, Start(), AwaitEnd(), hours=34)
    return scenario.model_copy(update={"alone": False})


def walked_pages() -> Scenario:
    run = (Start(max_rounds=3), OpenBrowser(), AwaitEnd(), Report())
    return _steady("the pages", 4, *_PREPARED, *run, *(Walk(page=each) for each in _PAGES))


def own_routes(*, owns_stack: bool) -> list[Scenario]:
    """Calls the fork's own routes in every state. Their writes get a stack of their own."""

    def call(state: str) -> CallRoutes:
        return CallRoutes(state=state, depth="writes")

    def during(job: Step, state: str) -> During:
        return During(job=job, steps=(CallRoutes(state=state),))

    finished = (
        # Beside another project, and another simulation of this one.
        *(UPLOAD, Neighbour(), Build(), Prepare(), Report()),
        *(Prepare(), CallRoutes(state="before a run")),
        *(Start(max_rounds=1), AwaitEnd(), CallRoutes(state="a first run"), steps.Close()),
        *(Start(max_rounds=6, force=True), AwaitEnd(), *_ASKED[1:], Report()),
        CallRoutes(state="finished", depth="all"),
    )
    ending = steps.KillRunner() if owns_stack else steps.Stop()
    # A write may leave a simulation in any state, so a new one follows it.
    unfinished = (
        *(UPLOAD, CallRoutes(state="uploaded"), during(Build(), "building")),
        *(during(Prepare(), "preparing"), call("before a run"), steps.Switch(to=1), *_PREPARED),
        During(job=Start(), call=3, steps=(call("running"), ending, call("failed run"))),
    )
    outage = steps.SetFaults(faults=(Fault(kind="403-spent", stage="section"),))
    empty = (
        *(*_PREPARED, Start(max_rounds=1), AwaitEnd(), CallRoutes(state="empty run"), outage),
        *(during(Report(), "reporting"), call("empty run and failed report")),
    )
    silent = Script(
        replies={"event-config": {"initial_posts": []}, "agent-config": {"activity_level": 0}}
    )
    return [
        _steady("the fork's own routes", 5, *finished),
        _steady("", 3, *unfinished),
        Scenario(script=silent, steps=empty, alone=True),
    ]
