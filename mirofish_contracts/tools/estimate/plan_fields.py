"""Compares each field of a plan: what the model gave, what the stack stored, what the run reads."""

import json
import re
from collections import Counter
from typing import Any

from mirofish_contracts.core.estimates import Setting
from mirofish_contracts.core.json_values import rows
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.script import HOURS, MINUTES
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.text import count
from mirofish_contracts.stack.checkout import find_checkout
from mirofish_contracts.stack.oasis_package import find_oasis
from mirofish_contracts.stack.source import Source
from mirofish_contracts.tools.estimate.replies import object_in
from mirofish_contracts.tools.past_runs.config import Config, agents_in, clock_in

_READ_BY_MIROFISH = {
    *(HOURS, MINUTES, "agents_per_hour_min", "agents_per_hour_max", "peak_hours", "off_peak_hours"),
    *("peak_activity_multiplier", "off_peak_activity_multiplier"),
    *("active_hours", "activity_level", "initial_posts"),
}
_NOT_SETTINGS = {"agent_id", "entity_uuid", "entity_name", "entity_type", "reasoning"}


def fields_read(settings: Settings) -> set[str]:
    """The names that the checkout's runner quotes in its source, or else those MiroFish's reads."""
    runner = ""
    source = Source(find_checkout(settings)) if settings.stack_kind == "checkout" else None
    if source and (oasis := find_oasis(source)):
        runner = "\n".join(source.files[file] for file in source.importers(oasis.name))
    named = set(re.findall(r"""["'](\w+)["']""", runner))
    return named if HOURS in named else _READ_BY_MIROFISH


def settings_in(config: Config, replies: dict[str, str], read_by_runner: set[str]) -> list[Setting]:
    stored_by_stage = {
        "time-config": [clock_in(config)],
        "event-config": rows([config.get("event_config")]),
        "agent-config": agents_in(config),
    }
    settings = []
    for stage, stored in stored_by_stage.items():
        reply = object_in(replies.get(stage, ""))
        answered = agents_in(reply) if stage == "agent-config" else [reply]
        for field in dict.fromkeys(name for row in (*answered, *stored) for name in row):
            if field not in _NOT_SETTINGS:
                given = [row[field] for row in answered if field in row]
                kept = [row[field] for row in stored if field in row]
                setting = Setting(stage=stage, field=field, ignored=field not in read_by_runner)
                setting.answered, setting.stored = _summary(given), _summary(kept)
                # A stack may put the agents in another order.
                differs = Counter(map(_text, given)) != Counter(map(_text, kept))
                setting.changed = stage in replies and differs
                settings.append(setting)
    return settings


def _text(value: Any) -> str:
    """The value as text that stays the same if a stack adds fields to rows, or writes 1 as 1.0."""
    if items := rows(value):
        return count(len(items), "item")
    return f"{value:.12g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _summary(values: list[Any]) -> str | None:
    texts = sorted(set(map(_text, values)))
    if len(texts) > 1 and all(type(each) in (int, float) for each in values):
        return shorten(f"{_text(min(values))} to {_text(max(values))}", 60)
    return shorten(" / ".join(texts), 60) if texts else None
