"""Works out which stage a call belongs to."""

import functools
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from mirofish_contracts.core.script import ANSWER_WORD, UNRECOGNISED
from mirofish_contracts.core.settings import StageRule
from mirofish_contracts.llm import schemas
from mirofish_contracts.llm.wire.chat_request import ChatRequest
from mirofish_contracts.pipeline.stages import AGENT_TOOLS, STAGES, Stage, fields_in

StoreStage = Callable[[str, Collection[str]], Stage | None]
"""Recognises a graph store's own model call, by its prompt and its schema's top-level keys."""

_WORDS = [word for stage in STAGES.values() for sign in stage.signs for word in sign.split("&")]
_ANY_SIGN = re.compile("|".join(map(re.escape, _WORDS)))
_CONTEXT = 12


class Recognition(NamedTuple):
    stage: str
    rule: StageRule | None = None
    """The user's rule that matched."""
    rivals: tuple[str, ...] = ()
    """Other stages that the call fits as well."""


def echoes_in(texts: Iterable[str]) -> set[str]:
    """Returns each sign in a scenario's own text, with enough context to find it in a prompt.

    Each side of a sign gives an echo of its own, because a stack may cut a document anywhere.
    """
    echoes = set()
    for line in (line.strip() for text in texts for line in text.splitlines()):
        for found in _ANY_SIGN.finditer(line):
            start, end = found.span()
            sides = {line[max(0, start - _CONTEXT) : end], line[start : end + _CONTEXT]}
            echoes |= sides - {found[0]}
    return echoes


def recognise(
    request: ChatRequest, rules: Sequence[StageRule], echoes: set[str], store_stage: StoreStage
) -> Recognition:
    if AGENT_TOOLS.intersection(request.tools):
        return Recognition("agent")
    prompt = _blank_out(request.prompt, echoes)
    if own := [rule for rule in rules if all(sign in prompt for sign in rule.contains)]:
        return Recognition(own[0].name, own[0], tuple(rule.name for rule in own[1:]))
    declared = schemas.declared_schema(request)
    schema = declared or schemas.pasted_schema(prompt)
    keys = schemas.top_keys(schema)
    if stage := store_stage(prompt, keys):
        return Recognition(stage.name)
    stages = _fitting(prompt)
    if stages and not _keys_of(stages[0]) and not declared:
        return Recognition(stages[0])  # It is answered in prose.
    if schema:
        # A new stage's prompt may quote an old one's answer, so the schema decides.
        asked = [each for each in stages if 2 * len(_keys_of(each) & {*keys}) > len(keys)]
        prompt = json.dumps(keys)
        stages = _fitting(prompt) or asked or ["structured"]
    if not stages:
        return Recognition("interview-summary" if ANSWER_WORD in prompt else UNRECOGNISED)

    def share_named(stage: str) -> float:
        return sum(key in prompt for key in _keys_of(stage)) / (len(_keys_of(stage)) or 1)

    # A prompt may mention another stage's field in passing, but it lists those that it wants.
    best, *rivals = sorted(stages, key=share_named, reverse=True)
    return Recognition(best, None, tuple(rivals))


def _fitting(text: str) -> list[str]:
    return [name for name, stage in STAGES.items() if stage.fits(text)]


@functools.cache
def _keys_of(stage: str) -> set[str]:
    """Returns the keys that a prompt of this stage would ask for."""
    paths = fields_in(stage)
    return {p.rpartition(".")[2] for p in paths if STAGES[stage].per_agent or "." not in p}


def _blank_out(prompt: str, echoes: set[str]) -> str:
    # Echoes overlap, so all are looked for in the original.
    blanked = prompt
    for echo in echoes:
        for found in re.finditer(re.escape(echo), prompt):
            blanked = blanked[: found.start()] + " " * len(echo) + blanked[found.end() :]
    return blanked
