"""Lists what the stack put out at each step of a history: its prompts, answers and pages."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from mirofish_contracts.behaviour.cells import Table, content_of
from mirofish_contracts.behaviour.stable import Names
from mirofish_contracts.core import steps
from mirofish_contracts.core.history import Act, Call, Exchange, History
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.markers import other_markers_in
from mirofish_contracts.core.observations import Screens
from mirofish_contracts.core.steps import AwaitEnd, Prepare, Start
from mirofish_contracts.core.steps.api import SEEDED, CallRoutes, CheckRoutes, Request, Seed
from mirofish_contracts.core.steps.browser import OpenBrowser, Walk
from mirofish_contracts.core.steps.canaries import Converse, Neighbour, Question, ReadViews, Reset
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.parameters import AGENT_NUMBER, PAGE_SIZE, PAGE_START
from mirofish_contracts.pipeline.views import ROWS_AT_ONCE

# After any other step, such as a stop or a crash, timing decides what the stack does.
_REPEATABLE = (
    *(steps.Upload, steps.Build, Prepare, steps.PrepareAgain, Start, AwaitEnd, steps.Interview),
    *(steps.Close, steps.Report, steps.Chat, Converse, Question, ReadViews, Reset),
    *(Request, CallRoutes, Walk),
)
_SET_UP = (Neighbour, Seed, CheckRoutes, OpenBrowser)
_LONGEST_QUERY = 70


@dataclass
class Answer:
    """The last answer to one request in a step."""

    act: Act
    exchange: Exchange
    parameters: dict[str, Any]
    names: Names
    status_only: bool
    """Whether chance or other scenarios decide its content."""

    @cached_property
    def table(self) -> Table:
        return Table(None if self.status_only else self._own_content(), self.names)

    @property
    def is_a_page(self) -> bool:
        """Whether it asks for a part of a list. Who acted first decides which rows that has."""
        return any(PAGE_SIZE.fullmatch(k) or PAGE_START.fullmatch(k) for k in self.parameters)

    @property
    def is_by_number(self) -> bool:
        """Whether it names an agent by its number."""
        names = [*self.parameters, *self.exchange.route.replace("}", "{").split("{")]
        return any(AGENT_NUMBER.fullmatch(each) or each == "interviews" for each in names)

    def _own_content(self) -> Any:
        content = content_of(self.exchange)
        listed = mapping(content).get("data")
        if isinstance(listed, list) and self.exchange.route in routes.LISTS:
            ids = self.names.ids
            return {"data": [row for row in listed if any(each in str(row) for each in ids)]}
        return content


@dataclass
class StepOutput:
    act: Act
    label: str
    """The step's name in baselines."""
    digest: str
    """Of the scenario's input up to here."""
    answers: dict[str, Answer] = field(default_factory=dict)
    """By the route with its parameters."""
    calls: dict[str, list[Call]] = field(default_factory=dict)
    """By stage."""
    has_random_prompts: bool = False

    @property
    def screens(self) -> Screens | None:
        return self.act.saw(Screens) if isinstance(self.act.step, Walk) else None


def outputs_of(history: History, names: Names) -> Iterator[StepOutput]:
    """Yields the output of each step, up to the first at which timing begins to matter."""
    scenario, script = history.scenario, history.scenario.script
    digest = hashlib.sha256(scenario.model_dump_json(exclude={"steps", "cold", "alone"}).encode())
    # A cap on the agents of a round, a fault in a run and a window leave things to chance.
    time_config = script.replies.get("time-config", {})
    has_random_run = bool(script.faults or script.window) or "agents_per_hour_max" in time_config
    # So does a vote on the first comment, whose author is whoever was quickest.
    has_random_run |= any(str(each.action).endswith("like_comment") for each in history.calls)
    has_run = is_running = has_templates = False
    labels, outer_end = Counter[str](), 0.0
    for act in history.acts if not history.harness_error else ():
        step = act.step
        # A step inside another is part of it, such as the run that a stack wants before a report.
        if act.began < outer_end:
            continue
        if isinstance(step, _SET_UP) or (isinstance(step, Request) and act.outcome == "skipped"):
            continue
        # A titled scenario restarts the backend only when nothing is under way.
        if not (isinstance(step, _REPEATABLE) or scenario.title) or act.outcome in (
            "timeout",
            "skipped",
        ):
            return
        if (is_running and not isinstance(step, AwaitEnd)) or (has_run and has_random_run):
            return
        if isinstance(step, Request) and step.drawn and step.writes:
            return
        is_running, outer_end = isinstance(step, Start), act.ended
        has_run |= is_running
        has_templates |= isinstance(step, Prepare) and not step.use_llm_for_profiles
        if isinstance(step, Request) and not _is_ordinary(step):
            continue
        digest.update(step.model_dump_json().encode())
        output = StepOutput(act, _label(step, labels), digest.hexdigest())
        # Templates and fallbacks are often random.
        is_random = has_templates or any(c.fault and c.at <= act.ended for c in history.calls)
        output.has_random_prompts = is_random or bool(script.long_facts)
        output.answers = _answers(history, act, names, status_only=output.has_random_prompts)
        if not (is_running or isinstance(step, Request | Walk)):
            output.calls = _calls(history, act, has_run=has_run)
        yield output


def _label(step: steps.Step, earlier: Counter[str]) -> str:
    if isinstance(step, CallRoutes):
        return step.state
    if isinstance(step, Walk | Request):
        return step.name
    earlier[step.name] += 1
    return f"{step.name} {earlier[step.name]}".removesuffix(" 1")


def _answers(history: History, act: Act, names: Names, *, status_only: bool) -> dict[str, Answer]:
    found: dict[str, Answer] = {}
    last_write = ""
    for each in (act, *history.inside(act)) if isinstance(act.step, CallRoutes) else (act,):
        request = each.step if isinstance(each.step, Request) else None
        # A fix may well change how a mistake is answered.
        if isinstance(each.step, Walk) or (request and not _is_ordinary(request)):
            continue
        for exchange in each.all(request.route)[:1] if request else each.exchanges:
            # Timing decides whether a step polls the environment, and what it is told.
            is_polled = exchange.route == routes.ENVIRONMENT and not request
            is_early = is_polled and not isinstance(act.step, CallRoutes)
            if exchange.retried or is_early or not exchange.status:
                continue
            if isinstance(act.step, Request) and exchange.route in routes.LISTS:
                status_only = True  # It holds whatever the earlier mistakes have left.
            sent = {**request.path, **request.query, **(request.body or {})} if request else None
            parameters = _parameters(exchange.sent if sent is None else sent)
            place = _place(exchange.route, parameters, names)
            is_mixed = exchange.route not in routes.LISTS and other_markers_in(
                str(exchange.body), history.marker
            )
            answer = Answer(each, exchange, parameters, names, bool(status_only or is_mixed))
            if request and request.guessed and request.writes:
                is_repeated = place in found and found[place].exchange.accepted
                last_write = f", after {request.route}{' again' * is_repeated}"
                found[place + last_write * is_repeated] = answer
            elif exchange.route not in routes.LISTS or not answer.is_a_page:
                found[place + last_write] = answer
    return found


def _is_ordinary(request: Request) -> bool:
    return request.input == ("valid" if request.guessed else "example")


def _parameters(sent: Any) -> dict[str, Any]:
    """A request's parameters, without ids, deadlines and the limit that asks for everything."""
    return {
        name: value
        for name, value in sorted(mapping(sent).items())
        if name not in (*SEEDED, "timeout", "project_name")
        and str(value) not in (f"{{{name}}}", str(ROWS_AT_ONCE))
    }


def _place(route: str, parameters: dict[str, Any], names: Names) -> str:
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in parameters.items()}
    query = urlencode(
        {k: names.stable(v) for k, v in texts.items()}, quote_via=lambda v, *_: str(v)
    )
    if len(query) > _LONGEST_QUERY:
        query = f"{'&'.join(parameters)} #{short_hash(query)}"
    return f"{route}?{query}" if query else route


def short_hash(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:5]


def _calls(history: History, act: Act, *, has_run: bool) -> dict[str, list[Call]]:
    # Agents begin to call as soon as the run is started.
    starts = [each.began for each in history.acts_of(Start) if each.began < act.began]
    began = starts[-1] if isinstance(act.step, AwaitEnd) and starts else act.began
    by_stage: dict[str, list[Call]] = defaultdict(list)
    for call in history.calls:
        # Graph memory is written in the background.
        in_background = has_run and call.stage in ("extraction", "relations", "resolution")
        if began <= call.at <= act.ended and not in_background:
            by_stage[call.stage].append(call)
    return by_stage
