"""Reads the operations of an OpenAPI document: what each takes, and what it must answer.

Schemathesis has no public way to read a field's schema or an operation's links.
"""

from functools import cache
from typing import Any, NamedTuple

import jsonschema_rs
import yaml

from mirofish_contracts import SUITE_ROOT
from mirofish_contracts.core.messages import suggestion
from mirofish_contracts.core.steps.api import SEEDED, Fixture, rank

SCHEMA = SUITE_ROOT / "contracts/openapi.yaml"
JSON, FORM = "application/json", "multipart/form-data"
METHODS = ("get", "post", "put", "patch", "delete")

Node = dict[str, Any]


class Field(NamedTuple):
    """A parameter, or a property of the request body."""

    name: str
    location: str
    """`path`, `query`, `body` or `form`."""
    schema: Node
    required: bool

    @property
    def is_file(self) -> bool:
        return self.location == "form" and "binary" in str(self.schema)


class Link(NamedTuple):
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
        """The target of the node's `$ref`, with the node's other keys added."""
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
        """A cached validator. `schema` must outlive the call, because its id is the key."""
        if id(schema) not in self._validators:
            self._validators[id(schema)] = jsonschema_rs.Draft202012Validator(
                schema | {"components": self.document["components"]}
            )
        return self._validators[id(schema)]


class Operation:
    def __init__(self, api: Api, path: str, method: str) -> None:
        item, resolve = api.document["paths"][path], api.resolve
        node = item[method]
        self.api, self.path, self.method = api, path, method.upper()
        self.route = f"{self.method} {path}"
        self.id: str = node.get("operationId", self.route)
        self.writes = method != "get" and not node.get("x-read-only")
        self._responses = {key: resolve(each) for key, each in node.get("responses", {}).items()}

        content = resolve(node.get("requestBody", {})).get("content", {})
        self.media_type = next((each for each in (JSON, FORM) if each in content), None)
        self.body_schema = resolve(content.get(self.media_type, {}).get("schema", {}))
        self.fields = [
            Field(each["name"], each["in"], resolve(each["schema"]), each.get("required", False))
            for each in map(resolve, [*item.get("parameters", []), *node.get("parameters", [])])
            if each["in"] in ("path", "query")
        ]
        location = "form" if self.media_type == FORM else "body"
        for name, schema in self.body_schema.get("properties", {}).items():
            required = name in self.body_schema.get("required", [])
            self.fields.append(Field(name, location, resolve(schema), required))
        self.ids = [each for each in self.fields if each.name in SEEDED]

        implied = max((SEEDED[each.name] for each in self.ids), key=rank, default="nothing")
        self.needs: Fixture = node.get(
            "x-needs", "prepared" if implied == "simulation" else implied
        )
        """What must exist for the operation to succeed."""
        links = (
            link for each in self._responses.values() for link in each.get("links", {}).values()
        )
        self.links = [_link(resolve(each)) for each in links]

    def answer_schema(self, status: int, *, refused: bool) -> Node | None:
        """The schema of a JSON answer. None where the document promises no JSON."""
        keys = [str(status), f"{status // 100}XX", "default" if status >= 300 else "200"]
        # A refusal has the shape of a failure, whatever its status.
        if refused and status < 300:
            keys = ["default"]
        response: Node = next((self._responses[key] for key in keys if key in self._responses), {})
        schema: Node | None = response.get("content", {}).get(JSON, {}).get("schema")
        return schema


def _link(node: Node) -> Link:
    values = node.get("parameters", {}) | node.get("requestBody", {})
    pointers = {name: str(value).partition("#")[2] for name, value in values.items()}
    return Link(node.get("operationId", ""), pointers)


def types_of(schema: Node) -> set[str]:
    types = schema.get("type", [])
    return {types} if isinstance(types, str) else set(types)


def merged(base: Any, patch: Any, where: tuple[str, ...] = ()) -> Any:
    """The document with a JSON Merge Patch applied."""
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
        # `required: null` is harmless where nothing is required.
        elif key != "required":
            hint = suggestion(key, result) if result else "Take the line out."
            place = " > ".join((*where, key))
            raise ValueError(f"it removes {place}, which is not there. {hint}")
    return result


@cache
def mirofish_api() -> Api:
    """MiroFish's own operations, without any overlay."""
    return Api(parse_document(SCHEMA.read_bytes()))


def parse_document(content: bytes) -> Node:
    return dict(yaml.load(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
