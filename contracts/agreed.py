"""All views of one thing agree: lists, details, counts, filters, pages and downloads.

`_compare` judges a row of `VIEWS`. The functions after it check what no row can say.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from contracts.support.canaries import Run, has_canaries, runs_of
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.json_values import mapping, number, rows
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.steps import Build, Prepare, Report, Upload
from mirofish_contracts.core.steps.canaries import ReadViews
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in
from mirofish_contracts.pipeline.views import PAGES, PLATFORMS, VIEWS, Due, Json, View, view_named

# MiroFish takes the first that its folder lists, so chance decides whether this shows.
_LATEST_REPORT = "the latest of several reports"
_LONG_RUN = 1000
_STATES_A_CUT = re.compile("trunc|partial|incomplete|capped|cut|more", re.IGNORECASE)
_ROUNDS = ("current_round", "total_rounds")
Comparisons = Iterator[tuple[str, Any, Any]]
"""Each is a place, the actual value and the expected one. None is for a value that is absent."""


@contract(
    "agreed.views",
    "Lists, details, counts, filters, pages and downloads of one thing agree with each other.",
    boundary="api -> user",
    behind="run",
    causes=("disagree",),
    must_reach=("actions by agent_id", "report download"),
    races=(_LATEST_REPORT,),
    help=Help(
        harm="misleads",
        tries="It reads and compares every list, count, filter, page and download of a project.",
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
        yield from _unread(act)
        for check in (_project, _graph, _simulation, _no_run, _history, _report, _counts):
            yield from _judge(check(history, act), act)
    for act in history.acts_of(Report) if has_canaries(history) else ():
        if act.outcome == "done":
            linked = act.data(routes.REPORT_OF_SIMULATION).get("report_id")
            made = act.data(routes.GENERATE_REPORT).get("report_id")
            yield from _judge(iter([(_LATEST_REPORT, linked, made)]), act)
    for run in runs_of(history):
        for run_check in (_actions, _totals, _posts):
            yield from _judge(run_check(run, run.views), run.views, run.where)
        yield from _judge(_derived_fields(run.views), run.views)


def _unread(act: Act) -> Iterator[Unsure]:
    """A doubt for each view that was due and got no answer. An error answer is for `api.*`."""
    due = act.saw(Due).subjects
    for view in (view for subject in VIEWS if subject in due for view in VIEWS[subject]):
        for query in view.queries():
            if not any(each.status for each in view.exchanges(act, **query)):
                seen = f"the view {view.name!r} was not read: {view.route} {query} has no answer"
                yield Unsure(f"{seen}. Run again. If the stack is only slow, raise timing.request")
                break


def _judge(comparisons: Comparisons, act: Act, suffix: str = "") -> Iterator[Finding]:
    for name, actual, expected in comparisons:
        if actual is not None and expected is not None:
            place = name + suffix
            yield Held(place)
            if actual != expected:
                yield Broken("disagree", f"{place}: {_describe(actual, expected)}", place, act=act)


def _describe(actual: Any, expected: Any) -> str:
    if isinstance(actual, Counter):
        example = shorten(next(iter((expected - actual) or (actual - expected))), 120)
        counts = f"it has {actual.total()} and the other views have {expected.total()}"
        return f"{counts}; they differ in {example}"
    actual, expected = (shorten(_text(each), 120) for each in (actual, expected))
    return f"it says {actual}, and the other views say {expected}"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _compare(act: Act, views: Iterable[View]) -> Comparisons:
    """Compares each view with its filters, its pages and its source."""
    for view in views:
        if (whole := view.rows(act)) is not None:
            yield from _compare_parts(act, view, whole)
        if not view.source:
            continue
        source = view_named(view.source)
        if view.fields:
            yield from _compare_records(act, view, source.record(act))
        elif (source_rows := source.rows(act)) is not None:
            covered = list(filter(view.where, source_rows))
            if view.count:
                yield view.name, view.record(act).get(view.count), len(covered)
            else:
                yield view.name, _keys(view, whole), _keys(source, covered)


def _compare_parts(act: Act, view: View, whole: list[Json]) -> Comparisons:
    for param, values, label in view.filters:
        for value in values:
            matching = [row for row in whole if row.get(param) in (value, str(value))]
            found = view.rows(act, **{param: value})
            yield f"{view.name} by {label or param}", _keys(view, found), _keys(view, matching)
    for page in PAGES if view.paging == "offset" else ():
        if (found := view.rows(act, **page)) is not None:
            expected = whole[page.get("offset", 0) :][: page["limit"]]
            # Only the times are compared, since rows of one moment may come in any order.
            yield f"pages of {view.name}", _times(found), _times(expected)


def _compare_records(act: Act, view: View, expected: Json) -> Comparisons:
    if not isinstance(view.key, str):
        yield from _same_fields(view.name, view.record(act), expected, view.fields)
    elif (found := view.rows(act)) is not None and view.key in expected:
        own = [row for row in found if view.key_of(row) == expected[view.key]]
        yield view.name, len(own), 1
        yield from _same_fields(view.name, own[0] if own else {}, expected, view.fields)


def _same_fields(place: str, actual: Json, expected: Json, fields: Iterable[str]) -> Comparisons:
    if shared := [name for name in fields if name in actual and name in expected]:
        yield place, {k: actual[k] for k in shared}, {k: expected[k] for k in shared}


def _keys(view: View, found: list[Json] | None) -> Counter[str] | None:
    return None if found is None else Counter(_text(view.key_of(row)) for row in found)


def _times(found: list[Json]) -> list[Any]:
    return [row.get("timestamp", row.get("created_at")) for row in found]


def _record(act: Act, name: str) -> Json:
    return view_named(name).record(act)


def _rows(act: Act, name: str) -> list[Json] | None:
    return view_named(name).rows(act)


def _only_own_rows(place: str, found: list[Json] | None, record: Json, field: str) -> Comparisons:
    """A list that was asked for by an id has no row with another id."""
    if found is not None:
        yield place, sum(row.get(field) != record.get(field) for row in found), 0


def _counts(_: History, act: Act) -> Comparisons:
    """Any answer's `count` is the length of its one list, or its `total`."""
    for answer in act.exchanges:
        lists = [each for each in answer.data.values() if rows(each)]
        if len(lists) == 1 and not answer.data.get("total_count"):
            name = answer.route.rpartition("}/")[2].rpartition("/api/")[2]
            count = number(answer.data.get("count"))
            is_total = count == answer.data.get("total")
            yield f"count of {name}", count, count if is_total else len(lists[0])


def _project(history: History, act: Act) -> Comparisons:
    project, upload = _record(act, "project"), history.act(Upload)
    yield from _compare(act, VIEWS["project"])
    if upload:
        fields = ("ontology", "analysis_summary", "total_text_length")
        yield from _same_fields("project", project, upload.data(routes.UPLOAD), fields)
    if "simulation_requirement" in project:
        request = canaries_in(history.scenario.request)
        yield "project's request", canaries_in(project["simulation_requirement"]), request


def _graph(history: History, act: Act) -> Comparisons:
    graph, build = _record(act, "graph"), history.act(Build)
    if not graph or not build:
        return
    yield from _compare(act, VIEWS["graph"] + VIEWS["entity"])
    nodes, edges = rows(graph.get("nodes")), rows(graph.get("edges"))
    built, result = build.data(routes.GRAPH), mapping(build.data(routes.BUILD_TASK).get("result"))
    for kind, found in (("node", nodes), ("edge", edges)):
        yield f"graph's {kind}s", len(found), len(rows(built.get(f"{kind}s")))
        yield f"build's {kind} count", result.get(f"{kind}_count"), len(found)
    names = {str(node.get("uuid")): node.get("name") for node in nodes}
    for end in ("source", "target"):
        named = [edge for edge in edges if f"{end}_node_name" in edge]
        expected = [names.get(str(edge.get(f"{end}_node_uuid"))) for edge in named]
        yield "edges' names", [edge[f"{end}_node_name"] for edge in named], expected
    for entity in _rows(act, "entities") or ():
        yield from _relations("entities'", entity, edges, names)
    yield from _relations("entity's", _record(act, "entity"), edges, names)
    search = view_named("search")
    fact = search.params["query"]
    if fact in str(edges) and (answer := search.answer(act)):
        hits = [item for item in answer.data.items() if item[0] != "query"]
        yield "search for a stored fact", fact in str(hits), True


def _relations(whose: str, entity: Json, edges: list[Json], names: Json) -> Comparisons:
    """An entity's related edges and nodes are those that the graph has."""
    if "related_edges" not in entity:
        return
    facts, neighbours = set(), set()
    for edge in edges:
        source, target = edge.get("source_node_uuid"), edge.get("target_node_uuid")
        for direction, near, far in (("outgoing", source, target), ("incoming", target, source)):
            if near == entity.get("uuid"):
                facts.add(_text([direction, edge.get("fact")]))
                if far != near:
                    neighbours.add(str(names.get(str(far))))
    related = {_text([e.get("direction"), e.get("fact")]) for e in rows(entity["related_edges"])}
    yield f"{whose} edges", sorted(related), sorted(facts)
    if related == facts and "related_nodes" in entity:
        related = {str(node.get("name")) for node in rows(entity["related_nodes"])}
        yield f"{whose} neighbours", sorted(related), sorted(neighbours)


def _simulation(history: History, act: Act) -> Comparisons:
    if _record(act, "config") and (prepare := history.act(Prepare)):
        yield from _compare(act, VIEWS["simulation"])
        announced = prepare.data(routes.PREPARE).get("expected_entities_count")
        yield "announced agents", announced, len(_rows(act, "agents") or ())
        found, simulation = _rows(act, "simulation list"), _record(act, "simulation")
        yield from _only_own_rows("simulations by project", found, simulation, "project_id")


def _no_run(_: History, act: Act) -> Comparisons:
    """A simulation that was never started claims no progress."""
    if "no run" in act.saw(Due).subjects:
        zeros = dict.fromkeys(("current_round", "progress_percent", "total_actions_count"), 0)
        yield from _same_fields("status before a run", _record(act, "status"), zeros, zeros)


def _history(history: History, act: Act) -> Comparisons:
    """The home page's list joins each simulation to its project, run and report."""
    yield from _compare(act, VIEWS["history"])
    found, own_id = _rows(act, "history") or [], _record(act, "simulation").get("simulation_id")
    for row in (row for row in found if row.get("simulation_id") == own_id):
        if "simulation_requirement" in row:
            # Only the first canary is compared, since a list may shorten the request.
            request = canaries_in(history.scenario.request)[:1]
            yield "history's request", canaries_in(row["simulation_requirement"])[:1], request
        if "no run" not in act.saw(Due).subjects:
            yield from _same_fields("history's rounds", row, _record(act, "status"), _ROUNDS)
        if "report_id" in row and (report_id := _record(act, "report").get("report_id")):
            owners = [e.get("simulation_id") for e in found if e.get("report_id") == report_id]
            yield "history's report", owners, [own_id]
        elif "report_id" in row and not history.scenario.has(Report):
            yield "history's report", bool(row["report_id"]), False


def _report(_: History, act: Act) -> Comparisons:
    report = _record(act, "report")
    if not (text := canaries_in(report.get("markdown_content"), "text")):
        return
    has_several = len(_rows(act, "report list") or ()) > 1
    for place, actual, expected in _compare(act, VIEWS["report"]):
        finds_one = has_several and place in ("report by simulation", "report check")
        yield _LATEST_REPORT if finds_one else place, actual, expected
    flags = {"has_report": True, "interview_unlocked": True}
    yield from _same_fields("report check", _record(act, "report check"), flags, flags)
    found = _rows(act, "report list")
    yield from _only_own_rows("reports by simulation", found, report, "simulation_id")
    if download := view_named("report download").answer(act):
        yield "report download", canaries_in(download.body, "text"), text
    if (sections := _rows(act, "report's sections")) is not None:
        yield "report's sections", canaries_in(sections, "text"), text
        if len(sections) > 1 and (second := view_named("one section").answer(act)):
            yield "one section", canaries_in(second.data, "text"), canaries_in(sections[1], "text")
    if (log := _rows(act, "report's log")) is not None:
        rest = view_named("report's log from a line")
        yield rest.name, rest.rows(act), log[rest.params["from_line"] :]


def _actions(run: Run, act: Act) -> Comparisons:
    if _rows(act, "actions") is None:
        return
    yield from _compare(act, VIEWS["run"])
    status = _record(act, "status")
    for platform in run.platforms if len(run.platforms) > 1 else ():
        own_round = status.get(f"{platform}_current_round")
        yield "status's rounds", own_round, status.get("current_round")
    done, total, percent = (number(status.get(each)) for each in (*_ROUNDS, "progress_percent"))
    if done is not None and total and percent is not None:
        exact = 100 * done / total
        yield "status's progress", percent, percent if abs(percent - exact) <= 1 else exact


def _totals(_: Run, act: Act) -> Comparisons:
    """The totals for each round and for each agent add up the actions."""
    actions = _rows(act, "actions")
    for view in map(view_named, ("timeline", "timeline by rounds", "agent statistics")):
        if actions is None or (totals := view.rows(act)) is None:
            continue
        answer = view.answer(act)
        if answer and _states_a_cut(answer.data, totals, len(list(filter(view.where, actions)))):
            continue
        # A limit shows only in a long run, and must not hide a fault that shows in any.
        place = f"{view.name} of a long run" if len(actions) > _LONG_RUN else view.name
        active = Counter(str(view.key_of(row)) for row in totals if row.get("total_actions") != 0)
        yield place, active, Counter({str(view.key_of(a)) for a in actions if view.where(a)})
        for total in totals:
            own = [action for action in actions if view.key_of(action) == view.key_of(total)]
            expected = {
                "total_actions": len(own),
                "action_types": dict(Counter(row.get("action_type") for row in own)),
                "active_agents_count": len({row.get("agent_id") for row in own}),
                **{f"{p}_actions": sum(row.get("platform") == p for row in own) for p in PLATFORMS},
                **({"agent_name": own[0].get("agent_name")} if own else {}),
            }
            yield from _same_fields(place, total, expected, expected)


def _states_a_cut(data: Json, totals: list[Json], actions: int) -> bool:
    """Whether totals fall short, and their answer has a flag for that or gives a figure of it."""
    counted = sum(number(row.get("total_actions")) or 0 for row in totals)
    beside = [item for item in data.items() if not rows(item[1]) and not item[0].endswith("count")]
    figures = {int(each) for each in re.findall(r"\b\d+\b", str(beside).replace(",", ""))}
    is_flagged = any(value is True and _STATES_A_CUT.search(name) for name, value in beside)
    return 0 < counted < actions and (is_flagged or bool(figures & {counted, actions - counted}))


def _derived_fields(act: Act) -> Comparisons:
    """Each total's first and last times, and its list of agents, are those of its actions."""
    for view in map(view_named, ("timeline", "agent statistics")):
        actions = _rows(act, "actions") or ()
        for total in view.rows(act) or ():
            own = [action for action in actions if view.key_of(action) == view.key_of(total)]
            if total.get("total_actions") == len(own):
                yield from _derived(view.name, total, own)


def _derived(name: str, total: Json, own: list[Json]) -> Comparisons:
    times = sorted(str(row.get("timestamp")) for row in own)
    for field, value in total.items():
        if value in times and field.startswith(("first", "last")):
            yield f"times in {name}", {field: value}, {field: times[0 if field[0] == "f" else -1]}
        elif field == "active_agents" and isinstance(value, list):
            agents = {str(row.get("agent_id")) for row in own}
            yield f"agents in {name}", sorted(map(str, value)), sorted(agents)


def _posts(run: Run, act: Act) -> Comparisons:
    in_use = [v for v in VIEWS["posts"] if v.params.get("platform") in (None, *run.platforms)]
    yield from _compare(act, in_use + VIEWS["interviews"])
    default = view_named("posts with no platform")
    for platform in run.platforms:
        if (posts := default.rows(act, platform=platform)) is None:
            continue
        if page := default.answer(act, platform=platform, **PAGES[0]):
            yield "total of posts", page.data.get("total"), len(posts)
        if len(run.platforms) == 1:
            yield default.name, _keys(default, default.rows(act)), _keys(default, posts)
