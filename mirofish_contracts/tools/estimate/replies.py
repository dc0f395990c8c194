"""What became of the model's replies, and the scenario that plays them again."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mirofish_contracts.core.estimates import Answer, Setting
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.scenario import Document, Scenario
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.text import count, number
from mirofish_contracts.stack.checkout import find_checkout
from mirofish_contracts.tools.estimate.projection import HOURS, MINUTES
from mirofish_contracts.tools.estimate.schedule import Config, agents_in, clock_in, rows_in

IsRead = Callable[[str], bool]

_READ_BY_MIROFISH = {
    *(HOURS, MINUTES, "agents_per_hour_min", "agents_per_hour_max", "peak_hours", "off_peak_hours"),
    *("peak_activity_multiplier", "off_peak_activity_multiplier"),
    *("active_hours", "activity_level", "initial_posts"),
}
_NO_SETTINGS = {"agent_id", "entity_uuid", "entity_name", "entity_type", "reasoning"}
_IMPORTS_OASIS = re.compile(r"^[ \t]*(?:from|import) oasis\b", re.MULTILINE)


def fields_read(settings: Settings) -> IsRead:
    """By the source of the checkout's runner, which imports OASIS, or else as in MiroFish."""
    runner = ""
    if settings.stack_kind == "checkout":
        checkout = find_checkout(settings)
        files = (checkout.path / file for file in checkout.files() if file.suffix == ".py")
        texts = (file.read_text("utf-8", errors="replace") for file in files)
        runner = "\n".join(filter(_IMPORTS_OASIS.search, texts))
    named = set(re.findall(r"""["'](\w+)["']""", runner))
    return (named if HOURS in named else _READ_BY_MIROFISH).__contains__


def object_in(text: str) -> Config:
    """The JSON object in a reply, whatever stands around it, or nothing."""
    text = text.rpartition("</think>")[2]
    try:
        found: Config = json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        return {}
    return found


def last_replies(answers: Sequence[Answer]) -> dict[str, str]:
    """By stage: the reply that the stack went on with. Batches of agents become one."""
    given = [each for each in answers if not each.error]
    texts = {each.stage: each.text for each in given}
    batches = [agents_in(object_in(each.text)) for each in given if each.stage == "agent-config"]
    rows = {str(row.get("agent_id")): row for batch in batches for row in batch}
    if batches and len(rows) > len(batches[-1]):
        texts["agent-config"] = json.dumps({"agent_configs": [*rows.values()]}, ensure_ascii=False)
    return texts


def recorded(scenario: Scenario, replies: dict[str, str], agents: int | None) -> Scenario:
    """The user's documents stay out of it, so extraction is scripted to find as many agents."""
    verbatim = {
        stage: text for stage, text in replies.items() if stage != "extraction" or not agents
    }
    clock = scenario.script.replies["time-config"]
    if "time-config" in replies:
        # The text is what the stack gets. These tell the contracts what it says.
        answered = object_in(replies["time-config"])
        clock = {field: _plain(answered[field]) for field in (HOURS, MINUTES) if field in answered}
    changes = {"verbatim": verbatim, "replies": {"time-config": clock}}
    script = scenario.script.model_copy(
        update=changes | {"agents": agents or scenario.script.agents}
    )
    return scenario.model_copy(update={"documents": (Document(),), "script": script})


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, float) and number(value) is None else value


def settings_in(config: Config, replies: dict[str, str], is_read: IsRead) -> list[Setting]:
    events = config.get("event_config")
    stored = {
        "time-config": [clock_in(config)],
        "event-config": rows_in([events]),
        "agent-config": agents_in(config),
    }
    found = []
    for stage, kept in stored.items():
        reply = object_in(replies.get(stage, ""))
        answered = agents_in(reply) if stage == "agent-config" else [reply]
        for field in dict.fromkeys(name for row in (*answered, *kept) for name in row):
            given, held = (
                [row[field] for row in rows if field in row] for rows in (answered, kept)
            )
            if field not in _NO_SETTINGS:
                setting = Setting(stage=stage, field=field, ignored=not is_read(field))
                setting.answered, setting.stored = _summary(given), _summary(held)
                setting.changed = stage in replies and _gist(given) != _gist(held)
                found.append(setting)
    return found


def _gist(values: list[Any]) -> Counter[str]:
    """Stacks add fields to rows, write 1 as 1.0, and may put the agents in another order."""
    return Counter(map(_shown, values))


def _shown(value: Any) -> str:
    if rows := rows_in(value):
        return count(len(rows), "item")
    if isinstance(value, float):
        return f"{value:.12g}"
    return json.dumps(value, ensure_ascii=False)


def _summary(values: list[Any]) -> str | None:
    kinds = sorted(_gist(values))
    if len(kinds) > 1 and all(type(each) in (int, float) for each in values):
        return shorten(f"{_shown(min(values))} to {_shown(max(values))}", 60)
    return shorten(" / ".join(kinds), 60) if kinds else None


def remarks_on(answers: Sequence[Answer]) -> Iterator[str]:
    troubles: dict[str, Callable[[Answer], object]] = {
        "failed": lambda each: each.error,
        "had a reply that was cut short": lambda each: each.cut_short,
        "had a reply with no JSON object": lambda each: not (each.error or object_in(each.text)),
        "had a prompt that the server seems to have cut to its window": lambda each: (
            each.prompt_cut
        ),
    }
    for trouble, applies in troubles.items():
        if stages := Counter(each.stage for each in answers if applies(each)):
            where = ", ".join(f"{n} at {stage}" for stage, n in stages.items())
            yield f"{stages.total()} of {count(len(answers), 'planning call')} {trouble}: {where}."
