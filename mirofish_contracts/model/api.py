"""The operations of an OpenAPI document, and what each may be sent and must answer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import jsonschema_rs
import yaml

from mirofish_contracts.driver.api.overlay import overlaid, values_in
from mirofish_contracts.model.api_steps import SEEDED, STAGES, Stage
from mirofish_contracts.model.errors import InputError
from mirofish_contracts.reporting.files import suggestion

JSON = "application/json"
FORM = "multipart/form-data"
METHODS = ("get", "post", "put", "patch", "delete")

Node = dict[str, Any]


@dataclass(frozen=True)
class Field:
    """A parameter, or a property of the request body."""

    name: str
    location: str
    """`path`, `query`, `body` or `form`."""
    schema: Node
    required: bool


@dataclass(frozen=True)
class Link:
    target: str
    """An operation id."""
    pointers: dict[str, str]
    """Where the answer holds each of the target's fields."""


class Api:
    def __init__(self, document: Node) -> None:
        self.document = document
        self._validators: dict[int, jsonschema_rs.Draft202012Validator] = {}
        self.operations = {
            f"{method.upper()} {path}": Operation(self, path, method)
            for path, item in document["paths"].items()
            for method in item
            if method in METHODS
        }

    def resolve(self, node: Node) -> Node:
        """The node with what its `$ref` names laid under it."""
        if "$ref" not in node:
            return node
        own = {key: value for key, value in node.items() if key != "$ref"}
        target = self.document
        for part in node["$ref"].split("/")[1:]:
            part = part.replace("~1", "/").replace("~0", "~")
            if part not in target:
                raise ValueError(f"{node['$ref']} names nothing. {suggestion(part, target)}")
            target = target[part]
        return self.resolve(target) | own

    def validator(self, schema: Node) -> jsonschema_rs.Draft202012Validator:
        """`schema` must be a part of the document, or of a field, so that it stays alive."""
        if id(schema) not in self._validators:
            self._validators[id(schema)] = jsonschema_rs.Draft202012Validator(
                schema | {"components": self.document["components"]}
            )
        return self._validators[id(schema)]


class Operation:
    def __init__(self, api: Api, path: str, method: str) -> None:
        self.api, self.path, self.method = api, path, method.upper()
        self.route = f"{self.method} {path}"
        self._node: Node = api.document["paths"][path][method]
        self.id: str = self._node.get("operationId", self.route)
        self.writes = method != "get" and not self._node.get("x-read-only")

    @cached_property
    def media_type(self) -> str | None:
        return next((each for each in (JSON, FORM) if each in self._content), None)

    @cached_property
    def body_schema(self) -> Node:
        return self.api.resolve(self._content.get(self.media_type or "", {}).get("schema", {}))

    @cached_property
    def fields(self) -> list[Field]:
        resolve = self.api.resolve
        shared = self.api.document["paths"][self.path].get("parameters", [])
        parameters = [
            Field(each["name"], each["in"], resolve(each["schema"]), each.get("required", False))
            for each in map(resolve, [*shared, *self._node.get("parameters", [])])
            if each["in"] in ("path", "query")
        ]
        location = "form" if self.media_type == FORM else "body"
        required = self.body_schema.get("required", [])
        return parameters + [
            Field(name, location, resolve(schema), name in required)
            for name, schema in self.body_schema.get("properties", {}).items()
        ]

    @cached_property
    def needs(self) -> Stage:
        """What must exist for the operation to succeed."""
        stages = [SEEDED[each.name] for each in self.fields if each.name in SEEDED]
        implied = max(stages, key=STAGES.index, default=STAGES[0])
        stage: Stage = self._node.get("x-needs", "prepared" if implied == "simulation" else implied)
        return stage

    @cached_property
    def links(self) -> list[Link]:
        links = []
        for response in self._node.get("responses", {}).values():
            for link in map(self.api.resolve, self.api.resolve(response).get("links", {}).values()):
                values = link.get("parameters", {}) | link.get("requestBody", {})
                pointers = {name: str(value).partition("#")[2] for name, value in values.items()}
                links.append(Link(link.get("operationId", ""), pointers))
        return links

    def answer_schema(self, status: int, *, declined: bool) -> Node | None:
        """The schema of a JSON answer. None where the document promises no JSON."""
        responses = self._node.get("responses", {})
        succeeded = status < 300 and not declined
        keys = [str(status), f"{status // 100}XX"] if succeeded or status >= 300 else []
        key = next(
            (key for key in [*keys, "200" if succeeded else "default"] if key in responses), ""
        )
        content = self.api.resolve(responses.get(key, {})).get("content", {})
        schema: Node | None = content.get(JSON, {}).get("schema")
        return schema

    @property
    def _content(self) -> Node:
        return dict(self.api.resolve(self._node.get("requestBody", {})).get("content", {}))


@cache
def load_api(path: Path, overlay: Path | None = None) -> Api:
    document = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    if overlay is None:
        return Api(document)
    document = overlaid(document, overlay)
    try:
        problem = next(_problems(document), None)
    except ValueError as error:
        problem = str(error).splitlines()[0]
    except RecursionError:
        problem = "a `$ref` leads back to itself. Point it at a definition."
    except (KeyError, TypeError, AttributeError) as error:
        problem = f"an operation is incomplete ({error}). Compare it with one in {path.name}."
    if problem:
        raise InputError(f"With the overlay {overlay}, {problem}")
    return Api(document)


def _problems(document: Node) -> Iterator[str]:
    # Imported here because it takes a second, and only an overlay needs checking.
    import schemathesis

    references = [node for node in values_in(document) if isinstance(node, dict) and "$ref" in node]
    for node in references:
        if not str(node["$ref"]).startswith("#/components/"):
            yield f"{node['$ref']!r} points outside `#/components/`. Define it there, in quotes."
    try:
        schemathesis.openapi.from_dict(document).validate()
    except jsonschema_rs.ValidationError as error:
        where = " > ".join(map(str, error.instance_path)) or "the document"
        yield f"{where} is not valid OpenAPI 3.1: {error.message[-200:]}. Mend it there."
    api = Api(document)
    for node in references:
        api.resolve(node)
    for name, schema in document["components"]["schemas"].items():
        yield from _schema_problems(name, schema)
    for route, operation in api.operations.items():
        if operation.needs not in STAGES:
            yield f"{route} has an unknown `x-needs`. {suggestion(str(operation.needs), STAGES)}"
        declared = {each.name for each in operation.fields if each.location == "path"}
        if declared != set(re.findall(r"{(.*?)}", route)):
            yield f"the path parameters of {route} differ from its path. Declare each once."
        answers = [operation.answer_schema(status, declined=False) for status in (200, 400)]
        for schema in (operation.body_schema, *answers, *(f.schema for f in operation.fields)):
            yield from _schema_problems(route, schema or {})
        _ = operation.links


def _schema_problems(owner: str, schema: Node) -> Iterator[str]:
    try:
        jsonschema_rs.meta.validate(schema)
    except jsonschema_rs.ValidationError as error:
        where = " > ".join([owner, *map(str, error.instance_path)])
        yield f"{where} is not valid JSON Schema: {error.message[:200]}. Mend it there."
