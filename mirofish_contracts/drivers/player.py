"""Plays a whole scenario, and clears up after it."""

import contextlib
import time
from collections.abc import Callable, Iterator

from mirofish_contracts.core.errors import OutOfTime
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps import Start, Step, Together
from mirofish_contracts.drivers import (
    browser,  # noqa: F401
    canaries,  # noqa: F401
    jobs,
    lifecycle,  # noqa: F401
    raw,  # noqa: F401
    views,  # noqa: F401
)
from mirofish_contracts.drivers.openapi import requests  # noqa: F401  (these register the performers)
from mirofish_contracts.drivers.session import Session
from mirofish_contracts.llm.model import Provider
from mirofish_contracts.pipeline import routes
from mirofish_contracts.stack import reaper
from mirofish_contracts.stack.base import Stack


@contextlib.contextmanager
def play(
    scenario: Scenario,
    stack: Stack,
    provider: Provider,
    time_left: Callable[[], float],
    before_loading: Callable[[Session], None] | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> Iterator[Session]:
    """Performs the scenario's steps and yields the session. Its history is complete on exit."""
    stack.log_in()
    session = Session(scenario, stack, provider, time_left)
    session.on_step = on_step or session.on_step
    try:
        with session.deferred:
            for step in scenario.steps:
                if before_loading and isinstance(step, Start | Together):
                    before_loading(session)
                    before_loading = None
                outcome = session.act_out(step).outcome
                if outcome != "done" and step.ends_scenario_on_failure:
                    break
            yield session
        session.history.calls = session.calls()
    finally:
        try:
            with contextlib.suppress(OutOfTime):
                _clear_up(session)
        finally:
            provider.close(session.marker)


def _clear_up(session: Session) -> None:
    stack, simulation_id = session.stack, session.ids.get("simulation_id")
    if stack.owned:
        if simulation_id:
            reaper.kill(reaper.with_descendants(stack.runners(simulation_id) or []))
        # A small graph store stays fast. The rest goes with the scratch folder.
        if (
            "graph_id" in session.ids
            and not session.scenario.needs_own_database
            and session.time_left() > 0
        ):
            _delete_graph(session)
        return
    # Someone's own stack is cleared up even after Ctrl-C.
    deadline = time.monotonic() + session.timing.runner_load
    session.time_left = lambda: deadline - time.monotonic()
    session.provider.set_faults(session.marker, ())
    if simulation_id:
        _end_run(session)
    if "report_id" in session.ids:
        with stack.lock("reports"):
            listed = session.read("GET /api/report/list", params=session.simulation)
            for report_id in _ids(listed.body, "report_id", "simulation_id", simulation_id):
                session.ids["report_id"] = report_id
                session.call(routes.DELETE_REPORT)
    if "graph_id" in session.ids:
        _delete_graph(session)
    if "project_id" in session.ids:
        session.call(routes.DELETE_PROJECT)
    # A failed upload can leave a project behind without naming it.
    listed = session.read("GET /api/graph/project/list")
    for project_id in _ids(listed.body, "project_id", "name", jobs.project_name(session.marker)):
        session.ids["project_id"] = project_id
        session.call(routes.DELETE_PROJECT)


def _delete_graph(session: Session) -> None:
    with session.stack.lock("graphs"):
        session.call(routes.DELETE_GRAPH)


def _end_run(session: Session) -> None:
    def quiet() -> bool:
        return session.now() - session.last_call_at() > session.timing.quiet

    if not any(exchange.route == routes.START for exchange in session.history.exchanges()):
        return
    session.call(routes.STOP, json=session.simulation)
    if session.calls("agent"):
        # A runner that the stack has lost hold of can only be closed once its rounds are done.
        session.until(lambda: quiet() or session.answers_interviews(), session.timing.runner_load)
    if session.answers_interviews():
        session.call(routes.CLOSE, json=session.simulation)


def _ids(listing: object, id_field: str, field: str, value: str | None) -> list[str]:
    rows = listing.get("data") if isinstance(listing, dict) else None
    return [
        str(row[id_field])
        for row in (rows if isinstance(rows, list) else [])
        if isinstance(row, dict) and row.get(field) == value and row.get(id_field)
    ]
