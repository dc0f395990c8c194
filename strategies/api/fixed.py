"""Builds the requests that every run sends: each operation with each kind of mistake."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from mirofish_contracts.core.steps.api import SEEDED, UNKNOWN, Input, Request, seeded
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.openapi import FORM, JSON, Operation
from strategies.api.values import as_text, classify, simplest, values_to_try

MALFORMED_BODIES = {
    JSON: ((JSON, "[1]"), (JSON, "{"), (JSON, '"text"'), (JSON, ""), ("text/plain", "text")),
    FORM: ((JSON, "{}"), (f"{FORM}; boundary=x", "--x\r\ntext")),
}
ABSENT: Any = object()


def example_values(operation: Operation) -> dict[str, Any]:
    """The simplest value for each required field."""
    values = {
        each.name: seeded(each.name)
        if each.name in SEEDED
        else simplest(operation.api, each.schema)
        for each in operation.fields
        if each.required
    }
    # Where one of several ids is required, the first will do.
    ids = [each.name for each in operation.ids if each.location == "body"]
    return values or {name: seeded(name) for name in ids[:1]}


def request(
    operation: Operation, kind: Input, changes: dict[str, Any] | None = None, wrong: str = ""
) -> Request:
    """The operation's example with the changes. `wrong` names the field that is not valid."""
    values = example_values(operation) | (changes or {})
    parts: dict[str, dict[str, Any]] = {"path": {}, "query": {}, "body": {}, "form": {}}
    files: tuple[str, ...] = ()
    for each in operation.fields:
        if (value := values.get(each.name, ABSENT)) is ABSENT:
            continue
        if each.is_file:
            files = tuple(value)
        else:
            parts[each.location][each.name] = value if each.location == "body" else as_text(value)
    return Request(
        route=operation.route,
        input=kind,
        field=wrong,
        path=parts["path"],
        query=parts["query"],
        body=parts["body"] if operation.media_type == JSON else None,
        form=parts["form"] if operation.media_type == FORM else None,
        files=files,
        writes=operation.writes,
        unscoped=operation.writes and operation.route != routes.UPLOAD and not operation.ids,
    )


def variations(operation: Operation) -> Iterator[Request]:
    """Yields the example with each value to try in each field. None has two wrong fields."""
    example = example_values(operation)
    valid: dict[str, list[tuple[str, Any]]] = {each.name: [] for each in operation.fields}
    for field in operation.fields:
        name = field.name
        if field.is_file or (name in example and field.location != "path"):
            kind: Input = "invalid" if field.required or field.is_file else "doubtful"
            yield request(operation, kind, {name: ABSENT}, name)
        if field.is_file:
            for file in ("not-a.pdf", "seed.exe"):
                yield request(operation, "doubtful", {name: [file]}, name)
            continue
        for value in values_to_try(operation, field):
            if value == example.get(name, ABSENT):
                continue
            if (kind := classify(operation, field, value)) == "valid":
                valid[name].append((name, value))
            else:
                yield request(operation, kind, {name: value}, name)
    # Valid values share requests, because each accepted write costs a job.
    for changes in zip_longest(*valid.values()):
        yield request(operation, "valid", dict(filter(None, changes)))


def mistakes(operation: Operation) -> Iterator[Request]:
    """Yields the example with each id unknown, then with each malformed body."""
    has_required = any(each.required for each in operation.fields)
    others = {} if has_required else dict.fromkeys(example_values(operation), ABSENT)
    for field in operation.ids:
        # A filter or a type that matches nothing rightly gives an empty list.
        if field.name != "entity_type" and field.location != "query":
            yield request(operation, "unknown-id", others | {field.name: UNKNOWN}, field.name)
    for raw in MALFORMED_BODIES.get(operation.media_type or "", ()):
        changes = {"raw": raw, "body": None, "form": None, "files": ()}
        yield request(operation, "malformed").model_copy(update=changes)
