"""The operations of an OpenAPI document, and what each may be sent and must answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jsonschema_rs
import yaml

from mirofish_contracts.core.messages import suggestion
from mirofish_contracts.core.steps.api import FIXTURES, SEEDED, Fixture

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
    def needs(self) -> Fixture:
        """What must exist for the operation to succeed."""
        stages = [SEEDED[each.name] for each in self.fields if each.name in SEEDED]
        implied = max(stages, key=FIXTURES.index, default=FIXTURES[0])
        stage: Fixture = self._node.get(
            "x-needs", "prepared" if implied == "simulation" else implied
        )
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


def merged(base: Any, patch: Any, where: tuple[str, ...] = ()) -> Any:
    """The document with a JSON Merge Patch laid over it."""
    if isinstance(patch, list) and where[-1] == "type":
        return ["null" if each is None else each for each in patch]
    if not isinstance(patch, dict):
        return patch
    result = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is not None:
            result[key] = merged(result.get(key), value, (*where, key))
        elif key in result:
            del result[key]
        # Where nothing is required, `required: null` has what it asks for.
        elif key != "required":
            hint = suggestion(key, result) if result else "Take the line out."
            place = " > ".join((*where, key))
            raise ValueError(f"it removes {place}, which is not there. {hint}")
    return result


def parse_document(content: bytes) -> Node:
    return dict(yaml.load(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
