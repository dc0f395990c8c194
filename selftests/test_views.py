"""The table of views: what it covers, and how the driver and `agreed.views` use a row."""

import contextlib

import pytest
from histories import act, history, ok, verdict

from contracts.agreed import views_agree
from contracts.support.schema import api_of
from mirofish_contracts.core.contract import Broken, Held, Unsure
from mirofish_contracts.core.history import Exchange, History
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Canaries, Script
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import PREPARED, Report
from mirofish_contracts.core.steps.canaries import ReadViews
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.views import VIEWS, Due, Filter, View, view_named

ROWS = [view for views in VIEWS.values() for view in views]
OPERATIONS = api_of(History()).operations
LOG_STREAM = "GET /api/report/{report_id}/agent-log/stream"
EXEMPT = {
    routes.HEALTH: "It shows no data.",
    routes.BUILD_TASK: "The build reads it, and its counts are compared with the graph.",
    "GET /api/graph/tasks": "It lists every project's jobs, and only until the backend restarts.",
    "GET /api/simulation/script/{script_name}/download": "It serves the stack's own source.",
    routes.REPORT_PROGRESS: "It is about work in progress, and views are read after the work.",
    LOG_STREAM: "It repeats the agent log, and no page reads it.",
    "GET /api/report/{report_id}/console-log": "It is free text that may grow between two reads.",
    "GET /api/report/{report_id}/console-log/stream": "It repeats the console log.",
}


def test_every_get_of_the_schema_is_a_view_or_exempt():
    gets = {route for route in OPERATIONS if route.startswith("GET ")}
    assert gets - {view.route for view in ROWS} == EXEMPT.keys()


def test_views_only_read_and_send_only_documented_parameters():
    for view in ROWS:
        operation = OPERATIONS[view.route]
        sent = {name for query in view.queries() for name in query} | {view.sends} - {""}
        assert not operation.writes, view.name
        assert sent <= {each.name for each in operation.fields}, view.name


def test_every_source_is_exactly_one_view():
    names = [view.name for view in ROWS]
    assert {names.count(view.source) for view in ROWS if view.source} == {1}


def findings_at(place, judged):
    return [type(each) for each in views_agree(judged) if getattr(each, "place", "") == place]


def test_a_new_row_is_read_and_judged(monkeypatch):
    row = View("log stream", LOG_STREAM, "logs", source="report's log")
    monkeypatch.setitem(VIEWS, "report", [*VIEWS["report"], row])
    scenario = Scenario(
        script=Script(canaries=Canaries()), steps=(*PREPARED, Report(), ReadViews())
    )
    with contextlib.closing(Executor(Settings())) as executor:
        judged = executor.run(scenario)
    read = judged.act(ReadViews)
    [answer] = read.all(LOG_STREAM)
    assert findings_at("log stream", judged) == [Held]
    assert verdict("agreed.views", judged) == "held"
    requests = [(each.route, str(each.sent)) for each in read.exchanges if not each.retried]
    assert len(requests) == len(set(requests))

    answer.data["logs"].pop()
    assert findings_at("log stream", judged) == [Held, Broken]

    read.exchanges.remove(answer)
    [doubt] = [each for each in views_agree(judged) if isinstance(each, Unsure)]
    assert "'log stream' was not read" in doubt.reason


def having_read(*exchanges, due=()):
    read = act(ReadViews(), *exchanges, seen=Due(subjects=list(due)).model_dump())
    return history(read, script={"canaries": Canaries()})


def listing(route, rows, **sent):
    return Exchange(route=route, sent=sent, body={"success": True, "data": rows})


OURS = {"project_id": "ours", "name": "Ferry"}
PROJECT = ok(routes.PROJECT, **OURS)


@pytest.mark.parametrize(
    ("projects", "expected"),
    [
        ([listing(routes.PROJECTS, [OURS], limit=10_000)], "held"),
        ([], "unsure"),
        ([listing(routes.PROJECTS, [OURS], limit=5)], "unsure"),
        ([Exchange(route=routes.PROJECTS, status=None)], "unsure"),
        ([Exchange(route=routes.PROJECTS, status=404)], "silent"),
    ],
    ids=["read", "not requested", "another query", "no answer", "the stack lacks it"],
)
def test_a_view_that_was_due(projects, expected):
    assert verdict("agreed.views", having_read(PROJECT, *projects, due=["project"])) == expected


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"project_id": "other", "name": "Pier"}, OURS], "held"),
        ([], "disagree"),
        ([OURS, OURS], "disagree"),
        ([OURS | {"name": "Pier"}], "disagree"),
    ],
)
def test_a_list_has_one_row_like_the_detail(rows, expected):
    assert verdict("agreed.views", having_read(PROJECT, listing(routes.PROJECTS, rows))) == expected


FILES = [{"name": f"{n}.txt", "size": n % 2, "created_at": n} for n in range(8)]


@pytest.mark.parametrize(
    ("place", "sent", "right", "wrong"),
    [
        ("files by size", {"size": 0}, FILES[::2], FILES),
        ("pages of files", {"limit": 3}, FILES[:3], FILES[:4]),
        ("pages of files", {"limit": 4, "offset": 3}, FILES[3:7], FILES[:4]),
    ],
)
def test_filters_and_pages(monkeypatch, place, sent, right, wrong):
    row = View("files", "GET /files", key="name", filters=(Filter("size", (0,)),), paging="offset")
    monkeypatch.setitem(VIEWS, "project", [*VIEWS["project"], row])
    assert any(sent.items() <= query.items() for query in row.queries())
    for rows, expected in ((right, [Held]), (wrong, [Held, Broken])):
        judged = having_read(listing(row.route, FILES), listing(row.route, rows, **sent))
        assert findings_at(place, judged) == expected


@pytest.mark.parametrize(("total", "expected"), [(4, [Held]), (8, [Held, Broken]), (None, [])])
def test_a_count_of_some_rows(monkeypatch, total, expected):
    files = View("files", "GET /files")
    empty = View("empty", "GET /totals", source="files", count="n", where=lambda f: not f["size"])
    monkeypatch.setitem(VIEWS, "project", [*VIEWS["project"], files, empty])
    judged = having_read(listing(files.route, FILES), ok(empty.route, n=total))
    assert findings_at("empty", judged) == expected


def test_a_missing_collection_is_empty_only_where_it_is_required():
    read = act(ReadViews(), ok(routes.GRAPH), ok(routes.ACTIONS))
    assert (view_named("nodes").rows(read), view_named("actions").rows(read)) == ([], None)
