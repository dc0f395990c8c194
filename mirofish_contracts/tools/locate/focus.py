"""Works out which step, request and model call a violation is about."""

import re
from dataclasses import dataclass

from mirofish_contracts.core.contract import Broken, Help
from mirofish_contracts.core.history import Act, Call, Exchange, History
from mirofish_contracts.core.steps import AwaitEnd
from mirofish_contracts.core.steps.api import Request

_ROUTE = re.compile(r"\b(?:GET|POST|PUT|PATCH|DELETE) /[\w/{}-]+")
_FIELD = re.compile(r"\b[a-z]+(?:_[a-z]+)+\b")
_QUOTED = 40


@dataclass
class Focus:
    act: Act
    others: list[Act]
    """Further steps whose work may be at fault."""
    routes: list[str]
    """The routes that the violation names."""
    exchange: Exchange | None
    call: Call | None
    fields: list[str]
    """The JSON fields that it is about."""
    message: str
    is_about_the_call: bool
    """Whether the act made the call, and it had a fault or the violation names its stage."""


def focus_on(history: History, broken: Broken, help: Help) -> Focus | None:
    acts = [act for act in history.acts if act.outcome != "skipped"]
    if not acts:
        return None
    routes = list(dict.fromkeys(_ROUTE.findall(f"{broken.place} {broken.seen}")))
    words = set(re.findall(r"[\w-]+", broken.place))
    named = [act for name in help.steps for act in reversed(acts) if act.step.name == name]
    call = _call(history, words, help)
    fields = _fields(history, broken, help)
    candidates = [
        broken.act,
        *(act for act in acts if act.crashed and quotes(broken.seen, act.detail)),
        *(act for act in acts if _step_name(act) in words),
        *(act for act in acts if call and call.stage in words and _spans(act, call)),
        *named,
        *(act for act in acts if any(map(act.all, routes))),
        *(act for act in acts if act.outcome == "failed"),
        acts[-1],
    ]
    act = next(filter(None, candidates))
    if isinstance(act.step, Request):
        routes, fields = routes or [act.step.route], [*filter(None, [act.step.field]), *fields]
    if not call and not isinstance(act.step, Request):
        during = [each for each in history.calls if _spans(act, each) and each.stage != "embedding"]
        replies = history.scenario.script.replies
        stages = [stage for stage, scripted in replies.items() if scripted.keys() & fields]
        call = next(iter(history.calls_at(*stages)), None) or _faulty_or_first(during)
    others = [each for each in named if each is not act]
    others += [each for each in acts if call and _spans(each, call) and each is not act]
    exchange = _exchange(act, routes)
    # A stall only holds a job up, so that something else can be tried.
    is_faulty = call and call.fault not in (None, "stall")
    is_named = bool(call and _spans(act, call) and (is_faulty or _names(broken.place, call)))
    return Focus(act, others, routes, exchange, call, fields, broken.seen, is_named)


def quotes(text: str, error: str) -> bool:
    """Whether the text has the end of the error. A long message loses its middle."""
    end = " ".join(error.split())[-_QUOTED:]
    return bool(end) and end in " ".join(text.split())


def _names(place: str, call: Call) -> bool:
    return f"{call.stage} prompt" in place or call.stage in place.split(": ")


def _step_name(act: Act) -> str:
    return "run" if isinstance(act.step, AwaitEnd) else act.step.name


def _spans(act: Act, call: Call) -> bool:
    return act.began <= call.at <= act.ended


def _call(history: History, words: set[str], help: Help) -> Call | None:
    """Returns a call whose stage or fault the place names, preferring one with a fault."""
    calls = [each for each in history.calls if each.stage in words or each.fault in words]
    return _faulty_or_first(calls or history.calls_at(*help.stages))


def _faulty_or_first(calls: list[Call]) -> Call | None:
    return min(calls, key=lambda call: not call.fault, default=None)


def _fields(history: History, broken: Broken, help: Help) -> list[str]:
    script = history.scenario.script
    scripted = [name for fields in script.replies.values() for name in fields]
    named = _FIELD.findall(_ROUTE.sub("", broken.place))
    named += [name for name in scripted if name in broken.place.split()]
    if "." in broken.cause:  # Such a cause is the path of a field.
        named.append(broken.cause.rpartition(".")[2])
    if script.canaries and broken.place.isalpha():
        named.append(broken.place)
    # Other scenarios script replies only as their set-up.
    if not (named or broken.act or script.canaries) and "prepare" in help.steps:
        named = scripted
    return list(dict.fromkeys(named))


def _exchange(act: Act, routes: list[str]) -> Exchange | None:
    for answers in filter(None, map(act.all, routes)):
        return answers[0] if isinstance(act.step, Request) else answers[-1]
    if act.outcome == "failed" and (cause := act.cause()):
        return cause
    writes = [each for each in act.last_answers() if not each.route.startswith("GET ")]
    return next(reversed(writes), None) or next(iter(act.last_answers()), None)
