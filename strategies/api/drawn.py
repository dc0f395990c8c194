"""Draws requests with Schemathesis: one at a time, and in walks along the schema's links."""

import json
from functools import cache
from typing import Any

import schemathesis
from hypothesis import strategies as st
from schemathesis import GenerationMode

from mirofish_contracts.core.steps.api import SEEDED, Input, Request, seeded
from mirofish_contracts.pipeline.openapi import Api, Operation
from mirofish_contracts.pipeline.routes import UPLOAD
from strategies.api.fixed import request
from strategies.api.values import as_text, classify, is_safe


def requests(operation: Operation, *, valid: bool = True) -> st.SearchStrategy[Request]:
    """Requests that name seeded fixtures. With `valid` off, most have a wrong field."""
    if operation.fields == operation.ids:
        return st.just(request(operation, "valid"))
    mode = GenerationMode.POSITIVE if valid else GenerationMode.NEGATIVE
    cases = _schema(operation.api)[operation.path][operation.method].as_strategy(mode)
    return cases.map(lambda case: _as_request(operation, case))


@st.composite
def walks(draw: st.DrawFn, api: Api, *, longest: int = 10) -> tuple[Request, ...]:
    """An upload, then requests that each take their ids from an earlier answer.

    Schemathesis's state machine needs live answers as it draws. A walk is drawn first, to replay.
    """
    by_id = {operation.id: operation for operation in api.operations.values()}
    visited = [api.operations[UPLOAD]]
    walk = [draw(requests(visited[0]))]
    # The fixed requests cover what follows a deletion.
    while len(walk) < longest and visited[-1].method != "DELETE":
        choices = [
            (source, by_id[link.target], link.pointers)
            for source, operation in enumerate(visited)
            for link in operation.links
            if link.target in by_id
        ]
        if not choices:
            break
        # Favour writes not yet made, or a walk seldom gets past its first project.
        onward = [
            (n, to, ids) for n, to, ids in choices if to.writes and to.links and to not in visited
        ]
        source, target, pointers = draw(st.sampled_from(onward * 4 + choices))
        walk[source] = walk[source].model_copy(update={"keeps": walk[source].keeps | pointers})
        visited.append(target)
        walk.append(draw(requests(target)))
    return tuple(walk)


def _as_request(operation: Operation, case: schemathesis.Case[Any]) -> Request:
    """The case with our own ids and document, and with at most one wrong field."""
    body = case.body if isinstance(case.body, dict) else {}
    drawn = {"path": case.path_parameters, "query": case.query, "body": body, "form": body}
    kind: Input = "valid"
    values, wrong = {}, ""
    for field in operation.fields:
        if field.name not in (drawn[field.location] or {}) or field.is_file:
            continue
        if field.name in SEEDED:
            if field.location == "query":
                values[field.name] = seeded(field.name)
            continue
        value = drawn[field.location][field.name]
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if field.location != "body":
            value = _as_parsed(as_text(value), field.schema.get("type"))
        if _is_json(value) and is_safe(operation.api, field, value):
            if (its_kind := classify(operation, field, value)) == "valid":
                values[field.name] = value
            elif not wrong:
                values[field.name], kind, wrong = value, its_kind, field.name
    return request(operation, kind, values, wrong).model_copy(update={"drawn": True})


def _as_parsed(text: str, kind: Any) -> Any:
    """What a stack reads from a parameter's text, where `"7"` is as good an integer as `7`."""
    if kind == "integer" and text.isascii() and text.removeprefix("-").isdigit():
        return int(text)
    return {"true": True, "false": False}.get(text, text) if kind == "boolean" else text


def _is_json(value: Any) -> bool:
    try:
        return bool(json.dumps(value, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError):
        return False


@cache
def _schema(api: Api) -> schemathesis.BaseSchema:
    """The document, with each schema narrowed by its `x-fuzz`."""
    narrowed = json.loads(json.dumps(api.document), object_hook=lambda n: n | n.get("x-fuzz", {}))
    return schemathesis.openapi.from_dict(narrowed)
