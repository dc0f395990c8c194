"""Performs `CallRoutes`: calls each route with real ids, and with what its handler asks for."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.history import Act, Exchange
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.served import Parameter, Route
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import Build
from mirofish_contracts.core.steps.api import SEEDED, UNKNOWN, CallRoutes, Input, Request, seeded
from mirofish_contracts.drivers.openapi.requests import request_arguments
from mirofish_contracts.drivers.session import Session, performs
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.openapi import JSON, mirofish_api
from mirofish_contracts.pipeline.parameters import PAGE_SIZE, PAGE_START, values_for
from mirofish_contracts.pipeline.views import PATH_VALUES
from mirofish_contracts.stack.served_routes import described_routes

Values = dict[tuple[str, str], Any]
"""By a parameter's location and name."""

# These would end the suite's login, or the backend.
_NEVER_CALLED = re.compile(r"(log|sign)[-_]?(out|off)|shut[-_]?down", re.IGNORECASE)
_UNDOES = re.compile(r"^DELETE |delete|remove|clear|reset|purge|archive|cancel|stop|pause|close")
_ABOUT_ONE_THING = re.compile(r"\{|/(graph|project|simulation|report)s?/")
# A handler may look at one parameter only once it has another.
_MOST_TRIES = 4
_MOST_ITEMS = 8
_BODY_IDS = ("project_id", "graph_id", "simulation_id", "report_id")


@performs(CallRoutes)
def _call_routes(session: Session, step: CallRoutes, act: Act) -> None:
    session.ids |= PATH_VALUES | _first_entity(session)
    served = session.stack.served.routes or described_routes(mirofish_api())
    chosen = [each for each in served if _is_chosen(session, step, each)]
    # A route that is served under two prefixes is called once.
    calls = [_Caller(session, step, each) for each in {e.name: e for e in chosen}.values()]
    reads = [each for each in calls if not each.writes]
    for each in reads:
        each.call(varied=step.depth == "all")
    may_write = step.depth != "reads" and session.stack.owned
    writes = [each for each in calls if each.writes and may_write]
    if step.depth == "writes":
        # What is about no one thing may change the whole backend, and so comes last.
        writes = [each for each in writes if _ABOUT_ONE_THING.search(each.route.path)]
    writes.sort(key=lambda each: (each.route.method != "POST", -each.route.path.count("/")))
    undoing = [each for each in writes if _UNDOES.search(each.route.name)]
    doing = [each for each in writes if each not in undoing]
    if step.depth != "all":
        for each in doing:
            each.call(varied=False)
        return
    # After an undo, the same thing is made again, and then everything is undone.
    again = [each for each in doing if any(_are_related(each.route, u.route) for u in undoing)]

    def read_beside(write: _Caller) -> None:
        """What a write has stored or removed shows in the reads beside it."""
        for read in (each for each in reads if _are_related(each.route, write.route)):
            read.call(varied=False)

    for index, each in enumerate((*doing, *undoing, *again)):
        each.call(varied=index < len(doing))
        read_beside(each)
    for each in undoing:
        each.call_for_other_items()
        read_beside(each)
    # Last, since a mistake that is accepted may change what the others answer.
    for each in (*reads, *writes) if step.own else ():
        each.make_mistakes()


def is_callable(route: Route, settings: Settings) -> bool:
    """Whether it is part of the API, and neither the settings nor its name forbid a call."""
    names = (route.name, route.path, f"{route.method} {route.path}")
    is_skipped = any(fnmatchcase(name, glob) for name in names for glob in settings.skip_routes)
    serves_files = any(each.type == "path" for each in route.parameters)
    is_api = route.inherited or re.search(r"/(api|v\d+)/", route.path) or route.method != "GET"
    return bool(is_api) and not (is_skipped or serves_files or _NEVER_CALLED.search(route.path))


def _is_chosen(session: Session, step: CallRoutes, route: Route) -> bool:
    if route.inherited and (step.own or mirofish_api().operations[route.inherited].writes):
        return False
    return bool(step.own or route.inherited) and is_callable(route, session.stack.settings)


def _are_related(one: Route, other: Route) -> bool:
    """Whether their paths share a word that is the fork's own."""
    words = [set(re.findall(r"/([a-z][\w-]*?)s?(?=[/.]|$)", r.path)) for r in (one, other)]
    return bool(words[0] & words[1] - {"api", "v1", "graph", "project", "simulation", "report"})


def _first_entity(session: Session) -> dict[str, str]:
    nodes = [n for act in session.acts_of(Build) for n in rows(act.data(routes.GRAPH).get("nodes"))]
    first = min(nodes, key=lambda node: str(node.get("name")), default=None)
    return {"entity_uuid": str(first.get("uuid"))} if first else {}


class _Caller:
    """Calls one route, and keeps the parameters that its handler has asked for."""

    def __init__(self, session: Session, step: CallRoutes, route: Route) -> None:
        self._session, self._step, self.route = session, step, route
        self.writes = route.method != "GET" and not route.inherited
        self._plain: Values | None = None
        """The values of the plainest request that was sent."""
        self._used: set[str] = set()

    def call(self, *, varied: bool) -> None:
        needed = [each for each in self.route.parameters if each.required]
        values = self._plainest(needed)
        if self.route.method in ("POST", "PUT", "PATCH"):
            ids = [name for name in _BODY_IDS if name in self._session.ids]
            values = {("body", name): seeded(name) for name in ids} | values
        for _ in range(_MOST_TRIES):
            if not (answer := self._send(values)):
                return
            lacking = (p for p in self.route.parameters if p.default in (None, "", [], {}))
            more = self._plainest([p for p in lacking if (p.location, p.name) not in values])
            if answer.accepted or not more:
                break
            values |= dict([next(iter(more.items()))]) if not self.writes else more
        if varied and answer and answer.accepted:
            for changes in self._variations(values):
                self._send(values | changes)
        self._plain = values

    def call_for_other_items(self) -> None:
        """Repeats the call with each further id of the fork's own, so that a list ends up empty."""
        for name in _own_names(self._plain or {})[-1:]:
            for _ in range(_MOST_ITEMS):
                self._used.update(islice(self._own_ids(name), 1))
                if any(self._own_ids(name)):
                    self.call(varied=False)

    def _plainest(self, parameters: list[Parameter], number: int = 0) -> Values:
        """The first value of each parameter that has one."""
        return {
            (each.location, each.name): value
            for each in parameters
            for value in values_for(each, number)[:1]
        }

    def _variations(self, plain: Values) -> Iterator[Values]:
        parameters = self.route.parameters
        if self.writes:
            # Twice, since the second may replace the first.
            yield from (self._plainest(parameters, number) for number in (1, 2))
            return
        size = self._plainest([each for each in parameters if PAGE_SIZE.fullmatch(each.name)])
        for each in parameters:
            key = each.location, each.name
            for value in values_for(each):
                if str(value) not in (str(plain.get(key)), str(each.default)):
                    yield {key: value} | (size if PAGE_START.fullmatch(each.name) else {})

    def make_mistakes(self) -> None:
        if (plain := self._plain) is None:
            return
        for each in self.route.parameters:
            key = each.location, each.name
            is_id = plain.get(key) in [seeded(name) for name in SEEDED if name != "entity_type"]
            # A filter that matches nothing rightly gives an empty list.
            if is_id and each.location == "path":
                self._send(plain | {key: UNKNOWN}, "unknown-id", each.name)
            elif each.location in ("query", "body"):
                for wrong in ("text", -1) if each.location == "query" else (UNKNOWN, [1]):
                    self._send(plain | {key: wrong}, "doubtful", each.name)
        if any(each.location == "body" for each in self.route.parameters):
            self._send(plain, "doubtful", raw=(JSON, "{"))

    def _send(
        self, values: Values, kind: Input = "valid", wrong: str = "", **fields: Any
    ) -> Exchange | None:
        """Sends the values, unless they name something that does not exist in this state."""
        session, request = self._session, self._request(values, kind, wrong, **fields)
        if not all(each[1:-1] in session.ids for each in request.placeholders() - {UNKNOWN}):
            return None
        session.ids |= {name: next(self._own_ids(name), "1") for name in _own_names(values)}
        if self._step.own:
            answer = session.act_out(request).last(request.route)
        else:
            # Not as a step: `api.*` tries these routes by their schema, in scenarios of its own.
            arguments = request_arguments(session, request)
            arguments.setdefault("sent", arguments.get("json") or arguments["params"])
            with session.lock("reports", reads=True):
                answer = session.read(request.route, **arguments)
        self.route = self.route.with_parameters(answer.asked if answer else [])
        return answer

    def _request(self, values: Values, kind: Input, wrong: str, **fields: Any) -> Request:
        def at(location: str) -> dict[str, Any]:
            return {name: value for (where, name), value in values.items() if where == location}

        def as_text(location: str) -> dict[str, str]:
            return {
                k: str(v).lower() if type(v) is bool else str(v) for k, v in at(location).items()
            }

        if files := at("file"):
            fields |= {"file_field": min(files), "files": (files[min(files)],)}
        if files or at("form"):
            fields["form"] = as_text("form")
        elif at("body"):
            fields["body"] = at("body")
        return Request(
            route=self.route.name,
            input=kind,
            field=wrong,
            path=as_text("path"),
            query=as_text("query"),
            writes=self.writes,
            guessed=True,
            **fields,
        )

    def _own_ids(self, name: str) -> Iterator[str]:
        """Yields unused ids of the fork's own, such as `note_id`, from the parent path."""
        parent = self.route.path.partition(f"/{seeded(name)}")[0]
        acts = self._session.own_acts
        answers = [e for act in acts for e in act.exchanges if e.route.endswith(parent)]
        found = (
            str(node[key])
            for answer in sorted(answers, key=lambda e: not e.route.startswith("POST"))
            for node in map(mapping, values_in(answer.body))
            for key in (name, "id")
            if isinstance(node.get(key), str | int) and answer.accepted
        )
        return (each for each in found if each not in self._used)


def _own_names(values: Values) -> list[str]:
    """The names of the path's parameters that are ids of the fork's own."""
    return [
        name
        for (location, name), value in values.items()
        if location == "path" and value == seeded(name) and name not in SEEDED
    ]
