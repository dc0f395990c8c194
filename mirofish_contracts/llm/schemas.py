"""The JSON schema that a call wants its answer in, and how an answer is made to fit it."""

import contextlib
import json
import re
from collections.abc import Collection
from typing import Any

import jsonschema_default
import jsonschema_rs

from mirofish_contracts.llm.wire.chat_request import ChatRequest

Schema = dict[str, Any]

_OPENING = re.compile(r'\{\s*"(\$defs|\$schema|properties|type|title|description|additionalProp)')
_TIME = "2030-01-01T00:00:00Z"
# Only a schema that contains itself goes deeper.
_MOST_DEPTH = 12


def forced_tool(request: ChatRequest) -> dict[str, Any] | None:
    """Returns the one function that the model has to call, if there is one."""
    choice, tools = request.body.get("tool_choice"), request.body.get("tools")
    if not choice or not isinstance(tools, list):
        return None
    functions = [_at(tool, "function") for tool in tools]
    if choice == "required" and len(functions) == 1:
        return functions[0] or None
    name = _at(choice, "function").get("name")
    return next((each for each in functions if name and each.get("name") == name), None)


def declared_schema(request: ChatRequest) -> Schema:
    """Returns the schema of the response format or of the forced tool, or an empty one."""
    wanted = _at(request.body, "response_format", "json_schema", "schema")
    return wanted or _at(forced_tool(request), "parameters")


def pasted_schema(prompt: str) -> Schema:
    """Returns the last schema in the prompt, where clients put it if a provider takes none."""
    schema: Schema = {}
    end = 0 if '"properties"' in prompt else len(prompt)
    while opening := _OPENING.search(prompt, end):
        end = opening.end()
        with contextlib.suppress(ValueError, RecursionError):
            found, end = json.JSONDecoder().raw_decode(prompt, opening.start())
            if found.get("type") == "object" and _at(found, "properties"):
                schema = found
    return schema


def top_keys(schema: Schema) -> list[str]:
    return list(_at(_resolved(schema, schema), "properties"))


def fitted(answer: Any, schema: Schema, filler: str, untouched: Collection[str] = ()) -> Any:
    """Keeps what the schema allows of the answer, and makes up the rest.

    Fields named in `untouched` stay as they are, since a scenario may mean them to be wrong.
    """

    def fit(value: Any, part: Any, depth: int) -> Any:
        part = _resolved(part, schema)
        if depth > _MOST_DEPTH:
            return None
        kinds = part.get("type")
        branches = part.get("anyOf") or part.get("oneOf")
        if isinstance(kinds, list):
            branches = [part | {"type": kind} for kind in kinds]
        if branches:
            if value is None and any(_at(each).get("type") == "null" for each in branches):
                return None
            tries = [fit(value, each, depth + 1) for each in branches]
            return value if value in tries else next((x for x in tries if x is not None), None)
        if kinds == "object" or "properties" in part:
            given = _at(value)
            made = {
                name: fit(given.get(name), each, depth + 1)
                for name, each in _at(part, "properties").items()
            }
            return made | {name: given[name] for name in given if name in untouched or not made}
        if kinds == "array":
            rows = value if isinstance(value, list) else []
            rows = [*rows, *[None] * (part.get("minItems", 0) - len(rows))][: part.get("maxItems")]
            return [fit(row, part.get("items"), depth + 1) for row in rows]
        return _scalar(value, part, filler)

    return fit(answer, schema, 0)


def _scalar(value: Any, schema: Schema, filler: str) -> Any:
    preferred = [] if value is None else [value]
    if "default" in schema:
        preferred.append(schema["default"])
    try:
        validator = jsonschema_rs.validator_for(
            schema, validate_formats=True, retriever=_never_fetch
        )
        for each in (*preferred, filler, False, _TIME, _TIME[:10]):
            if validator.is_valid(each):
                return each
        return jsonschema_default.create_from(schema)
    except (ValueError, RuntimeError, jsonschema_rs.ReferencingError):
        return value  # The schema itself is faulty.


def _never_fetch(address: str) -> Any:
    raise ValueError(f"{address} is not fetched")


def _resolved(part: Any, root: Schema) -> Schema:
    """Follows a reference inside the schema. One to anywhere else allows anything."""
    own = dict(_at(part))
    for each in own.pop("allOf", ()):
        own = _at(each) | own
    if (reference := own.pop("$ref", None)) and reference.startswith("#"):
        own = _at(root, *reference.split("/")[1:]) | own
    return {key: value for key, value in own.items() if key != "$ref"}


def _at(node: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}
