"""Plays a whole scenario, and cleans up after it."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator
from typing import Any

from mirofish_contracts.core.errors import OutOfTime
from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.markers import entity_name
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import MARKER, Script
from mirofish_contracts.core.steps import (
    PREPARED,
    Build,
    Report,
    Start,
    Step,
    Switch,
    Together,
    Upload,
)
from mirofish_contracts.core.steps.canaries import Crowd, Neighbour
from mirofish_contracts.drivers import (
    conversations,
    disruptions,
    during,
    jobs,
    lifecycle,
    raw,
    search,
    views,
)
from mirofish_contracts.drivers.browser import (
    failed_writes,
    failures,
    page,
    page_content,
    run_controls,
    walk,
)
from mirofish_contracts.drivers.openapi import fixtures, requests, route_calls, route_check
from mirofish_contracts.drivers.session import Performer, Session
from mirofish_contracts.llm.model import Provider
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.answers import extraction
from mirofish_contracts.stack import reaper
from mirofish_contracts.stack.base import Stack

_PERFORMER_MODULES = (
    *(jobs, lifecycle, conversations, disruptions, during, raw, search, views),
    *(page, failed_writes, failures, page_content, run_controls, walk),
    *(fixtures, requests, route_calls, route_check),
)


def _play_neighbour(session: Session, step: Neighbour, _: Act) -> None:
    # A neighbour's prompts must not hold our marker, so the one with our name stops at its graph.
    reply = json.dumps(extraction("", 3, MARKER))
    reply = reply.replace(entity_name(0, MARKER), entity_name(0, session.marker))
    namesake = Script(replies={"extraction": json.loads(reply)})
    scenarios = (
        Scenario(script=namesake, steps=(Upload(), Build())),
        Scenario(script=Script(agents=1), steps=(*PREPARED, Report())),
    )
    with contextlib.ExitStack() as this_step:
        for scenario in scenarios:
            playing = play(scenario, session.stack, session.provider, session.time_left)
            (session.deferred if step.stays else this_step).enter_context(playing)


def _play_crowd(session: Session, step: Crowd, act: Act) -> None:
    playing = play(search.crowd_scenario(step), session.stack, session.provider, session.time_left)
    search.place_beside(session, session.deferred.enter_context(playing), act)


PERFORMERS: dict[type[Step], Performer[Any]] = {Neighbour: _play_neighbour, Crowd: _play_crowd}
PERFORMERS |= {
    each.performed_step: each
    for module in _PERFORMER_MODULES
    for each in vars(module).values()
    if hasattr(each, "performed_step")
}


@contextlib.contextmanager
def play(
    scenario: Scenario,
    stack: Stack,
    provider: Provider,
    time_left: Callable[[], float],
    before_start: Callable[[Session], None] | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> Iterator[Session]:
    """Performs the scenario's steps and yields the session. Its history is complete on exit."""
    stack.connect()
    session = Session(scenario, stack, provider, time_left, PERFORMERS)
    session.on_step = on_step or session.on_step
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(provider.close, session.marker)
        cleanup.callback(_clean_up, session)
        with session.deferred:
            has_failed = False
            for step in scenario.steps:
                if has_failed and not isinstance(step, Switch):
                    continue
                if before_start and (step.has(Start) or isinstance(step, Together)):
                    before_start(session)
                    before_start = None
                has_failed = session.act_out(step).outcome != "done" and step.is_needed_later
            yield session
        session.history.calls = session.calls()


def _clean_up(session: Session) -> None:
    for ids, acts in session.simulations.values():
        session.ids, session.own_acts = ids, acts
        with contextlib.suppress(OutOfTime):
            if session.stack.owned:
                _free_resources(session)
            else:
                _remove_everything(session)


def _free_resources(session: Session) -> None:
    """Ends the runners, and keeps a shared stack fast. The rest goes with the scratch folder."""
    reaper.kill(reaper.with_descendants(session.runner_processes()))
    if not session.scenario.needs_own_database and session.time_left() > 0:
        _delete_graph(session)
    if not session.scenario.alone and session.time_left() > 0:
        # Stacks read every report's file to find one.
        for act in session.own_acts:
            if session.keep_id("report_id", act.data(routes.GENERATE_REPORT)):
                with session.lock("reports"):
                    session.call(routes.DELETE_REPORT)


def _remove_everything(session: Session) -> None:
    """Ends the run and deletes what the scenario made on a user's own stack, even after Ctrl-C."""
    deadline = time.monotonic() + session.timing.runner_load
    session.time_left = lambda: deadline - time.monotonic()
    session.provider.set_faults(session.marker, ())

    def delete(route: str, id_name: str, listing: Exchange, field: str, value: str) -> None:
        for row in rows(mapping(listing.body).get("data")):
            if row.get(field) == value and session.keep_id(id_name, row):
                session.call(route)

    if "simulation_id" in session.ids:
        _end_run(session)
        with session.lock("reports"):
            reports = session.read(routes.REPORTS, params=session.simulation)
            owner = session.ids["simulation_id"]
            delete(routes.DELETE_REPORT, "report_id", reports, "simulation_id", owner)
    _delete_graph(session)
    if "project_id" in session.ids:
        session.call(routes.DELETE_PROJECT)
    # A failed upload can leave a project behind without giving its id.
    name = jobs.project_name(session.marker)
    delete(routes.DELETE_PROJECT, "project_id", session.read(routes.PROJECTS), "name", name)


def _delete_graph(session: Session) -> None:
    if "graph_id" in session.ids:
        with session.lock("graphs"):
            session.call(routes.DELETE_GRAPH)


def _end_run(session: Session) -> None:
    if not any(act.all(routes.START) for act in session.own_acts):
        return
    session.call(routes.STOP, json=session.simulation)
    if session.calls("agent"):
        # A runner that the stack no longer tracks can be closed only once its rounds are done.
        quiet, seconds = session.timing.quiet, session.timing.runner_load
        session.until(lambda: session.silence() > quiet or session.answers_interviews(), seconds)
    if session.answers_interviews():
        session.call(routes.CLOSE, json=session.simulation)
