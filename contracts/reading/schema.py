"""The OpenAPI document that a history is held to."""

import json
from functools import cache
from pathlib import Path

from mirofish_contracts.model.api import Api, merged, parse_document
from mirofish_contracts.model.history import History

SCHEMA = Path(__file__).parents[1] / "openapi.yaml"


def api_of(history: History) -> Api:
    return _api(json.dumps(history.schema_patch))


@cache
def _api(patch: str) -> Api:
    return Api(merged(parse_document(SCHEMA.read_bytes()), json.loads(patch)))
