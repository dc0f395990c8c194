"""Graphiti asks for an extraction in several calls. Each is answered from the scripted one.

An answer has the fields of every version, and the call's schema picks from them.
"""

import ast
import contextlib
import json
import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from mirofish_contracts.core.markers import markers_in

Rows = list[dict[str, Any]]


class _Found(NamedTuple):
    entities: Rows
    relations: Rows


class Question(NamedTuple):
    stage: str
    key: str
    """Names the question among the top-level keys of its schema."""
    signs: tuple[str, ...]
    """Name it in a prompt that comes with no schema, or with one of the stack's own making."""
    answer: Callable[[str, _Found], Any]


def question_in(prompt: str, keys: Collection[str]) -> Question | None:
    if "</" not in prompt:
        return None  # A fork's own call may use the same keys, but Graphiti tags every input.
    by_key = (each for each in _QUESTIONS if each.key in keys and "entities" not in keys)
    by_sign = (each for each in _QUESTIONS if all(sign in prompt for sign in each.signs))
    return next(by_key, None) or next(by_sign, None)


def episode_in(prompt: str) -> str:
    """The text that is being added, without the earlier ones."""
    return _tagged(prompt, "CURRENT.MESSAGE|TEXT|JSON") or prompt


def answer(question: Question, prompt: str, extraction: dict[str, Any]) -> Any:
    relations = extraction.get("relations", extraction.get("relationships"))
    return question.answer(prompt, _Found(_rows(extraction.get("entities")), _rows(relations)))


def _entities(prompt: str, found: _Found) -> Any:
    listed = _listed(prompt, "ENTITY TYPES")
    ids = {row.get("entity_type_name"): row.get("entity_type_id") for row in listed}
    # Type 0 is the generic one, of which MiroFish makes no agent.
    other = min(1, max(len(ids) - 1, 0))
    rows = [row | {"entity_type_id": ids.get(row.get("type"), other)} for row in found.entities]
    # Graphiti 0.11 embeds an empty list for a chunk that names nothing, which providers refuse.
    # The marker keeps the calls about it with their scenario.
    generic = {"name": " of ".join(["the ferry", *markers_in(prompt)[:1]]), "entity_type_id": 0}
    return {"extracted_entities": rows or [generic]}


def _edges(prompt: str, found: _Found) -> Any:
    ids = {row.get("name"): row.get("id") for row in _listed(prompt, "ENTITIES")}
    edges = [
        {"relation_type": row.get("type"), "fact": row.get("fact")}
        | {f"{end}_entity_name": row.get(end) for end in ("source", "target")}
        | {f"{end}_entity_id": ids.get(row.get(end)) for end in ("source", "target")}
        for row in found.relations
    ]
    return {"edges": edges}


def _same_entities(prompt: str, _: _Found) -> Any:
    existing, resolutions = _listed(prompt, "EXISTING ENTITIES"), Rows()
    for row in _listed(prompt, "ENTITIES"):
        names = [each.get("name") for each in _rows(row.get("duplication_candidates")) or existing]
        name = row.get("name")
        same = names.index(name) if name in names else -1
        verdict = {"duplicate_idx": same, "duplicate_name": name if same >= 0 else ""}
        resolutions.append({"id": row.get("id"), "name": name, "duplicates": []} | verdict)
    return {"entity_resolutions": resolutions}


def _same_facts(prompt: str, _: _Found) -> Any:
    new, existing = _tagged(prompt, "NEW FACT"), _listed(prompt, "EXISTING FACTS")
    same = [number for number, row in enumerate(existing) if row.get("fact") == new]
    return {
        "duplicate_fact_id": same[0] if same else -1,
        "duplicate_facts": same,
        "contradicted_facts": [],
        "fact_type": "DEFAULT",
    }


def _summaries(prompt: str, found: _Found) -> Any:
    asked = _listed(prompt, "ENTITIES")
    return {"summaries": [_described(row, found) | {"name": row.get("name")} for row in asked]}


def _attributes(prompt: str, found: _Found) -> Any:
    return _described(next(iter(_listed(prompt, "ENTITY")), {}), found)


def _described(asked: dict[str, Any], found: _Found) -> dict[str, Any]:
    known = next((row for row in found.entities if row.get("name") == asked.get("name")), asked)
    attributes = next(iter(_rows([known.get("attributes")])), {})
    return attributes | {"summary": known.get("summary") or asked.get("name")}


def _tagged(prompt: str, tag: str) -> str:
    """The last part of the prompt that stands between such tags."""
    parts = re.findall(rf"<({tag})>((?:(?!<\1>).)*?)</\1>", prompt, re.DOTALL)
    return parts[-1][1].strip() if parts else ""


def _listed(prompt: str, tag: str) -> Rows:
    """Graphiti prints some lists as JSON, and some as Python does."""
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError):
            value = parse(_tagged(prompt, tag))
            return _rows(value if isinstance(value, list) else [value])
    return []


def _rows(value: Any) -> Rows:
    return [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []


_QUESTIONS = (
    Question("extraction", "extracted_entities", ("</ENTITY TYPES>", "entity_type_id"), _entities),
    Question("relations", "edges", ("</REFERENCE_TIME>", "</ENTITIES>"), _edges),
    Question("resolution", "entity_resolutions", ("</ENTITIES>", "duplicate_"), _same_entities),
    Question("resolution", "contradicted_facts", ("</NEW FACT>",), _same_facts),
    Question("attributes", "summaries", ("</MESSAGES>", "</ENTITIES>"), _summaries),
    Question("attributes", "", ("</MESSAGES>", "</ENTITY>"), _attributes),
    Question("resolution", "missing_facts", ("</EXTRACTED FACTS>",), lambda *_: {}),
    Question("resolution", "missed_entities", ("</EXTRACTED ENTITIES>",), lambda *_: {}),
    Question("ranking", "", ("</PASSAGE>", "</QUERY>"), lambda *_: "True"),
)
STAGES = tuple(dict.fromkeys(each.stage for each in _QUESTIONS))
