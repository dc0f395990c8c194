"""Reads every view of a scenario's things, so that they can be held against each other."""

from typing import Any

from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.steps import Start
from mirofish_contracts.core.steps.canaries import Question, ReadViews
from mirofish_contracts.drivers.session import Session, performs
from mirofish_contracts.pipeline import canaries, routes

_PLATFORMS = ("twitter", "reddit")
_EVERYTHING = {"limit": 10_000}
_PAGES = ({"limit": 3}, {"limit": 4, "offset": 3})


@performs(ReadViews)
def _read_views(session: Session, _: ReadViews, act: Act) -> None:
    _read(session, routes.PROJECT)
    _read(session, routes.PROJECTS, **_EVERYTHING)
    if "graph_id" in session.ids:
        _of_the_graph(session)
    if "simulation_id" in session.ids:
        _of_the_simulation(session)
    if session.history.act(Start):
        _of_the_run(session)
    if "report_id" in session.ids:
        with session.stack.lock("reports"):
            _of_the_report(session)


def _read(session: Session, route: str, **asked: Any) -> Exchange:
    where = "json" if route.startswith("POST") else "params"
    return session.read(route, sent=asked, **{where: asked})


def _of_the_graph(session: Session) -> None:
    graph = {"graph_id": session.ids["graph_id"]}
    with session.stack.lock("graphs"):
        nodes = _read(session, routes.GRAPH).data.get("nodes")
        session.ids["entity_type"] = canaries.ENTITY_TYPES[1]
        _read(session, routes.ENTITIES)
        _read(session, routes.ENTITIES, entity_types=",".join(canaries.ENTITY_TYPES[1:]))
        _read(session, routes.ENTITIES_OF_TYPE)
        listed = (
            [each for each in nodes if isinstance(each, dict)] if isinstance(nodes, list) else []
        )
        if listed:
            first = min(listed, key=lambda each: str(each.get("name")))
            session.ids["entity_uuid"] = str(first.get("uuid"))
            _read(session, routes.ENTITY)
        _read(session, routes.STATISTICS, **graph)
        _read(session, routes.SEARCH, **graph, query=canaries.canary("fact", 0))


def _of_the_simulation(session: Session) -> None:
    for route in (routes.SIMULATION, routes.CONFIG, routes.LIVE_CONFIG, routes.CONFIG_FILE):
        _read(session, route)
    _read(session, routes.SIMULATIONS, project_id=session.ids["project_id"])
    with session.stack.lock("reports"):
        _read(session, routes.HISTORY, **_EVERYTHING)
    for platform in _PLATFORMS:
        _read(session, routes.PROFILES, platform=platform)
        _read(session, routes.LIVE_PROFILES, platform=platform)


def _of_the_run(session: Session) -> None:
    for route in (routes.RUN_STATUS, routes.RUN_DETAIL, routes.AGENT_STATS, routes.TIMELINE):
        _read(session, route)
    _read(session, routes.TIMELINE, start_round=2, end_round=3)
    platforms: list[dict[str, Any]] = [{"platform": each} for each in _PLATFORMS]
    # Zero is the value that a careless test takes for no filter.
    for narrowed in ({}, *platforms, {"agent_id": 0}, {"round_num": 0}, {"round_num": 2}):
        _read(session, routes.ACTIONS, **_EVERYTHING, **narrowed)
    for page in _PAGES:
        _read(session, routes.ACTIONS, **page)
    for platform in platforms:
        for page in (_EVERYTHING, *_PAGES):
            _read(session, routes.POSTS, **platform, **page)
    _read(session, routes.POSTS, **_EVERYTHING)
    for post in ({}, {"post_id": canaries.TARGET}, {"post_id": canaries.TARGET + 1}):
        _read(session, routes.COMMENTS, **_EVERYTHING, **post)
    if session.history.act(Question):
        for whose in ({}, {"agent_id": 0}, *platforms):
            _read(session, routes.INTERVIEWS, **session.simulation, **whose)


def _of_the_report(session: Session) -> None:
    session.ids["section_index"] = "2"
    for route in (
        *(routes.REPORT, routes.REPORT_OF_SIMULATION, routes.REPORT_CHECK, routes.REPORT_FILE),
        *(routes.SECTIONS, routes.SECTION, routes.REPORT_LOG),
    ):
        _read(session, route)
    _read(session, routes.REPORT_LOG, from_line=3)
    _read(session, routes.REPORTS, **session.simulation)
