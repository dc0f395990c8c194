"""Chooses the values that a field gets on every run, and classifies any value for a field.

Schemathesis's coverage phase cannot choose them. Its wrong values are mostly false ones, which
handlers take for missing, and they may change with its version, which would change baselines.
"""

import re
from typing import Any

from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.steps.api import SEEDED, Input, seeded
from mirofish_contracts.pipeline.openapi import Api, Field, Node, Operation, types_of

HUGE = 10**30
LARGEST_PLAIN_NUMBER = 2**31 - 1
AWKWARD_TEXT = "\x00 %s {0} '\"\\ 渡轮 паром 🙂\n"
OF_EACH_TYPE: tuple[Any, ...] = ("text", 987654321, 0.5, True, [1], {"a": 1})
NUMBERS = {"integer", "number"}


def simplest(api: Api, schema: Node) -> Any:
    """A valid value that a user might send."""
    schema = api.resolve(schema)
    schema = schema | schema.get("x-fuzz", {})
    types = types_of(schema)
    if choices := schema.get("examples") or schema.get("enum"):
        return choices[0]
    if "const" in schema:
        return schema["const"]
    if schema.get("format") == "binary":
        return "seed.txt"
    if "object" in types:
        properties = schema.get("properties", {})
        return {key: simplest(api, properties.get(key, {})) for key in schema.get("required", [])}
    if "array" in types:
        return [simplest(api, schema.get("items", {}))][: schema.get("maxItems")]
    if types & NUMBERS:
        return schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
    return True if "boolean" in types else "What about the ferry?"


def values_to_try(operation: Operation, field: Field) -> list[Any]:
    """The field's boundary values and some of wrong types, as far as they are safe to send."""
    api, schema, types = operation.api, field.schema, types_of(field.schema)
    if field.name in SEEDED:
        wrong = [987654321, [1], "", None] if field.location == "body" else []
        return [seeded(field.name), *(each for each in wrong if is_safe(api, field, each))]
    values = [*schema.get("enum", [simplest(api, schema)]), *schema.get("examples", [])]
    if "boolean" in types:
        values.append(False)
    if "string" in types:
        values += ["", AWKWARD_TEXT]
    if types & NUMBERS:
        values += [HUGE, schema.get("minimum", 0) - 1]
    if "array" in types:
        values += [[], [None]]
        if isinstance(item := simplest(api, schema.get("items", {})), dict):
            values += [[item | {key: [1]}] for key in item]
    if field.location != "body":
        values += ["text", 0.5]
    elif operation.writes:
        # One wrong type only: after each accepted write, the fixtures are seeded again.
        values += [v for v in OF_EACH_TYPE if classify(operation, field, v) == "invalid"][:1]
    else:
        values += [*OF_EACH_TYPE, None]
    return list({repr(each): each for each in values if is_safe(api, field, each)}.values())


def classify(operation: Operation, field: Field, value: Any) -> Input:
    """Whether a stack must take the value (valid), must refuse it (invalid), or may do either."""
    types = types_of(field.schema)
    sent = as_text(value) if field.location != "body" and "string" in types else value
    if operation.api.validator(field.schema).is_valid(sent):
        numbers = filter(_is_number, values_in(value))
        return "doubtful" if any(abs(each) > LARGEST_PLAIN_NUMBER for each in numbers) else "valid"
    # An empty value may be taken for a missing one.
    if value is None or value == "":
        return "invalid" if field.required else "doubtful"
    text = as_text(value).strip().lower()
    convertible = not isinstance(value, list | dict) and (
        ("string" in types and "enum" not in field.schema and not isinstance(value, str))
        or ("boolean" in types and text in ("0", "1", "0.0", "1.0", "true", "false", "yes", "no"))
        or (types & NUMBERS and _reads_as_number(value) and not _is_number(value))
    )
    may_be_clamped = not operation.writes and _is_number(value) and types & NUMBERS
    return "doubtful" if convertible or may_be_clamped else "invalid"


def is_safe(api: Api, field: Field, value: Any) -> bool:
    """Whether the value can be sent without hanging the stack or naming what is not ours."""
    if field.location == "path":
        return bool(re.fullmatch(r"\w[\w.]*", as_text(value)))
    limits = field.schema.get("x-fuzz")
    if api.validator(field.schema).is_valid(value):
        return limits is None or api.validator(limits).is_valid(value)
    # A stack that does not check a word may put it in a file name.
    is_a_path = isinstance(value, str) and re.search(r"[/\\]|\.\.", value)
    return not is_a_path and (limits is None or not _reads_as_number(value))


def as_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _reads_as_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError, OverflowError):
        return isinstance(value, int)
    return True
