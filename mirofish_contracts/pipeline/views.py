"""The table of views: each list, detail, count and download, and what it must agree with.

The driver reads by it, and `agreed.views` judges by it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from mirofish_contracts.core.data import Record
from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import ENTITY_TYPES, TARGET, canaries_in, canary

Json = dict[str, Any]
Subject = Literal[
    "project",
    "graph",
    "entity",
    "simulation",
    "history",
    "no run",
    "run",
    "posts",
    "interviews",
    "report",
]

PLATFORMS = ("twitter", "reddit")
PAGES = ({"limit": 3}, {"limit": 4, "offset": 3})
PATH_VALUES = {"entity_type": ENTITY_TYPES[1], "section_index": "2"}
ROWS_AT_ONCE = 10_000
_ALL_ROWS = {"limit": ROWS_AT_ONCE}
_IDS = ("project_id", "graph_id", "simulation_id")


class Due(Record):
    """What existed when `ReadViews` ran. Every view of these subjects must have been read."""

    subjects: list[str] = []


class Crowded(Record):
    """How many facts the project of a `Crowd` step stored."""

    facts: int = 0


class Filter(NamedTuple):
    """A parameter that keeps only the rows whose field of that name has the given value."""

    param: str
    values: tuple[Any, ...]
    label: str = ""
    """Its name in the place, if that is not `param`."""


@dataclass(frozen=True)
class View:
    name: str
    """The place of its findings. Baselines store it."""
    route: str
    collection: str = ""
    """The field of the answer's `data` that holds the rows or the record. By default, all of it."""
    key: str | Callable[[Json], Any] = canaries_in
    """The field, or the function, that identifies a row."""
    filters: tuple[Filter, ...] = ()
    paging: Literal["", "limit", "offset"] = ""
    """With `limit`, all rows are asked for. With `offset`, some pages are compared too."""
    params: Json = field(default_factory=dict)
    sends: str = ""
    """An id to send as a parameter."""
    required: bool = False
    """Whether an answer without the collection counts as having no rows."""
    source: str = ""
    """The name of the view that it must agree with: in `fields`, in `count`, or else in rows."""
    fields: tuple[str, ...] = ()
    """The fields that both have. Of a list, the one row with the source's `key` is compared."""
    count: str = ""
    """The field that counts the source's rows."""
    where: Callable[[Json], bool] = lambda row: True
    """Which of the source's rows it covers."""

    def queries(self) -> Iterator[Json]:
        """The parameters of each request that reads it: whole, filtered and in pages."""
        whole = self.params | (_ALL_ROWS if self.paging else {})
        yield whole
        yield from (whole | {each.param: value} for each in self.filters for value in each.values)
        if self.paging == "offset":
            yield from (self.params | page for page in PAGES)

    def exchanges(self, act: Act, **params: Any) -> list[Exchange]:
        """The act's requests for this view with those further parameters."""
        wanted = _selection(self.params | params)
        return [each for each in act.all(self.route) if _selection(mapping(each.sent)) == wanted]

    def answer(self, act: Act, **params: Any) -> Exchange | None:
        """The last accepted answer."""
        return next((e for e in reversed(self.exchanges(act, **params)) if e.accepted), None)

    def content(self, act: Act, **params: Any) -> Any:
        """The collection in that answer, or None. A download has no envelope."""
        body = answer.body if (answer := self.answer(act, **params)) else None
        data = body if self.route.endswith("/download") else mapping(body).get("data")
        return mapping(data).get(self.collection) if self.collection else data

    def record(self, act: Act) -> Json:
        return mapping(self.content(act))

    def rows(self, act: Act, **params: Any) -> list[Json] | None:
        """The rows that the parameters select. A long list is joined from its pages."""
        content = self.content(act, **params)
        if not isinstance(content, list):
            return [] if self.required else None
        if following := self.next_page(act, **params):
            return rows(content) + (self.rows(act, **following) or [])
        return rows(content)

    def next_page(self, act: Act, **params: Any) -> Json | None:
        """The parameters for the rest of a list that was too long for one answer."""
        content = self.content(act, **params)
        if self.paging == "offset" and isinstance(content, list) and len(content) == ROWS_AT_ONCE:
            return params | {"offset": params.get("offset", 0) + ROWS_AT_ONCE}
        return None

    def key_of(self, row: Json) -> Any:
        return row.get(self.key) if isinstance(self.key, str) else self.key(row)


def _selection(params: Json) -> Json:
    """The parameters that select rows: all but the ids and the limit that asks for everything."""
    return {k: v for k, v in params.items() if k not in _IDS and (k, v) not in _ALL_ROWS.items()}


def _action(row: Json) -> list[Any]:
    fields = ("platform", "round_num", "agent_id", "action_type")
    return [*map(row.get, fields), *canaries_in(row.get("action_args"))]


def _interview(row: Json) -> list[Any]:
    return [row.get("platform"), row.get("agent_id"), *canaries_in(row)]


def _entity_in(name: str) -> Callable[[Json], int | None]:
    return lambda row: first_entity_number(str(row.get(name)))


def _has(name: str, *values: Any) -> Callable[[Json], bool]:
    return lambda row: row.get(name) in values


def _count(name: str, route: str, count: str, source: str, **options: Any) -> View:
    """A number that counts the source's rows."""
    return View(name, route, source=source, count=count, **options)


def _list(name: str, route: str, source: str, fields: tuple[str, ...], **options: Any) -> View:
    """A list in which the source has one row."""
    return View(name, route, key=f"{source}_id", source=source, fields=fields, **options)


def _entities(name: str, route: str, types: tuple[str, ...], **params: Any) -> View:
    """A list of the graph's nodes of those types."""

    def has_type(node: Json) -> bool:
        return any(each in str(node.get("labels")) for each in types)

    return View(name, route, "entities", "name", params=params, source="nodes", where=has_type)


def _profiles(name: str, route: str, platform: str) -> View:
    """A list with one persona for each agent."""
    place, params = f"{name} on {platform}", {"platform": platform}
    return View(place, route, "profiles", _entity_in("name"), params=params, source="agents")


def _run_detail(collection: str, **options: Any) -> View:
    """A list of actions in the run's detailed status."""
    return View("run's detail", routes.RUN_DETAIL, collection, _action, source="actions", **options)


_ROUNDS = ("current_round", "total_rounds")
_CONFIG = ("time_config", "event_config", "agent_configs")
_PROJECT, _SIMULATION = ("name", "status", "graph_id"), ("graph_id", "profiles_count")
_REPORT = ("report_id", "markdown_content")
_TYPES, _STATUS_COUNT = ENTITY_TYPES[1:], "status's action count"
_TWITTER, _REDDIT = _has("platform", "twitter"), _has("platform", "reddit")
# Zero is the value that careless code takes for no filter.
_BY_AUTHOR = (Filter("platform", PLATFORMS), Filter("agent_id", (0,)))
_BY_ROUND, _BY_POST = Filter("round_num", (0, 2)), Filter("post_id", (TARGET, TARGET + 1), "post")

VIEWS: dict[Subject, list[View]] = {
    "project": [
        View("project", routes.PROJECT),
        _list("project list", routes.PROJECTS, "project", _PROJECT, paging="limit"),
    ],
    "graph": [
        View("graph", routes.GRAPH),
        View("nodes", routes.GRAPH, "nodes", "name", required=True),
        View("edges", routes.GRAPH, "edges", required=True),
        _count("graph's node count", routes.GRAPH, "node_count", "nodes"),
        _count("graph's edge count", routes.GRAPH, "edge_count", "edges"),
        _count("statistics of nodes", routes.STATISTICS, "total_nodes", "nodes", sends="graph_id"),
        _count("statistics of edges", routes.STATISTICS, "total_edges", "edges", sends="graph_id"),
        _entities("entities", routes.ENTITIES, ENTITY_TYPES),
        _count("entities' count", routes.ENTITIES, "filtered_count", "entities"),
        _entities("entities by types", routes.ENTITIES, _TYPES, entity_types=",".join(_TYPES)),
        _entities("entities by type", routes.ENTITIES_OF_TYPE, (PATH_VALUES["entity_type"],)),
        View("search", routes.SEARCH, sends="graph_id", params={"query": canary("fact", 0)}),
    ],
    "entity": [View("entity", routes.ENTITY)],
    "simulation": [
        View("simulation", routes.SIMULATION),
        View("config", routes.CONFIG),
        View("agents", routes.CONFIG, "agent_configs", _entity_in("entity_name"), required=True),
        View("live configuration", routes.LIVE_CONFIG, "config", source="config", fields=_CONFIG),
        View("configuration download", routes.CONFIG_FILE, source="config", fields=_CONFIG),
        _count("simulation's entities_count", routes.SIMULATION, "entities_count", "agents"),
        _count("simulation's profiles_count", routes.SIMULATION, "profiles_count", "agents"),
        _list("simulation list", routes.SIMULATIONS, "simulation", _SIMULATION, sends="project_id"),
        *(_profiles("profiles", routes.PROFILES, each) for each in PLATFORMS),
        *(_profiles("live profiles", routes.LIVE_PROFILES, each) for each in PLATFORMS),
    ],
    "history": [
        _list("history", routes.HISTORY, "simulation", ("project_id", *_SIMULATION), paging="limit")
    ],
    "no run": [View("status before a run", routes.RUN_STATUS)],
    "run": [
        View("actions", routes.ACTIONS, "actions", _action, (*_BY_AUTHOR, _BY_ROUND), "offset"),
        View("status", routes.RUN_STATUS),
        _count(_STATUS_COUNT, routes.RUN_STATUS, "total_actions_count", "actions"),
        _count(
            _STATUS_COUNT, routes.RUN_STATUS, "twitter_actions_count", "actions", where=_TWITTER
        ),
        _count(_STATUS_COUNT, routes.RUN_STATUS, "reddit_actions_count", "actions", where=_REDDIT),
        View("run's detail", routes.RUN_DETAIL, source="status", fields=_ROUNDS),
        _run_detail("all_actions"),
        _run_detail("twitter_actions", where=_TWITTER),
        _run_detail("reddit_actions", where=_REDDIT),
        View("agent statistics", routes.AGENT_STATS, "stats", "agent_id"),
        _count("statistics' agent count", routes.AGENT_STATS, "agents_count", "agent statistics"),
        View("timeline", routes.TIMELINE, "timeline", "round_num"),
        _count("timeline's round count", routes.TIMELINE, "rounds_count", "timeline"),
        View(
            "timeline by rounds",
            routes.TIMELINE,
            "timeline",
            "round_num",
            params={"start_round": 2, "end_round": 3},
            where=_has("round_num", 2, 3),
        ),
    ],
    "posts": [
        View("posts", routes.POSTS, "posts", paging="offset", params={"platform": "twitter"}),
        View("posts", routes.POSTS, "posts", paging="offset", params={"platform": "reddit"}),
        View("posts with no platform", routes.POSTS, "posts", paging="limit"),
        View("comments", routes.COMMENTS, "comments", filters=(_BY_POST,), paging="limit"),
    ],
    "interviews": [
        View(
            "interviews",
            routes.INTERVIEWS,
            "history",
            _interview,
            _BY_AUTHOR,
            sends="simulation_id",
        )
    ],
    "report": [
        View("report", routes.REPORT),
        View("report by simulation", routes.REPORT_OF_SIMULATION, source="report", fields=_REPORT),
        View("report check", routes.REPORT_CHECK, source="report", fields=("report_id",)),
        View("report download", routes.REPORT_FILE),
        View("report's sections", routes.SECTIONS, "sections"),
        _count("report's section count", routes.SECTIONS, "total_sections", "report's sections"),
        _count("log's line count", routes.REPORT_LOG, "total_lines", "report's log"),
        View("one section", routes.SECTION),
        View("report's log", routes.REPORT_LOG, "logs"),
        View("report's log from a line", routes.REPORT_LOG, "logs", params={"from_line": 3}),
        _list("report list", routes.REPORTS, "report", ("status",), sends="simulation_id"),
    ],
}


def view_named(name: str) -> View:
    """The first view of that name."""
    return {view.name: view for views in VIEWS.values() for view in reversed(views)}[name]
