"""Reads the history of a scenario with canaries: its views, entities and runs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from contracts.support.runs import is_undisturbed
from mirofish_contracts.core.contract import Unsure
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.core.steps import AwaitEnd, Prepare, PrepareAgain, Start, Step
from mirofish_contracts.core.steps.canaries import ReadViews
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import type_of
from mirofish_contracts.pipeline.parts import is_disturbed
from mirofish_contracts.pipeline.transitions import agent_calls, fold
from mirofish_contracts.pipeline.views import View

Row = dict[str, Any]


def has_canaries(history: History) -> bool:
    """Whether the scenario plants canaries, and no fault got in their way."""
    return bool(history.scenario.script.canaries) and is_undisturbed(history)


def done(history: History, kind: type[Step]) -> Act | None:
    """The first act of that kind, if it succeeded and the scenario has canaries."""
    act = history.act(kind)
    return act if act and act.outcome == "done" and has_canaries(history) else None


def unreached(history: History, kind: type[Step]) -> Iterator[Unsure]:
    """A doubt, if a scenario with canaries has such a step and did not get through it."""
    is_due = history.scenario.script.canaries and history.scenario.has(kind)
    if is_due and not is_disturbed(history) and not done(history, kind):
        yield Unsure(history.obstacle())


def listed(act: Act | None, route: str, key: str = "", **asked: Any) -> list[Row] | None:
    """The rows under `key`, or those that are the whole data. None if there is no such list."""
    return View("", route, key, paging="offset").rows(act, **asked) if act else None


def resident(name: Any) -> str | None:
    """The first scripted entity in a text, by its name without the marker."""
    number = first_entity_number(str(name))
    return None if number is None else name_of(number)


def by_entity(listing: Any, name_field: str = "name") -> list[tuple[Any, Row]]:
    """The rows of a list, each with the entity that it names."""
    return [(resident(row.get(name_field)), row) for row in rows(listing)]


def name_of(number: int) -> str:
    return f"Resident{number}"


def number_of(owner: Any) -> int:
    return int(str(owner).removeprefix("Resident"))


def type_of_owner(owner: Any) -> str | None:
    return type_of(number_of(owner)) if owner else None


def owner_of(call: Call) -> str | None:
    """The entity that an agent's or an interview's call is made for."""
    return resident(call.description)


def calls_during(history: History, act: Act, *stages: str) -> list[Call]:
    return [call for call in history.calls_at(*stages) if act.began <= call.at <= act.ended]


def latest_config(history: History) -> Row:
    """The configuration that the last prepare left."""
    prepares = (
        act for act in reversed(history.acts) if isinstance(act.step, Prepare | PrepareAgain)
    )
    return next(filter(None, (act.data(routes.CONFIG) for act in prepares)), {})


def entities_by_id(history: History) -> dict[str, str | None]:
    """The entity of each agent id in the configuration."""
    configs = rows(latest_config(history).get("agent_configs"))
    return {str(each.get("agent_id")): resident(each.get("entity_name")) for each in configs}


def documents_text(history: History) -> str:
    return "\n".join(each.text for each in history.scenario.documents)


@dataclass(frozen=True)
class Run:
    start: Act
    end: Act
    views: Act
    calls: list[Call]
    """For each turn of each agent, the last call that was answered with an action."""
    is_first: bool

    @property
    def platforms(self) -> tuple[str, ...]:
        assert isinstance(self.start.step, Start)
        asked = self.start.step.platform
        return ("twitter", "reddit") if asked == "parallel" else (asked,)

    @property
    def where(self) -> str:
        """The end of a place's name. A stack has other code for a single platform."""
        single = f", {self.platforms[0]} only" if len(self.platforms) == 1 else ""
        return single if self.is_first else f"{single}, after a restart"

    def platform_of(self, call: Call) -> str | None:
        return self.platforms[0] if len(self.platforms) == 1 else call.platform


def runs_of(history: History) -> list[Run]:
    """The runs in which agents acted, that came to their end, and whose views were then read."""
    found = []
    for move in fold(history, AwaitEnd) if has_canaries(history) else ():
        end, starts = move.act, move.starts
        later = [each for each in history.acts_of(Start) if each.began > end.began]
        until = later[0].began if later else float("inf")
        views = [each for each in history.acts_of(ReadViews) if end.began < each.began < until]
        if starts and views and end.outcome == "done":
            calls = agent_calls(history, starts[-1].began, end.ended)
            turns = {(call.agent, call.turn): call for call in calls if call.action}
            found.append(Run(starts[-1], end, views[-1], list(turns.values()), len(starts) == 1))
    return [run for run in found if run.calls]


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def configured_openings(history: History) -> list[tuple[str | None, Any]]:
    """The configuration's opening posts, each under its poster."""
    by_id = entities_by_id(history)
    posts = rows(mapping(latest_config(history).get("event_config")).get("initial_posts"))
    return [(by_id.get(str(post.get("poster_agent_id"))), post.get("content")) for post in posts]
