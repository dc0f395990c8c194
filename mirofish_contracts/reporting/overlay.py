"""Writes an OpenAPI overlay for the routes that nothing describes, for the user to refine."""

from typing import Any

import yaml

from mirofish_contracts.core.served import Parameter, Route

FILE_NAME = "routes-overlay.yaml"
HEADING = "# Drafted by mirofish-contracts"
_ADVICE = """ from what the handlers asked of the requests.
# Copy it out of this folder, add `required`, types and answers, and name it in `openapi_overlay`.
"""
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def render(routes: list[Route]) -> str | None:
    """Returns None if every route that was tried is described already."""
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        if route.tried and not route.known and route.method in _METHODS:
            paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    text = yaml.safe_dump({"format": 1, "paths": paths}, sort_keys=False, allow_unicode=True)
    return HEADING + _ADVICE + text if paths else None


def _operation(route: Route) -> dict[str, Any]:
    operation: dict[str, Any] = {}
    for each in route.parameters:
        if each.location in ("path", "query"):
            named = {"name": each.name, "in": each.location, "required": each.required}
            operation.setdefault("parameters", []).append(named | {"schema": _schema(each)})
    sent = [each for each in route.parameters if each.location not in ("path", "query")]
    is_form = any(each.location != "body" for each in sent)
    if sent:
        schema = {"type": "object", "properties": {each.name: _schema(each) for each in sent}}
        media_type = "multipart/form-data" if is_form else "application/json"
        operation["requestBody"] = {"content": {media_type: {"schema": schema}}}
    return operation | {"responses": {"200": {"description": "Any answer."}}}


def _schema(parameter: Parameter) -> dict[str, Any]:
    if parameter.location == "file":
        return {"type": "array", "items": {"type": "string", "format": "binary"}}
    kind = parameter.type or ("" if parameter.location == "body" else "string")
    schema = {"type": kind, "enum": [*parameter.choices], "default": parameter.default}
    if parameter.location == "path" and kind == "string" and not parameter.choices:
        schema["examples"] = ["1"]
    return {key: value for key, value in schema.items() if value not in (None, "", [])}
