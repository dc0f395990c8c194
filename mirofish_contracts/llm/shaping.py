"""Gives a stage's usual answer the shape that a call asks for."""

from collections.abc import Callable, Mapping
from typing import Any

from mirofish_contracts.llm import graphiti, schemas
from mirofish_contracts.llm.reply import Reply, json_reply
from mirofish_contracts.llm.wire.chat_request import ChatRequest
from mirofish_contracts.pipeline.canaries import canary

STRUCTURED = "structured"
"""The stage of a call that has a schema, and fits no other."""


def shaped(
    usual: Reply,
    stage: str,
    request: ChatRequest,
    marker: str,
    fields: Mapping[str, Any],
    extract: Callable[[str], dict[str, Any]],
) -> Reply:
    prompt, data = request.prompt, usual.data
    schema = schemas.declared_schema(request)
    if data is not None or stage in (STRUCTURED, *graphiti.STAGES):
        schema = schema or schemas.pasted_schema(prompt)
    question = graphiti.question_in(prompt, schemas.top_keys(schema))
    if question and question.stage == stage:
        # A text with no scenario's marker names nobody, or its graph would gain strangers.
        found = _found_in(graphiti.episode_in(prompt), extract) if marker in prompt.lower() else {}
        data = graphiti.answer(question, prompt, found)
        if isinstance(data, str):
            return Reply(data)
        data |= {} if stage == "extraction" else fields
    elif not schema:
        return usual
    elif stage == "extraction":
        relations = data.get("relations", data.get("relationships"))
        data = dict.fromkeys(("relations", "relationships"), relations) | data
    # A stage that is answered in prose puts that prose wherever the schema wants text.
    is_prose = data is None and stage != STRUCTURED
    filler = usual.content if is_prose and usual.content else f"Nothing more on {marker}."
    return json_reply(schemas.fitted(data, schema, filler, fields) if schema else data)


def _found_in(episode: str, extract: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
    """Graphiti must be given someone for each chunk, and a stranger could become an agent."""
    found = extract(episode)
    if found["entities"] != []:
        return found
    return found | {"entities": extract(canary("mention", 0))["entities"][:1]}
