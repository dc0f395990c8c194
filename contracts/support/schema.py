"""The OpenAPI document that a history is held to."""

import json
from functools import cache
from pathlib import Path

from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.history import History
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.pipeline.openapi import Api, merged, parse_document

SCHEMA = Path(__file__).parents[1] / "openapi.yaml"
# MiroFish also sends these. The UI does not read them, so the schema leaves them out.
_UNREAD = frozenset(
    (
        *("simulated_hours", "twitter_simulated_hours", "reddit_simulated_hours", "rounds_count"),
        *("total_simulation_hours", "total_actions_count", "recent_actions", "config_reasoning"),
        *("twitter_status", "reddit_status", "started_at", "updated_at", "completed_at"),
        *("force_restarted", "graph_memory_update_enabled"),
    )
)


def api_of(history: History) -> Api:
    return _api(json.dumps(history.schema_patch))


@cache
def _api(patch: str) -> Api:
    return Api(merged(parse_document(SCHEMA.read_bytes()), json.loads(patch)))


@cache
def documented_fields() -> frozenset[str]:
    """The names that MiroFish's own answers use."""
    nodes = (node for node in values_in(_api("{}").document) if isinstance(node, dict))
    return frozenset(name for node in nodes for name in mapping(node.get("properties"))) | _UNREAD
