"""The same requests on every run: each operation with each kind of mistake."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.steps.api import SEEDED, UNKNOWN, Input, Request, deleted, seeded
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.openapi import FORM, JSON, Api, Field, Node, Operation

HUGE = 10**30
LARGEST_PLAIN_NUMBER = 2**31 - 1
AWKWARD_TEXT = "\x00 %s {0} '\"\\ 渡轮 паром 🙂\n"
# No value here is false, because many handlers take a false value for a missing one.
OF_EACH_TYPE: tuple[Any, ...] = ("text", 987654321, 0.5, True, [1], {"a": 1})
MALFORMED_BODIES = {
    JSON: ((JSON, "[1]"), (JSON, "{"), (JSON, '"text"'), (JSON, ""), ("text/plain", "text")),
    FORM: ((JSON, "{}"), (f"{FORM}; boundary=x", "--x\r\ntext")),
}
DOCUMENT = "seed.txt"
ABSENT: Any = object()


def example(operation: Operation) -> Request:
    return request(operation, plain_values(operation), "example")


def plain_values(operation: Operation) -> dict[str, Any]:
    """A value for each field that must be there."""
    values = {
        each.name: seeded(each.name) if each.name in SEEDED else _plain(operation.api, each.schema)
        for each in operation.fields
        if each.required
    }
    # Where one of several ids must be there, the first will do.
    ids = [
        each.name for each in operation.fields if each.location == "body" and each.name in SEEDED
    ]
    return values or {name: seeded(name) for name in ids[:1]}


def request(operation: Operation, values: dict[str, Any], kind: Input, field: str = "") -> Request:
    parts: dict[str, dict[str, Any]] = {"path": {}, "query": {}, "body": {}, "form": {}}
    files: tuple[str, ...] = ()
    for each in operation.fields:
        if (value := values.get(each.name, ABSENT)) is ABSENT:
            continue
        if is_file(each):
            files = tuple(value)
        else:
            parts[each.location][each.name] = value if each.location == "body" else _as_text(value)
    return Request(
        route=operation.route,
        input=kind,
        field=field,
        path=parts["path"],
        query=parts["query"],
        body=parts["body"] if operation.media_type == JSON else None,
        form=parts["form"] if operation.media_type == FORM else None,
        files=files,
        writes=operation.writes,
        unscoped=operation.writes
        and operation.route != routes.UPLOAD
        and not any(each.name in SEEDED for each in operation.fields),
    )


def variations(operation: Operation) -> Iterator[Request]:
    """The example with each telling value of each field. No request has two wrong fields."""
    plain = plain_values(operation)
    rights: list[list[tuple[str, Any]]] = []
    for field in operation.fields:
        if is_file(field):
            yield request(operation, plain | {field.name: ()}, "invalid", field.name)
            for name in ("not-a.pdf", "seed.exe"):
                yield request(operation, plain | {field.name: (name,)}, "doubtful", field.name)
            continue
        if field.name in plain and field.location != "path":
            kind: Input = "invalid" if field.required else "doubtful"
            yield request(operation, plain | {field.name: ABSENT}, kind, field.name)
        rights.append([])
        for value in _telling_values(operation, field):
            if is_safe(operation.api, field, value) and value != plain.get(field.name, ABSENT):
                if (kind := kind_of(operation, field, value)) == "valid":
                    rights[-1].append((field.name, value))
                else:
                    yield request(operation, plain | {field.name: value}, kind, field.name)
    # Right values travel together, because each accepted write costs a job.
    for changes in zip_longest(*rights):
        yield request(operation, plain | dict(filter(None, changes)), "valid")


def malformed(operation: Operation) -> Iterator[Request]:
    for raw in MALFORMED_BODIES.get(operation.media_type or "", ()):
        changes = {"input": "malformed", "raw": raw, "body": None, "form": None, "files": ()}
        yield example(operation).model_copy(update=changes)


def with_unknown_ids(operation: Operation) -> Iterator[Request]:
    plain = plain_values(operation)
    for field in operation.fields:
        # A filter or a type that matches nothing rightly gives an empty list.
        if field.name in SEEDED and field.name != "entity_type" and field.location != "query":
            others = plain if any(each.required for each in operation.fields) else {}
            yield request(operation, others | {field.name: UNKNOWN}, "unknown-id", field.name)


def with_deleted_id(operation: Operation, name: str) -> Iterator[Request]:
    plain = plain_values(operation)
    if name in plain:
        yield request(operation, plain | {name: deleted(name)}, "deleted-id", name)


def kind_of(operation: Operation, field: Field, value: Any) -> Input:
    """Whether a stack must take the value, must refuse it, or may fairly do either."""
    validator, types = operation.api.validator(field.schema), _types(field.schema)
    if validator.is_valid(_as_text(value) if _is_text(field) else value):
        return "doubtful" if _is_extreme(value) else "valid"
    # An empty value may be taken for a missing one.
    if value is None or value == "":
        return "invalid" if field.required else "doubtful"
    scalar = not isinstance(value, list | dict)
    text = _as_text(value).strip().lower()
    convertible = scalar and (
        ("string" in types and "enum" not in field.schema and not isinstance(value, str))
        or ("boolean" in types and text in ("0", "1", "0.0", "1.0", "true", "false", "yes", "no"))
        or (bool(types & {"integer", "number"}) and _is_numeric(value) and not _is_number(value))
    )
    # A read may clamp a number.
    clamped = not operation.writes and _is_number(value) and bool(types & {"integer", "number"})
    return "doubtful" if convertible or clamped else "invalid"


def is_safe(api: Api, field: Field, value: Any) -> bool:
    """Whether the value can be sent without hanging the stack or naming what is not ours."""
    if field.name in SEEDED and isinstance(value, str):
        return value == seeded(field.name) or (value == "" and field.location == "body")
    if field.location == "path":
        return field.name not in SEEDED and bool(re.fullmatch(r"\w[\w.]*", _as_text(value)))
    if not api.validator(field.schema).is_valid(value):
        # A stack that does not check a word may well put it in a file name.
        if isinstance(value, str) and re.search(r"[/\\]|\.\.", value):
            return False
        return "x-fuzz" not in field.schema or not _is_numeric(value)
    return "x-fuzz" not in field.schema or api.validator(field.schema["x-fuzz"]).is_valid(value)


def is_file(field: Field) -> bool:
    return field.location == "form" and "binary" in str(field.schema)


def _telling_values(operation: Operation, field: Field) -> list[Any]:
    api, schema, types = operation.api, field.schema, _types(field.schema)
    if field.name in SEEDED:
        return [seeded(field.name), *([987654321, [1], "", None] * (field.location == "body"))]
    values = [*schema.get("enum", [_plain(api, schema)]), *schema.get("examples", [])]
    if "boolean" in types:
        values.append(False)
    if "string" in types:
        values += ["", AWKWARD_TEXT]
    if types & {"integer", "number"}:
        values += [HUGE, schema.get("minimum", 0) - 1]
    if "array" in types:
        item = _plain(api, api.resolve(schema.get("items", {})))
        values += [[], [None]]
        if isinstance(item, dict):
            values += [[item | {key: [1]}] for key in item]
    if field.location != "body":
        values += ["text", 0.5]
    elif operation.writes:
        # A write that is accepted spoils what was seeded, so it gets fewer wrong types.
        values += [each for each in OF_EACH_TYPE if kind_of(operation, field, each) == "invalid"][
            :1
        ]
    else:
        values += [*OF_EACH_TYPE, None]
    return list({repr(value): value for value in values}.values())


def _plain(api: Api, schema: Node) -> Any:
    schema = schema | schema.get("x-fuzz", {})
    types = _types(schema)
    if choices := schema.get("examples") or schema.get("enum"):
        return choices[0]
    if "const" in schema:
        return schema["const"]
    if schema.get("format") == "binary":
        return DOCUMENT
    if "object" in types:
        properties = schema.get("properties", {})
        return {
            name: _plain(api, api.resolve(properties.get(name, {})))
            for name in schema.get("required", [])
        }
    if "array" in types:
        return [_plain(api, api.resolve(schema.get("items", {})))][: schema.get("maxItems")]
    if types & {"integer", "number"}:
        return schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
    return True if "boolean" in types else "What about the ferry?"


def _types(schema: Node) -> set[str]:
    types = schema.get("type", [])
    return {types} if isinstance(types, str) else set(types)


def _is_text(field: Field) -> bool:
    return field.location != "body" and "string" in _types(field.schema)


def _as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_extreme(value: Any) -> bool:
    return any(_is_number(each) and abs(each) > LARGEST_PLAIN_NUMBER for each in values_in(value))


def _is_numeric(value: Any) -> bool:
    """Whether a lenient stack would read the value as a number."""
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    except OverflowError:
        return True
    return True
