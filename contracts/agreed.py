"""Every view of one thing tells the same: lists, details, counts, filters, pages and downloads."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from contracts.support.canaries import (
    Row,
    Run,
    has_canaries,
    listed,
    resident,
    runs_of,
    text_of,
    view,
)
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.json_values import mapping, number, rows
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.steps import Build, Prepare, Report, Upload
from mirofish_contracts.core.steps.canaries import ReadViews
from mirofish_contracts.pipeline import canaries, routes
from mirofish_contracts.pipeline.canaries import canaries_in

_PLATFORMS = ("twitter", "reddit")
_PAGES = ((0, {"limit": 3}), (3, {"limit": 4, "offset": 3}))


class Claim(NamedTuple):
    """A view, what it says, and what the main view says. None is for one that says nothing."""

    view: str
    says: Any
    due: Any


@contract(
    "agreed.views",
    "Lists, details, counts, filters, pages and downloads of one thing agree with each other.",
    boundary="api -> user",
    behind="run",
    causes=("disagree",),
    must_reach=("actions by agent_id", "report download"),
    help=Help(
        harm="misleads",
        tries="It reads every list, count, filter, page and download of one world, and compares "
        "them.",
        why="What a user believes depends on where they looked.",
        fix="Answer every view from the same data.",
        steps=("read-views",),
    ),
)
@reads_whole_texts()
def views_agree(history: History) -> Iterator[Finding]:
    if history.scenario.has(ReadViews) and not history.act(ReadViews):
        yield Unsure(history.obstacle())
    for act in history.acts_of(ReadViews) if has_canaries(history) else ():
        claims = (*_project(history, act), *_graph(history, act), *_simulation(history, act))
        for claim in (*claims, *_history(history, act), *_report(act), *_lengths(act)):
            yield from _judged(claim, "", act)
    for run in runs_of(history):
        for claim in (*_actions(run), *_tallies(run), *_posts(run), *_interviews(run.views)):
            yield from _judged(claim, run.where, run.views)


def _judged(claim: Claim, where: str, act: Act) -> Iterator[Finding]:
    if claim.says is None or claim.due is None:
        return
    place = claim.view + where
    yield Held(place)
    if claim.says != claim.due:
        yield Broken("disagree", f"{place}: {_difference(claim.says, claim.due)}", place, act=act)


def _difference(says: Any, due: Any) -> str:
    if isinstance(says, Counter) and isinstance(due, Counter):
        odd = next(iter(due - says), None) or next(iter(says - due))
        counts = f"it has {says.total()} and the other views have {due.total()}"
        return f"{counts}; they differ in {shorten(text_of(odd), 120)}"
    says, due = shorten(text_of(says), 120), shorten(text_of(due), 120)
    return f"it says {says}, and the other views say {due}"


def _bag(found: list[Row] | None, key: Callable[[Row], Any]) -> Counter[str] | None:
    return None if found is None else Counter(text_of(key(each)) for each in found)


def _data(act: Act, route: str, **asked: Any) -> Row:
    answer = view(act, route, **asked)
    return answer.data if answer else {}


def _same(name: str, one: Row, other: Row, *fields: str) -> Iterator[Claim]:
    shared = [field for field in fields if field in one and field in other]
    if shared:
        yield Claim(
            name, {each: one[each] for each in shared}, {each: other[each] for each in shared}
        )


def _own_row(
    name: str, found: list[Row] | None, detail: Row, key: str, *fields: str
) -> Iterator[Claim]:
    if found is not None and key in detail:
        own = [each for each in found if each.get(key) == detail[key]]
        yield Claim(name, len(own), 1)
        yield from _same(name, own[0] if own else {}, detail, *fields)


def _lengths(act: Act) -> Iterator[Claim]:
    """An answer's `count` is the length of its one list."""
    for answer in act.exchanges:
        lists = [each for each in answer.data.values() if isinstance(each, list) and rows(each)]
        if len(lists) == 1 and not answer.data.get("total_count"):
            name = answer.route.rpartition("}/")[2].rpartition("/api/")[2]
            totals = (len(lists[0]), answer.data.get("total"))
            count = number(answer.data.get("count"))
            yield Claim(f"count of {name}", count, count if count in totals else totals[0])


def _project(history: History, act: Act) -> Iterator[Claim]:
    project, upload = _data(act, routes.PROJECT), history.act(Upload)
    made = upload.data(routes.UPLOAD) if upload else {}
    yield from _same("project", project, made, "ontology", "analysis_summary", "total_text_length")
    if "simulation_requirement" in project:
        request = canaries_in(history.scenario.request)
        yield Claim("project's request", canaries_in(project["simulation_requirement"]), request)
    found = listed(act, routes.PROJECTS)
    yield from _own_row("project list", found, project, "project_id", "name", "status", "graph_id")


def _graph(history: History, act: Act) -> Iterator[Claim]:
    graph, build = _data(act, routes.GRAPH), history.act(Build)
    if not graph or not build:
        return
    nodes, edges = rows(graph.get("nodes")), rows(graph.get("edges"))
    built, result = build.data(routes.GRAPH), mapping(build.data(routes.BUILD_TASK).get("result"))
    statistics = _data(act, routes.STATISTICS)
    for kind, found in (("node", nodes), ("edge", edges)):
        yield Claim(f"graph's {kind}s", len(found), len(rows(built.get(f"{kind}s"))))
        yield Claim(f"graph's {kind} count", graph.get(f"{kind}_count"), len(found))
        yield Claim(f"build's {kind} count", result.get(f"{kind}_count"), len(found))
        yield Claim(f"statistics of {kind}s", statistics.get(f"total_{kind}s"), len(found))
    names = {str(node.get("uuid")): node.get("name") for node in nodes}
    for end in ("source", "target"):
        named = [edge for edge in edges if f"{end}_node_name" in edge]
        due = [names.get(str(edge.get(f"{end}_node_uuid"))) for edge in named]
        yield Claim("edges' names", [edge[f"{end}_node_name"] for edge in named], due)

    def of_types(*types: str) -> Counter[str] | None:
        typed = [node for node in nodes if any(each in str(node.get("labels")) for each in types)]
        return _bag(typed, lambda node: node.get("name"))

    some = canaries.ENTITY_TYPES[1:]
    for name, answer, types in (
        ("entities", listed(act, routes.ENTITIES, "entities"), canaries.ENTITY_TYPES),
        (
            "entities by types",
            listed(act, routes.ENTITIES, "entities", entity_types=",".join(some)),
            some,
        ),
        ("entities by type", listed(act, routes.ENTITIES_OF_TYPE, "entities"), some[:1]),
    ):
        yield Claim(name, _bag(answer, lambda each: each.get("name")), of_types(*types))
    everyone = listed(act, routes.ENTITIES, "entities") or []
    for name, entities in (
        ("entities' edges", everyone),
        ("entity's edges", [_data(act, routes.ENTITY)]),
    ):
        for entity in entities:
            if "related_edges" in entity:
                ties = {(e.get("direction"), e.get("fact")) for e in rows(entity["related_edges"])}
                due_ties = {
                    (direction, edge.get("fact"))
                    for edge in edges
                    for direction, end in (("outgoing", "source"), ("incoming", "target"))
                    if edge.get(f"{end}_node_uuid") == entity.get("uuid")
                }
                yield Claim(name, sorted(map(str, ties)), sorted(map(str, due_ties)))
                if ties == due_ties and "related_nodes" in entity:
                    yield _neighbours(name.replace("edges", "neighbours"), entity, edges, names)
    sought = canaries.canary("fact", 0)
    if (search := view(act, routes.SEARCH, query=sought)) and sought in str(edges):
        hits = {key: value for key, value in search.data.items() if key != "query"}
        yield Claim("search for a stored fact", f"{sought in str(hits)}", "True")


def _neighbours(name: str, entity: Row, edges: list[Row], names: dict[str, Any]) -> Claim:
    pairs = [{str(e.get(f"{end}_node_uuid")) for end in ("source", "target")} for e in edges]
    own = str(entity.get("uuid"))
    due = {str(names.get(other)) for pair in pairs if own in pair for other in pair - {own}}
    says = {str(each.get("name")) for each in rows(entity["related_nodes"])}
    return Claim(name, sorted(says), sorted(due))


def _history(history: History, act: Act) -> Iterator[Claim]:
    """The home page's list, which joins each simulation to its project, run and report."""
    found, simulation = listed(act, routes.HISTORY), _data(act, routes.SIMULATION)
    fields = ("project_id", "graph_id", "profiles_count")
    yield from _own_row("history", found, simulation, "simulation_id", *fields)
    own = [
        row for row in found or () if row.get("simulation_id") == simulation.get("simulation_id")
    ]
    for row in own:
        # A list may shorten it.
        request = canaries_in(history.scenario.request)[:1]
        if "simulation_requirement" in row:
            yield Claim(
                "history's request", canaries_in(row["simulation_requirement"])[:1], request
            )
        status = _data(act, routes.RUN_STATUS)
        yield from _same("history's rounds", row, status, "current_round", "total_rounds")
        if "report_id" in row and (report := _data(act, routes.REPORT).get("report_id")):
            whose = [e.get("simulation_id") for e in found or () if e.get("report_id") == report]
            yield Claim("history's report", whose, [row.get("simulation_id")])
        elif "report_id" in row and not history.scenario.has(Report):
            yield Claim("history's report", bool(row["report_id"]), False)


def _simulation(history: History, act: Act) -> Iterator[Claim]:
    simulation, config, prepare = (
        _data(act, routes.SIMULATION),
        _data(act, routes.CONFIG),
        history.act(Prepare),
    )
    if not config or not prepare:
        return
    agents = rows(config.get("agent_configs"))
    for field in ("entities_count", "profiles_count"):
        yield Claim(f"simulation's {field}", simulation.get(field), len(agents))
    expected = prepare.data(routes.PREPARE).get("expected_entities_count")
    yield Claim("announced agents", expected, len(agents))
    found = listed(act, routes.SIMULATIONS)
    yield from _own_row(
        "simulation list", found, simulation, "simulation_id", "graph_id", "profiles_count"
    )
    if found is not None:
        others = [each for each in found if each.get("project_id") != simulation.get("project_id")]
        yield Claim("simulations by project", len(others), 0)
    parts = ("time_config", "event_config", "agent_configs")
    file = view(act, routes.CONFIG_FILE)
    yield from _same("configuration download", mapping(file and file.body), config, *parts)
    yield from _same(
        "live configuration", mapping(_data(act, routes.LIVE_CONFIG).get("config")), config, *parts
    )
    due = _bag(agents, lambda each: resident(each.get("entity_name")))
    for name, route in (("profiles", routes.PROFILES), ("live profiles", routes.LIVE_PROFILES)):
        for platform in _PLATFORMS:
            found = listed(act, route, "profiles", platform=platform)
            yield Claim(
                f"{name} on {platform}", _bag(found, lambda each: resident(each.get("name"))), due
            )


def _action(row: Row) -> list[Any]:
    fields = ("platform", "round_num", "agent_id", "action_type")
    return [*(row.get(each) for each in fields), *canaries_in(row.get("action_args"))]


def _pages(name: str, run: Run, route: str, key: str, **asked: Any) -> Iterator[Claim]:
    whole = listed(run.views, route, key, **asked)
    for offset, page in _PAGES:
        found = listed(run.views, route, key, **asked, **page)
        if whole is not None and found is not None:
            due = whole[offset : offset + page["limit"]]
            # Rows of one moment may come in any order.
            yield Claim(
                f"pages of {name}", *([_moment(row) for row in each] for each in (found, due))
            )


def _moment(row: Row) -> Any:
    return row.get("timestamp", row.get("created_at"))


def _actions(run: Run) -> Iterator[Claim]:
    act, log = run.views, listed(run.views, routes.ACTIONS, "actions")
    if log is None:
        return
    filters = [
        *(("platform", each) for each in _PLATFORMS),
        ("agent_id", 0),
        ("round_num", 0),
        ("round_num", 2),
    ]
    for field, value in filters:
        found = listed(act, routes.ACTIONS, "actions", **{field: value})
        due = [row for row in log if row.get(field) == value]
        yield Claim(f"actions by {field}", _bag(found, _action), _bag(due, _action))
    yield from _pages("actions", run, routes.ACTIONS, "actions")
    yield Claim(
        "run's detail",
        _bag(listed(act, routes.RUN_DETAIL, "all_actions"), _action),
        _bag(log, _action),
    )
    status = _data(act, routes.RUN_STATUS)
    yield Claim("status's action count", status.get("total_actions_count"), len(log))
    for platform in _PLATFORMS:
        due = [row for row in log if row.get("platform") == platform]
        found = listed(act, routes.RUN_DETAIL, f"{platform}_actions")
        yield Claim("run's detail", _bag(found, _action), _bag(due, _action))
        yield Claim("status's action count", status.get(f"{platform}_actions_count"), len(due))
        if platform in run.platforms and len(run.platforms) > 1:
            rounds = status.get(f"{platform}_current_round"), status.get("current_round")
            yield Claim("status's rounds", *rounds)
    yield from _same(
        "run's detail", _data(act, routes.RUN_DETAIL), status, "current_round", "total_rounds"
    )
    done, total = number(status.get("current_round")), number(status.get("total_rounds"))
    if (
        done is not None
        and total
        and (percent := number(status.get("progress_percent"))) is not None
    ):
        due_percent = 100 * done / total
        yield Claim(
            "status's progress",
            percent,
            percent if abs(percent - due_percent) <= 1 else due_percent,
        )


def _tallies(run: Run) -> Iterator[Claim]:
    act, log = run.views, listed(run.views, routes.ACTIONS, "actions")
    span = listed(act, routes.TIMELINE, "timeline", start_round=2, end_round=3)
    for name, found, field, wanted in (
        ("timeline", listed(act, routes.TIMELINE, "timeline"), "round_num", None),
        ("timeline by rounds", span, "round_num", (2, 3)),
        ("agent statistics", listed(act, routes.AGENT_STATS, "stats"), "agent_id", None),
    ):
        if log is None or found is None:
            continue
        keys = {row.get(field) for row in log if wanted is None or row.get(field) in wanted}
        active = [row.get(field) for row in found if row.get("total_actions") != 0]
        yield Claim(name, Counter(map(str, active)), Counter(map(str, keys)))
        for tally in found:
            own = [row for row in log if row.get(field) == tally.get(field)]
            due = {
                "total_actions": len(own),
                "action_types": dict(Counter(row.get("action_type") for row in own)),
                "active_agents_count": len({row.get("agent_id") for row in own}),
                **{
                    f"{p}_actions": sum(row.get("platform") == p for row in own) for p in _PLATFORMS
                },
                **({"agent_name": own[0].get("agent_name")} if own else {}),
            }
            yield from _same(name, tally, due, *due)


def _posts(run: Run) -> Iterator[Claim]:
    act = run.views

    def words(row: Row) -> list[str]:
        return canaries_in(row)

    for platform in run.platforms:
        posts = listed(act, routes.POSTS, "posts", platform=platform)
        yield from _pages("posts", run, routes.POSTS, "posts", platform=platform)
        total = _data(act, routes.POSTS, platform=platform, limit=3).get("total")
        yield Claim("total of posts", total, None if posts is None else len(posts))
        if len(run.platforms) == 1:
            yield Claim(
                "posts with no platform",
                _bag(listed(act, routes.POSTS, "posts"), words),
                _bag(posts, words),
            )
    if (comments := listed(act, routes.COMMENTS, "comments")) is not None:
        for post in (canaries.TARGET, canaries.TARGET + 1):
            due = [row for row in comments if str(row.get("post_id")) == str(post)]
            found = listed(act, routes.COMMENTS, "comments", post_id=post)
            yield Claim("comments by post", _bag(found, words), _bag(due, words))


def _interviews(act: Act) -> Iterator[Claim]:
    def key(row: Row) -> list[Any]:
        return [row.get("platform"), row.get("agent_id"), *canaries_in(row)]

    if (whole := listed(act, routes.INTERVIEWS, "history")) is not None:
        for field, value in (("agent_id", 0), *(("platform", each) for each in _PLATFORMS)):
            found = listed(act, routes.INTERVIEWS, "history", **{field: value})
            due = [row for row in whole if row.get(field) == value]
            yield Claim(f"interviews by {field}", _bag(found, key), _bag(due, key))


def _report(act: Act) -> Iterator[Claim]:
    report = _data(act, routes.REPORT)
    if not (text := canaries_in(report.get("markdown_content"), "text")):
        return
    file = view(act, routes.REPORT_FILE)
    yield Claim("report download", file and canaries_in(file.body, "text"), text)
    yield from _same(
        "report by simulation",
        _data(act, routes.REPORT_OF_SIMULATION),
        report,
        "report_id",
        "markdown_content",
    )
    yield from _same(
        "report check",
        _data(act, routes.REPORT_CHECK),
        report | {"has_report": True, "interview_unlocked": True},
        "report_id",
        "has_report",
        "interview_unlocked",
    )
    found = listed(act, routes.REPORTS)
    yield from _own_row("report list", found, report, "report_id", "status")
    if found is not None:
        others = [
            each for each in found if each.get("simulation_id") != report.get("simulation_id")
        ]
        yield Claim("reports by simulation", len(others), 0)
    if (sections := listed(act, routes.SECTIONS, "sections")) is not None:
        yield Claim("report's sections", canaries_in(sections, "text"), text)
        second = view(act, routes.SECTION)
        if second and len(sections) > 1:
            yield Claim(
                "one section", canaries_in(second.data, "text"), canaries_in(sections[1], "text")
            )
    log, rest = (listed(act, routes.REPORT_LOG, "logs", **each) for each in ({}, {"from_line": 3}))
    yield Claim("report's log from a line", rest, None if log is None else log[3:])
