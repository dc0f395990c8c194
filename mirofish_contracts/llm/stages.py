"""Which stage of the pipeline is calling. Prose gets translated; JSON keys do not."""

import json
import re
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mirofish_contracts.core import script
from mirofish_contracts.core.script import ANSWER_WORD
from mirofish_contracts.core.settings import StageRule
from mirofish_contracts.llm import graphiti, schemas
from mirofish_contracts.llm.answers import fields_of
from mirofish_contracts.llm.shaping import STRUCTURED
from mirofish_contracts.llm.wire.chat_request import ChatRequest

UNRECOGNISED = script.UNRECOGNISED
_SUMMARY = "interview-summary"
AGENT_TOOLS = frozenset({"create_post", "create_comment", "like_post", "repost", "do_nothing"})

# A call fits a stage whose signs are all present. Of two that fit equally well, the first wins.
_SIGNS: tuple[tuple[str, tuple[str, ...]], ...] = (
    ("interview", ("# SELF-DESCRIPTION",)),
    ("section", ("<tool_call>", "Final Answer")),
    ("chat", ("<tool_call>",)),
    ("section", ("Final Answer:",)),
    ("extraction", ('"entities"', '"relations"')),
    ("extraction", ('"entities"', '"relationships"')),
    ("agent-selection", ("selected_indices",)),
    ("sub-queries", ("sub_queries",)),
    ("agent-config", ("agent_configs",)),
    ("event-config", ("initial_posts",)),
    ("time-config", ("total_simulation_hours",)),
    ("ontology", ("entity_types", "edge_types", "analysis_summary")),
    ("profile", ("bio", "persona", "interested_topics")),
    ("outline", ('"sections"',)),
    ("questions", ('"questions"',)),
)
STAGES = tuple(
    dict.fromkeys(
        ["agent", "embedding", *(row[0] for row in _SIGNS), _SUMMARY, *graphiti.STAGES, STRUCTURED]
    )
)
_CONTEXT = 12


def echoes_in(texts: Iterable[str]) -> list[str]:
    """Each sign in a scenario's own text, with enough around it to know it again in a prompt.

    Both sides are kept apart, because a stack may cut a document anywhere.
    """
    any_sign = re.compile("|".join(re.escape(sign) for _, signs in _SIGNS for sign in signs))
    echoes = []
    for line in (line.strip() for text in texts for line in text.splitlines()):
        for found in any_sign.finditer(line):
            start, end = found.span()
            sides = (line[max(0, start - _CONTEXT) : end], line[start : end + _CONTEXT])
            echoes += [side for side in sides if side != found[0]]
    return echoes


class Recognition(NamedTuple):
    stage: str
    rule: StageRule | None = None
    """The user's rule that matched."""
    rivals: tuple[str, ...] = ()
    """Other stages that the call fits as well."""


def recognise(
    request: ChatRequest, rules: Sequence[StageRule], echoes: Sequence[str]
) -> Recognition:
    if AGENT_TOOLS.intersection(request.tools):
        return Recognition("agent")
    prompt = _without(request.prompt, echoes)
    if own := [rule for rule in rules if all(sign in prompt for sign in rule.contains)]:
        return Recognition(own[0].name, own[0], tuple(rule.name for rule in own[1:]))
    declared = schemas.declared_schema(request)
    schema = declared or schemas.pasted_schema(prompt)
    keys = schemas.top_keys(schema)
    if question := graphiti.question_in(prompt, keys):
        return Recognition(question.stage)
    stages = _fitting(prompt)
    if stages and not fields_of(stages[0]) and not declared:
        return Recognition(stages[0])
    if schema:
        # A new stage's prompt may quote an old one's answer, so the schema has the last word.
        asked = [each for each in stages if 2 * len({*keys} & {*fields_of(each)}) > len(keys)]
        stages = _fitting(json.dumps(keys)) or asked or [STRUCTURED]
        prompt = json.dumps(keys)
    if not stages:
        return Recognition(_SUMMARY if ANSWER_WORD in prompt else UNRECOGNISED)
    if len(stages) == 1:
        return Recognition(stages[0])

    def share_named(stage: str) -> float:
        return statistics.mean([name in prompt for name in fields_of(stage)])

    # A prompt may mention another stage's field in passing, but it lists those that it wants.
    best, *rivals = sorted(dict.fromkeys(stages), key=share_named, reverse=True)
    return Recognition(best, None, tuple(rivals))


def _fitting(text: str) -> list[str]:
    return [stage for stage, signs in _SIGNS if all(sign in text for sign in signs)]


def _without(prompt: str, echoes: Sequence[str]) -> str:
    if not echoes:
        return prompt
    # Blank in place: echoes overlap, and removing one would hide the next.
    characters = list(prompt)
    for echo in set(echoes):
        for found in re.finditer(re.escape(echo), prompt):
            characters[found.start() : found.end()] = " " * len(echo)
    return "".join(characters)
