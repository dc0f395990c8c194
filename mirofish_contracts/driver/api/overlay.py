"""Lays a fork's changes over the OpenAPI document, as a JSON Merge Patch written in YAML."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from mirofish_contracts.model.errors import InputError
from mirofish_contracts.reporting.files import check_format, read_text, suggestion

FORMAT = 1
SECTIONS = ("format", "openapi", "info", "paths", "components")
MOST_VALUES = 200_000
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Reads YAML as JSON: `200:` and `no` are text, and nothing is dropped in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _mistake(key, "a key must be text; put it in quotes")
            if key.value in seen:
                raise _mistake(key, f"{key.value!r} appears twice; join the two")
            if value.tag == f"{_TAG}null" and not value.value:
                raise _mistake(key, f"{key.value!r} has no value; write `null` to remove it")
            seen.add(key.value)
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep=True) for key, value in node.value}


def _mistake(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


_Loader.add_constructor(f"{_TAG}timestamp", lambda _, node: node.value)
_Loader.add_constructor(
    f"{_TAG}bool",
    lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value),
)


def overlaid(document: dict[str, Any], path: Path) -> dict[str, Any]:
    try:
        patch = _read(path)
        return dict(_merged(document, patch, path, ()))
    except RecursionError:
        raise InputError(f"The overlay {path} is nested too deeply. Use `$ref`.") from None


def values_in(node: Any) -> Iterator[Any]:
    """The node and everything inside it."""
    yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from values_in(child)


def _read(path: Path) -> dict[str, Any]:
    text = read_text(path, what="overlay", megabytes=1)
    try:
        parts = [part for part in yaml.load_all(text, _Loader) if part is not None]
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        advice = "Indent with spaces." if r"'\t'" in problem else "Mend the YAML there."
        raise InputError(f"The overlay {path}{line}: {problem}. {advice}") from None
    if len(parts) != 1 or not isinstance(parts[0], dict):
        raise InputError(
            f"The overlay {path} must be one YAML mapping, with `paths` or `components` at its top."
        )
    patch = parts[0]
    if any(True for _ in islice(values_in(patch), MOST_VALUES, MOST_VALUES + 1)):
        raise InputError(f"The overlay {path} is too large with its aliases expanded. Use `$ref`.")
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


def _merged(base: Any, patch: Any, path: Path, where: tuple[str, ...]) -> Any:
    if isinstance(patch, list) and where[-1] == "type":
        return ["null" if each is None else each for each in patch]
    if not isinstance(patch, dict):
        return patch
    result = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is not None:
            result[key] = _merged(result.get(key), value, path, (*where, key))
        elif key in result:
            del result[key]
        else:
            hint = suggestion(key, result) if result else "Take the line out."
            place = " > ".join((*where, key))
            raise InputError(f"The overlay {path} removes {place}, which is not there. {hint}")
    return result
