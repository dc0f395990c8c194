"""Turns a stage's good answer into a reply, in the shape that the call asks for."""

import json
from typing import Any

from mirofish_contracts.core.script import MARKER, Script
from mirofish_contracts.llm import schemas
from mirofish_contracts.llm.recognition import StoreStage
from mirofish_contracts.llm.reply import Reply, json_reply
from mirofish_contracts.llm.wire.chat_request import ChatRequest
from mirofish_contracts.pipeline import answers
from mirofish_contracts.pipeline.answers import Json, Question
from mirofish_contracts.pipeline.stages import STAGES, Stage


def good_reply(
    name: str,
    chat: ChatRequest,
    script: Script,
    marker: str,
    overrides: Json,
    store: StoreStage,
    number: int = 1,
) -> Reply:
    stage = STAGES.get(name) or Stage(name, None)
    turns = chat.texts("user"), chat.texts("assistant")
    asked = Question(script, marker, chat.prompt, chat.system, *turns, overrides, number)
    if stage.answer:
        answer = stage.answer(asked)
    else:
        answer = {} if overrides or "response_format" in chat.body else answers.unknown(asked)
    if isinstance(answer, dict) and not stage.per_agent:
        answer |= with_marker(overrides, marker)
    schema = schemas.declared_schema(chat)
    if isinstance(answer, dict) or stage.has_schema:
        schema = schema or schemas.pasted_schema(chat.prompt)
    if (own := store(chat.prompt, schemas.top_keys(schema))) and own.answer and own.name == name:
        if isinstance(answer := own.answer(asked), str):
            return Reply(answer)
    elif schema and name == "extraction" and isinstance(answer, dict):
        # The schema picks one of the two names.
        both = dict.fromkeys(("relations", "relationships"), answers.relations_in(answer))
        answer = both | answer
    if not schema:
        return Reply(answer) if isinstance(answer, str) else json_reply(answer)
    filler = f"Nothing more on {marker}."
    if isinstance(answer, str):
        # Prose goes wherever the schema wants text.
        return json_reply(schemas.fitted(None, schema, filler if name == "structured" else answer))
    return json_reply(schemas.fitted(answer, schema, filler, overrides))


def with_marker(data: Any, marker: str) -> Any:
    """Returns a copy of JSON data with the marker in place of its placeholder."""
    return json.loads(json.dumps(data).replace(MARKER, marker))
