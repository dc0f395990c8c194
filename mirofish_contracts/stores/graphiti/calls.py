"""Answers the several calls in which Graphiti extracts, all from the one scripted extraction.

An answer has the fields of every version of Graphiti, and the call's schema picks from them.
"""

import ast
import contextlib
import json
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.markers import markers_in
from mirofish_contracts.pipeline.answers import Json, Question, relations_in, scripted_extraction
from mirofish_contracts.pipeline.canaries import canary
from mirofish_contracts.pipeline.stages import STAGES, Stage


class _Call(NamedTuple):
    stage: str
    key: str
    """Identifies the call among the top-level keys of its schema."""
    signs: tuple[str, ...]
    """Identify it in a prompt that comes with no schema, or with the stack's own."""
    data: Callable[[str, Json], Json | str]
    """Given the prompt and the extraction."""

    def answer(self, asked: Question) -> Json | str:
        data = self.data(asked.prompt, _extracted(asked))
        if isinstance(data, str) or self.stage == "extraction":
            return data
        return {**data, **asked.overrides}


def stage_of(prompt: str, keys: Collection[str]) -> Stage | None:
    if "</" not in prompt:
        return None  # A fork's own call may use the same keys, but Graphiti tags every input.
    by_key = (each for each in _CALLS if each.key in keys and "entities" not in keys)
    by_sign = (each for each in _CALLS if all(sign in prompt for sign in each.signs))
    call = next(by_key, None) or next(by_sign, None)
    return STAGES[call.stage]._replace(answer=call.answer) if call else None


def _extracted(asked: Question) -> Json:
    """Returns the extraction of the episode that is being added, without the earlier ones."""
    if asked.marker not in asked.prompt.lower():
        return {}  # Or the graph would gain entities that belong to no scenario.
    episode = _tagged(asked.prompt, "CURRENT.MESSAGE|TEXT|JSON") or asked.prompt
    found = scripted_extraction(episode, asked.script, asked.marker)
    if found["entities"] == []:
        # Each chunk needs an entity, and one that is not the scenario's could become an agent.
        first = scripted_extraction(canary("mention", 0), asked.script, asked.marker)
        found["entities"] = first["entities"][:1]
    return found


def _entities(prompt: str, found: Json) -> Json:
    types = _listed(prompt, "ENTITY TYPES")
    ids = {row.get("entity_type_name"): row.get("entity_type_id") for row in types}
    # Type 0 is the generic one, of which MiroFish makes no agent.
    other = 1 if len(ids) > 1 else 0
    entities = rows(found.get("entities"))
    typed = [row | {"entity_type_id": ids.get(row.get("type"), other)} for row in entities]
    # Graphiti 0.11 embeds an empty list for a chunk that names nothing, which providers refuse.
    # The marker attributes the later calls about this entity.
    generic = {"name": " of ".join(["the ferry", *markers_in(prompt)[:1]]), "entity_type_id": 0}
    return {"extracted_entities": typed or [generic]}


def _edges(prompt: str, found: Json) -> Json:
    ids = {row.get("name"): row.get("id") for row in _listed(prompt, "ENTITIES")}
    edges = [
        {"relation_type": row.get("type"), "fact": row.get("fact")}
        | {f"{end}_entity_name": row.get(end) for end in ("source", "target")}
        | {f"{end}_entity_id": ids.get(row.get(end)) for end in ("source", "target")}
        for row in rows(relations_in(found))
    ]
    return {"edges": edges}


def _same_entities(prompt: str, _: Json) -> Json:
    existing, resolutions = _listed(prompt, "EXISTING ENTITIES"), list[Json]()
    for row in _listed(prompt, "ENTITIES"):
        names = [each.get("name") for each in rows(row.get("duplication_candidates")) or existing]
        name = row.get("name")
        same = names.index(name) if name in names else -1
        duplicate = {"duplicate_idx": same, "duplicate_name": name if same >= 0 else ""}
        resolutions.append({"id": row.get("id"), "name": name, "duplicates": [], **duplicate})
    return {"entity_resolutions": resolutions}


def _same_facts(prompt: str, _: Json) -> Json:
    new, existing = _tagged(prompt, "NEW FACT"), _listed(prompt, "EXISTING FACTS")
    same = [number for number, row in enumerate(existing) if row.get("fact") == new]
    return {
        "duplicate_fact_id": same[0] if same else -1,
        "duplicate_facts": same,
        "contradicted_facts": [],
        "fact_type": "DEFAULT",
    }


def _summaries(prompt: str, found: Json) -> Json:
    asked = _listed(prompt, "ENTITIES")
    return {"summaries": [_described(row, found) | {"name": row.get("name")} for row in asked]}


def _attributes(prompt: str, found: Json) -> Json:
    return _described(next(iter(_listed(prompt, "ENTITY")), {}), found)


def _described(entity: Json, found: Json) -> Json:
    name = entity.get("name")
    known = next((row for row in rows(found.get("entities")) if row.get("name") == name), entity)
    return mapping(known.get("attributes")) | {"summary": known.get("summary") or name}


def _tagged(prompt: str, tag: str) -> str:
    """Returns the last part of the prompt that stands between such tags."""
    parts = re.findall(rf"<({tag})>((?:(?!<\1>).)*?)</\1>", prompt, re.DOTALL)
    return parts[-1][1].strip() if parts else ""


def _listed(prompt: str, tag: str) -> list[Json]:
    """Parses the rows between such tags, which Graphiti prints as JSON or as Python."""
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError):
            value = parse(_tagged(prompt, tag))
            return rows(value if isinstance(value, list) else [value])
    return []


_CALLS = (
    _Call("extraction", "extracted_entities", ("</ENTITY TYPES>", "entity_type_id"), _entities),
    _Call("relations", "edges", ("</REFERENCE_TIME>", "</ENTITIES>"), _edges),
    _Call("resolution", "entity_resolutions", ("</ENTITIES>", "duplicate_"), _same_entities),
    _Call("resolution", "contradicted_facts", ("</NEW FACT>",), _same_facts),
    _Call("attributes", "summaries", ("</MESSAGES>", "</ENTITIES>"), _summaries),
    _Call("attributes", "", ("</MESSAGES>", "</ENTITY>"), _attributes),
    _Call("resolution", "missing_facts", ("</EXTRACTED FACTS>",), lambda *_: {}),
    _Call("resolution", "missed_entities", ("</EXTRACTED ENTITIES>",), lambda *_: {}),
    _Call("ranking", "", ("</PASSAGE>", "</QUERY>"), lambda *_: "True"),
)
