"""Reads and checks a fork's changes to the OpenAPI document: a JSON Merge Patch written in YAML."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import jsonschema_rs
import yaml

from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import (
    check_format,
    check_values,
    read_text,
    refuse_conflict_markers,
)
from mirofish_contracts.core.messages import shorten, suggestion
from mirofish_contracts.core.steps.api import FIXTURES
from mirofish_contracts.pipeline.openapi import Api, Node, merged, parse_document

FORMAT = 1
SECTIONS = ("format", "openapi", "info", "paths", "components")
MOST_VALUES = 200_000
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Reads YAML as JSON: `200:` and `no` are text, and nothing is silently dropped."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _yaml_error(key, "a key must be text; put it in quotes")
            if key.value in seen:
                raise _yaml_error(key, f"{key.value!r} appears twice; join the two")
            if value.tag == f"{_TAG}null" and not value.value:
                raise _yaml_error(key, f"{key.value!r} has no value; write `null` to remove it")
            seen.add(key.value)
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep=True) for key, value in node.value}


def _yaml_error(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


_Loader.add_constructor(f"{_TAG}timestamp", lambda _, node: node.value)
_Loader.add_constructor(
    f"{_TAG}bool",
    lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value),
)


@cache
def read_overlay(path: Path) -> Node:
    try:
        return _read(path)
    except RecursionError:
        raise InputError(f"The overlay {path} is nested too deeply. Use `$ref`.") from None


@cache
def load_api(path: Path, overlay: Path | None = None) -> Api:
    document = parse_document(path.read_bytes())
    if overlay is None:
        return Api(document)
    try:
        document = merged(document, read_overlay(overlay))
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


def _read(path: Path) -> dict[str, Any]:
    text = read_text(path, what="overlay", megabytes=1)
    try:
        parts = [part for part in yaml.load_all(text, _Loader) if part is not None]
    except (yaml.YAMLError, ValueError) as error:
        refuse_conflict_markers(text, f"The overlay {path}")
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        advice = "Indent with spaces." if r"'\t'" in problem else "Fix the YAML there."
        raise InputError(f"The overlay {path}{line}: {problem}. {advice}") from None
    if len(parts) != 1 or not isinstance(parts[0], dict):
        raise InputError(
            f"The overlay {path} must be one YAML mapping, with `paths` or `components` at its top."
        )
    patch = parts[0]
    if list(islice(values_in(patch), MOST_VALUES, MOST_VALUES + 1)):
        raise InputError(f"The overlay {path} is too large with its aliases expanded. Use `$ref`.")
    check_values(patch, f"The overlay {path}")
    if "actions" in patch:
        raise InputError(
            f"The overlay {path} lists `actions`, which are not supported. "
            "Write the changed parts of the OpenAPI document itself."
        )
    for key in patch:
        if key not in SECTIONS:
            raise InputError(
                f"The overlay {path} has the unknown key {key!r}. {suggestion(key, SECTIONS)}"
            )
    check_format(patch.pop("format", FORMAT), path, what="schema overlay", newest=FORMAT)
    return patch


def _problems(document: Node) -> Iterator[str]:
    # Imported here because it is slow, and only an overlay needs checking.
    import schemathesis

    references = [node for node in values_in(document) if isinstance(node, dict) and "$ref" in node]
    for node in references:
        if not str(node["$ref"]).startswith("#/components/"):
            yield f"{node['$ref']!r} points outside `#/components/`. Define it there, in quotes."
    try:
        schemathesis.openapi.from_dict(document).validate()
    except jsonschema_rs.ValidationError as error:
        where = " > ".join(map(str, error.instance_path)) or "the document"
        yield f"{where} is not valid OpenAPI 3.1: {shorten(error.message)}. Fix it there."
    api = Api(document)
    for node in references:
        api.resolve(node)
    for name, schema in document["components"]["schemas"].items():
        yield from _schema_problems(name, schema)
    for route, operation in api.operations.items():
        if operation.needs not in FIXTURES:
            yield f"{route} has an unknown `x-needs`. {suggestion(str(operation.needs), FIXTURES)}"
        declared = {each.name for each in operation.fields if each.location == "path"}
        if declared != set(re.findall(r"{(.*?)}", route)):
            yield f"the path parameters of {route} differ from its path. Declare each once."
        answers = [operation.answer_schema(status, refused=False) for status in (200, 400)]
        for schema in (operation.body_schema, *answers, *(f.schema for f in operation.fields)):
            yield from _schema_problems(route, schema or {})


def _schema_problems(owner: str, schema: Node) -> Iterator[str]:
    try:
        jsonschema_rs.meta.validate(schema)
    except jsonschema_rs.ValidationError as error:
        where = " > ".join([owner, *map(str, error.instance_path)])
        yield f"{where} is not valid JSON Schema: {shorten(error.message)}. Fix it there."
