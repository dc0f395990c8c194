"""Checks answers against the OpenAPI document."""

import json
import operator
import re
from functools import cache, reduce
from typing import Any

from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.history import Exchange, History
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.outcomes import KNOWN_STATUSES, state_of
from mirofish_contracts.pipeline.openapi import Api, merged, mirofish_api

# MiroFish also sends these. The UI does not read them, so the schema leaves them out.
_UNREAD = {
    *("simulated_hours", "twitter_simulated_hours", "reddit_simulated_hours", "rounds_count"),
    *("total_simulation_hours", "total_actions_count", "recent_actions", "config_reasoning"),
    *("twitter_status", "reddit_status", "started_at", "updated_at", "completed_at"),
    *("force_restarted", "graph_memory_update_enabled"),
}


def api_of(history: History) -> Api:
    return _api(json.dumps(history.schema_patch))


@cache
def _api(patch: str) -> Api:
    return Api(merged(mirofish_api().document, json.loads(patch)))


@cache
def documented_fields() -> frozenset[str]:
    """The names that MiroFish's own answers use."""
    nodes = (node for node in values_in(_api("{}").document) if isinstance(node, dict))
    return frozenset(name for node in nodes for name in mapping(node.get("properties"))) | _UNREAD


def shape_errors(history: History, api: Api, answer: Exchange) -> dict[str, str] | None:
    """What is wrong with each field of the answer. None where the schema says nothing of it."""
    operation, status = api.operations.get(answer.route), answer.status or 0
    # The UI shows only the status of an error page that is not JSON.
    if operation is None or (status >= 300 and not isinstance(answer.body, dict)):
        return None
    if (schema := operation.answer_schema(status, refused=not answer.accepted)) is None:
        return None
    errors: dict[str, str] = {}
    # Schemathesis's `validate_response` would report only one of an object's missing fields.
    for error in api.validator(schema).iter_errors(answer.body):
        path = [*error.instance_path]
        if _is_own_status(history, answer.body, path):
            continue
        if missing := getattr(error.kind, "property", None):
            path, problem = [*path, missing], "is missing"
        elif types := getattr(error.kind, "types", None):
            problem = f"is {_describe(error.instance)}, and should be of type {' or '.join(types)}"
        else:
            problem = f"is {_describe(error.instance)}, which the schema does not allow"
        # Positions and agent numbers differ between runs.
        field = ".".join(re.sub(r"\d+", "N", part) for part in path if isinstance(part, str))
        errors.setdefault(field or "body", problem)
    return errors


def _is_own_status(history: History, body: Any, path: list[Any]) -> bool:
    """Whether the value at the path is a fork's own word for a state that the schema has."""
    if path[-1:] not in (["status"], ["runner_status"]):
        return False
    view = reduce(operator.getitem, path[:-1], body)
    if not isinstance(status := view[path[-1]], str) or status in KNOWN_STATUSES:
        return False
    return state_of(view | {"runner_status": status}, history.failed_statuses) in KNOWN_STATUSES


def _describe(value: Any) -> str:
    if isinstance(value, dict):
        return f"an object with the keys {shorten(', '.join(value), 160)}"
    return "a list" if isinstance(value, list) else shorten(repr(value), 160)
