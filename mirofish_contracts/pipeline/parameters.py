"""Chooses values for the parameters of a route that no schema describes, by name and default."""

import re
import zlib
from typing import Any

from mirofish_contracts.core.script import MARKER
from mirofish_contracts.core.served import Parameter
from mirofish_contracts.core.steps.api import SEEDED, seeded
from mirofish_contracts.pipeline.canaries import ENTITY_TYPES, TARGET, canary
from mirofish_contracts.pipeline.openapi import Operation, types_of
from mirofish_contracts.pipeline.views import PLATFORMS

PAGE_SIZE = re.compile(r"limit|(per_)?page_?size|per_page|size|top(_?[kn])?|count|[kn]|max_\w+s")
PAGE_START = re.compile(
    r"offset|skip|start|cursor|page(_?num(ber)?)?|(from|start|after)_(line|index)"
)
AGENT_NUMBER = re.compile(r"(\w+_)?(agent|user|author|followee|follower|mutee)(_?ids?)?(_[ab12])?")

_IDS = {
    "simulation_id": r"sim(ulation)?",
    "project_id": r"proj(ect)?",
    "graph_id": r"graph",
    "report_id": r"report",
    "task_id": r"task|job",
    "entity_uuid": r"entity|entitie|node",
}
# The first pattern that matches the whole name wins.
_BY_NAME: tuple[tuple[str | re.Pattern[str], tuple[Any, ...]], ...] = (
    (r"platforms?", PLATFORMS),
    (AGENT_NUMBER, (0, 1)),
    (r"(entity_)?types?|label", ENTITY_TYPES[1:2]),
    (r"action(_type)?s?", ("CREATE_POST",)),
    (r"(post|comment)_id", (TARGET,)),
    (r"(end|to|max|until)_round", (3,)),
    (r"(\w+_)?round(_num(ber)?)?", (2, 0)),
    (r"section(_\w+)?|index", (2, 1)),
    # 100 is the usual upper bound.
    (PAGE_SIZE, (3, 100)),
    (PAGE_START, (2, 1)),
    (r"q|query|keywords?|search|term|contains", ("ferry", "Ferry", canary("opening", 0))),
    (r"(sort_)?(order|dir(ection)?)", ("asc", "desc")),
)
_BY_TYPE: dict[str, tuple[Any, ...]] = {"integer": (1,), "number": (1,), "object": ({},)}


def parameters_of(operation: Operation) -> list[Parameter]:
    return [
        Parameter.model_validate(
            {
                "name": each.name,
                "location": "file" if each.is_file else each.location,
                "type": min(types_of(each.schema) - {"null"}, default=""),
                "default": each.schema.get("default"),
                "choices": each.schema.get("enum", []),
                "required": each.required,
            }
        )
        for each in operation.fields
    ]


def id_named(name: str, path: str = "") -> str | None:
    """Which of MiroFish's ids a parameter stands for. For a bare `id`, the path tells."""
    if name in SEEDED:
        return name
    word = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if word in ("id", "uuid", "key") and (before := re.search(rf"(\w+?)s?/{{{name}}}", path)):
        word = f"{before[1]}_id"
    for ours, stem in _IDS.items():
        if re.fullmatch(rf"(\w+_)?({stem})(_(uu)?ids?(_?[ab12])?|_?[ab12])", word):
            return ours
    return None


def values_for(parameter: Parameter, number: int = 0) -> list[Any]:
    """Values that a user might send, the plainest first. Texts differ with `number`."""
    name, default = parameter.name, parameter.default
    is_list = parameter.type == "array" or name.endswith("_ids")
    if is_list and parameter.location == "body":
        items = values_for(parameter.model_copy(update={"location": "query", "default": None}))
        return [items or [_text(name, number)]]
    if (ours := id_named(name)) and ours != "entity_type":
        return [seeded(ours)]
    if parameter.choices:
        return sorted(parameter.choices, key=lambda each: each != default)
    if parameter.type == "boolean" or str(default).lower() in ("true", "false"):
        return [str(default).lower() != "true"]
    for pattern, values in _BY_NAME:
        if re.fullmatch(pattern, name.lower()):
            return list(values)
    if parameter.location == "file":
        return ["seed.txt"]
    if default not in (None, "", []):
        return [default]
    if parameter.location == "path":
        return [seeded(name)]
    is_written = parameter.location in ("body", "form")
    return list(_BY_TYPE.get(parameter.type, [_text(name, number)] if is_written else []))


def _text(name: str, number: int) -> str:
    """A text whose canary depends on its field alone, so that a new field changes no other."""
    return f"On {MARKER} {canary('note', zlib.crc32(name.encode()) % 1000, number)}"
