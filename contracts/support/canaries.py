"""What a world's history holds: its views, its residents, and what its agents were told to do."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from contracts.support.runs import agent_calls, is_undisturbed, starts_before
from mirofish_contracts.core.contract import Unsure
from mirofish_contracts.core.history import Act, Call, Exchange, History
from mirofish_contracts.core.json_values import rows
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.core.steps import AwaitEnd, Prepare, Start, Step
from mirofish_contracts.core.steps.canaries import ReadViews
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in

Row = dict[str, Any]


def has_canaries(history: History) -> bool:
    return bool(history.scenario.script.world) and is_undisturbed(history)


def done(history: History, kind: type[Step]) -> Act | None:
    """The first act of that kind in a world, if it succeeded."""
    act = history.act(kind)
    return act if act and act.outcome == "done" and has_canaries(history) else None


def unreached(history: History, kind: type[Step]) -> Iterator[Unsure]:
    if history.scenario.script.world and history.scenario.has(kind) and not done(history, kind):
        yield Unsure(history.obstacle())


def view(act: Act | None, route: str, **asked: Any) -> Exchange | None:
    """The answer to just that question, apart from ids and a limit that takes everything."""

    def question(each: Exchange) -> Row:
        sent = each.sent if isinstance(each.sent, dict) else {}
        ids = ("simulation_id", "graph_id", "project_id")
        return {k: v for k, v in sent.items() if k not in ids and (k, v) != ("limit", 10_000)}

    answers = (each for each in reversed(act.all(route) if act else []) if question(each) == asked)
    return next((each for each in answers if each.accepted), None)


def listed(act: Act | None, route: str, key: str = "", **asked: Any) -> list[Row] | None:
    """The rows under `key`, or those that are the whole data. None if there is no such list."""
    answer = view(act, route, **asked)
    if not answer or not isinstance(answer.body, dict):
        return None
    found = answer.data.get(key) if key else answer.body.get("data")
    return rows(found) if isinstance(found, list) else None


def resident(name: Any) -> str | None:
    number = first_entity_number(str(name))
    return None if number is None else f"resident {number}"


def number_of(owner: Any) -> int:
    return int(str(owner).split()[1])


def owner_of(call: Call) -> str | None:
    """Whom an agent's or an interview's call speaks for."""
    return resident(call.description)


def platform_of(call: Call) -> str | None:
    named = [each for each in ("twitter", "reddit") if each in call.description.lower()]
    return named[0] if len(named) == 1 else None


def calls_during(history: History, act: Act, *stages: str) -> list[Call]:
    return [call for call in history.calls_at(*stages) if act.began <= call.at <= act.ended]


def residents_by_id(history: History) -> dict[Any, str | None]:
    prepare = history.act(Prepare)
    configs = rows(prepare.data(routes.CONFIG).get("agent_configs")) if prepare else []
    return {str(each.get("agent_id")): resident(each.get("entity_name")) for each in configs}


def prompts(history: History, *stages: str) -> str:
    return "\n".join(call.prompt for call in history.calls_at(*stages))


@dataclass(frozen=True)
class Run:
    start: Act
    end: Act
    views: Act
    calls: list[Call]
    """Of the agents, for each turn the last that was told to act."""
    is_first: bool

    @property
    def platforms(self) -> tuple[str, ...]:
        assert isinstance(self.start.step, Start)
        asked = self.start.step.platform
        return ("twitter", "reddit") if asked == "parallel" else (asked,)

    @property
    def where(self) -> str:
        """For a place. A stack has other code for a single platform."""
        single = f", {self.platforms[0]} only" * (len(self.platforms) == 1)
        return single + ", after a restart" * (not self.is_first)


def runs_of(history: History) -> list[Run]:
    """Those that came to their end, and were then read."""
    found = []
    for end in history.acts_of(AwaitEnd) if has_canaries(history) else ():
        starts = starts_before(history, end)
        later = [each for each in history.acts_of(Start) if each.began > end.began]
        until = later[0].began if later else float("inf")
        views = [each for each in history.acts_of(ReadViews) if end.began < each.began < until]
        if starts and views and end.outcome == "done":
            calls = agent_calls(history, starts[-1].began, end.ended)
            turns = {(call.agent, call.turn): call for call in calls if call.action}
            found.append(Run(starts[-1], end, views[-1], list(turns.values()), len(starts) == 1))
    return [run for run in found if run.calls]


def posted_word(call: Call) -> str:
    return "".join(canaries_in(call.reply, "post"))


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
