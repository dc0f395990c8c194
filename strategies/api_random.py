"""Requests drawn by Schemathesis: one at a time, and in walks along the schema's links."""

from functools import cache
from typing import Any

import schemathesis
from hypothesis import strategies as st
from schemathesis import GenerationMode

from mirofish_contracts.core.steps.api import SEEDED, Input, Request, seeded
from mirofish_contracts.pipeline.openapi import Api, Operation
from mirofish_contracts.pipeline.routes import UPLOAD
from strategies.api_cases import is_file, is_safe, kind_of, plain_values, request


def is_varied(operation: Operation) -> bool:
    """Whether the operation takes anything but ids."""
    return any(field.name not in SEEDED for field in operation.fields)


def requests(operation: Operation, *, valid: bool = True) -> st.SearchStrategy[Request]:
    """Requests for seeded things. With `valid` off, most have a wrong field."""
    if not is_varied(operation):
        return st.just(request(operation, plain_values(operation), "valid"))
    mode = GenerationMode.POSITIVE if valid else GenerationMode.NEGATIVE
    described = _narrowed_schema(operation.api)[operation.path][operation.method]
    return described.as_strategy(generation_mode=mode).map(lambda case: _tamed(operation, case))


@st.composite
def walks(draw: st.DrawFn, api: Api, *, longest: int = 10) -> tuple[Request, ...]:
    """An upload, then requests that each take their ids from an earlier answer."""
    by_id = {operation.id: operation for operation in api.operations.values()}
    visited = [api.operations[UPLOAD]]
    walk = [draw(requests(visited[0]))]
    for _ in range(longest - 1):
        choices = [
            (source, link)
            for source, operation in enumerate(visited)
            for link in operation.links
            if link.target in by_id
        ]
        # Favour writes not yet made, or a walk seldom gets past its first project.
        onward = [
            (source, link)
            for source, link in choices
            if by_id[link.target].writes and by_id[link.target].links
            if by_id[link.target] not in visited
        ]
        # What follows a deletion is tried in full by the fixed cases.
        if not choices or visited[-1].method == "DELETE":
            break
        source, link = draw(st.sampled_from(onward * 4 + choices))
        keeps = walk[source].keeps | link.pointers
        walk[source] = walk[source].model_copy(update={"keeps": keeps})
        visited.append(by_id[link.target])
        walk.append(draw(requests(visited[-1])))
    return tuple(walk)


def _tamed(operation: Operation, case: schemathesis.Case[Any]) -> Request:
    """Puts our own ids and document in the case, and keeps at most one wrong field."""
    body = case.body if isinstance(case.body, dict) else {}
    drawn = {"path": case.path_parameters, "query": case.query, "body": body, "form": body}
    values = plain_values(operation)
    kind: Input = "valid"
    wrong = ""
    for field in operation.fields:
        if field.name not in (drawn[field.location] or {}) or is_file(field):
            continue
        value = drawn[field.location][field.name]
        if field.name in SEEDED:
            if field.location == "query":
                values[field.name] = seeded(field.name)
            continue
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if field.location != "body":
            value = _as_sent(value, field.schema.get("type"))
        if _is_json(value) and is_safe(operation.api, field, value):
            if (its_kind := kind_of(operation, field, value)) == "valid":
                values[field.name] = value
            elif not wrong:
                values[field.name], kind, wrong = value, its_kind, field.name
    return request(operation, values, kind, wrong).model_copy(update={"drawn": True})


def _as_sent(value: Any, kind: Any) -> Any:
    """A parameter travels as text, so `"7"` is as good an integer as `7`."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if kind == "integer" and text.isascii() and text.removeprefix("-").isdigit():
        return int(text)
    return {"true": True, "false": False}.get(text, text) if kind == "boolean" else text


def _is_json(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_json, [*value, *value.values()]))
    if isinstance(value, list):
        return all(map(_is_json, value))
    if isinstance(value, str):
        return not any("\ud800" <= character <= "\udfff" for character in value)
    return value is None or (isinstance(value, int | float) and abs(value) < float("inf"))


@cache
def _narrowed_schema(api: Api) -> schemathesis.BaseSchema:
    return schemathesis.openapi.from_dict(_narrowed(api.document))


def _narrowed(node: Any) -> Any:
    if isinstance(node, list):
        return [_narrowed(each) for each in node]
    if isinstance(node, dict):
        return {key: _narrowed(value) for key, value in node.items()} | node.get("x-fuzz", {})
    return node
